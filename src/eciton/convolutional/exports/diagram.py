"""The two cells and the head, in Graphviz's DOT language."""

from collections.abc import Iterator

from eciton.convolutional.design import FIRST_NODE_STATE, After, Cell
from eciton.convolutional.model import ImageModel

_INPUT_LABELS = "previous cell", "cell before that"


def render_files(model: ImageModel) -> dict[str, bytes]:
    design, scale, *_ = model.network.spec
    title = f"Network {scale}, {model.network.weight_count:,} weights"
    lines = [
        f'label="{title}"; labelloc=t; fontname=Helvetica',
        'node [shape=box, style="rounded,filled", fillcolor=white, fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=11]",
        *_render_cell("normal", design.normal, "Normal cell"),
        *_render_cell("reduction", design.reduction, "Reduction cell: stride 2 from its inputs"),
        'subgraph cluster_head { label="Head"',
        f'  pool [label="global average"]; head [label="{_format_activation_block(design.head)}"]',
        "  pool -> head -> dense",
        "}",
    ]
    return {"cells.dot": "\n  ".join(["digraph cells {", *lines]).encode() + b"\n}\n"}


def _render_cell(name: str, cell: Cell, title: str) -> Iterator[str]:
    yield f'subgraph cluster_{name} {{ label="{title}"'
    for state, label in enumerate(_INPUT_LABELS):
        if state in cell.consumed_states:
            yield f'  {name}{state} [label="{label}", fillcolor=lightgrey]'
    for state, node in enumerate(cell.nodes, FIRST_NODE_STATE):
        layers = _format_activation_block(node.after)
        yield f'  {name}{state} [label="add\\n{layers}", fillcolor=lightblue]'
        for edge in node.edges:
            operation = edge.operation.replace("_", " ")
            yield f'  {name}{edge.state} -> {name}{state} [label=" {operation} "]'
    layers = _format_activation_block(cell.after)
    yield f'  {name} [label="concatenate\\n{layers}", fillcolor=wheat]'
    for state in cell.output_states:
        yield f"  {name}{state} -> {name}"
    yield "}"


def _format_activation_block(block: After) -> str:
    return ", ".join(block.layer_names).replace("_", " ")
