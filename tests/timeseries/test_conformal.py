import numpy as np
import pytest

from eciton.timeseries.conformal import ResidualSample, estimate_offsets

UNIFORM = np.linspace(-1, 1, 21)[None]


def estimate_interval(residuals, comparison_count=1, design_effect=1):
    sample = ResidualSample(np.array(residuals), design_effect)
    return estimate_offsets(sample, 0.25, (), comparison_count, is_median=False)


def test_offsets_grow_with_comparison_count():
    optimism = np.sqrt(1 + 2 * np.log(1000) / 21)
    assert estimate_interval(UNIFORM, 1000) == pytest.approx(optimism * estimate_interval(UNIFORM))


def test_offsets_grow_with_design_effect():
    assert estimate_interval(UNIFORM, design_effect=7)[1] > estimate_interval(UNIFORM)[1]


def test_interval_of_biased_residuals_contains_zero():
    lower, upper = estimate_interval(np.linspace(5, 6, 5000)[None])
    assert lower == 0 < upper


def test_steps_without_residuals_are_extrapolated():
    _, upper = estimate_interval([UNIFORM[0], *np.full((3, 21), np.nan)])
    assert upper == pytest.approx(upper[0] * np.sqrt([1, 2, 3, 4]))
    assert estimate_interval([[np.nan]])[1] > 0


def test_width_does_not_decrease_with_step():
    first, second = estimate_interval([2 * UNIFORM[0], UNIFORM[0]]).T
    assert second == pytest.approx(first)
