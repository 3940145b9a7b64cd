"""Draw a convolutional cell from top to bottom: a box per state, and arcs to its consumers."""

from eciton.convolutional.design import FIRST_NODE_STATE, After, Cell
from eciton.reports.drawing import Box, Connector, Drawing, build_bezier_path

_INPUT_LABELS = "previous cell", "cell before that"
_ROW_PIXELS = 52
_BOX_LEFT_PERCENT, _BOX_WIDTH_PERCENT = 14, 76


def draw_cell(cell: Cell, caption: str) -> Drawing:
    names = ["A", "B", *(str(index + 1) for index in range(len(cell.nodes)))]
    rows = {
        state: ("input", f"{names[state]}: {text}", "")
        for state, text in enumerate(_INPUT_LABELS)
        if state in cell.consumed_states
    }
    for state, node in enumerate(cell.nodes, FIRST_NODE_STATE):
        terms = (f"{edge.operation.replace('_', ' ')}({names[edge.state]})" for edge in node.edges)
        formula = f"{names[state]}: {' + '.join(terms)}"
        rows[state] = "hidden", formula, format_activation_block(node.after)
    output_names = ", ".join(names[state] for state in cell.output_states)
    rows[len(names)] = "output", f"concatenate {output_names}", format_activation_block(cell.after)
    boxes = {
        state: Box(_BOX_LEFT_PERCENT, _BOX_WIDTH_PERCENT, _ROW_PIXELS * (row + 0.5), *content)
        for row, (state, content) in enumerate(rows.items())
    }

    def build_arc(source: int, target: int, x: float, margin: float, style: str) -> Connector:
        start_y, end_y = boxes[source].center_y + 7, boxes[target].center_y - 7
        offset = margin * (0.3 + (end_y - start_y) / (_ROW_PIXELS * len(boxes)))
        return Connector(build_bezier_path((x, start_y), (x, end_y), offset, offset), style)

    connectors = [
        build_arc(edge.state, state, _BOX_LEFT_PERCENT, -_BOX_LEFT_PERCENT, "network")
        for state, node in enumerate(cell.nodes, FIRST_NODE_STATE)
        for edge in node.edges
    ]
    right = _BOX_LEFT_PERCENT + _BOX_WIDTH_PERCENT
    connectors += [
        build_arc(state, len(names), right, 100 - right, "linear") for state in cell.output_states
    ]
    return Drawing(_ROW_PIXELS * len(boxes), list(boxes.values()), connectors, caption)


def format_activation_block(block: After) -> str:
    return ", ".join(block.layer_names).replace("_", " ")
