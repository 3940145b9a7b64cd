"""Renders a routine as the body of a C function, with the tables that it reads."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eciton.codegen.ir import DType, Element, Op, Routine, Value
from eciton.codegen.targets.infix import (
    ARITHMETIC_TEMPLATES,
    ARRAY_ARGUMENTS,
    render_expression,
    select_stored_values,
)
from eciton.codegen.targets.naming import NameAllocator

WEIGHTS_ARRAY_NAME = "trained_weights"
C_TYPES = {DType.FLOAT32: "float", DType.FLOAT64: "double"}
_BUFFER_NAMES = {DType.FLOAT32: "floats", DType.FLOAT64: "doubles"}
_INDEX_TYPE = "table_index"
_OPERATOR_TEMPLATES = ARITHMETIC_TEMPLATES | {
    Op.IF_LESS: "({0} < {1} ? {2} : {3})",
    Op.IF_EQUAL: "({0} == {1} ? {2} : {3})",
    # Routines apply these three to FLOAT64 only, and the last two to FLOAT32 only.
    Op.ABS: "fabs({0})",
    Op.FLOOR: "floor({0})",
    Op.SQRT: "sqrt({0})",
    Op.SIN: "sinf({0})",
    Op.ASINH: "asinhf({0})",
}
_WEIGHTED_SUMS_FUNCTION = """\
/* For each sum, `table` holds its number of terms and then their indices in `floats`. */
static void compute_weighted_sums(float *sums, size_t sum_count, const float *floats,
                                  const table_index *table, const float *weights)
{
    for (size_t i = 0; i < sum_count; i++) {
        float total = 0.0f;
        for (size_t terms = *table++; terms > 0; terms--) total += *weights++ * floats[*table++];
        sums[i] = total;
    }
}
"""
_WRAP_INDEX_FUNCTION = """\
static size_t wrap_index(size_t index, size_t size) { return index < size ? index : index - size; }
"""


def format_number_literal(number: float, dtype: DType) -> str:
    if not math.isfinite(number):
        text = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return text if dtype is DType.FLOAT32 else f"(double){text}"
    return repr(float(number)) if dtype is DType.FLOAT64 else str(np.float32(number)) + "f"


def render_array(c_type: str, name: str, items: Sequence[str]) -> str:
    rows = textwrap.indent(textwrap.fill(", ".join(items), 96, break_on_hyphens=False), "    ")
    return f"static const {c_type} {name}[{len(items)}] = {{\n{rows}\n}};"


def render_loop(value: Value, statement: str) -> str:
    """Render `statement` for each index `i` of `value`."""
    loop = f"for (size_t i = 0; i < {value.size}; i++) "
    return loop + statement if value.size > 1 else statement


def _get_template(value: Value) -> str:
    if value.op is Op.CAST:
        return f"({C_TYPES[value.dtype]}){{0}}"
    return _OPERATOR_TEMPLATES[value.op]


class CRenderer:
    """Renders `routine`.

    Each stored value is a named pointer into one of two local buffers, `floats` and `doubles`, so
    that one index table can address the elements of several values.
    """

    def __init__(self, routine: Routine) -> None:
        self._routine, self._names = routine, NameAllocator(routine)
        self._table_names: dict[tuple[str, ...], str] = {}  # keyed by C type and items
        self._buffer_sizes = dict.fromkeys(DType, 0)
        self._buffer_offsets: dict[Value, int] = {}
        self.state_members = {
            state: self._names.allocate_name(state) for state in routine.state_updates
        }
        # The array that holds each value, and the index of its first element.
        self._locations = {
            value: (WEIGHTS_ARRAY_NAME, offset) for value, offset in routine.weight_offsets.items()
        }
        for state, name in self.state_members.items():
            self._locations[state] = f"state->{name}", 0
        self._lines: list[str] = []
        for value in select_stored_values(routine):
            self._lines += self._render_assignment(value)
        for state, next_value in routine.state_updates.items():
            self._lines += self._render_state_update(state, next_value)

    def render_declarations(self) -> Iterator[str]:
        """Yield the tables and helper functions that must precede the function."""
        values = self._routine.values
        max_size = max(*self._buffer_sizes.values(), *(value.size for value in values))
        yield f"typedef uint{16 if max_size < 2**16 else 32}_t {_INDEX_TYPE};\n"
        for (c_type, *items), name in self._table_names.items():
            yield render_array(c_type, name, items)
        yield ""
        if any(value.op is Op.WEIGHTED_SUMS for value in values):
            yield _WEIGHTED_SUMS_FUNCTION
        if any(value.op is Op.RING_BUFFER for value in values):
            yield _WRAP_INDEX_FUNCTION

    def render_body(self, final_statements: Iterable[str]) -> str:
        buffers = [
            f"{C_TYPES[dtype]} {_BUFFER_NAMES[dtype]}[{size}];"
            for dtype, size in self._buffer_sizes.items()
            if size
        ]
        return textwrap.indent("\n".join([*buffers, *self._lines, *final_statements]), "    ")

    def render_element(self, value: Value) -> str | None:
        """Render element `i` of `value`; return None if `value` is neither a source nor stored."""
        if value in self._locations:
            array, offset = self._locations[value]
            index = offset if value.size == 1 else f"{offset} + i" if offset else "i"
            return f"{array}[{index}]"
        if value.op is Op.ARGUMENT:
            index = "i" if value.size > 1 else 0
            return f"{value.name}[{index}]" if value.name in ARRAY_ARGUMENTS else value.name
        if value.op is not Op.CONSTANT:
            return None
        literals = [format_number_literal(number, value.dtype) for number in value.data]
        if value.size == 1:
            return literals[0]
        if (key := (C_TYPES[value.dtype], *literals)) not in self._table_names:
            self._table_names[key] = self._names.allocate_name(value)
        return f"{self._table_names[key]}[i]"

    def _register_index_table(self, owner_name: str, indices: Iterable[int]) -> str:
        """Return the name of a table of `indices`. Equal tables share the name of the first."""
        key = _INDEX_TYPE, *map(str, indices)
        return self._table_names.setdefault(key, f"{owner_name}_indices")

    def _get_buffer_index(self, element: Element) -> int:
        value, index = element
        return self._buffer_offsets[value] + index

    def _render_index(self, owner_name: str, indices: Sequence[int]) -> str:
        if len(indices) == 1:
            return str(indices[0])
        return f"{self._register_index_table(owner_name, indices)}[i]"

    def _render_ring_buffer_access(self, ring_buffer: Value, index: str) -> str:
        array = self._locations[ring_buffer][0]
        return f"{array}[wrap_index({array}_head + {index}, {ring_buffer.size})]"

    def _render_assignment(self, value: Value) -> Iterator[str]:
        buffer, offset = _BUFFER_NAMES[value.dtype], self._buffer_sizes[value.dtype]
        if value.op is Op.GATHER:
            indices = list(map(self._get_buffer_index, value.data))
            if indices == list(range(indices[0], indices[0] + value.size)):
                # Contiguous elements are read in place.
                source, index = value.data[0]
                is_slice = len(value.operands) == 1
                location = (self._locations[source][0], index) if is_slice else (buffer, indices[0])
                self._locations[value] = location
                return
        name = self._names.allocate_name(value)
        yield f"{C_TYPES[value.dtype]} *const {name} = {buffer} + {offset};"
        if value.op is Op.GATHER:
            expression = f"{buffer}[{self._render_index(name, indices)}]"
        elif value.op is Op.READ_DELAYED:
            index = self._render_index(name, value.data)
            expression = self._render_ring_buffer_access(value.operands[0], index)
        elif value.op is not Op.WEIGHTED_SUMS:
            expression = render_expression(value, _get_template, self.render_element)
        self._locations[value], self._buffer_offsets[value] = (name, 0), offset
        self._buffer_sizes[value.dtype] += value.size
        if value.op is Op.WEIGHTED_SUMS:
            yield self._render_weighted_sums(value, name)
        else:
            yield render_loop(value, f"{self.render_element(value)} = {expression};")

    def _render_weighted_sums(self, value: Value, name: str) -> str:
        entries: list[int] = []
        for terms in value.data:
            entries += [len(terms), *map(self._get_buffer_index, terms)]
        table = self._register_index_table(name, entries)
        weights = f"{WEIGHTS_ARRAY_NAME} + {self._routine.weight_offsets[value.operands[0]]}"
        return f"compute_weighted_sums({name}, {value.size}, floats, {table}, {weights});"

    def _render_state_update(self, state: Value, next_value: Value) -> Iterator[str]:
        next_element = self.render_element(next_value)
        if state.op is Op.STATE:
            yield render_loop(state, f"{self.render_element(state)} = {next_element};")
            return
        name = self.state_members[state]
        head = f"state->{name}_head"
        yield f"{head} = wrap_index({head} + {state.size - 1}, {state.size});"
        element = self._render_ring_buffer_access(state, self._render_index(name, state.data))
        yield render_loop(next_value, f"{element} = {next_element};")
