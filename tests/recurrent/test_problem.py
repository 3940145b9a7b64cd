import numpy as np
import pytest

from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.losses import compute_losses
from eciton.recurrent.problem import ForecastProblem, TrainingSettings
from tests.recurrent.kernel.test_training import NOISE, build_genome, pack_single_series

IDENTITY_LANES = pack_single_series(NOISE, NOISE)
ZERO_GENOME = build_genome(["linear"], [(0, 1, 0, 0)])


def test_fitting_none_scores_both_splits_without_training():
    problem = ForecastProblem(
        IDENTITY_LANES, pack_single_series(NOISE, 2 * NOISE), TrainingSettings(), "none"
    )
    outcome, power = problem.evaluate_design(ZERO_GENOME), np.mean(NOISE**2)
    assert (outcome.training_score, outcome.score) == pytest.approx((power, 4 * power), rel=1e-5)
    assert outcome.design is ZERO_GENOME


def test_least_squares_fits_training_split():
    problem = ForecastProblem(
        IDENTITY_LANES, pack_single_series(NOISE, 2 * NOISE), TrainingSettings(), "least-squares"
    )
    assert problem.evaluate_design(ZERO_GENOME).design.weights[0] == pytest.approx(1, abs=1e-3)


def test_backpropagation_returns_best_validation_weights():
    settings = TrainingSettings(epochs=10, learning_rate=0.03, weight_decay=0)
    problem = ForecastProblem(
        IDENTITY_LANES, pack_single_series(NOISE, NOISE / 2), settings, "backpropagation"
    )
    assert problem.evaluate_design(ZERO_GENOME).design.weights[0] == pytest.approx(0.5, abs=0.1)


def test_request_stop_ends_training():
    problem = ForecastProblem(IDENTITY_LANES, IDENTITY_LANES, TrainingSettings(), "backpropagation")
    assert problem.evaluate_design(ZERO_GENOME).score < 0.1
    problem.request_stop()
    assert problem.evaluate_design(ZERO_GENOME).score > 0.9


@pytest.mark.parametrize("skip", [48, 96, 500])
def test_pack_lanes_provides_history_for_long_skip(skip):
    delayed = np.pad(NOISE, ((0, 0), (skip, 0)))[:, :-skip]
    lanes = pack_lanes(NOISE, delayed, np.array([0]), np.array([NOISE.shape[1]]), 16, skip)
    assert compute_losses(build_genome(["linear"], [(0, 1, skip, 1)]), lanes) == [0]
