"""The final refit: a scored run's models are trained again on all rows except test files."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.refit_check import DISCARDED_REFIT_WARNING, is_refit_worse
from eciton.forecasting.refits.refitter import Refitter
from eciton.forecasting.refits.training_data import TrainingData
from eciton.forecasting.run import ForecastRun, serialize_designs
from eciton.forecasting.training_record import RefitRecord, find_last_rows
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.encoded_split import EncodedSplit


def refit_run(
    run: ForecastRun,
    designs: Mapping[int, ModelDesign],
    dataset: PreparedDataset,
    options: ForecastOptions,
    on_progress: Callable[[float], bool] = lambda fraction: False,
) -> ForecastRun:
    """Return `run` with refitted models, unless the selected one has become worse.

    Its scores stay those of the models before the refit.
    """
    start_time = time.monotonic()
    data = TrainingData.from_splits(dataset.encoding, dataset.refit_splits, dataset.input_mask)
    refitter = Refitter(data, options, on_progress=on_progress)
    refitted = dict(zip(designs, refitter.refit_designs([*designs.values()]), strict=True))
    models = {
        model_id: model.with_network(data.encoding, refitted[model_id].build_genome())
        for model_id, model in run.models.items()
    }
    if is_refit_worse(run.model, models[run.summary.model], _pair_added_rows(dataset, data)):
        update: dict[str, object] = {"notes": [*run.summary.notes, DISCARDED_REFIT_WARNING]}
        update["seconds"] = round(run.summary.seconds + time.monotonic() - start_time, 3)
        return replace(run, summary=run.summary.model_copy(update=update))
    linear_baseline = LinearModel.refit(data.encoding, data.splits)
    seconds = round(time.monotonic() - start_time, 3)
    update = {
        "refit": RefitRecord(
            rows=data.row_count, scored_model_rows=dataset.training_data.row_count, seconds=seconds
        ),
        "trained_until": find_last_rows(*dataset.refit_splits),
        "floored_targets": list(data.encoding.floored_targets),
        "seconds": round(run.summary.seconds + seconds, 3),
    }
    summary = run.summary.model_copy(update=update)
    return replace(
        run,
        models=models,
        summary=summary,
        linear_baseline=linear_baseline,
        designs_json=serialize_designs(refitted),
    )


def _pair_added_rows(
    dataset: PreparedDataset, data: TrainingData
) -> list[tuple[EncodedSplit, EncodedSplit]]:
    """Return each held-out split that `data` includes, with its old and with its new inputs."""
    return [
        (held_out, replace(held_out, inputs=refit_rows.inputs))
        for held_out in dataset.held_out.values()
        for refit_rows in data.splits
        if refit_rows.split.timeline is held_out.split.timeline
    ]
