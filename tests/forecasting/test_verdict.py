import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.forecasting.scores.verdict import describe_baseline_comparison
from eciton.timeseries.objective import Metric
from eciton.timeseries.scores.points import score_points
from tests.scores import make_observations


def make_score(*squared_errors):
    errors = np.sqrt([squared_errors])
    return score_points(make_observations(np.zeros_like(errors)), errors)


@pytest.mark.parametrize(
    ("linear", "expected"),
    [
        ((2, 2, 2), "MSE is 75.0% below that of repeating the last value and 50.0% below that"),
        ((1, 1, 0.9), "is no better than a linear model."),
        ((0, 0, 0), "is worse than a linear model."),
        ((0.8, 0.81, 0.79), "is worse than a linear model (1.25 times its MSE)."),
        ((0.1, 0.1, 2.2), "is worse than a linear model (1.25 times its MSE, which may be chance)"),
        ((0.99, 0.99, 0.99), "is no better than a linear model."),
        ((1.3, 1, 0.8), "is no better than a linear model."),
        ((4, 1, 1), "is not clearly better than a linear model (its gain of 50.0% may be chance)."),
    ],
)
def test_baseline_comparison_describes_each_outcome(linear, expected):
    assert expected in describe_baseline_comparison(
        make_score(1, 1, 1),
        {"last_value": make_score(4, 4, 4), "linear": make_score(*linear)},
        Metric.MSE,
    )


def test_baseline_comparison_fourfold_spike_is_worse():
    sentence = describe_baseline_comparison(
        make_score(10, 1, 1), {"last_value": make_score(1, 1, 1)}, Metric.MSE
    )
    assert sentence == "This model is worse than repeating the last value (4.00 times its MSE)."


def describe_panel(errors, baseline_errors, metric=Metric.MSE):
    """Return the verdict on [series, origins] `errors`."""
    observations = make_observations(np.zeros((1, errors.size)), len(errors))
    score, baseline = (
        score_points(observations, values.reshape(1, -1)) for values in (errors, baseline_errors)
    )
    return describe_baseline_comparison(score, {"last_value": baseline}, metric)


@pytest.mark.parametrize(("first_error", "first_baseline_error"), [(1.1e6, 1e6), (1e-3, 0)])
def test_panel_verdict_is_not_decided_by_one_series(first_error, first_baseline_error):
    errors, baseline_errors = np.ones((10, 40)), np.full((10, 40), 2.0)
    errors[0], baseline_errors[0] = first_error, first_baseline_error
    verdict = describe_panel(errors, baseline_errors)
    assert verdict.startswith("This model's normalized MSE is ")
    assert verdict.endswith("10 series, weighted equally, it beats repeating the last value on 9.")


@given(st.integers(0, 99), st.sampled_from(Metric))
def test_panel_verdict_is_invariant_to_the_units_of_each_series(seed, metric):
    rng = np.random.default_rng(seed)
    errors, baseline_errors = rng.normal(size=(2, 5, 30)) * rng.uniform(0.5, 2, (2, 1, 1))
    units = 2.0 ** rng.integers(-20, 20, (5, 1))
    expected = describe_panel(errors, baseline_errors, metric)
    assert describe_panel(errors * units, baseline_errors * units, metric) == expected


def test_verdict_uses_absolute_errors_for_an_absolute_metric():
    errors, baseline_errors = np.zeros((1, 100)), np.ones((1, 100))
    errors[0, 0] = 20
    assert "worse than" in describe_panel(errors, baseline_errors)
    assert "MAE is 80.0% below" in describe_panel(errors, baseline_errors, Metric.MASE)
