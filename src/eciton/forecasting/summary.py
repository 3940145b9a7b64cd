"""The summary of a finished search: the content of `summary.json`."""

from enum import StrEnum

from pydantic import BaseModel

from eciton.forecasting.scores.scorecard import ForecastEvaluation, StepErrors
from eciton.forecasting.scores.series_scores import SeriesScores
from eciton.forecasting.scores.verdict import BaselineName
from eciton.forecasting.training_record import LastRow, RefitRecord, RetrainingRecord
from eciton.timeseries.metrics import ErrorMetrics
from eciton.timeseries.objective import Metric
from eciton.utils.formatting import format_count


class ModelKind(StrEnum):
    """The type of a model. A stored `origin` is "network", "team of N" or a baseline's name."""

    NETWORK = "network"
    ENSEMBLE = "team"
    BASELINE = "baseline"

    @classmethod
    def from_origin(cls, origin: str) -> ModelKind:
        first_word = origin.partition(" ")[0]
        return cls(first_word) if first_word in cls else cls.BASELINE


class ForecastFrontMember(BaseModel, frozen=True):
    """A model on the Pareto front."""

    model: int
    weights: int
    origin: str = ModelKind.NETWORK.value  # see `ModelKind`
    loss: float | None = None  # on validation rows, over all targets
    validation: ErrorMetrics


class ColumnUse(BaseModel, frozen=True):
    name: str
    use: str
    missing: float = 0  # the fraction of the training rows


class ForecastSummary(BaseModel, frozen=True):
    strategy: str
    metric: Metric = Metric.MSE
    evaluations: int
    failures: int
    model: int  # the selected model's id: a candidate id in the journal, or a higher number
    weights: int
    validation: ErrorMetrics
    test: ErrorMetrics | None
    baselines: dict[str, dict[BaselineName, ErrorMetrics]]  # by `TimeSplitRole` value
    level: float
    coverage: float | None  # the percentage of test values within their intervals
    coverage_by_step: list[float | None] | None = None
    mse_by_step: StepErrors = {}  # on the test rows, or without any the validation rows
    verdicts: dict[str, str]  # by target
    seasons: dict[str, int] = {}  # by target, in rows
    mase_lags: dict[str, int] = {}  # by target, in rows
    scored_quantiles: tuple[float, ...] = ()
    # These two are on the same rows as `mse_by_step`.
    quantile_frequencies: dict[str, list[float]] = {}  # by target and scored quantile
    by_series: dict[str, SeriesScores] = {}  # by target, for a panel; the worst series only
    floored_targets: list[str] = []  # never negative in training, so floored at zero
    front: list[ForecastFrontMember]
    columns: list[ColumnUse] = []
    trained_until: list[LastRow]  # for each series of the training data
    fold_count: int = 1  # the time-ordered validation folds that selection used
    refit: RefitRecord | None = None
    retraining: RetrainingRecord | None = None
    inputs: list[str]  # the columns that the selected model reads
    set_aside: dict[str, str]
    notes: list[str]
    epochs: int | None
    seconds: float
    coordinating_seconds: float
    interrupted: bool

    @property
    def scored_role(self) -> str:
        """The `TimeSplitRole` value of the rows that the verdicts are about."""
        return "test" if self.test else "validation"

    @property
    def is_in_sample(self) -> bool:
        """Whether the scored model was trained on the scored rows."""
        return self.retraining is not None and self.retraining.is_in_sample

    @property
    def scored_rows_label(self) -> str:
        return "in-sample" if self.is_in_sample else self.scored_role

    @property
    def errors_before(self) -> ErrorMetrics | None:
        return self.retraining.errors_before if self.retraining else None

    def to_evaluation(self) -> ForecastEvaluation:
        """Return the scores on the rows of `scored_role`."""
        shared_fields = ForecastEvaluation.model_fields.keys() - {"errors", "baselines"}
        return ForecastEvaluation(
            errors=self.test or self.validation,
            baselines=self.baselines[self.scored_role],
            **{name: getattr(self, name) for name in shared_fields},
        )

    def describe_scored_model(self, subject: str = "The scores") -> str:
        """Return sentences that say which model `subject`, a plural noun phrase, belongs to."""
        if self.is_in_sample:
            return (
                f"{subject} belong to the stored model and are in-sample: it was trained on the "
                "scored rows, so they are optimistic."
            )
        if self.refit is None:
            return f"{subject} belong to the stored model, which was not refitted after scoring."
        return (
            f"{subject} belong to the model before the refit, which was trained on "
            f"{format_count(self.refit.scored_model_rows, 'row')} and never on the scored rows. "
            "The stored model is the same design, trained again on "
            f"{format_count(self.refit.rows, 'row')}."
        )

    @property
    def model_origin(self) -> str:
        return self.get_model_origin(None)

    @property
    def model_kind(self) -> ModelKind:
        return ModelKind.from_origin(self.model_origin)

    @property
    def is_baseline(self) -> bool:
        """Whether the selected model is a baseline, not a result of the search."""
        return self.model_kind is ModelKind.BASELINE

    def get_model_origin(self, model_id: int | None) -> str:
        """Return the `origin` of model `model_id`, or of the selected model if that is None."""
        model_id = self.model if model_id is None else model_id
        return next(member.origin for member in self.front if member.model == model_id)

    @property
    def selection_message(self) -> str:
        """A sentence that describes the selected model."""
        size = format_count(self.weights, "weight")
        description = format_model_origin(self.model_origin)
        match self.model_kind:
            case ModelKind.NETWORK:
                return f"The best has {size}."
            case ModelKind.ENSEMBLE:
                return f"The best is an {description}, merged into one network of {size}."
        return f"None clearly beat a baseline ({description}), so that is selected, with {size}."


def format_model_origin(origin: str) -> str:
    """Return the display name of a stored `origin`: "team of 4" becomes "ensemble of 4"."""
    return origin.replace(ModelKind.ENSEMBLE, "ensemble")
