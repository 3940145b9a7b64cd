"""Render the report of a backtest."""

from itertools import islice

import numpy as np

from eciton.backtesting.pipeline import Backtest
from eciton.backtesting.summary import BacktestSummary
from eciton.forecasting.diagnostics import MAX_CHARTED_TARGETS, format_row_timestamps
from eciton.forecasting.scores.residuals import summarize_residuals
from eciton.reports.chart import Chart, Mark, Ticks, build_chart
from eciton.reports.page import render_template
from eciton.reports.score_sections import TargetSection, build_score_sections
from eciton.reports.time_axis import build_time_axis
from eciton.utils.arrays import Int64Array

_EXCERPT_ROWS = 300  # of forecasts; at least one window is drawn
_MIN_CONTEXT_ROWS = 12


def render_backtest_page(backtest: Backtest) -> str:
    summary, plan = backtest.summary, backtest.forecasts.plan
    has_times = plan.cutoff_rows is not None

    def format_cutoffs(origins: Int64Array) -> list[str] | None:
        return [summary.cutoffs[i] for i in plan.origin_windows[origins]] if has_times else None

    targets = [*islice(backtest.observations, MAX_CHARTED_TARGETS)]
    residuals = (
        summarize_residuals(
            name, backtest.observations[name], backtest.forecasts.values[name][0], format_cutoffs
        )
        for name in targets
    )
    scores = build_score_sections(summary, [*filter(None, residuals)])
    axis = build_time_axis(summary.cutoffs)[1] if has_times else None
    return render_template(
        "backtest.html",
        summary=summary,
        targets=list(summary.verdicts),
        scores=scores,
        window_charts=[_build_window_chart(summary, item, axis) for item in scores.charted],
        excerpts=[_build_excerpt(backtest, target) for target in targets],
    )


def _build_window_chart(
    summary: BacktestSummary, section: TargetSection, ticks: Ticks | None
) -> Chart:
    field, marks = summary.metric.error_field, []
    x = np.arange(summary.windows) + (ticks is None)
    for row in reversed(section.rows):
        by_window = (group.get_errors(row.key) for group in summary.by_window)
        errors = [getattr(item, field).get(section.target) for item in by_window]
        marks.append(Mark("line", row.key, row.label, x, errors))
    x_label, y_label = "cutoff" if ticks else "window", f"{field.upper()} of {section.target}"
    return build_chart(marks, x_label, y_label, x_ticks=ticks, y_includes=[0])


def _build_excerpt(backtest: Backtest, target: str) -> tuple[str, Chart]:
    """Return a title and a chart of the last windows of the series with the median MASE.

    Of overlapping windows, only a subset that does not overlap is drawn.
    """
    plan, summary = backtest.forecasts.plan, backtest.summary
    panel, title = plan.timeline.panel, target
    series = plan.origin_series[backtest.observations[target].origin_counts.argmax()]
    if table := summary.by_series.get(target):
        name = table.series[len(table.series) // 2]
        series, title = panel.series_names.index(name), f"{target} of the series {name}"
    origins = np.flatnonzero(plan.origin_series == series)[:: plan.horizon // -plan.stride]
    timeline, grid_rows = plan.timeline, plan.timeline.observed_rows[plan.origin_rows[origins]]
    is_recent = grid_rows[0] - grid_rows <= max(_EXCERPT_ROWS - plan.horizon, 0)
    origins, grid_rows = origins[is_recent], grid_rows[is_recent]
    context_rows = max(plan.horizon, _MIN_CONTEXT_ROWS)
    start = max(grid_rows[-1] - context_rows, timeline.series_bounds[series])
    rows = np.arange(
        start, min(grid_rows[0] + plan.horizon + 1, timeline.series_bounds[series + 1])
    )

    # A NaN after each window breaks the line.
    x = (grid_rows[:, None] + np.arange(1, plan.horizon + 2) - start).ravel()
    values = backtest.forecasts.values[target][:3, :, origins]
    padded = np.pad(values, [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    points, lower, upper = padded.transpose(0, 2, 1).reshape(3, -1)
    observed = timeline.get_observed_values(target)[rows]
    marks = [
        Mark("band", "network", f"{summary.level:g}% interval", x, lower, upper),
        Mark("line", "network", "forecast", x, points),
        Mark("line", "observed", "observed", rows - start, observed),
    ]
    x_label, ticks = "row of the excerpt", None
    if timestamps := format_row_timestamps(timeline, rows):
        x_label, ticks = build_time_axis(timestamps)
    return title, build_chart(marks, x_label, target, x_ticks=ticks)
