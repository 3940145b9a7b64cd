"""SIMD for Numba: float32 vectors as plain values, which LLVM lowers for the host CPU.

A *tape* is a C-contiguous float32 array of rows, each LANES wide. Nothing here checks bounds.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from eciton.recurrent.formula import ArithmeticBackend
from eciton.utils.arrays import Float32Array

LANES = 32
BLOCK_ROWS = 4  # rows processed at once where there is no recurrence between them
PARTIAL_SUMS = 16  # gradients accumulate in this many lanes, and are reduced once per window

_ALIGNMENT_BYTES = 64
_FLOAT_TYPE = ir.FloatType()
_INDEX_TYPE = ir.IntType(32)
_FMA_FLAGS = ("contract",)


def allocate_aligned_zeros(*shape: int) -> Float32Array:
    """Return zeros that start on a cache line, so that no vector load spans two lines."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + _ALIGNMENT_BYTES // 4, np.float32)
    start = -buffer.ctypes.data % _ALIGNMENT_BYTES // 4
    return buffer[start : start + size].reshape(shape)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector({width})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT_TYPE, vector.width))


ROW_TYPE, BLOCK_TYPE = VectorType(LANES), VectorType(LANES * BLOCK_ROWS)


class VectorEmitter(ArithmeticBackend):
    """Emits LLVM vector instructions. It is also a backend for `formula.evaluate_terms`."""

    def __init__(self, context: Any, builder: Any, width: int = LANES) -> None:
        self.context, self.builder, self.width = context, builder, width

    def constant(self, value: float) -> Any:
        return ir.Constant(ir.VectorType(_FLOAT_TYPE, self.width), [value] * self.width)

    def add(self, left: Any, right: Any) -> Any:
        return self.builder.fadd(left, right, flags=_FMA_FLAGS)

    def subtract(self, left: Any, right: Any) -> Any:
        return self.builder.fsub(left, right, flags=_FMA_FLAGS)

    def multiply(self, left: Any, right: Any) -> Any:
        return self.builder.fmul(left, right, flags=_FMA_FLAGS)

    def divide(self, left: Any, right: Any) -> Any:
        return self.builder.fdiv(left, right)

    def clamp(self, x: Any, limit: Any) -> Any:
        for comparison, bound in ((">", limit), ("<", self.builder.fneg(limit))):
            x = self.builder.select(self.builder.fcmp_ordered(comparison, x, bound), bound, x)
        return x

    def if_inside(self, value: Any, x: Any, limit: Any) -> Any:
        """Return `value` where `x` is strictly within ±`limit`, and zero elsewhere."""
        is_inside = self.builder.fcmp_ordered("<", self.multiply(x, x), self.multiply(limit, limit))
        return self.builder.select(is_inside, value, self.constant(0))

    def broadcast_scalar(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.constant(0), scalar, _INDEX_TYPE(0))
        return self._gather_lanes(first, [0] * self.width)

    def _gather_lanes(self, vector: Any, lanes: Sequence[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_INDEX_TYPE, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(vector, vector, mask)

    def reduce_to_width(self, vector: Any, width: int) -> Any:
        """Add the halves of a vector together until it is `width` wide."""
        while (half := vector.type.count // 2) >= width:
            halves = (self._gather_lanes(vector, range(start, start + half)) for start in (0, half))
            vector = self.add(*halves)
        return vector

    def sum_lanes(self, vector: Any) -> Any:
        return self.builder.extract_element(self.reduce_to_width(vector, 1), _INDEX_TYPE(0))

    def load_vector(
        self, start: Any, row: Any, stride: int = LANES, width: int | None = None
    ) -> Any:
        value_type = ir.VectorType(_FLOAT_TYPE, width or self.width)
        return self.builder.load(self._compute_address(start, row, stride, value_type), align=4)

    def store_vector(self, start: Any, row: Any, vector: Any, stride: int = LANES) -> None:
        self.builder.store(vector, self._compute_address(start, row, stride, vector.type), align=4)

    def accumulate_partial_sums(self, start: Any, index: Any, vector: Any) -> None:
        total = self.load_vector(start, index, PARTIAL_SUMS, PARTIAL_SUMS)
        total = self.add(total, self.reduce_to_width(vector, PARTIAL_SUMS))
        self.store_vector(start, index, total, PARTIAL_SUMS)

    def _compute_address(self, start: Any, row: Any, stride: int, value_type: Any) -> Any:
        first = self.builder.gep(start, [self.builder.mul(row, row.type(stride))], inbounds=True)
        return self.builder.bitcast(first, value_type.as_pointer())

    def unwrap_argument(self, value_type: Any, value: Any) -> Any:
        """Lower an array to its data pointer, an integer to intp, and a float to a vector."""
        if isinstance(value_type, types.Array):
            return self.context.make_array(value_type)(self.context, self.builder, value).data
        if isinstance(value_type, types.Record):
            return {name: self._load_field(value_type, value, name) for name in value_type.fields}
        if isinstance(value_type, types.Integer):
            return self.context.cast(self.builder, value, value_type, types.intp)
        if isinstance(value_type, types.Float):
            scalar = self.context.cast(self.builder, value, value_type, types.float32)
            return self.broadcast_scalar(scalar)
        return value

    def _load_field(self, record: Any, value: Any, name: str) -> Any:
        value_type = record.typeof(name)
        storage_type = self.context.get_data_type(value_type)
        address = cgutils.get_record_member(self.builder, value, record.offset(name), storage_type)
        return self.unwrap_argument(value_type, self.builder.load(address))


def define_intrinsic(returns: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make `emit(emitter, *arguments)` callable from compiled code, where it is inlined.

    `returns` is a Numba type, or the index of the argument whose type the result has.
    """

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def type_intrinsic(_typing_context: Any, *argument_types: Any) -> Any:
            result = argument_types[returns] if isinstance(returns, int) else returns or types.none
            width = result.width if isinstance(result, VectorType) else LANES

            def generate_code(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
                emitter = VectorEmitter(context, builder, width)
                unpacked = cgutils.unpack_tuple(builder, values[0])
                arguments = map(emitter.unwrap_argument, argument_types, unpacked, strict=True)
                value = emit(emitter, *arguments)
                return context.get_dummy_value() if value is None else value

            return result(types.StarArgTuple.from_types(argument_types)), generate_code

        type_intrinsic.__name__ = emit.__name__
        compiled: Callable[..., Any] = intrinsic(type_intrinsic)
        return compiled

    return decorate
