"""Lowers `ProfileFeature.encode_inputs` to one row at a time."""

from collections.abc import Sequence

from eciton.codegen import ir
from eciton.codegen.ir import DType, Value
from eciton.codegen.readings import StepInputs
from eciton.recurrent.kernel.seasonal_profiles import (
    MAX_PROFILE_INPUT,
    ProfileState,
    update_profile,
)
from eciton.timeseries.features.profile import ProfileFeature


def build_profile_inputs(
    feature: ProfileFeature, input_indices: Sequence[int], step_inputs: StepInputs, offset: Value
) -> Value:
    """Return the inputs of `feature` with `input_indices`. `offset` is the segment offset."""
    period = feature.period
    history = ir.create_ring_buffer("profile_means", [period], DType.FLOAT64)
    last_mean = ir.select_if_less(offset, period, 0, ir.read_delayed(history, [(0, period)]))
    last = ProfileState(
        *(ir.create_state(f"last_profile_{name}", 1, 0.0) for name in ProfileState._fields)
    )
    change = step_inputs.get_changes([feature.name]).fill_nan(0)
    state, mean = update_profile(last, change, last_mean, offset, period)
    history.next_value = mean.set_name("profile_mean")
    for name, last_value, value in zip(ProfileState._fields, last, state, strict=True):
        last_value.next_value = value.set_name(f"profile_{name}")

    path = _build_path(feature, history, mean, state.season_total / period)
    path = ir.select_if_less(offset, period, 0, path).set_name("profile_path")
    reliable_path = (path * state.reliability).set_name("reliable_profile_path")
    elements = [value.get_element(0) for value in (state.season_total, *state[-4:])]
    for pair in zip(path.elements, reliable_path.elements, strict=True):
        elements += pair
    inputs = []
    if input_indices[0] == 0:
        inputs += state.reliability.to_dtype(DType.FLOAT32).set_name("reliability_input").elements
    if indices := [index - 1 for index in input_indices if index]:
        scales = ir.create_constant([feature.input_scales[i] for i in indices], "profile_scales")
        values = ir.gather_elements(elements[index] for index in indices) / scales
        if feature.relative:
            values /= step_inputs.get_volatility([feature.name])
        clipped = values.set_name("scaled_profile").clip(-MAX_PROFILE_INPUT, MAX_PROFILE_INPUT)
        inputs += clipped.fill_nan(0).to_dtype(DType.FLOAT32).set_name("profile_inputs").elements
    return ir.gather_elements(inputs)


def _build_path(feature: ProfileFeature, history: Value, mean: Value, drift: Value) -> Value:
    """Return the profile's change to each step: the running sum of the next phases' means."""
    lags = [feature.period - step for step in range(1, feature.steps + 1)]
    delayed = ir.read_delayed(history, [(0, lag) for lag in lags if lag])
    path = ir.gather_elements([*delayed.elements, *mean.elements][: len(lags)]) - drift
    zero = (drift * 0).get_element(0)
    for exponent in range((len(lags) - 1).bit_length()):  # each pass doubles the summed span
        distance = 2**exponent
        path += ir.gather_elements([zero] * distance + path.elements[:-distance])
    return path
