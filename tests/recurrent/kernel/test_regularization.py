"""Each regularization method, checked by the weight to which training should converge."""

import numpy as np
import pytest

from eciton.recurrent.kernel.regularization import RecurrentRegularization
from eciton.recurrent.kernel.training import TrainerConfig, train_genome
from tests.recurrent.kernel.test_training import NOISE, build_genome, pack_single_series

CONFIG = TrainerConfig(
    epochs=300, learning_rate=0.03, weight_decay=0, max_gradient_norm=10, validation_count=0
)
ONE_EDGE = build_genome(["linear"], [(0, 1, 0, 0.25)])


def train_weights(targets=NOISE, rate_scales=(1, 1), dropout=0, noise_std=0, **overrides):
    """Train `ONE_EDGE`, and return its bias and its weight."""
    rng, lanes = np.random.default_rng(0), pack_single_series(NOISE, targets)
    regularization = RecurrentRegularization.sample_noise(
        np.float32(rate_scales), dropout, np.float32([noise_std]), rng
    )
    trained = train_genome(
        ONE_EDGE, lanes, lanes, CONFIG._replace(**overrides), regularization=regularization
    )
    return trained.genome.get_live_weights()


def test_zero_rate_scale_freezes_weight():
    bias, weight = train_weights(NOISE + 1, rate_scales=(1, 0), dropout=0.5, weight_decay=0.1)
    assert (weight, bias > 0.3) == (0.25, True)


def test_dropout_scales_weight_by_retention_probability():
    assert train_weights(dropout=0.25)[1] == pytest.approx(0.75, abs=0.02)


def test_input_noise_shrinks_weight():
    assert train_weights(noise_std=2)[1] == pytest.approx(1 / (1 + 2**2), abs=0.03)


def test_huber_delta_limits_influence_of_outliers():
    spiky = NOISE + np.float32(50) * (np.arange(NOISE.size) % 50 == 0)
    assert train_weights(spiky)[0] == pytest.approx(1, abs=0.05)
    assert train_weights(spiky, huber_delta=1)[0] == pytest.approx(1 / 49, abs=0.01)


def test_early_stop_threshold_ends_training_halfway():
    slow = {"epochs": 10, "learning_rate": 0.001, "validation_count": 4}
    completed, stopped = (
        train_weights(early_stop_threshold=threshold, **slow)[1] - 0.25 for threshold in (0.9, 0.1)
    )
    assert completed == train_weights(**slow)[1] - 0.25
    assert stopped / completed == pytest.approx(0.75, abs=0.05)  # the rate decays linearly
