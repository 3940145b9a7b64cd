"""Earlier validation folds, for data whose validation split is too short to select on."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from eciton.errors import InputError
from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.refits.training_data import TrainingData
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.split_boundaries import extend_origins, split_off_last_rows
from eciton.timeseries.splits import check_targets
from eciton.timeseries.timeline import TimeSplitRole

_MAX_FOLD_COUNT = 3
_SUFFICIENT_INDEPENDENT_ROWS = 300
_MIN_TRAINING_FRACTION = 0.5  # of the search's training rows; fewer would favour simple models


class Fold(NamedTuple):
    training: TrainingData
    held_out: EncodedSplit  # the rows that follow


def count_folds(dataset: PreparedDataset) -> int:
    """Return the number of folds to aim for, including the validation split."""
    if dataset.validation.split.timeline is not dataset.training.split.timeline:
        return 1  # the user has chosen the rows to select on
    row_count = dataset.validation.estimate_independent_rows(dataset.encoding.horizon)
    return min(math.ceil(_SUFFICIENT_INDEPENDENT_ROWS / row_count), _MAX_FOLD_COUNT)


def iterate_earlier_folds(dataset: PreparedDataset) -> Iterator[Fold]:
    """Yield folds within the training split, each as long as the validation split, latest first."""
    training, horizon = dataset.training.split, dataset.encoding.horizon
    min_row_count = _MIN_TRAINING_FRACTION * training.panel_row_mask.sum()
    held_out_row_count = int(dataset.validation.split.panel_row_mask.sum())
    with suppress(InputError):  # a fold without a value for some output ends the sequence
        for _ in range(count_folds(dataset) - 1):
            training, held_out = split_off_last_rows(training, held_out_row_count)
            if training.panel_row_mask.sum() < min_row_count:
                return
            data = TrainingData.from_splits(dataset.encoding, [training])
            held_out, encoding = extend_origins(held_out, horizon), data.encoding
            inputs = data.splits[0].inputs
            if encoding.has_future_covariates:
                inputs = encoding.encode_inputs(held_out)
            fold = Fold(data, EncodedSplit.from_split(encoding, held_out, inputs))
            check_targets(TimeSplitRole.TRAINING, data.splits[0], encoding)
            check_targets(TimeSplitRole.VALIDATION, fold.held_out, encoding)
            yield fold
