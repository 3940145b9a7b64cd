"""Lowers each feature's `encode_inputs` to one row at a time, for the live inputs only."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from eciton.codegen import ir
from eciton.codegen.ir import DType, Element, Op, Value
from eciton.codegen.profiles import build_profile_inputs
from eciton.codegen.readings import StepInputs
from eciton.recurrent.kernel.moving_averages import (
    EWMA_DEVIATION_GAIN,
    MAX_EWMA_DEVIATION,
    MAX_EWMA_INPUT_CHANGE,
    VOLATILITY_GAIN,
)
from eciton.timeseries.features.calendar import get_row_spacing
from eciton.timeseries.features.columns import MAX_SCALED_CHANGE, NumericFeature
from eciton.timeseries.features.season import MAX_SEASONAL_INPUT
from eciton.timeseries.model import ForecastModel


class LiveInput(NamedTuple):
    node: int
    feature: Any
    input_index: int  # among the feature's inputs
    step: int  # how many steps ahead the input is read


def iterate_live_inputs(model: ForecastModel) -> Iterator[LiveInput]:
    is_live = model.genome.live_nodes
    for feature, nodes in model.encoding.iterate_features(is_live):
        for index, (_, step) in enumerate(feature.input_descriptors):
            if is_live[nodes.start + index]:
                yield LiveInput(nodes.start + index, feature, index, step)


def build_inputs(
    model: ForecastModel, step_inputs: StepInputs, segment_offset: Value
) -> dict[int, Element]:
    """Return each live input node's element. Inputs with the same formula form one vector."""
    groups = defaultdict[tuple[str, object], list[LiveInput]](list)
    for live in iterate_live_inputs(model):
        feature = live.feature
        if isinstance(feature, NumericFeature):
            role = feature.input_roles[live.input_index]
            scaling = feature.initial_scale and ("volatility", feature.is_intermittent)
            groups["level" if role == "future" else role, scaling].append(live)
        else:
            groups[feature.kind, feature.kind in ("season", "profile") and feature].append(live)
    elements: dict[int, Element] = {}
    for (formula, _), inputs in groups.items():
        if formula == "calendar":
            assert model.read_options.step is not None
            values = _build_calendar_inputs(inputs, get_row_spacing(model.read_options.step))
        elif formula == "season":
            values = _build_seasonal_differences(inputs, step_inputs, segment_offset)
        elif formula == "profile":
            values = build_profile_inputs(
                inputs[0].feature,
                [live.input_index for live in inputs],
                step_inputs,
                segment_offset,
            )
        else:
            values = _INPUT_BUILDERS[formula](inputs, step_inputs)
        elements.update(zip((live.node for live in inputs), values.elements, strict=True))
    return elements


def _get_column_names(inputs: Sequence[LiveInput]) -> list[str]:
    return [live.feature.name for live in inputs]


def _create_feature_constant(inputs: Sequence[LiveInput], attribute: str) -> Value:
    """Return `attribute` of each input's feature, as a constant such as `input_centers`."""
    numbers = [getattr(live.feature, attribute) for live in inputs]
    return ir.create_constant(numbers, f"input_{attribute}s")


def _get_filled_values(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    return step_inputs.get_filled_values(_get_column_names(inputs), [live.step for live in inputs])


def _build_levels(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    names, values = _get_column_names(inputs), _get_filled_values(inputs, step_inputs)
    if inputs[0].feature.initial_scale:
        if not inputs[0].feature.is_intermittent:
            values -= step_inputs.get_running_mean(names)
        values /= step_inputs.get_volatility(names)
    centers, scales, lows, highs = (
        _create_feature_constant(inputs, field) for field in ("center", "scale", "low", "high")
    )
    levels = ((values - centers) / scales).set_name("scaled_levels")
    levels = levels.clip(lows, highs).set_name("clipped_levels")
    return levels.fill_nan(0).to_dtype(DType.FLOAT32).set_name("level_inputs")


def _build_scaled_changes(
    inputs: Sequence[LiveInput], step_inputs: StepInputs, max_change: float
) -> Value:
    names = _get_column_names(inputs)
    changes = step_inputs.get_changes(names) / _create_feature_constant(inputs, "change_scale")
    if inputs[0].feature.initial_scale:
        changes /= step_inputs.get_volatility(names)
    changes.set_name("scaled_changes")
    return changes.clip(-max_change, max_change).set_name("clipped_changes")


def _build_first_differences(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    changes = _build_scaled_changes(inputs, step_inputs, MAX_SCALED_CHANGE)
    return changes.fill_nan(0).to_dtype(DType.FLOAT32).set_name("first_difference_inputs")


def _build_asinh_changes(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    changes = _build_first_differences(inputs, step_inputs)
    return ir.apply_op(Op.ASINH, changes).set_name("change_inputs")


def _get_moving_average_parameters(inputs: Sequence[LiveInput]) -> tuple[list[float], list[float]]:
    """Return each moving average's smoothing factor (the weight of a new row), and its scale."""
    averages = [
        live.feature.moving_average_features[live.input_index - live.feature.input_count]
        for live in inputs
    ]
    return [1 / average.span for average in averages], [average.scale for average in averages]


def _build_ewma_deviations(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    alphas, scales = _get_moving_average_parameters(inputs)
    last_deviations = ir.create_state("last_ewma_deviations", len(inputs), 0.0)
    changes = _build_scaled_changes(inputs, step_inputs, MAX_EWMA_INPUT_CHANGE)
    decays = ir.create_constant([1 - alpha for alpha in alphas], "ewma_decays")
    deviations = ((last_deviations + changes) * decays).fill_nan(0)
    last_deviations.next_value = deviations.set_name("ewma_deviations")
    scaled = (deviations / ir.create_constant(scales, "ewma_scales")).to_dtype(DType.FLOAT32)
    scaled.set_name("scaled_ewma_deviations")
    squashed = scaled * EWMA_DEVIATION_GAIN / (abs(scaled) / MAX_EWMA_DEVIATION + 1)
    return squashed.set_name("ewma_deviation_inputs")


def _build_volatilities(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    alphas, scales = _get_moving_average_parameters(inputs)
    last_means = ir.create_state("last_mean_absolute_changes", len(inputs))
    magnitudes = abs(_build_scaled_changes(inputs, step_inputs, MAX_EWMA_INPUT_CHANGE))
    means = last_means + (magnitudes - last_means) * ir.create_constant(alphas, "volatility_alphas")
    typical = ir.create_constant(scales, "volatility_scales")
    last_means.next_value = means = means.fill_nan(typical).set_name("mean_absolute_changes")
    relative = (means - typical) / (means + typical) * VOLATILITY_GAIN
    return relative.to_dtype(DType.FLOAT32).set_name("volatility_inputs")


def _build_one_hot_inputs(inputs: Sequence[LiveInput], step_inputs: StepInputs) -> Value:
    codes = [live.input_index % len(live.feature.labels) for live in inputs]
    values = _get_filled_values(inputs, step_inputs)
    one_hot = ir.select_if_equal(values, ir.create_constant(codes, "label_codes"), 1, 0)
    return one_hot.to_dtype(DType.FLOAT32).set_name("one_hot_inputs")


# Keyed by input role or feature kind, as run files store them.
_INPUT_BUILDERS = {
    "level": _build_levels,
    "change": _build_asinh_changes,
    "category": _build_one_hot_inputs,
    "plain change": _build_first_differences,
    "lead": _build_ewma_deviations,
    "unrest": _build_volatilities,
}


def _build_calendar_inputs(inputs: Sequence[LiveInput], row_spacing: float) -> Value:
    last_time = ir.create_state("last_calendar_time", 1)
    time = ir.create_argument("time").fill_nan(last_time + row_spacing)
    last_time.next_value = time.set_name("calendar_time")
    periods = [live.feature.periods[live.input_index // 2] for live in inputs]
    # A cosine is a sine with a phase of a quarter cycle.
    phases = ir.create_constant([live.input_index % 2 / 4 for live in inputs], "calendar_phases")
    cycles = time[[0] * len(inputs)] / ir.create_constant(periods, "calendar_periods") + phases
    angles = (cycles.set_name("calendar_cycles") - ir.apply_op(Op.FLOOR, cycles)) * math.tau
    return ir.apply_op(Op.SIN, angles.to_dtype(DType.FLOAT32)).set_name("calendar_inputs")


def _build_seasonal_differences(
    inputs: Sequence[LiveInput], step_inputs: StepInputs, segment_offset: Value
) -> Value:
    season = inputs[0].feature
    history = ir.create_ring_buffer("season_history", [season.period], DType.FLOAT64)
    history.next_value = current = step_inputs.get_filled_values([season.name])
    lags = [-live.input_index % season.period for live in inputs]
    delayed_lags = sorted({*lags, season.period} - {0})
    delayed = ir.read_delayed(history, [(0, lag) for lag in delayed_lags]).set_name("season_values")
    by_lag = dict(zip([0, *delayed_lags], current.elements + delayed.elements, strict=True))
    base = ir.gather_elements([by_lag[season.period]])
    base = ir.select_if_less(segment_offset, season.period, math.nan, base).set_name("season_base")
    differences: Value = (ir.gather_elements(by_lag[lag] for lag in lags) - base) / season.scale
    if season.relative:
        differences /= step_inputs.get_volatility([season.name])
    clipped = differences.set_name("season_changes").clip(-MAX_SEASONAL_INPUT, MAX_SEASONAL_INPUT)
    return clipped.fill_nan(0).to_dtype(DType.FLOAT32).set_name("season_inputs")
