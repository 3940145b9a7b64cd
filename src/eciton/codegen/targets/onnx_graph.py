"""Renders a model as the ONNX graph of one step, whose state is an input and an output."""

import json
import math

import numpy as np
from onnx import GraphProto, TensorProto, ValueInfoProto, helper

from eciton.codegen.ir import DType, Routine
from eciton.codegen.lowering import CompiledModel
from eciton.codegen.targets.onnx_nodes import OnnxGraphBuilder
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.timeline import MAX_FILLED_GAP_ROWS

_OPSET, _IR_VERSION = 17, 8
_STATE_HEADER_SIZE = 2  # a flag that is 0 before the first row, and the time of the last row
_MODEL_DOC_STRING = (
    "One step of a forecaster exported by Eciton. Pass zeros as the first `state`, and then each "
    "`next_state`. `values` are raw, with NaN where missing; a label is its index in the "
    "metadata's `labels`, or -1. `ahead` is [known, horizon], and the results [horizon, targets]. "
    "`quantiles`, if the model has any, is [horizon, targets, the metadata's `quantiles`]. "
    "A `time` not after the last gives `accepted` false, NaN results and the state unchanged."
)


def render_files(model: ForecastModel) -> dict[str, bytes]:
    compiled = CompiledModel(model)
    onnx_model = helper.make_model(
        _build_step_graph(compiled),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="eciton",
        doc_string=f"{_MODEL_DOC_STRING} {compiled.timing_documentation}",
    )
    metadata = {key: json.dumps(entry) for key, entry in compiled.interface.items()}
    helper.set_model_props(onnx_model, metadata)
    return {"model.onnx": onnx_model.SerializeToString()}


def _create_value_info(name: str, *shape: int, dtype: int = TensorProto.DOUBLE) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)


def _build_step_graph(compiled: CompiledModel) -> GraphProto:
    graph, encoding = OnnxGraphBuilder("step"), compiled.model.encoding
    add_node, add_constant, routine = graph.add_node, graph.add_constant, compiled.advance_routine
    initial_state = [1.0, math.nan]
    for value in routine.state_updates:
        initial_state += [value.initial_value] * value.size
    is_first_row = add_node("Equal", graph.add_slice("state", 0, 1), add_constant(0))
    state = add_node("Where", is_first_row, add_constant(initial_state), "state")

    inputs = [_create_value_info("state", len(initial_state))]
    inputs.append(_create_value_info("values", len(compiled.columns)))
    arguments, time, absent_count = {"values": "values"}, add_constant(0), add_constant(0)
    if compiled.absent_rows_routine:
        inputs.append(_create_value_info("time", 1))
        arguments["time"] = time = "time"
        times = {"last_time": graph.add_slice(state, 1, 1), "time": time}
        (absent_count,) = graph.add_routine(compiled.absent_rows_routine, times)
    if covariate_count := len(compiled.future_covariates):
        inputs.append(_create_value_info("ahead", covariate_count, encoding.horizon))
        arguments["ahead"] = add_node("Reshape", "ahead", add_constant(-1, np.int64))
    restart = add_node("Less", add_constant(MAX_FILLED_GAP_ROWS), absent_count)
    arguments["restart"] = graph.add_cast(restart, DType.FLOAT64)
    fill_count = add_node("Where", restart, add_constant(0), absent_count)
    fill_count = add_node("Cast", fill_count, to=TensorProto.INT64)
    # A rejected time has a count of -1, and so no iteration.
    trip_count = add_node("Squeeze", add_node("Add", fill_count, add_constant(1, np.int64)))

    result_names, state_size = list(routine.results), len(initial_state) - _STATE_HEADER_SIZE
    nan_results = [add_constant([math.nan] * value.size) for value in routine.results.values()]
    routine_state = graph.add_slice(state, _STATE_HEADER_SIZE, state_size)
    loop_inputs = [trip_count, "", *nan_results, routine_state]
    loop_outputs = [*(f"flat_{name}" for name in result_names), "next_routine_state"]
    body = _build_loop_body(routine, arguments, fill_count, state_size)
    graph.nodes.append(helper.make_node("Loop", loop_inputs, loop_outputs, body=body))

    shapes = {name: [encoding.horizon, len(encoding.targets)] for name in result_names}
    if quantiles := compiled.model.quantiles:
        shapes["quantiles"].append(len(quantiles))
    for name, shape in shapes.items():
        add_node("Reshape", f"flat_{name}", add_constant(shape, np.int64), name=name)
    add_node("Less", add_constant(-1), absent_count, name="accepted")
    advanced_state = graph.add_concat([add_constant(1), time, "next_routine_state"])
    add_node("Where", "accepted", advanced_state, "state", name="next_state")
    results = [_create_value_info(name, *shape) for name, shape in shapes.items()]
    outputs = [
        *results[:3],
        _create_value_info("next_state", len(initial_state)),
        _create_value_info("accepted", 1, dtype=TensorProto.BOOL),
        *results[3:],  # last, so that the other outputs have the same indices in every model
    ]
    return helper.make_graph(graph.nodes, "step", inputs, outputs, graph.initializers)


def _build_loop_body(
    routine: Routine, row_arguments: dict[str, str], fill_count: str, state_size: int
) -> GraphProto:
    """Build a loop body that runs `routine` on `fill_count` rows of NaN, and then on the row."""
    graph = OnnxGraphBuilder("loop")
    is_last, nan = graph.add_node("Equal", "iteration", fill_count), graph.add_constant(math.nan)
    arguments = {
        name: graph.add_node("Where", is_last, tensor, nan)
        for name, tensor in row_arguments.items()
    }
    sizes = {name: value.size for name, value in routine.results.items()} | {"state": state_size}
    for name, tensor in zip(sizes, graph.add_routine(routine, arguments, "state_in"), strict=True):
        graph.add_node("Identity", tensor, name=f"{name}_out")
    graph.add_node("Identity", "condition_in", name="condition_out")
    inputs, outputs = (
        [
            _create_value_info(f"condition_{suffix}", dtype=TensorProto.BOOL),
            *(_create_value_info(f"{name}_{suffix}", size) for name, size in sizes.items()),
        ]
        for suffix in ("in", "out")
    )
    iteration = _create_value_info("iteration", dtype=TensorProto.INT64)
    return helper.make_graph(graph.nodes, "loop", [iteration, *inputs], outputs, graph.initializers)
