"""The summary of a backtest: the content of its `summary.json`."""

from typing import Any

from pydantic import BaseModel

from eciton.forecasting.scores.scorecard import ForecastEvaluation
from eciton.forecasting.scores.tables import MODEL_KEY, ScoreRow, build_metric_values
from eciton.forecasting.scores.verdict import BaselineName
from eciton.forecasting.summary import format_model_origin
from eciton.tables.timestamps.iso_text import shorten_timestamps
from eciton.timeseries.metrics import ErrorMetrics
from eciton.utils.formatting import format_count


class GroupScores(BaseModel, frozen=True):
    """The scores of one window or step. A target without an observed value there is absent."""

    label: str  # the cutoff or the step
    value_counts: dict[str, int] = {}
    errors: ErrorMetrics = ErrorMetrics(mse={}, mae={})
    baselines: dict[BaselineName, ErrorMetrics] = {}
    coverage: dict[str, float] = {}  # in percent

    def get_errors(self, key: str) -> ErrorMetrics:
        """Return the errors of the baseline named `key`, or else those of the model."""
        return next((item for name, item in self.baselines.items() if name == key), self.errors)


class SearchRecord(BaseModel, frozen=True):
    """The search on the rows up to the first cutoff, and the model that it selected."""

    rows: int
    evaluations: int
    failures: int
    seconds: float
    origin: str  # see `ModelKind`
    weights: int
    inputs: list[str]


class BacktestSummary(ForecastEvaluation, frozen=True):
    """The inherited scores are over all windows."""

    eciton_version: str
    options: dict[str, Any]
    horizon: int
    windows: int
    stride: int
    cutoffs: list[str]
    series_count: int  # that were forecast in at least one window
    omitted_count: int  # of pairs of a series and a window
    by_window: list[GroupScores]
    by_step: list[GroupScores]
    search: SearchRecord
    refit_count: int  # the first windows; any others use the latest model
    update_fraction: float  # of each network's updates in the search, for each refit
    seconds: float
    interrupted: bool

    def describe_protocol(self) -> str:
        search, first, last = self.search, self.cutoffs[0], self.cutoffs[-1]
        cutoffs = f"the cutoff {first}" if first == last else f"cutoffs from {first} to {last}"
        series = f" of {self.series_count:,} series" if self.series_count > 1 else ""
        refits = "refitted at each cutoff"
        if self.refit_count < self.windows:
            refits = f"refitted at only {self.refit_count:,} of the cutoffs"
        return (
            f"{format_count(self.windows, 'window')} of {format_count(self.horizon, 'step')}"
            f"{series}, with {cutoffs.replace('T00:00:00', '')}. The search evaluated "
            f"{format_count(search.evaluations, 'candidate')} on the "
            f"{format_count(search.rows, 'row')} up to the first cutoff. The selected model "
            f"({format_model_origin(search.origin)}, {format_count(search.weights, 'weight')}) was "
            f"{refits if self.refit_count else 'not refitted'}."
        )

    def build_group_rows(self, groups: list[GroupScores], target: str) -> list[ScoreRow]:
        """Return a row for each of `groups` that has scores of `target`.

        The best baseline's error is the MAE or the MSE, as the metric says.
        """
        field, rows = self.metric.error_field, []
        labels = shorten_timestamps([group.label for group in groups])
        for label, group in zip(labels, groups, strict=True):
            if target in group.coverage:
                values = build_metric_values(group.errors, self.errors, target)
                values.pop("WQL", None)
                errors = (getattr(item, field)[target] for item in group.baselines.values())
                values[f"baseline {field.upper()}"] = min(errors)
                values["coverage, %"] = round(group.coverage[target])
                rows.append(ScoreRow(MODEL_KEY, label, values))
        return rows
