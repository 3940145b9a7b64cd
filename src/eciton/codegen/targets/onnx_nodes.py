"""Renders a routine as ONNX nodes. Every value is a one-dimensional tensor."""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from eciton.codegen.ir import DType, Element, Op, Routine, Value

_ONNX_TYPES = {DType.FLOAT32: TensorProto.FLOAT, DType.FLOAT64: TensorProto.DOUBLE}
_NUMPY_TYPES = {DType.FLOAT32: np.float32, DType.FLOAT64: np.float64}
_COMPARISON_OPERATORS = {Op.IF_LESS: "Less", Op.IF_EQUAL: "Equal"}
_ELEMENT_WISE_OPERATORS = {
    Op.ADD: "Add",
    Op.SUBTRACT: "Sub",
    Op.MULTIPLY: "Mul",
    Op.DIVIDE: "Div",
    Op.ABS: "Abs",
    Op.FLOOR: "Floor",
    Op.SQRT: "Sqrt",
    Op.SIN: "Sin",
    Op.ASINH: "Asinh",
}


class OnnxGraphBuilder:
    """Collects nodes and initializers. Methods take and return the names of tensors."""

    def __init__(self, name_prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._name_generator = (f"{name_prefix}{number}" for number in count())
        self._constants: dict[tuple[str, bytes], str] = {}

    def add_node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or next(self._name_generator)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_constant(
        self, numbers: ArrayLike, dtype: DTypeLike = np.float64, name: str = ""
    ) -> str:
        array = np.ravel(np.asarray(numbers, dtype))
        if (key := (array.dtype.name, array.tobytes())) not in self._constants:
            self._constants[key] = name or next(self._name_generator)
            self.initializers.append(numpy_helper.from_array(array, self._constants[key]))
        return self._constants[key]

    def add_gather(self, tensor: str, indices: ArrayLike) -> str:
        return self.add_node("Gather", tensor, self.add_constant(indices, np.int64))

    def add_slice(self, tensor: str, start: int, size: int) -> str:
        bounds = (self.add_constant(bound, np.int64) for bound in (start, start + size))
        return self.add_node("Slice", tensor, *bounds)

    def add_concat(self, tensors: Sequence[str]) -> str:
        return self.add_node("Concat", *tensors, axis=0) if len(tensors) > 1 else tensors[0]

    def add_cast(self, tensor: str, dtype: DType) -> str:
        return self.add_node("Cast", tensor, to=_ONNX_TYPES[dtype])

    def add_routine(
        self, routine: Routine, arguments: Mapping[str, str], state: str = ""
    ) -> list[str]:
        """Return the results of `routine` and then, if it has state, the next `state`.

        `arguments` maps each argument's name to its tensor. `state` concatenates all state values.
        """
        state_offsets = _compute_offsets(routine.state_updates)
        if routine.weights:
            weights = self.add_constant(routine.weights, np.float32, "trained_weights")
        tensors: dict[Value, str] = {}
        for value in routine.values:
            if value.op is Op.ARGUMENT:
                tensors[value] = arguments[value.name]
            elif value.op is Op.WEIGHTS:
                tensors[value] = self.add_slice(weights, routine.weight_offsets[value], value.size)
            elif value.next_value:
                tensor = self.add_slice(state, state_offsets[value], value.size)
                tensors[value] = self.add_cast(tensor, value.dtype)
            else:
                tensors[value] = self._add_operation(value, tensors)
        next_states = []
        for value, next_value in routine.state_updates.items():
            tensor = tensors[next_value]
            if value.op is Op.RING_BUFFER:
                indices = np.arange(value.size) - 1 + next_value.size
                indices[value.data] = np.arange(next_value.size)
                tensor = self.add_gather(self.add_concat([tensor, tensors[value]]), indices)
            next_states.append(self.add_cast(tensor, DType.FLOAT64))
        results = [tensors[value] for value in routine.results.values()]
        return [*results, self.add_concat(next_states)] if next_states else results

    def _add_operation(self, value: Value, tensors: Mapping[Value, str]) -> str:
        operands = [tensors[operand] for operand in value.operands]
        match value.op:
            case Op.CONSTANT:
                return self.add_constant(value.data, _NUMPY_TYPES[value.dtype])
            case Op.READ_DELAYED:
                return self.add_gather(operands[0], value.data)
            case Op.GATHER:
                return self._gather_elements(value.operands, value.data, tensors)
            case Op.WEIGHTED_SUMS:
                return self._add_weighted_sums(value, tensors)
            case Op.CAST:
                return self.add_cast(operands[0], value.dtype)
            case Op.IF_LESS | Op.IF_EQUAL:
                condition = self.add_node(_COMPARISON_OPERATORS[value.op], *operands[:2])
                return self.add_node("Where", condition, *operands[2:])
        return self.add_node(_ELEMENT_WISE_OPERATORS[value.op], *operands)

    def _add_weighted_sums(self, value: Value, tensors: Mapping[Value, str]) -> str:
        weights, *sources = value.operands
        elements = [element for row in value.data for element in row]
        terms = self._gather_elements(sources, elements, tensors)
        zeros = self.add_constant(np.zeros(value.size), np.float32)
        products = self.add_node("Mul", tensors[weights], terms)
        sum_indices = np.repeat(np.arange(value.size), [len(row) for row in value.data])
        indices = self.add_constant(sum_indices, np.int64)
        return self.add_node("ScatterElements", zeros, indices, products, reduction="add")

    def _gather_elements(
        self, sources: Sequence[Value], elements: Sequence[Element], tensors: Mapping[Value, str]
    ) -> str:
        offsets = _compute_offsets(sources)
        concatenated = self.add_concat([tensors[source] for source in sources])
        return self.add_gather(concatenated, [offsets[value] + index for value, index in elements])


def _compute_offsets(values: Collection[Value]) -> dict[Value, int]:
    """Return the start index of each of `values` in their concatenation."""
    return dict(zip(values, accumulate((value.size for value in values), initial=0), strict=False))
