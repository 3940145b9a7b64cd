"""Shared by the C and Python targets: renders chains of element-wise operations as expressions."""

from collections import Counter
from collections.abc import Callable

from eciton.codegen.ir import GATHER_OPS, SOURCE_OPS, Op, Routine, Value

ARRAY_ARGUMENTS = ("values", "ahead")  # arrays even at size 1; other arguments are scalars
ARITHMETIC_TEMPLATES = {
    Op.ADD: "({0} + {1})",
    Op.SUBTRACT: "({0} - {1})",
    Op.MULTIPLY: "({0} * {1})",
    Op.DIVIDE: "({0} / {1})",
}


def select_stored_values(routine: Routine) -> list[Value]:
    """Return the values that need a variable, in order. The others are inlined where used."""
    use_counts = Counter(operand for value in routine.values for operand in value.operands)
    stored = {*routine.results.values(), *routine.state_updates.values()}
    for value in routine.values:
        if value.op in GATHER_OPS:
            stored.add(value)
        for operand in value.operands:
            if value.op in GATHER_OPS:
                is_stored = operand.op not in (Op.RING_BUFFER, Op.WEIGHTS)
            else:
                is_reused = use_counts[operand] > 1 or operand.size != value.size
                is_stored = is_reused and operand.op not in SOURCE_OPS
            if is_stored:
                stored.add(operand)
    return [value for value in routine.values if value in stored]


def render_expression(
    value: Value,
    get_template: Callable[[Value], str],
    render_element: Callable[[Value], str | None],
) -> str:
    """Render one element of `value`.

    `get_template` returns the format string of a value's operation. `render_element` renders an
    element of a source or of a stored value, and returns None for a value to inline.
    """
    return render_element(value) or get_template(value).format(
        *(render_expression(operand, get_template, render_element) for operand in value.operands)
    )
