"""Renders the live network in Graphviz's DOT language."""

import numpy as np

from eciton.recurrent.cells import CELLS
from eciton.timeseries.model import ForecastModel

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def render_files(model: ForecastModel) -> dict[str, bytes]:
    genome, encoding = model.genome, model.encoding
    cells = [CELLS[code].name for code in genome.cells.tolist()]
    hidden_count = len(cells) - genome.outputs
    nodes = [(name, "lightgrey") for name in encoding.input_names]
    nodes += [(cell, "lightblue") for cell in cells[:hidden_count]]
    for (target, step), cell in zip(encoding.iterate_outputs(), cells[hidden_count:], strict=True):
        nodes.append((f"{target} at +{step} ({cell})", "wheat"))
    lines = [
        f'label="{genome.weight_count:,} weights. A dashed edge reads that many rows back."',
        "labelloc=t; rankdir=LR; fontname=Helvetica",
        'node [shape=box, style="rounded,filled", fontname=Helvetica]',
        "edge [fontname=Helvetica, fontsize=10]",
    ]
    for node in np.flatnonzero(genome.live_nodes).tolist():
        label, color = nodes[node]
        lines.append(f"n{node} [label={_quote_label(label)}, fillcolor={color}]")
    for edge in np.flatnonzero(genome.live_edges).tolist():
        attributes = [f'tooltip="weight {genome.weights[edge]:.4g}"']
        if skip := genome.skips[edge]:
            attributes.append(f'style=dashed, label="{skip:.6g}"')
        if genome.second_port[edge]:
            attributes.append("arrowhead=odot")
        source, target_node = genome.sources[edge], genome.targets[edge]
        lines.append(f"n{source} -> n{target_node} [{', '.join(attributes)}]")
    return {"network.dot": "\n  ".join(["digraph network {", *lines]).encode() + b"\n}\n"}


def _quote_label(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return f'"{printable.translate(_ESCAPES)}"'
