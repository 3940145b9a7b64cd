"""The vector operations that the kernel's loops are written in."""

from typing import Any

from numba import types
from numba.core import cgutils

from eciton.recurrent.kernel.vectors import (
    BLOCK_TYPE,
    LANES,
    PARTIAL_SUMS,
    ROW_TYPE,
    VectorEmitter,
    define_intrinsic,
)


@define_intrinsic(ROW_TYPE)
def load_row(emitter: VectorEmitter, tape: Any, row: Any) -> Any:
    return emitter.load_vector(tape, row)


@define_intrinsic(BLOCK_TYPE)
def load_block(emitter: VectorEmitter, tape: Any, row: Any) -> Any:
    return emitter.load_vector(tape, row)


@define_intrinsic(ROW_TYPE)
def create_zero_row(emitter: VectorEmitter) -> Any:
    return emitter.constant(0)


@define_intrinsic(BLOCK_TYPE)
def broadcast_block(_emitter: VectorEmitter, value: Any) -> Any:
    return value


@define_intrinsic()
def store_vector(emitter: VectorEmitter, tape: Any, row: Any, vector: Any) -> None:
    emitter.store_vector(tape, row, vector)


@define_intrinsic(0)
def add_product(emitter: VectorEmitter, total: Any, left: Any, right: Any) -> Any:
    return emitter.add(total, emitter.multiply(left, right))


@define_intrinsic(0)
def clamp_vector(emitter: VectorEmitter, vector: Any, limit: Any) -> Any:
    return emitter.clamp(vector, limit)


@define_intrinsic(0)
def compute_magnitudes(emitter: VectorEmitter, vector: Any) -> Any:
    is_negative = emitter.builder.fcmp_ordered("<", vector, emitter.constant(0))
    return emitter.builder.select(is_negative, emitter.builder.fneg(vector), vector)


@define_intrinsic(0)
def mask_missing_targets(emitter: VectorEmitter, vector: Any, target: Any) -> Any:
    """Return `vector` with zero in the lanes where `target` is NaN."""
    is_present = emitter.builder.fcmp_ordered("ord", target, target)
    return emitter.builder.select(is_present, vector, emitter.constant(0))


@define_intrinsic(0)
def apply_mask(emitter: VectorEmitter, vector: Any, mask: Any) -> Any:
    zero = emitter.constant(0)
    return emitter.builder.select(emitter.builder.fcmp_ordered("!=", mask, zero), vector, zero)


@define_intrinsic(types.float32)
def sum_lanes(emitter: VectorEmitter, vector: Any) -> Any:
    return emitter.sum_lanes(vector)


@define_intrinsic(types.float32)
def flush_partial_sums(emitter: VectorEmitter, partial_sums: Any, index: Any) -> Any:
    """Return the total of `partial_sums[index]`, and reset those partial sums to zero."""
    vector = emitter.load_vector(partial_sums, index, PARTIAL_SUMS, PARTIAL_SUMS)
    emitter.store_vector(partial_sums, index, vector.type(None), PARTIAL_SUMS)
    return emitter.sum_lanes(vector)


@define_intrinsic()
def accumulate_product(
    emitter: VectorEmitter, partial_sums: Any, index: Any, left: Any, right: Any
) -> None:
    emitter.accumulate_partial_sums(partial_sums, index, emitter.multiply(left, right))


@define_intrinsic(ROW_TYPE)
def add_taps(
    emitter: VectorEmitter,
    total: Any,
    tape: Any,
    coefficients: Any,
    rows: Any,
    first: Any,
    stop: Any,
    row: Any,
) -> Any:
    """Return `total` plus `coefficients[tap] * tape[rows[tap] + row]` for taps `first:stop`.

    Two accumulators alternate, since a single one would be limited by the latency of additions.
    """
    builder = emitter.builder
    accumulators = [
        cgutils.alloca_once_value(builder, value) for value in (total, emitter.constant(0))
    ]
    shifted_tape = builder.gep(tape, [builder.mul(row, row.type(LANES))])

    def add_tap(accumulator: Any, tap: Any) -> None:
        coefficient = builder.load(builder.gep(coefficients, [tap]))
        source_row = builder.load(builder.gep(rows, [tap]))
        value = emitter.load_vector(shifted_tape, builder.zext(source_row, tap.type))
        total = builder.load(accumulator)
        product = emitter.multiply(emitter.broadcast_scalar(coefficient), value)
        builder.store(emitter.add(total, product), accumulator)

    one = first.type(1)
    odd_count = builder.and_(builder.sub(stop, first), one)
    with builder.if_then(builder.trunc(odd_count, cgutils.bool_t)):
        add_tap(accumulators[1], first)
    first_paired = builder.add(first, odd_count)
    with cgutils.for_range_slice(builder, first_paired, stop, first.type(2)) as (tap, _):
        add_tap(accumulators[0], tap)
        add_tap(accumulators[1], builder.add(tap, one))
    return emitter.add(*map(builder.load, accumulators))
