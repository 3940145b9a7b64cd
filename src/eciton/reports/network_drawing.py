"""Draw a recurrent network from left to right. In a large one, similar nodes share a box."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from eciton.forecasting.diagnostics import format_feature_name
from eciton.recurrent.cells import CELLS
from eciton.recurrent.genome import Genome
from eciton.reports.drawing import Box, Connector, Drawing, build_bezier_path
from eciton.timeseries.model import ForecastModel

_MAX_BOXES_PER_COLUMN, _MAX_HIDDEN_BOXES_PER_COLUMN = 18, 8
_MAX_CONNECTORS = 100
_MAX_LAYERS = 3
_ROW_PIXELS = 38
_SIDE_COLUMN_PERCENT, _COLUMN_GAP_PERCENT = 25, 5

NodeGroup = tuple[str, str, list[int]]  # box text, box detail, node indices


def draw_network(model: ForecastModel) -> Drawing:
    genome = model.genome
    layers = _group_hidden_nodes(genome)
    columns = [_group_input_nodes(model), *layers, _group_output_nodes(model)]
    layer_pitch = (100 - 2 * _SIDE_COLUMN_PERCENT - _COLUMN_GAP_PERCENT) / max(len(layers), 1)
    layer_width = min(layer_pitch - _COLUMN_GAP_PERCENT + 1, 14)
    offset = _SIDE_COLUMN_PERCENT + (_COLUMN_GAP_PERCENT - layer_width) / 2
    column_layouts = [
        (0.0, _SIDE_COLUMN_PERCENT, "input"),
        *((offset + layer_pitch * (n + 0.5), layer_width, "hidden") for n in range(len(layers))),
        (100.0 - _SIDE_COLUMN_PERCENT, _SIDE_COLUMN_PERCENT, "output"),
    ]
    height = _ROW_PIXELS * max(4, *map(len, columns))
    boxes: list[Box] = []
    box_by_node: dict[int, Box] = {}
    for groups, (left, width, style) in zip(columns, column_layouts, strict=True):
        for row, (text, detail, nodes) in enumerate(groups):
            center_y = round(height * (row + 0.5) / len(groups))
            boxes.append(Box(round(left, 1), round(width, 1), center_y, style, text, detail))
            box_by_node |= dict.fromkeys(nodes, boxes[-1])

    connectors, link_count = _build_connectors(genome, box_by_node)
    caption = f"It has {np.count_nonzero(genome.live_edges):,} connections."
    if len(boxes) < len(box_by_node):
        caption += f" Its {len(box_by_node):,} nodes are grouped into {len(boxes)} boxes."
    if omitted := link_count - len(connectors):
        caption += f" Of {link_count:,} links between boxes, {omitted:,} weak ones are not drawn."
    return Drawing(height, boxes, connectors, caption)


def _group_input_nodes(model: ForecastModel) -> list[NodeGroup]:
    is_live = model.genome.live_nodes
    groups = [
        (format_feature_name(feature), description, [node])
        for feature, input_slice in model.encoding.iterate_features(is_live)
        for node, (description, _) in enumerate(feature.input_descriptors, input_slice.start)
        if is_live[node]
    ]
    return _merge_node_groups(groups, "inputs", model.genome)


def _group_output_nodes(model: ForecastModel) -> list[NodeGroup]:
    first_node = model.genome.node_count - model.genome.outputs
    outputs = enumerate(model.encoding.iterate_outputs(), first_node)
    groups = [(target, f"step {step}", [node]) for node, (target, step) in outputs]
    return _merge_node_groups(groups, "steps", model.genome)


def _group_hidden_nodes(genome: Genome) -> list[list[NodeGroup]]:
    """Assign layers by the longest path of undelayed hidden edges that leads to each node."""
    depths = np.zeros(genome.node_count, np.int64)
    mask = genome.live_edges & (genome.skips < 1) & (genome.sources >= genome.inputs)
    for _ in range(_MAX_LAYERS - 1):
        np.maximum.at(depths, genome.targets[mask], depths[genome.sources[mask]] + 1)
    layers: dict[int, list[NodeGroup]] = defaultdict(list)
    for node in range(genome.inputs, genome.node_count - genome.outputs):
        if genome.live_nodes[node]:
            cell = CELLS[genome.cells[node - genome.inputs]]
            layers[int(depths[node])].append((cell.name, "", [node]))
    return [
        _merge_node_groups(layers[depth], "cells", genome, _MAX_HIDDEN_BOXES_PER_COLUMN)
        for depth in sorted(layers)
    ]


def _merge_node_groups(
    groups: Sequence[NodeGroup], noun: str, genome: Genome, max_count: int = _MAX_BOXES_PER_COLUMN
) -> list[NodeGroup]:
    """Merge single-node `groups` by name if there are more than `max_count`.

    If the result still overflows a column, its weakest groups are merged into one.
    """
    if len(groups) <= max_count:
        return list(groups)
    groups_by_name: dict[str, list[NodeGroup]] = defaultdict(list)
    for group in groups:
        groups_by_name[group[0]].append(group)
    merged = [
        (name, f"{len(parts)} {noun}" if parts[1:] else parts[0][1], [part[2][0] for part in parts])
        for name, parts in groups_by_name.items()
    ]
    if len(merged) <= _MAX_BOXES_PER_COLUMN:
        return merged
    strengths = genome.compute_node_strengths()
    merged.sort(key=lambda group: -strengths[group[2]].sum())
    strongest, weakest = merged[: _MAX_BOXES_PER_COLUMN - 1], merged[_MAX_BOXES_PER_COLUMN - 1 :]
    nodes = [node for *_, group_nodes in weakest for node in group_nodes]
    return [*strongest, (f"{len(weakest):,} others", f"{len(nodes):,} {noun}", nodes)]


def _build_connectors(
    genome: Genome, box_by_node: Mapping[int, Box]
) -> tuple[list[Connector], int]:
    """Return connectors for the strongest links, weakest first, and the total link count."""
    squared_weights: Counter[tuple[Box, Box, bool]] = Counter()
    edge_arrays = (genome.sources, genome.targets, genome.skips >= 1, genome.weights)
    edges = zip(*(array[genome.live_edges].tolist() for array in edge_arrays), strict=True)
    for source, target, is_delayed, weight in edges:
        squared_weights[box_by_node[source], box_by_node[target], is_delayed] += weight**2
    strongest, connectors = [], []
    linked_sources: set[Box] = set()
    linked_targets: set[Box] = set()
    for rank, link in enumerate(squared_weights.most_common()):
        source, target, _ = link[0]
        # Beyond the limit, keep a link only if a box would otherwise look unconnected.
        is_first_link = source not in linked_sources or target not in linked_targets
        if rank < _MAX_CONNECTORS or (source != target and is_first_link):
            strongest.append(link)
            if source != target:
                linked_sources.add(source)
                linked_targets.add(target)
    for (source, target, is_delayed), squared_weight in reversed(strongest):
        if target.left > source.left:
            start, end = (source.right, source.center_y), (target.left, target.center_y)
            offset = (target.left - source.right) / 2
            path = build_bezier_path(start, end, offset, -offset)
        else:
            # A backward link starts on the left side. The y offsets keep a self-loop open.
            end_x = target.left if target.left == source.left else target.right
            start, end = (source.left, source.center_y + 7), (end_x, target.center_y - 7)
            path = build_bezier_path(start, end, -3, -3 if end_x == target.left else 3)
        width = 0.5 + 3 * (squared_weight / (strongest[0][1] or 1)) ** 0.5
        connectors.append(Connector(path, "linear" if is_delayed else "network", round(width, 1)))
    return connectors, len(squared_weights)
