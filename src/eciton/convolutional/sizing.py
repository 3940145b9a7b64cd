"""Scales a network down to fit a limit on its weight count."""

import math
from bisect import bisect

from eciton.convolutional.design import Design, NetworkScale
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.network import NetworkSpec, count_weights
from eciton.convolutional.recipes import TrainingRecipe


class TooManyWeightsError(ValueError):
    pass


def count_design_weights(design: Design, scale: NetworkScale, dataset: ImageDataset) -> int:
    return count_weights(NetworkSpec(design, scale, dataset.pixels.shape[-1], dataset.class_count))


def fit_to_weight_limit(
    design: Design, recipe: TrainingRecipe, dataset: ImageDataset, max_weights: float
) -> TrainingRecipe:
    """Reduce `recipe.filters` to fit `max_weights`, and `cells` only if one filter is too many."""
    if max_weights == math.inf:
        return recipe
    for cells in range(recipe.cells, 0, -1):
        scales = [NetworkScale(cells, filters) for filters in range(1, recipe.filters + 1)]
        count = bisect(scales, max_weights, key=lambda s: count_design_weights(design, s, dataset))
        if count:
            return recipe.with_changes(**scales[count - 1]._asdict())
    min_count = count_design_weights(design, NetworkScale(1, 1), dataset)
    raise TooManyWeightsError(f"even as 1@1 it has {min_count:,} weights, above --max-weights")
