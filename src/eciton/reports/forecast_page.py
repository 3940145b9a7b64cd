"""Render a forecaster's report."""

from collections.abc import Iterator

import numpy as np

from eciton.forecasting.diagnostics import ForecastDiagnostics, ForecastExcerpt
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.scores.verdict import BASELINE_LABELS
from eciton.forecasting.summary import ForecastSummary, ModelKind, format_model_origin
from eciton.reports.chart import Chart, Mark, build_chart
from eciton.reports.network_drawing import draw_network
from eciton.reports.page import render_template
from eciton.reports.progress import build_progress_chart, select_scored_entries
from eciton.reports.score_sections import build_score_sections
from eciton.reports.time_axis import build_time_axis


def render_forecast_page(run: ForecastRun) -> str:
    summary, encoding = run.summary, run.model.encoding
    diagnostics = ForecastDiagnostics.model_validate_json(run.diagnostics or "{}")
    candidates, evaluation = select_scored_entries(run.journal), summary.to_evaluation()
    scores = build_score_sections(evaluation, diagnostics.residuals, summary.errors_before)
    sections, heading = [*scores.charted, *scores.uncharted], scores.verdict_heading
    win_count = sum(
        all(
            (section.rows[0].values[heading] or 0) < (row.values[heading] or 0)
            for row in section.rows
            if row.key in BASELINE_LABELS
        )
        for section in sections
    )
    excerpts = [(e, list(_build_excerpt_charts(e, summary.level))) for e in diagnostics.excerpts]
    return render_template(
        "forecast.html",
        manifest=run.manifest,
        summary=summary,
        role=summary.scored_rows_label,
        horizon=encoding.horizon,
        targets=encoding.targets,
        scores=scores,
        baseline_names=list(BASELINE_LABELS),
        win_count=win_count,
        excerpts=excerpts,
        progress=build_progress_chart(candidates, "validation loss") if candidates[1:] else None,
        pareto_front=_build_pareto_front_chart(summary) if summary.front[1:] else None,
        network=draw_network(run.model),
        importances=diagnostics.importances,
        feature_count=len(run.model.used_features),
        has_future_covariates=encoding.has_future_covariates,
        format_model_origin=format_model_origin,
        ModelKind=ModelKind,
    )


def _build_excerpt_charts(excerpt: ForecastExcerpt, level: float) -> Iterator[tuple[int, Chart]]:
    """Yield (step, chart) for each forecast step that has values in `excerpt`."""
    rows, timestamps = np.arange(len(excerpt.observed)), excerpt.timestamps
    x_label, ticks = "row of the excerpt", None
    if timestamps:
        x_label, ticks = build_time_axis(timestamps)
    # All steps share the y range, so that their intervals are comparable.
    lines = [line for step_lines in excerpt.forecasts.values() for line in step_lines]
    y_values = [value for line in lines for value in line if value is not None]
    for step, (forecast, lower, upper) in sorted(excerpt.forecasts.items()):
        marks = [
            Mark("band", "network", f"{level:g}% interval", rows, lower, upper),
            Mark("line", "network", "forecast", rows, forecast),
            Mark("line", "observed", "observed", rows, excerpt.observed),
        ]
        if any(value is not None for value in forecast):
            chart = build_chart(marks, x_label, excerpt.target, x_ticks=ticks, y_includes=y_values)
            yield step, chart


def _build_pareto_front_chart(summary: ForecastSummary) -> Chart:
    sizes, losses = [m.weights for m in summary.front], [m.loss for m in summary.front]
    model_ids = [str(member.model) for member in summary.front]
    marks = [
        Mark("line", "faint", "", sizes, losses),
        Mark("dots", "network", "stored model, with its ID", sizes, losses, point_labels=model_ids),
    ]
    return build_chart(marks, "weights", "validation loss", log_x=True)
