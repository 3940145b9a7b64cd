"""Calibrates the intervals of a fitted network on rows that it was not trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eciton.forecasting.intervals.input_sensitivity import measure_column_effects
from eciton.forecasting.intervals.target_calibration import HeldOutForecasts, TargetCalibrator
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.genome import Genome
from eciton.timeseries.adaptation import NetworkRun
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.features.season import SeasonalFeature
from eciton.timeseries.intervals import Calibration
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.timeline import MIN_CHANGES_FOR_SCALE
from eciton.utils.arrays import BoolArray, Int64Array

# Limits on the work for each fold.
_MAX_ORIGIN_COUNT, _BLOCK_LENGTH = 32_768, 1024
MAX_RESIDUAL_COUNT, _MIN_SAMPLE_SIZE = 200_000, 1000
_HISTORY_ROWS = 512  # before an origin; the network and the error tracker forget earlier rows


class FittedFold(NamedTuple):
    """A network, and the held-out rows that follow its training rows."""

    encoding: Encoding
    genome: Genome
    held_out: EncodedSplit

    @property
    def warmed_up_origin_mask(self) -> BoolArray:
        """The [origins] that are past the start of their series.

        A series that starts among the held-out rows has far larger errors at first than at its
        end, from which users forecast.
        """
        history_rows = max(MIN_CHANGES_FOR_SCALE, self.encoding.max_season_feature_period)
        return self.held_out.select_origins_with_history(history_rows)


def calibrate_model(
    folds: Sequence[FittedFold], options: ForecastOptions, comparison_count: int, warm_up_rows: int
) -> ForecastModel:
    """Return the first fold's network, with intervals from the residuals of all `folds`.

    The folds hold fits of one design, with the same scaling. The design was selected from
    `comparison_count` candidates on the first fold's held-out rows.
    """
    encoding, genome, encoded = folds[0]
    features = (feature for feature, _ in encoding.iterate_features(genome.live_nodes))
    periods = [feature.period for feature in features if isinstance(feature, SeasonalFeature)]
    calibration = Calibration(
        level=options.level,
        is_median=options.metric.is_absolute,
        unscored_rows=max([warm_up_rows, *periods]),
        targets={},
    )
    runs = [(fold.held_out, *_run_fold(fold)) for fold in folds]
    effects = list(measure_column_effects(encoding, genome, encoded))
    targets = {}
    for target in encoding.targets:
        held_out = [HeldOutForecasts(*run, target, calibration.unscored_rows) for run in runs]
        calibrator = TargetCalibrator(
            encoding, target, held_out, calibration, options.forecast_quantiles, comparison_count
        )
        targets[target] = calibrator.calibrate_target(effects)
    return ForecastModel(
        read_options=encoded.split.timeline.panel.read_options,
        encoding=encoding,
        genome=genome,
        interval_half_widths=np.zeros(0, np.float32),
        warm_up_rows=warm_up_rows,
        quantiles=options.forecast_quantiles,
        calibration=calibration.model_copy(update={"targets": targets}),
    )


def _run_fold(fold: FittedFold) -> tuple[Int64Array, NetworkRun]:
    """Return a sample of the indices of the held-out origins, and the network's outputs there."""
    encoding, genome, encoded = fold
    split, timeline = encoded.split, encoded.split.timeline
    rng, indices = np.random.default_rng(0), np.flatnonzero(fold.warmed_up_origin_mask)
    if len(indices) > _MAX_ORIGIN_COUNT:  # whole blocks, whose origins share their history
        blocks = np.arange(len(indices)) // _BLOCK_LENGTH
        sampled = np.linspace(0, blocks[-1], _MAX_ORIGIN_COUNT // _BLOCK_LENGTH).round()
        indices = indices[np.isin(blocks, sampled)]
    sample_size = max(MAX_RESIDUAL_COUNT // encoding.horizon, _MIN_SAMPLE_SIZE)
    if len(indices) > sample_size:
        indices = np.sort(rng.choice(indices, sample_size, replace=False))
    origins = split.origins[indices]
    series = np.searchsorted(timeline.series_bounds, origins, side="right") - 1
    starts = np.maximum(origins - _HISTORY_ROWS, timeline.series_bounds[series])
    starts[1:] = np.maximum(starts[1:], origins[:-1] + 1)
    lengths = origins + 1 - starts
    rows = np.arange(lengths.sum()) + np.repeat(origins + 1 - np.cumsum(lengths), lengths)
    return indices, NetworkRun.from_inputs(encoding, genome, split, encoded.inputs, origins, rows)
