"""Performance suite: the training kernel against PyTorch's fused LSTM, on one core.

Both sides run forward and backward and take an Adam step for every 32 x 32 rows. Their runs are
interleaved, and the fastest run of each is reported.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from harness.arguments import create_parser, parse_arguments
from harness.results import report_result
from harness.timing import measure_seconds
from suites.performance import KERNEL, KERNEL_RATIOS

from eciton.recurrent.cells import CELL_CODES, HIDDEN_CELLS, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.training import TrainerConfig, train_genome

INPUT_COUNT, BATCH_SIZE, WINDOW = 12, 32, 32
SERIES_LENGTHS = {"short": 10_000, "medium": 100_000, "long": 1_000_000}


class Workload(NamedTuple):
    train: Callable[[], object]
    weight_count: int
    row_count: int
    epoch_count: int = 1

    def measure_cost(self) -> float:
        """Return nanoseconds per weight and row."""
        operation_count = self.weight_count * self.row_count * self.epoch_count
        return measure_seconds(self.train) * 1e9 / operation_count


def build_irregular_graph(hidden_count: int, edge_count: int, rng: np.random.Generator) -> Genome:
    """Use every cell type. A third of the edges are recurrent, with skips up to 10."""
    node_count = INPUT_COUNT + hidden_count + 1
    targets = rng.integers(INPUT_COUNT, node_count, edge_count)
    skips = rng.integers(1, 11, edge_count) * (rng.random(edge_count) < 1 / 3)
    sources = rng.integers(0, np.where(skips > 0, node_count - 1, targets))
    cells = [CELL_CODES[HIDDEN_CELLS[node % len(HIDDEN_CELLS)]] for node in range(hidden_count)]
    return Genome.from_arrays(
        NetworkShape(INPUT_COUNT),
        [*cells, CELL_CODES["linear"]],
        rng.uniform(-0.5, 0.5, (hidden_count + 1, MAX_CELL_PARAMETERS)),
        sources,
        targets,
        skips,
        rng.uniform(-0.3, 0.3, edge_count),
    )


def generate_series(row_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    inputs = rng.standard_normal((INPUT_COUNT, row_count), np.float32)
    return inputs, np.tanh(inputs[:1] + np.roll(inputs[1:2], 3))


def create_eciton_workload(genome: Genome, row_count: int, rng: np.random.Generator) -> Workload:
    """The workload is a whole call of the trainer, which includes flattening the graph."""
    series, starts = generate_series(row_count, rng), np.array([0])
    training = pack_lanes(*series, starts, np.array([row_count]), WINDOW)
    validation = pack_lanes(*series, starts, np.array([WINDOW]), WINDOW)
    epoch_count = max(1, 1_000_000 // row_count)
    config = TrainerConfig(epoch_count, learning_rate=0.01, weight_decay=0.0, max_gradient_norm=1.0)

    def train_graph() -> None:
        train_genome(genome, training, validation, config)

    return Workload(train_graph, genome.weight_count, row_count, epoch_count)


def create_torch_workload(unit_count: int, rng: np.random.Generator) -> Workload:
    step_count = 200
    row_count = step_count * BATCH_SIZE * WINDOW
    inputs, targets = (
        torch.from_numpy(
            array.T.reshape(BATCH_SIZE, step_count, WINDOW, -1).transpose(1, 2, 0, 3).copy()
        )
        for array in generate_series(row_count, rng)
    )
    lstm, head = torch.nn.LSTM(INPUT_COUNT, unit_count), torch.nn.Linear(unit_count, 1)
    parameters = [*lstm.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(parameters, 0.01, fused=True)

    def train_lstm() -> None:
        state = None
        for input_batch, target_batch in zip(inputs, targets, strict=True):
            hidden, state = lstm(input_batch, state)
            state = (state[0].detach(), state[1].detach())
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(head(hidden), target_batch).backward()
            optimizer.step()

    return Workload(train_lstm, sum(parameter.numel() for parameter in parameters), row_count)


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parse_arguments(parser)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    graph = build_irregular_graph(30, 505, rng)
    workloads = {f"PyTorch LSTM, {n} units": create_torch_workload(n, rng) for n in (8, 32)}
    for name, row_count in SERIES_LENGTHS.items():
        workloads[f"Eciton, {name} series"] = create_eciton_workload(graph, row_count, rng)
    other_graphs = {
        "small": build_irregular_graph(3, 30, rng),
        "large": build_irregular_graph(60, 5000, rng),
    }
    for name, other_graph in other_graphs.items():
        workloads[f"Eciton, {name} graph"] = create_eciton_workload(other_graph, 100_000, rng)

    runs = [[w.measure_cost() for w in workloads.values()] for _ in range(arguments.repeats)]
    costs = dict(zip(workloads, np.min(runs, axis=0), strict=True))
    rows = {
        label: {
            "weights": workload.weight_count,
            "row_count": workload.row_count,
            "ns": costs[label],
        }
        for label, workload in workloads.items()
    }
    costs_by_length = [costs[f"Eciton, {name} series"] for name in SERIES_LENGTHS]
    ratios = {
        "speed_up": costs["PyTorch LSTM, 8 units"] / max(costs_by_length),
        "large_speed_up": costs["PyTorch LSTM, 32 units"] / costs["Eciton, large graph"],
        "length_ratio": max(costs_by_length) / min(costs_by_length),
    }
    return max(
        report_result(KERNEL, rows, arguments.save),
        report_result(KERNEL_RATIOS, {"Result": ratios}, arguments.save),
    )


if __name__ == "__main__":
    sys.exit(main())
