import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from eciton.timeseries.scores.distribution import ForecastArrays, score_distribution
from eciton.timeseries.scores.points import compute_point_quantile_loss, score_points
from tests.scores import make_observations

BOUND_90 = 1.6449  # of a standard normal variable


def draw_case(seed, step_count, series_count, length):
    """Return observed values, a third of them unscored, and forecasts with a bias."""
    rng = np.random.default_rng(seed)
    observed, points = rng.normal(size=(2, step_count, series_count * length))
    is_unscored = rng.random(observed.shape) < 1 / 3
    is_unscored[0, 0] = False
    return np.where(is_unscored, np.nan, observed), points + 0.5


def compute_pinball_loss(observed, forecasts, quantile):
    pairs = [(y, f) for y, f in zip(observed.flat, forecasts.flat, strict=True) if not np.isnan(y)]
    return np.mean([quantile * (y - f) if y > f else (1 - quantile) * (f - y) for y, f in pairs])


CASES = st.tuples(st.integers(0, 99), st.integers(1, 4), st.integers(1, 5), st.integers(1, 30))


@given(CASES)
def test_point_scores_match_direct_computation(case):
    (observed, points), series_count = draw_case(*case), case[2]
    scales = [2, 0, 0.5, np.nan, 3][:series_count]
    score = score_points(make_observations(observed, series_count, scales), points)
    errors = points - observed
    assert score.mse == pytest.approx(np.nanmean(errors**2))
    assert score.mae == pytest.approx(np.nanmean(np.abs(errors)))
    assert score.bias == pytest.approx(np.nanmean(errors))
    by_series = [part[~np.isnan(part)] for part in np.hsplit(errors, series_count)]
    pairs = zip(by_series, scales, strict=True)
    scaled = [np.abs(part).mean() / scale for part, scale in pairs if len(part) and scale > 0]
    assert score.mase == pytest.approx(np.mean(scaled))
    expected_biases = [part.mean() if len(part) else np.nan for part in by_series]
    np.testing.assert_allclose(score.bias_by_series, expected_biases)
    assert score.squared_sums.sum() == pytest.approx(np.nansum(errors**2))


@given(CASES, st.sampled_from([(), (0.3,), (0.1, 0.5, 0.95)]))
def test_distribution_scores_match_direct_computation(case, quantiles):
    observed, points = draw_case(*case)
    observations, lower, upper = make_observations(observed, case[2]), points - 2, points + 1
    by_quantile = {quantile: points + 4 * quantile - 2 for quantile in quantiles}
    forecasts = ForecastArrays(points, lower, upper, list(by_quantile.values()))
    score = score_distribution(observations, forecasts, quantiles, 80)
    by_quantile = by_quantile or {0.1: lower, 0.5: points, 0.9: upper}
    losses = [compute_pinball_loss(observed, values, q) for q, values in by_quantile.items()]
    assert score.quantile_loss == pytest.approx(np.mean(losses))
    is_scored = ~np.isnan(observed)
    frequencies = [np.mean((observed <= values)[is_scored]) for values in by_quantile.values()]
    assert score.frequencies == pytest.approx(frequencies)
    is_covered = (lower <= observed) & (observed <= upper)
    np.testing.assert_array_equal(score.covered_by_step, is_covered.sum(axis=1))
    point_losses = [compute_pinball_loss(observed, points, quantile) for quantile in by_quantile]
    point_loss = compute_point_quantile_loss(score_points(observations, points), (*by_quantile,))
    assert point_loss == pytest.approx(np.mean(point_losses))


def test_scores_span_several_chunks():
    observed, points = draw_case(0, 3, 2, 30_000)
    score = score_points(make_observations(observed, 2), points)
    np.testing.assert_allclose(score.mse_by_step, np.nanmean((points - observed) ** 2, axis=1))


def test_mase_is_none_without_a_positive_scale():
    assert score_points(make_observations(np.ones((1, 4)), 2, [0, 0]), np.ones((1, 4))).mase is None


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_forecast_counts_as_a_large_error(value):
    score = score_points(make_observations(np.zeros((1, 2))), np.array([[0, value]]))
    assert 1e20 < score.mae < np.inf


def detect_low_series(errors):
    """Return the indices of the [series, origins] `errors` that 90% intervals fail to cover."""
    observations, zeros = make_observations(errors.reshape(1, -1), len(errors)), np.zeros((1, 1))
    points = np.broadcast_to(zeros, observations.values.shape)
    forecasts = ForecastArrays(points, points - BOUND_90, points + BOUND_90)
    return np.flatnonzero(score_distribution(observations, forecasts, (), 90).has_low_coverage)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_low_coverage_names_only_the_miscalibrated_series(correlation):
    noise = np.random.default_rng(0).normal(size=(500, 600))
    errors = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[:, 100:]
    errors[7] *= 4
    assert detect_low_series(errors).tolist() == [7]


def test_low_coverage_names_a_series_that_is_never_covered():
    errors = np.zeros((3, 20))
    errors[1] = 10
    assert detect_low_series(errors).tolist() == [1]


def test_low_coverage_names_a_series_that_fails_from_some_point_on():
    errors = np.random.default_rng(0).normal(size=(14, 60))
    errors[3, 25:] += 10
    assert detect_low_series(errors).tolist() == [3]


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, 0.98])
def test_low_coverage_rarely_names_a_calibrated_short_series(correlation):
    noise = np.random.default_rng(0).normal(size=(20, 50, 230))
    panels = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., 200:]
    assert sum(len(detect_low_series(errors)) > 0 for errors in panels) <= 2
