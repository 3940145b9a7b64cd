"""Renders a model as Python that needs only the standard library."""

import math
import textwrap
from collections.abc import Iterator

from eciton.codegen.ir import Element, Op, Routine, Value
from eciton.codegen.lowering import CompiledModel
from eciton.codegen.runtime import shell
from eciton.codegen.targets.infix import (
    ARITHMETIC_TEMPLATES,
    ARRAY_ARGUMENTS,
    render_expression,
    select_stored_values,
)
from eciton.codegen.targets.inlining import inline_modules
from eciton.codegen.targets.naming import NameAllocator
from eciton.timeseries.model import ForecastModel

_OPERATOR_TEMPLATES = ARITHMETIC_TEMPLATES | {
    Op.IF_LESS: "({2} if {0} < {1} else {3})",
    Op.IF_EQUAL: "({2} if {0} == {1} else {3})",
    Op.FLOOR: "({0} // 1.0)",
    Op.CAST: "{0}",
    Op.ABS: "abs({0})",
    Op.SQRT: "sqrt({0})",
    Op.SIN: "sin({0})",
    Op.ASINH: "asinh({0})",
}
_MODULE_DOCSTRING = """A forecaster exported by Eciton. It needs Python 3.11 and nothing else.

    model = Model()                    # one for each series; Model(model.state) resumes
    forecasts = model.step(row)        # raw values by column name; see Predictor.step
    value, lo, hi = forecasts[target][0]
    forecasts[target][0].quantiles     # by probability, if the model has quantiles

From a shell, `python model.py DATA.csv` forecasts from every row of a plain CSV file.
INTERFACE, below, lists the columns.
"""
_MODULE_EPILOGUE = """

class Model(Predictor):
    def __init__(self, state=None):
        super().__init__(PROGRAM, state)


if __name__ == "__main__":
    main(PROGRAM)
"""


def render_files(model: ForecastModel) -> dict[str, bytes]:
    timing = textwrap.fill(CompiledModel(model).timing_documentation, 96)
    docstring = f'"""{_MODULE_DOCSTRING}\n{timing}\n"""\n'
    sections = [docstring, inline_modules(shell), render_definitions(model), _MODULE_EPILOGUE]
    return {"model.py": "\n".join(sections).encode()}


def render_definitions(model: ForecastModel) -> str:
    """Return source code that defines `PROGRAM`, the first argument of `Predictor`."""
    compiled = CompiledModel(model)
    advance, absent_rows = compiled.advance_routine, compiled.absent_rows_routine
    state_layout = [[state.initial_value, state.size] for state in advance.state_updates]
    lines = [
        "from math import asinh, inf, nan, sin, sqrt\n",
        "INTERFACE = {",
        *(f"    {key!a}: {entry!a}," for key, entry in compiled.interface.items()),
        "}",
        f"TRAINED_WEIGHTS = {advance.weights}",
        f"INITIAL_STATE = [[number] * size for number, size in {state_layout}]",
    ]
    signature = "advance_state(state, values, ahead, time, restart)"
    lines += _PythonRenderer(advance).render_function(signature)
    if absent_rows:
        lines += _PythonRenderer(absent_rows).render_function("count_absent_rows(last_time, time)")
    else:
        lines.append("count_absent_rows = None")
    lines.append("PROGRAM = INTERFACE, INITIAL_STATE, advance_state, count_absent_rows")
    return "\n".join(lines)


class _PythonRenderer:
    """Renders `routine`. A computed value of size 1 is a float, and any other is a list."""

    def __init__(self, routine: Routine) -> None:
        self._routine, self._names = routine, NameAllocator(routine)
        self._lists: dict[Value, str] = {}  # the expression of each value that is a list
        self._scalars: dict[Value, str] = {}  # and of each that is a float

    def render_function(self, signature: str) -> Iterator[str]:
        """Yield the lines of the module-level constants, and then of the function."""
        routine = self._routine
        for value in routine.values:
            yield from self._declare_source(value)
        yield f"\n\ndef {signature}:"
        if routine.state_updates:
            yield f"    {', '.join(self._lists[state] for state in routine.state_updates)}, = state"
        for value in select_stored_values(routine):
            if value not in self._lists and value not in self._scalars:
                name = self._names.allocate_name(value)
                yield f"    {name} = {self._render_operation(value)}"
                (self._lists if value.size > 1 else self._scalars)[value] = name
        for state, next_value in routine.state_updates.items():
            name = self._lists[state]
            if state.op is Op.STATE:
                yield f"    {name}[:] = {self._render_list(next_value)}"
                continue
            yield f"    {name}.insert(0, {name}.pop())"
            elements = ", ".join(f"{name}[{index}]" for index in state.data)
            yield f"    {elements}, = {self._render_list(next_value)}"
        yield f"    return {', '.join(map(self._render_list, routine.results.values()))}\n\n"

    def _declare_source(self, value: Value) -> Iterator[str]:
        """Register the expression of a source, and yield its definition if it needs one."""
        if value.op is Op.ARGUMENT:
            (self._lists if value.name in ARRAY_ARGUMENTS else self._scalars)[value] = value.name
        elif value.op is Op.CONSTANT and value.size == 1:
            number = value.data[0]
            self._scalars[value] = "nan" if math.isnan(number) else repr(number)
        elif value.op in (Op.CONSTANT, Op.WEIGHTS) or value.next_value:
            self._lists[value] = name = self._names.allocate_name(value)
            if value.op is Op.CONSTANT:
                yield f"{name} = {value.data}"
            elif value.op is Op.WEIGHTS:
                offset = self._routine.weight_offsets[value]
                yield f"{name} = TRAINED_WEIGHTS[{offset}:{offset + value.size}]"

    def _render_list(self, value: Value) -> str:
        return self._lists.get(value) or f"[{self._scalars[value]}]"

    def _render_element(self, element: Element) -> str:
        value, index = element
        return self._scalars.get(value) or f"{self._lists[value]}[{index}]"

    def _render_operation(self, value: Value) -> str:
        if value.op is Op.GATHER:
            items = list(map(self._render_element, value.data))
        elif value.op is Op.READ_DELAYED:
            items = [self._render_element((value.operands[0], index)) for index in value.data]
        elif value.op is Op.WEIGHTED_SUMS:
            weights, items = map(self._render_element, value.operands[0].elements), []
            for terms in value.data:
                products = [f"{next(weights)} * {self._render_element(term)}" for term in terms]
                items.append(f"sum([{', '.join(products)}], 0.0)")
        else:
            return self._render_element_wise(value)
        return f"[{', '.join(items)}]" if value.size > 1 else items[0]

    def _render_element_wise(self, value: Value) -> str:
        loop_variables: dict[str, str] = {}  # keyed by the list that each iterates over

        def render_operand(operand: Value) -> str | None:
            if operand not in self._lists:
                return self._scalars.get(operand)
            if operand.size == 1:
                return self._render_element((operand, 0))
            return loop_variables.setdefault(self._lists[operand], f"x{len(loop_variables)}")

        expression = render_expression(
            value, lambda operand: _OPERATOR_TEMPLATES[operand.op], render_operand
        )
        if not loop_variables:
            return expression
        lists = ", ".join(loop_variables)
        iterable = f"zip({lists})" if len(loop_variables) > 1 else lists
        return f"[{expression} for {', '.join(loop_variables.values())} in {iterable}]"
