"""The intermediate representation: straight-line programs on vectors.

Arithmetic on a `Value` records an operation instead of computing it. A `Routine` collects the
recorded values that its results depend on.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

type Element = tuple[Value, int]  # a value, and an index into it
type Operand = Value | ArrayLike


class DType(Enum):
    FLOAT32 = auto()
    FLOAT64 = auto()


class Op(Enum):
    """The operation that produces a `Value`. Each comment says what `Value.data` holds."""

    # Sources, which have no operands.
    ARGUMENT = auto()  # nothing; `Value.name` is the name of the parameter
    CONSTANT = auto()  # the numbers
    WEIGHTS = auto()  # the trained numbers
    STATE = auto()  # the initial value of every element; each step then stores `next_value`
    # The start index of each delay line. Each step shifts the buffer by one index, then writes
    # `next_value` at the start indices. Only READ_DELAYED reads it.
    RING_BUFFER = auto()

    # Operations on whole vectors.
    READ_DELAYED = auto()  # the indices to read from a ring buffer
    GATHER = auto()  # the elements to concatenate
    WEIGHTED_SUMS = auto()  # a list of elements for each sum; the first operand has the weights

    # Element-wise operations, which broadcast an operand of size 1.
    CAST = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    IF_LESS = auto()
    IF_EQUAL = auto()
    ABS = auto()
    FLOOR = auto()
    SQRT = auto()
    SIN = auto()
    ASINH = auto()


SOURCE_OPS = (Op.ARGUMENT, Op.CONSTANT, Op.WEIGHTS, Op.STATE, Op.RING_BUFFER)
GATHER_OPS = (Op.READ_DELAYED, Op.GATHER, Op.WEIGHTED_SUMS)


@dataclass(eq=False, repr=False)
class Value:
    """A vector of `size` numbers.

    `name` becomes an identifier in generated code, so it describes the value's role and never
    contains text from the data.
    """

    op: Op
    size: int
    dtype: DType
    operands: tuple[Value, ...] = ()
    data: Any = None
    name: str = ""
    next_value: Value | None = None
    creation_index: int = field(default_factory=count().__next__)

    def __add__(self, other: Operand) -> Value:
        return apply_op(Op.ADD, self, other)

    def __sub__(self, other: Operand) -> Value:
        return apply_op(Op.SUBTRACT, self, other)

    def __mul__(self, other: Operand) -> Value:
        return apply_op(Op.MULTIPLY, self, other)

    def __truediv__(self, other: Operand) -> Value:
        return apply_op(Op.DIVIDE, self, other)

    def __rsub__(self, other: Operand) -> Value:
        return apply_op(Op.SUBTRACT, other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Any:
        """Record a NumPy function, so that one formula serves both arrays and step programs.

        The minimum and the maximum propagate NaN only from their first operand.
        """
        match ufunc.__name__, method, operands:
            case "maximum", "__call__", (first, second):
                return select_if_less(first, second, second, first)
            case "minimum", "__call__", (first, second):
                return select_if_less(second, first, second, first)
            case "sqrt" | "floor" as name, "__call__", _:
                return apply_op(Op[name.upper()], self)
        return NotImplemented

    def __abs__(self) -> Value:
        return apply_op(Op.ABS, self)

    def __getitem__(self, indices: Iterable[int]) -> Value:
        return gather_elements(map(self.get_element, indices))

    def get_element(self, index: int) -> Element:
        return self.data[index] if self.op is Op.GATHER else (self, index)

    @property
    def elements(self) -> list[Element]:
        return [self.get_element(index) for index in range(self.size)]

    @property
    def initial_value(self) -> float:
        """The value of every element of a state or ring buffer before the first step."""
        return 0.0 if self.op is Op.RING_BUFFER else self.data

    def set_name(self, name: str) -> Self:
        """Name the value, unless it already has a name, and return it."""
        self.name = self.name or name
        return self

    def to_dtype(self, dtype: DType) -> Value:
        return Value(Op.CAST, self.size, dtype, (self,))

    def clip(self, low: Operand, high: Operand) -> Value:
        """Limit the elements to the range from `low` to `high`. NaN stays NaN."""
        return select_if_less(self, low, low, select_if_less(high, self, high, self))

    def fill_nan(self, fallback: Operand) -> Value:
        return select_if_equal(self, self, self, fallback)


def create_constant(numbers: ArrayLike, name: str = "", dtype: DType = DType.FLOAT64) -> Value:
    """Return a constant; it has size 1 if all `numbers` are equal."""
    data = np.ravel(np.asarray(numbers, np.float64)).tolist()
    data = data[:1] if len(set(data)) == 1 else data
    return Value(Op.CONSTANT, len(data), dtype, data=data, name=name)


def create_weights(numbers: ArrayLike, name: str) -> Value:
    data = np.ravel(numbers).tolist()
    return Value(Op.WEIGHTS, len(data), DType.FLOAT32, data=data, name=name)


def create_argument(name: str, size: int = 1) -> Value:
    return Value(Op.ARGUMENT, size, DType.FLOAT64, name=name)


def create_state(name: str, size: int, initial_value: float = math.nan) -> Value:
    """Return a state vector. Saved stream states hold these and ring buffers in creation order."""
    return Value(Op.STATE, size, DType.FLOAT64, data=initial_value, name=name)


def create_ring_buffer(name: str, depths: Sequence[int], dtype: DType) -> Value:
    """Return a ring buffer with one delay line for each of `depths`."""
    start_indices = np.cumsum([0, *depths])[:-1].tolist()
    return Value(Op.RING_BUFFER, sum(depths), dtype, data=start_indices, name=name)


def read_delayed(ring_buffer: Value, taps: Iterable[tuple[int, int]]) -> Value:
    """Return, for each (delay line index, lag) in `taps`, the number written `lag` steps ago."""
    indices = [ring_buffer.data[line_index] + lag - 1 for line_index, lag in taps]
    return Value(Op.READ_DELAYED, len(indices), ring_buffer.dtype, (ring_buffer,), indices)


def apply_op(op: Op, *operands: Operand) -> Value:
    """Record an element-wise `op`. Plain numbers take the dtype of the first `Value` operand."""
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
    values = tuple(
        operand if isinstance(operand, Value) else create_constant(operand, dtype=dtype)
        for operand in operands
    )
    return Value(op, max(value.size for value in values), dtype, values)


def select_if_less(left: Operand, right: Operand, if_true: Operand, if_false: Operand) -> Value:
    return apply_op(Op.IF_LESS, left, right, if_true, if_false)


def select_if_equal(left: Operand, right: Operand, if_true: Operand, if_false: Operand) -> Value:
    return apply_op(Op.IF_EQUAL, left, right, if_true, if_false)


def gather_elements(elements: Iterable[Element]) -> Value:
    """Concatenate `elements`. If they are exactly those of one value, return that value."""
    data = list(elements)
    first_source = data[0][0]
    if len(data) == first_source.size and data == first_source.elements:
        return first_source
    return Value(Op.GATHER, len(data), first_source.dtype, _get_source_values(data), data)


def create_weighted_sums(weights: Value, terms: Sequence[Sequence[Element]]) -> Value:
    """Return one sum for each row of `terms`. `weights` has one element for each term."""
    sources = _get_source_values(element for row in terms for element in row)
    return Value(Op.WEIGHTED_SUMS, len(terms), DType.FLOAT32, (weights, *sources), terms)


def _get_source_values(elements: Iterable[Element]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(value for value, _ in elements))


class Routine:
    """The values that `results` depend on, in this step or later ones, in topological order."""

    def __init__(self, results: Mapping[str, Value]) -> None:
        self.results = results
        reachable, pending = set(), list(results.values())
        while pending:
            if (value := pending.pop()) not in reachable:
                reachable.add(value)
                pending += [*value.operands, *([value.next_value] if value.next_value else [])]
        self.values = sorted(reachable, key=lambda value: value.creation_index)
        self.state_updates = {value: value.next_value for value in self.values if value.next_value}
        self.weights: list[float] = []
        self.weight_offsets: dict[Value, int] = {}
        for value in self.values:
            if value.op is Op.WEIGHTS:
                self.weight_offsets[value] = len(self.weights)
                self.weights += value.data
