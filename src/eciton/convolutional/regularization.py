"""The thesis's dropout and weight decay for each network scale, interpolated for other scales."""

import math
from typing import NamedTuple

import numpy as np

from eciton.convolutional.design import NetworkScale


class DropoutAndDecay(NamedTuple):
    dropout: tuple[float, ...]
    decay_per_step: float


# (weight count, dropout in percent, decay), by weight count. 4@24 was trained on CIFAR-100 only.
_THESIS_REGULARIZATION = {
    NetworkScale(2, 4): (47_700, (5, 10, 15, 20), 1e-7),
    NetworkScale(2, 8): (184_500, (7.5, 12.5, 17.5, 22.5), 5e-7),
    NetworkScale(4, 8): (331_400, (10, 15, 20, 25), 1e-7),
    NetworkScale(2, 16): (724_700, (12.5, 17.5, 22.5, 27.5), 5e-7),
    NetworkScale(4, 16): (1_303_500, (20, 25, 30, 40), 5e-7),
    NetworkScale(6, 16): (1_882_300, (30, 35, 40, 50), 5e-6),
    NetworkScale(2, 32): (2_872_800, (30, 35, 40, 50), 5e-6),
    NetworkScale(4, 24): (2_933_000, (26.25, 31.25, 36.25, 46.25), 5e-6),
    NetworkScale(4, 32): (5_170_200, (32.5, 37.5, 42.5, 52.5), 7.5e-6),
    NetworkScale(6, 32): (7_467_500, (35, 40, 45, 55), 1e-5),
    NetworkScale(2, 64): (11_439_100, (45, 50, 55, 65), 5e-5),
}


def interpolate_regularization(scale: NetworkScale, weight_count: int) -> DropoutAndDecay:
    """Look up `scale`, or interpolate in log(`weight_count`) if it is not in the table."""
    weight_counts, percents, decays = zip(*_THESIS_REGULARIZATION.values(), strict=True)
    if scale in _THESIS_REGULARIZATION:
        weight_count = _THESIS_REGULARIZATION[scale][0]
    *dropout, decay = (
        float(np.interp(math.log(weight_count), np.log(weight_counts), column))
        for column in (*np.transpose(percents), decays)
    )
    return DropoutAndDecay(tuple(round(percent / 100, 6) for percent in dropout), decay)
