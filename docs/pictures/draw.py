"""Draw the figures of the methods' pages, each from a real search on the example data.

python docs/pictures/draw.py
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.cells import CELLS
from eciton.recurrent.genome import Genome
from eciton.recurrent.problem import ForecastProblem, TrainingSettings
from eciton.recurrent.strategies.colonies import HYPERPARAMETER_RANGES
from eciton.recurrent.strategies.planes import LAG, WEIGHT, X, Y
from eciton.search.loop import Search

OUTPUT_DIRECTORY = Path(__file__).parent
DATA_PATH = OUTPUT_DIRECTORY.parents[1] / "examples/heater.csv"
OPTIONS = ForecastOptions(target="outlet_temp", strategy="ants", workers=2)
DATASET = PreparedDataset.from_options(OPTIONS, [DATA_PATH], [], [])
INPUT_LABELS = [
    f"{prefix}{column.name}" for column in DATASET.encoding.columns for prefix in ("", "Δ ")
]
BEST_NETWORK_TITLE = "The best network (recurrent edges in red)"


class SearchResult(NamedTuple):
    strategy: object
    best_genome: Genome
    history: list  # the return value of `observe` after each candidate


def run_search(
    name: str, evaluations: int, observe: Callable = lambda strategy: None, **settings
) -> SearchResult:
    overrides = {"strategy": name, "evaluations": evaluations, "settings": settings}
    options = OPTIONS.model_copy(update=overrides)
    strategy = options.create_strategy(DATASET.encoding.shape)
    training = options.resolve_settings().training or TrainingSettings()
    lanes = [split.to_lanes(training.window) for split in (DATASET.training, DATASET.validation)]
    search = Search(strategy, ForecastProblem(*lanes, training, strategy.fitting_method), options)
    history = []
    best = search.run_search(lambda entry: history.append(observe(strategy)), time.monotonic())
    return SearchResult(strategy, best.design, history)


def create_panels(*titles: str, width: float = 10) -> list[Axes]:
    figure = Figure(figsize=(width, 4), layout="constrained")
    panels = figure.subplots(1, len(titles), squeeze=False)[0]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title, fontsize=10)
    return list(panels)


def compute_node_positions(layers: np.ndarray) -> np.ndarray:
    """Return [nodes, 2] coordinates, with each layer's nodes evenly spaced from top to bottom."""
    positions = np.column_stack([layers, np.zeros(len(layers))])
    for layer in set(layers):
        positions[layers == layer, 1] = np.linspace(1, 0, (layers == layer).sum() + 2)[1:-1]
    return positions


def label_inputs(axes: Axes, positions: np.ndarray) -> None:
    style = {"textcoords": "offset points", "ha": "right", "va": "center", "size": 8}
    for label, position in zip(INPUT_LABELS, positions, strict=False):
        axes.annotate(label, position, (-9, 0), **style)
    axes.axis("off")


def draw_ants() -> Figure:
    strategy = run_search("ants", 600).strategy
    graph = strategy.superstructure
    trails = graph.get_trail_views(strategy.state.pheromone)
    positions = compute_node_positions(graph.layer_indices)
    sources, targets = np.nonzero(graph.layer_offsets[:, :, 0] > 0)
    segments = np.stack([positions[sources], positions[targets + graph.input_count]], axis=1)
    marker_sizes = np.full(graph.node_count, 15.0)
    marker_sizes[: graph.input_count] += 150 * (trails.starts / trails.starts.max()) ** 3
    panels = create_panels("Feed-forward links", "Recurrent links, strongest skip")
    pheromone_by_panel = trails.links[:, :, 0], trails.links[:, :, 1:].max(axis=2)
    for axes, pheromone in zip(panels, pheromone_by_panel, strict=True):
        strength = (pheromone[sources, targets] / pheromone[sources, targets].max()) ** 3
        style = {"linewidths": 0.1 + 4 * strength, "alpha": 0.03 + 0.9 * strength, "color": "C3"}
        axes.add_collection(LineCollection(segments, **style))
        axes.scatter(*positions.T, marker_sizes, "black", zorder=2)
        label_inputs(axes, positions)
    return axes.figure


def draw_planes(name: str, evaluations: int, color_coordinate: int) -> Figure:
    strategy = run_search(name, evaluations).strategy
    paths, points = strategy.sample_clustered_paths(np.random.default_rng(0)), strategy.state.points
    panels = create_panels(
        "Pheromone points", "One candidate's paths", "The paths, clustered into nodes"
    )
    if color_coordinate == LAG:
        color_label, color_scale = "lag", {"cmap": "viridis", "vmin": 0, "vmax": 4}
    else:
        color_label, color_scale = "weight", {"cmap": "coolwarm", "vmin": -1, "vmax": 1}

    def scatter_points(axes: Axes, positions: np.ndarray, sizes):
        colors = positions[:, color_coordinate]
        return axes.scatter(*positions[:, [X, Y]].T, sizes, colors, zorder=2, **color_scale)

    scatter_points(panels[0], points.positions, 5 + 40 * points.pheromone)
    node_sizes = 25 * np.bincount(paths.waypoint_nodes)[paths.waypoint_nodes]
    for axes, waypoints, sizes in (
        (panels[1], paths.waypoints, 12),
        (panels[2], paths.nodes[paths.waypoint_nodes], node_sizes),
    ):
        for ant, start in enumerate(paths.starts):
            ant_waypoints = waypoints[paths.ant_indices == ant]
            path = np.vstack([start[[X, Y]], ant_waypoints[:, [X, Y]], (0.5, 1)])
            axes.plot(*path.T, color="grey", linewidth=0.5, alpha=0.6)
        markers = scatter_points(axes, waypoints, sizes)
    limits = -0.05, 1.05
    for axes in panels:
        axes.set(xlim=limits, ylim=limits, xticks=[], yticks=[0, 1], yticklabels=["in", "out"])
    axes.figure.colorbar(markers, label=color_label)
    return axes.figure


def draw_colonies() -> Figure:
    result = run_search("colonies", 900, lambda strategy: strategy.state.hyperparameters.copy())
    panels = create_panels(*HYPERPARAMETER_RANGES, width=12)
    for axes, unit_values, (low, high) in zip(
        panels, np.array(result.history).T, HYPERPARAMETER_RANGES.values(), strict=True
    ):
        axes.plot(low + (high - low) * unit_values.T, linewidth=1)
        axes.set(ylim=(low, high), xlabel="Candidates")
    return axes.figure


def draw_network(axes: Axes, genome: Genome) -> None:
    edge_arrays = genome.targets, genome.sources, genome.skips, genome.weights
    edges = sorted(zip(*(array[genome.live_edges] for array in edge_arrays), strict=True))
    layers = np.minimum(np.arange(genome.node_count) // genome.inputs, 1)
    for target, source, skip, _ in edges:
        layers[target] = max(layers[target], (layers[source] + 1) * (skip == 0))
    layers[-1] = layers[:-1].max() + 1
    layers[genome.inputs :][~genome.live_nodes[genome.inputs :]] = -1
    positions = compute_node_positions(layers)
    for target, source, skip, weight in edges:
        style = {
            "arrowstyle": "->",
            "color": "C3" if skip else "C0",
            "alpha": 0.5,
            "linewidth": min(0.2 + 1.5 * abs(weight), 3),
            "connectionstyle": f"arc3,rad={0.15 if skip else 0}",
        }
        axes.annotate("", positions[target], positions[source], arrowprops=style)
    axes.scatter(*positions[layers >= 0].T, 30, "black", zorder=4)
    cell_codes = genome.cells[layers[genome.inputs :] > 0]
    label_style = {"textcoords": "offset points", "ha": "center", "size": 7}
    for code, position in zip(cell_codes, positions[layers > 0], strict=True):
        axes.annotate(CELLS[code].name, position, (0, 5), **label_style)
    label_inputs(axes, positions)


def draw_examm() -> Figure:
    def get_best_scores(strategy) -> list[float]:
        islands = strategy.state.islands
        return [island.members[0].score if island.members else np.nan for island in islands]

    result = run_search("examm", 800, get_best_scores, repopulation="global-best")
    progress, network = create_panels("Each island's best, with repopulation", BEST_NETWORK_TITLE)
    progress.plot(result.history, linewidth=1)
    progress.set(yscale="log", xlabel="Candidates", ylabel="Validation loss")
    draw_network(network, result.best_genome)
    return network.figure


def draw_neat() -> Figure:
    def get_best_losses(strategy) -> list[float]:
        return [species.best_fitness for species in strategy.state.species]

    _, genome, history = run_search("neat", 15_000, get_best_losses)
    progress, network = create_panels("Each species' best", BEST_NETWORK_TITLE)
    points = [(index, loss) for index in range(0, len(history), 150) for loss in history[index]]
    progress.scatter(*np.transpose(points), 5)
    progress.set(yscale="log", xlabel="Candidates", ylabel="Training loss")
    draw_network(network, genome)
    return network.figure


if __name__ == "__main__":
    for name, figure in {
        "ants": draw_ants(),
        "cants": draw_planes("cants", 400, LAG),
        "cants-bp-free": draw_planes("cants-bp-free", 5000, WEIGHT),
        "colonies": draw_colonies(),
        "examm": draw_examm(),
        "neat": draw_neat(),
    }.items():
        figure.savefig(OUTPUT_DIRECTORY / f"{name}.png", dpi=90)
