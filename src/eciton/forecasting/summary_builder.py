"""Builds the summary of a search from its selected model."""

import time
from collections.abc import Sequence

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.scores.scoring import evaluate_model
from eciton.forecasting.scores.series_scores import MAX_SUMMARY_SERIES
from eciton.forecasting.summary import ColumnUse, ForecastFrontMember, ForecastSummary
from eciton.forecasting.training_record import find_last_rows
from eciton.recurrent.genome import Genome
from eciton.search.state import SearchState
from eciton.timeseries.features.columns import CategoricalFeature, NumericFeature
from eciton.timeseries.metrics import extract_error_metrics
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.timeline import TimeSplitRole

_TRUNCATED_WARNING = "The budget ended before one candidate was fully trained. Increase --budget."


def build_forecast_summary(
    dataset: PreparedDataset,
    options: ForecastOptions,
    search_state: SearchState[Genome],
    front: Sequence[ForecastFrontMember],
    member: ForecastFrontMember,
    model: ForecastModel,
    epochs: int | None,
    start_time: float,
) -> ForecastSummary:
    """Score `model`, which is the selected `member` of `front` before any refit."""
    role = dataset.reported_role
    is_test = role is TimeSplitRole.TEST
    encoded, baseline_scores = dataset.held_out[role], dataset.baseline_scores
    evaluation = evaluate_model(
        model, encoded, baseline_scores[role], options.level, options.metric, MAX_SUMMARY_SERIES
    )
    baselines = {
        split_role.value: {name: extract_error_metrics(scores) for name, scores in by_name.items()}
        for split_role, by_name in baseline_scores.items()
    }
    seconds = round(time.monotonic() - start_time, 3)
    warnings = (
        [*dataset.warnings, _TRUNCATED_WARNING] if search_state.is_truncated else dataset.warnings
    )
    return ForecastSummary(
        strategy=options.strategy,
        metric=options.metric,
        evaluations=search_state.evaluations,
        failures=search_state.failures,
        model=member.model,
        weights=member.weights,
        validation=member.validation if is_test else evaluation.errors,
        test=evaluation.errors if is_test else None,
        baselines=baselines | {role.value: evaluation.baselines},
        level=options.level,
        coverage=evaluation.coverage if is_test else None,
        coverage_by_step=evaluation.coverage_by_step if is_test else None,
        mse_by_step=evaluation.mse_by_step,
        verdicts=evaluation.verdicts,
        seasons=evaluation.seasons,
        mase_lags=evaluation.mase_lags,
        scored_quantiles=evaluation.scored_quantiles,
        quantile_frequencies=evaluation.quantile_frequencies,
        by_series=evaluation.by_series,
        floored_targets=list(model.encoding.floored_targets),
        front=list(front),
        trained_until=find_last_rows(dataset.training.split),
        inputs=model.required_columns,
        columns=_describe_column_uses(dataset, model),
        set_aside=dataset.column_profile.excluded_columns,
        notes=warnings + options.get_overrun_warnings(seconds),
        epochs=epochs,
        seconds=seconds,
        coordinating_seconds=round(search_state.coordinating_seconds, 3),
        interrupted=search_state.interrupted,
    )


def _describe_column_uses(dataset: PreparedDataset, model: ForecastModel) -> list[ColumnUse]:
    read_options, encoding, used_columns = (
        dataset.read_options,
        dataset.encoding,
        set(model.required_columns),
    )
    uses = []
    if read_options.step and read_options.time:
        cycles = [
            cycle
            for feature in encoding.columns
            if feature.kind == "calendar"
            for cycle, _ in feature.harmonics
        ]
        calendar = f"; calendar inputs: {', '.join(dict.fromkeys(cycles))}" if cycles else ""
        use = f"timestamp column, every {read_options.step}{calendar}"
        uses.append(ColumnUse(name=read_options.time, use=use))
    series_count = len(dataset.training.split.timeline.panel.series_names)
    uses += [
        ColumnUse(name=key, use=f"names {series_count:,} series")
        for key in read_options.series_columns
    ]
    for column in encoding.columns:
        if isinstance(column, NumericFeature | CategoricalFeature):
            name, period = column.name, encoding.season_lengths.get(column.name)
            input_kind = "known ahead" if column.future_step_count else "input"
            phrases = [
                "target" if name in encoding.targets else input_kind,
                *([f"{len(column.labels)} categories"] if column.kind == "category" else []),
                *([f"season of {period} rows"] if period else []),
                *([] if name in used_columns else ["not read by the model"]),
            ]
            missing = dataset.column_profile.missing_fractions.get(name, 0)
            uses.append(ColumnUse(name=name, use=", ".join(phrases), missing=missing))
    excluded = dataset.column_profile.excluded_columns.items()
    return uses + [ColumnUse(name=name, use=f"excluded: {reason}") for name, reason in excluded]
