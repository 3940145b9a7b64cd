"""Builds a design at a given scale from PyTorch's standard layers."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

from eciton.convolutional.design import (
    FACTORIZED_OPERATIONS,
    FIRST_NODE_STATE,
    POOL_OPERATIONS,
    PREVIOUS_STATE,
    SKIP_STATE,
    After,
    Cell,
    Design,
    Edge,
    NetworkScale,
    Operation,
)

_ACTIVATION_FACTORIES: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": partial(nn.LeakyReLU, 0.3),
    "selu": nn.SELU,
    "elu": nn.ELU,
}


class NetworkSpec(NamedTuple):
    design: Design
    scale: NetworkScale
    channels: int
    classes: int
    dropout: tuple[float, ...] = (0, 0, 0, 0)  # rates for the three stages and the head


def _build_pointwise_convolution(in_channels: int, out_channels: int, stride: int) -> nn.Module:
    """Stride with a pool: oneDNN 3.12 corrupts memory in a narrow, strided 1x1's gradient."""
    convolution = nn.Conv2d(in_channels, out_channels, 1)
    return convolution if stride == 1 else nn.Sequential(nn.AvgPool2d(1, stride), convolution)


def _build_convolution(size: int, width: int, stride: int, dilation: int = 1) -> nn.Module:
    if size == 1:
        return _build_pointwise_convolution(width, width, stride)
    return nn.Conv2d(width, width, size, stride, size // 2 * dilation, dilation)


def _build_factorized_convolution(size: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(width, width, (1, size), (1, stride), (0, size // 2)),
        nn.Conv2d(width, width, (size, 1), (stride, 1), (size // 2, 0)),
    )


def _build_separable_convolution(size: int, width: int, stride: int) -> nn.Module:
    depthwise = nn.Conv2d(width, width, size, stride, size // 2, groups=width, bias=False)
    return nn.Sequential(depthwise, _build_convolution(1, width, 1))


def _build_max_pool(size: int, width: int, stride: int) -> nn.Module:
    return nn.MaxPool2d(size, stride, size // 2)


# Each takes a width and a stride, and pads so that a side of s pixels becomes ceil(s / stride).
_OPERATION_FACTORIES: dict[Operation, Callable[[int, int], nn.Module]] = {
    "identity": lambda width, stride: (
        nn.Identity() if stride == 1 else _build_convolution(1, width, 2)
    ),
    **{
        name: partial(_build_factorized_convolution, size)
        for size, name in FACTORIZED_OPERATIONS.items()
    },
    "dilated_3x3": partial(_build_convolution, 3, dilation=2),
    "average_3x3": lambda _, stride: nn.AvgPool2d(3, stride, 1, count_include_pad=False),
    "max_3x3": partial(_build_max_pool, 3),
    "max_5x5": partial(_build_max_pool, 5),
    "max_7x7": partial(_build_max_pool, 7),
    "conv_1x1": partial(_build_convolution, 1),
    "conv_3x3": partial(_build_convolution, 3),
    "separable_3x3": partial(_build_separable_convolution, 3),
    "separable_5x5": partial(_build_separable_convolution, 5),
}


def _build_activation_block(
    block: After, norm_factory: Callable[[], nn.Module], dropout_rate: float
) -> nn.Sequential:
    factories = _ACTIVATION_FACTORIES | {"norm": norm_factory}
    factories["dropout"] = partial(nn.Dropout, dropout_rate)
    return nn.Sequential(OrderedDict((name, factories[name]()) for name in block.layer_names))


class _CellSpec(NamedTuple):
    """The cell, stage and stride at one depth of the network."""

    cell: Cell
    stage: int
    stride: int


class _CellModule(nn.Module):
    def __init__(
        self, spec: _CellSpec, inputs: dict[int, tuple[int, int]], width: int, dropout_rate: float
    ) -> None:
        """`inputs` maps each consumed input state to its channel count and adapter stride."""
        super().__init__()
        self.cell = cell = spec.cell
        self.adapters = nn.ModuleDict(
            {
                str(state): _build_pointwise_convolution(channels, width, stride)
                for state, (channels, stride) in inputs.items()
            }
        )
        self.operations = nn.ModuleList(
            _OPERATION_FACTORIES[edge.operation](
                width, spec.stride if edge.state < FIRST_NODE_STATE else 1
            )
            for node in cell.nodes
            for edge in node.edges
        )
        self.afters = nn.ModuleList(
            _build_activation_block(node.after, partial(nn.BatchNorm2d, width), dropout_rate)
            for node in cell.nodes
        )
        self.channels = width * len(cell.output_states)
        self.after = _build_activation_block(
            cell.after, partial(nn.BatchNorm2d, self.channels), dropout_rate
        )

    def forward(self, inputs: dict[int, Tensor]) -> Tensor:
        states = {state: self.adapters[str(state)](value) for state, value in inputs.items()}
        operations = iter(self.operations)
        pooled: dict[tuple[int, Operation], Tensor] = {}

        def apply_edge(edge: Edge, operation: nn.Module) -> Any:
            if edge.operation not in POOL_OPERATIONS:
                return operation(states[edge.state])
            key = edge.state, edge.operation
            if key not in pooled:  # pooling has no weights, so the result can be reused
                pooled[key] = operation(states[edge.state])
            return pooled[key]

        for state, (node, block) in enumerate(zip(self.cell.nodes, self.afters, strict=True)):
            first, second = (apply_edge(edge, next(operations)) for edge in node.edges)
            states[FIRST_NODE_STATE + state] = block(first + second)
        outputs = [states[state] for state in self.cell.output_states]
        result: Tensor = self.after(torch.cat(outputs, 1) if outputs[1:] else outputs[0])
        return result


class PixelScaling(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("spread", torch.full((channels,), 255.0))

    def forward(self, pixels: Tensor) -> Tensor:
        return ((pixels - self.centre) / self.spread).permute(0, 3, 1, 2)


class CellNetwork(nn.Module):
    """Maps pixels [batch, height, width, channels] in the range 0 to 255 to logits."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        design, scale, channels, classes, dropout = spec
        cell_specs = _list_cell_specs(design, scale.cells)
        self.spec, self.scaling = spec, PixelScaling(channels)
        self.stem = nn.Conv2d(channels, scale.filters, 3, padding=1)
        self.source_depths = _find_live_sources(cell_specs)
        self.cells = nn.ModuleDict()
        widths = {0: scale.filters}
        for depth, sources in self.source_depths.items():
            cell_spec = cell_specs[depth]
            inputs = {
                state: (widths[source], cell_specs[depth - 1].stride if state == SKIP_STATE else 1)
                for state, source in sources.items()
            }
            width, dropout_rate = scale.filters << cell_spec.stage, dropout[cell_spec.stage]
            cell = self.cells[str(depth)] = _CellModule(cell_spec, inputs, width, dropout_rate)
            widths[depth] = cell.channels
        self.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = _build_activation_block(
            design.head, partial(nn.BatchNorm1d, cell.channels), dropout[-1]
        )
        self.dense = nn.Linear(cell.channels, classes)

    @property
    def weight_count(self) -> int:
        """The number of trainable parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    def forward(self, pixels: Tensor) -> Tensor:
        values = {0: self.stem(self.scaling(pixels))}
        for depth, sources in self.source_depths.items():
            inputs = {state: values[source] for state, source in sources.items()}
            previous = {source: value for source, value in values.items() if source == depth - 1}
            values = {depth: self.cells[str(depth)](inputs)} | previous
        logits: Tensor = self.dense(self.head(self.pool(values[depth])))
        return logits


def create_empty_network(spec: NetworkSpec) -> CellNetwork:
    """Skip initialisation, which would draw from PyTorch's global random generator."""
    return _build_meta_network(spec).to_empty(device="cpu")


def restore_network(spec: NetworkSpec, weights: bytes) -> CellNetwork:
    """Load `weights` from safetensors format, and return the network in evaluation mode."""
    network = create_empty_network(spec)
    network.load_state_dict(read_tensors(weights))
    return network.eval()


def read_tensors(data: bytes) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(data)
    except safetensors.SafetensorError as error:
        raise ValueError("the weights are not in safetensors format") from error


def count_weights(spec: NetworkSpec) -> int:
    return _build_meta_network(spec).weight_count


def _build_meta_network(spec: NetworkSpec) -> CellNetwork:
    with torch.device("meta"):
        return CellNetwork(spec)


def uses_reduction_cell(design: Design, cells_per_stage: int) -> bool:
    """False if an odd number of normal cells read only their skip input, and so bypass it."""
    cell_specs = _list_cell_specs(design, cells_per_stage)
    return any(cell_specs[depth].stride > 1 for depth in _find_live_sources(cell_specs))


def _list_cell_specs(design: Design, cells_per_stage: int) -> list[_CellSpec]:
    """Return one spec per depth. Depth 0 is the stem, of which only the stride is used."""
    cell_specs = [_CellSpec(design.normal, 0, 1)]
    for stage in range(3):
        if stage > 0:
            cell_specs.append(_CellSpec(design.reduction, stage, 2))
        cell_specs += [_CellSpec(design.normal, stage, 1)] * cells_per_stage
    return cell_specs


def _find_live_sources(cell_specs: list[_CellSpec]) -> dict[int, dict[int, int]]:
    """Return {depth: {input state: source depth}} for each cell that the output depends on.

    Cells that read only their skip input can disconnect their neighbours from the output.
    """
    sources: dict[int, dict[int, int]] = {}
    live_depths = {len(cell_specs) - 1}
    for depth in range(len(cell_specs) - 1, 0, -1):
        if depth in live_depths:
            states = sorted(cell_specs[depth].cell.consumed_states & {PREVIOUS_STATE, SKIP_STATE})
            sources[depth] = {state: max(depth - 1 - state, 0) for state in states}
            live_depths.update(sources[depth].values())
    return dict(sorted(sources.items()))
