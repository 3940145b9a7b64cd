"""The score tables and charts of a forecast's report, which the macros of `scores.html` render."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eciton.forecasting.diagnostics import MAX_CHARTED_TARGETS
from eciton.forecasting.scores import tables as score_tables
from eciton.forecasting.scores.residuals import RESIDUAL_BAND_PERCENTILES, ResidualSummary
from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.scores.series_scores import MAX_SUMMARY_SERIES
from eciton.forecasting.scores.tables import ScoreRow
from eciton.reports.chart import Chart, Mark, build_chart
from eciton.reports.time_axis import build_time_axis
from eciton.timeseries.metrics import ErrorMetrics


class TargetSection(NamedTuple):
    target: str
    verdict: str
    rows: list[ScoreRow]
    quantile_frequencies: str
    series_caption: str
    series_rows: list[ScoreRow]


class ScoreSections(NamedTuple):
    charted: list[TargetSection]
    uncharted: list[TargetSection]
    verdict_heading: str  # of the column that the bars show
    definitions: str
    coverage_warnings: list[str]
    step_charts: list[Chart]
    residual_charts: list[tuple[ResidualSummary, Chart, Chart]]  # over time, and the histogram


def build_score_sections(
    evaluation: ForecastEvaluation,
    residuals: Sequence[ResidualSummary] = (),
    errors_before: ErrorMetrics | None = None,
) -> ScoreSections:
    sections = [_build_section(evaluation, target, errors_before) for target in evaluation.verdicts]
    charted, step_charts = sections[:MAX_CHARTED_TARGETS], []
    step_errors = evaluation.mse_by_step.get(score_tables.MODEL_KEY, {})
    if any(len(errors) > 1 for errors in step_errors.values()):
        step_charts = [_build_step_error_chart(evaluation, section) for section in charted]
        if evaluation.coverage_by_step:
            step_charts.append(_build_coverage_chart(evaluation.coverage_by_step, evaluation.level))
    heading = evaluation.metric.error_field.upper()
    if evaluation.by_series and all("MASE" in section.rows[0].values for section in sections):
        heading = "MASE"
    warnings = (score_tables.describe_low_coverage(evaluation, item.target) for item in sections)
    return ScoreSections(
        charted,
        sections[MAX_CHARTED_TARGETS:],
        heading,
        score_tables.describe_metrics(evaluation),
        list(filter(None, warnings)),
        step_charts,
        [(item, _build_residual_chart(item), _build_histogram(item)) for item in residuals],
    )


def _build_section(
    evaluation: ForecastEvaluation, target: str, errors_before: ErrorMetrics | None
) -> TargetSection:
    series_rows = score_tables.build_series_rows(evaluation, target, MAX_SUMMARY_SERIES)
    row_count = len(series_rows)
    return TargetSection(
        target,
        evaluation.verdicts[target],
        score_tables.build_error_rows(evaluation, target, errors_before),
        score_tables.describe_quantile_frequencies(evaluation, target),
        score_tables.describe_series_rows(evaluation, target, row_count) if row_count else "",
        series_rows,
    )


def _build_step_error_chart(evaluation: ForecastEvaluation, section: TargetSection) -> Chart:
    errors = [
        (row, evaluation.mse_by_step[row.key][section.target])
        for row in reversed(section.rows)
        if row.key in evaluation.mse_by_step
    ]
    marks = [Mark("line", row.key, row.label, range(1, len(mse) + 1), mse) for row, mse in errors]
    return build_chart(marks, "steps ahead", f"MSE of {section.target}", y_includes=[0])


def _build_coverage_chart(coverage: Sequence[float | None], level: float) -> Chart:
    marks = [
        Mark("line", "last_value", "nominal", [1, len(coverage)], [level, level]),
        Mark("line", "network", "measured", range(1, len(coverage) + 1), coverage),
    ]
    return build_chart(marks, "steps ahead", "interval coverage, %", y_includes=[level - 20, 100])


def _build_residual_chart(residuals: ResidualSummary) -> Chart:
    x, x_label, ticks = np.array(residuals.positions), "forecast origin", None
    if residuals.timestamps:
        x, (time_zone, ticks) = np.arange(len(x)), build_time_axis(residuals.timestamps)
        x_label = f"{x_label}, {time_zone}" if time_zone else x_label
    marks = [
        Mark("line", "last_value", "", [x[0], x[-1]], [0, 0]),
        Mark("line", "network", "mean", x, residuals.means),
    ]
    if residuals.lower != residuals.upper:
        label = "{}th to {}th percentile".format(*RESIDUAL_BAND_PERCENTILES)
        marks.insert(0, Mark("band", "network", label, x, residuals.lower, residuals.upper))
    return build_chart(marks, x_label, f"Residuals of {residuals.target}", x_ticks=ticks)


def _build_histogram(residuals: ResidualSummary) -> Chart:
    x = np.repeat(residuals.histogram_edges, 2)
    y = np.pad(np.repeat(residuals.histogram_percents, 2), 1)
    marks = [
        Mark("band", "network", "", x, np.zeros(len(x)), y),
        Mark("line", "network", "", x, y),
        Mark("line", "last_value", "no error", [0, 0], [0, y.max()]),
    ]
    x_label = "forecast minus observed" + (", in MASE units" if residuals.is_scaled else "")
    return build_chart(marks, x_label, "Distribution, % of residuals")
