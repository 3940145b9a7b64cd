"""`eciton train`: refits a stored model's design on newer or other data."""

import time
from dataclasses import dataclass, replace
from functools import partial

from pydantic import BaseModel

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.diagnostics import compute_diagnostics
from eciton.forecasting.evaluation import check_training_overlap
from eciton.forecasting.finalists import Finalist
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.final_refit import refit_run
from eciton.forecasting.refits.refitter import Refitter
from eciton.forecasting.run import ForecastRun, serialize_designs
from eciton.forecasting.scores.scoring import score_model
from eciton.forecasting.search import build_forecast_manifest
from eciton.forecasting.selection import CalibratedFinalist, calibrate_finalist, score_on_validation
from eciton.forecasting.summary_builder import build_forecast_summary
from eciton.forecasting.training_record import RetrainingRecord
from eciton.recurrent.genome import Genome
from eciton.runs.clusters import ClusterConnection
from eciton.runs.driver import PreparedRun
from eciton.runs.writer import RunWriter
from eciton.search.journal import JournalEntry
from eciton.search.state import SearchState
from eciton.search.strategy import Outcome
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.metrics import ErrorMetrics
from eciton.timeseries.model import ForecastModel

# If training lowers a target's MSE by this factor, the old intervals belong to another system.
_NEW_SYSTEM_MSE_RATIO = 2
_FROM_SCRATCH_WARNING = (
    "The original model may have learnt held-out rows, which would make its errors on them "
    "optimistic. For unbiased scores, its design was trained from new weights."
)
_ALL_ROWS_WARNING = "It was trained on all rows, and no rows were left to calibrate it on."
_INHERITED_INTERVALS_NOTE = " Its intervals are those of the model that it started from."
_IN_SAMPLE_INTERVALS_NOTE = " Its intervals come from its training errors, and may be too narrow."


def prepare_retraining(
    run: ForecastRun, model_id: int | None, dataset: PreparedDataset, options: ForecastOptions
) -> PreparedRun[ForecastRun]:
    """Train the design of model `model_id` on `dataset`, score it, and refit it on all rows."""
    start_time, original = time.monotonic(), run.get_model(model_id)
    original_design, reported = run.get_design(model_id), dataset.held_out[dataset.reported_role]
    is_in_sample = reported is dataset.training
    # Weights that have learnt the held-out rows would bias the new scores and intervals.
    is_from_scratch = not is_in_sample and any(
        original_design.may_have_trained_on(encoded.split, original.encoding.targets[0])
        for encoded in dataset.held_out.values()
    )
    if is_from_scratch:
        dataset.column_profile.warnings.append(_FROM_SCRATCH_WARNING)
    elif not is_in_sample:
        dataset.column_profile.warnings += check_training_overlap(run, reported.split)
    refitter = Refitter(dataset.training_data, options, 1, is_from_scratch)
    (design,) = refitter.refit_designs([original_design])
    finalist = Finalist(0, design, run.summary.get_model_origin(model_id), 1)
    scored = score_on_validation(dataset, finalist, options)
    trained = calibrate_finalist(dataset, scored, scored.folds, options)
    errors_before = _score_original(original, reported, options.level)
    if is_in_sample:
        trained = _inherit_intervals(original, errors_before, trained, dataset)
    state = SearchState[Genome](evaluations=1)
    unbudgeted = options.model_copy(update={"budget": None, "evaluations": 1})
    member = trained.front_member
    summary = build_forecast_summary(
        dataset, unbudgeted, state, [member], member, trained.model, options.epochs, start_time
    )
    record = RetrainingRecord(errors_before=errors_before, is_in_sample=is_in_sample)
    manifest = build_forecast_manifest(dataset, options)
    manifest.is_resumable = False
    result = ForecastRun(
        manifest,
        [],
        {0: trained.model},
        summary.model_copy(update={"retraining": record}),
        dataset.linear_baseline,
        serialize_designs({0: design}),
    )
    if options.refit and not is_in_sample:
        result = refit_run(
            result, {0: original_design if is_from_scratch else design}, dataset, options
        )
    return PreparedRun(manifest, partial(_RetrainingPipeline, dataset, trained, result))


def _score_original(original: ForecastModel, encoded: EncodedSplit, level: float) -> ErrorMetrics:
    """Score `original` on the rows of `encoded`, with its own scaling."""
    inputs = original.encoding.encode_inputs(encoded.split, original.genome.live_nodes)
    rescaled = EncodedSplit.from_split(original.encoding, encoded.split, inputs)
    return score_model(original, rescaled, level)


def _inherit_intervals(
    original: ForecastModel,
    errors_before: ErrorMetrics,
    trained: CalibratedFinalist,
    dataset: PreparedDataset,
) -> CalibratedFinalist:
    """Prefer the held-out calibration of `original` to one on training rows, if it still fits."""
    before, after = errors_before.mse, trained.front_member.validation.mse
    if any(before[target] > _NEW_SYSTEM_MSE_RATIO * after[target] for target in after):
        dataset.column_profile.warnings.append(_ALL_ROWS_WARNING + _IN_SAMPLE_INTERVALS_NOTE)
        return trained
    dataset.column_profile.warnings.append(_ALL_ROWS_WARNING + _INHERITED_INTERVALS_NOTE)
    model = original.with_network(trained.model.encoding, trained.model.genome)
    return trained._replace(model=model)


@dataclass
class _RetrainingPipeline:
    """Records a completed training as a run with one candidate."""

    dataset: PreparedDataset
    scored: CalibratedFinalist
    result: ForecastRun
    writer: RunWriter

    def execute_run(self, cluster: ClusterConnection | None) -> ForecastRun:
        writer, member, seconds = self.writer, self.scored.front_member, self.result.summary.seconds
        # With a result in the search state, a stop signal is deferred.
        writer.search_state.best = Outcome(self.scored.model.genome, member.loss or 0)
        writer.append_entry(JournalEntry(0, member.loss, member.weights, seconds, seconds))
        return replace(self.result, journal_source=writer.journal_source)

    def compute_diagnostics(self, run: ForecastRun) -> BaseModel:
        return compute_diagnostics(self.dataset, self.scored.model)
