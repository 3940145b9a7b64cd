"""The trend baseline: exponential smoothing with a drift, in two weights for each step."""

import math

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.timeseries.baselines.linear_part import solve_linear_part
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding

_SMOOTHING_SPAN = 4
# The 1% point of the likelihood ratio for two weights. Short series cannot give stronger evidence,
# and on a random walk these weights cost little.
_CRITICAL_STATISTIC = 9.2


def fit_trend(
    encoding: Encoding, training: EncodedSplit, validation: EncodedSplit, max_ratio: float
) -> Genome | None:
    """Return the baseline fitted to `training`, or None if chance would explain its gain.

    The test uses the first step in both splits. `max_ratio` bounds the mean squared error of all
    steps in `training`, relative to that of the last value.
    """
    if not encoding.has_moving_average_features:
        return None
    names, shape = encoding.input_names, encoding.shape
    sources = [
        names.index(f"{target}: lead over {_SMOOTHING_SPAN} rows") for target in encoding.targets
    ]
    outputs = np.arange(shape.output_count)
    genome = Genome.from_linear_model(
        shape, 0, sources * shape.horizon, outputs, 0 * outputs, 0 * outputs
    )
    genome, residual_scale = solve_linear_part(genome, [training], False, training.warm_up_rows)
    if residual_scale**2 >= max_ratio:
        return None
    errors = np.zeros(2)
    row_count = 0.0
    for encoded in (training, validation):
        indices = encoded.sample_origin_indices(training.warm_up_rows)
        targets = encoded.training_targets[: shape.target_count, indices]
        inputs = encoded.inputs[sources][:, encoded.split.origins[indices]]
        first_step = slice(shape.target_count)
        forecasts = genome.weights[first_step, None] * inputs + genome.parameters[first_step, :1]
        errors += np.nansum(np.square([targets, targets - forecasts]), axis=(1, 2))
        design_effect = encoded.split.compute_design_effect(encoded.training_targets[0])
        row_count += np.isfinite(targets[0]).sum() / design_effect
    statistic = (row_count - 2) * math.log(max(errors[0], 1e-30) / max(errors[1], 1e-30))
    return genome if row_count > 2 and statistic > _CRITICAL_STATISTIC else None
