"""A planted problem: the target depends on two of twelve inputs, at known lags."""

import time
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.kernel.losses import compute_losses
from eciton.recurrent.problem import ForecastProblem
from eciton.search.loop import Search

pytestmark = pytest.mark.slow

SEEDS, ROWS, EVALUATIONS, EPOCHS = range(10), 3000, 200, 20
PLANTED = [3, 8]


@cache
def make_dataset(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(12, ROWS))
    y = np.roll(x[3], 3) - np.tanh(2 * np.roll(x[8], 4)) + 0.1 * rng.normal(size=ROWS)
    table = pl.DataFrame({f"x{index}": column for index, column in enumerate(x)} | {"y": y})
    return PreparedDataset.from_options(
        ForecastOptions(target="y", strategy="ants"), [table], [], []
    )


@cache
def run_search(name, seed):
    """Search with default settings. Return the strategy and its best network's test loss."""
    options = ForecastOptions(
        target="y", strategy=name, seed=seed, evaluations=EVALUATIONS, epochs=EPOCHS, workers=2
    )
    splits = (make_dataset(seed).training, *make_dataset(seed).held_out.values())
    training, validation, test = (split.to_lanes(16) for split in splits)
    strategy = options.create_strategy(make_dataset(seed).encoding.shape)
    problem = ForecastProblem(
        training, validation, options.resolve_settings().training, strategy.fitting_method
    )
    best = Search(strategy, problem, options).run_search(lambda entry: None, time.monotonic())
    return strategy, compute_losses(best.design, test)[0]


def sum_pheromone_by_column(name, seed):
    """Sum pheromone over each column's two inputs, omitting the target, which comes first."""
    strategy = run_search(name, seed)[0]
    if name == "ants":
        inputs = strategy.superstructure.get_trail_views(strategy.state.pheromone).starts
    else:
        inputs = strategy.state.input_pheromone.sum(axis=0)
    return inputs.reshape(13, 2).sum(axis=1)[1:]


@pytest.mark.parametrize("name", ["ants", "cants"])
def test_pheromone_concentrates_on_planted_inputs(name):
    pheromone = np.array([sum_pheromone_by_column(name, seed) for seed in SEEDS])
    success_count = sum(sorted(np.argsort(row)[-2:]) == PLANTED for row in pheromone)
    fraction = (pheromone[:, PLANTED].sum(axis=1) / pheromone.sum(axis=1)).mean()
    print(f"{name}: ranked first in {success_count} of 10 seeds; {fraction:.0%} of the pheromone")
    assert success_count >= 7  # by chance, one seed in 66


@pytest.mark.parametrize("name", ["ants", "cants"])
def test_strategy_beats_random_at_equal_evaluations(name):
    losses, random_losses = ([run_search(n, seed)[1] for seed in SEEDS] for n in (name, "random"))
    p_value = mannwhitneyu(losses, random_losses, alternative="less").pvalue
    print(
        f"{name}: loss {np.mean(losses):.4f}, random {np.mean(random_losses):.4f}, p={p_value:.5f}"
    )
    assert p_value < 0.05
