import math

import numpy as np
import pytest
import torch

from eciton.convolutional.design import NetworkScale
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.planning import RecipePlanner
from eciton.convolutional.recipes import THESIS_RECIPES, ImageRunSettings
from eciton.convolutional.regularization import interpolate_regularization
from tests.convolutional.reference_design import REFERENCE_DESIGN


def create_planner(image_count=50_000, step_seconds=0.1, **overrides):
    """A step of 1@8 takes `step_seconds`, and of a larger network proportionally longer."""

    class FixedTimingPlanner(RecipePlanner):
        def _measure_step_seconds(self, design, recipe):
            return step_seconds * recipe.cells * recipe.filters / 8

    pixels = np.broadcast_to(np.uint8(0), (image_count, 32, 32, 3))
    return FixedTimingPlanner(
        ImageDataset(pixels, np.arange(image_count) % 10, 10),
        DeviceContext(torch.device("cpu")),
        overrides,
    )


@pytest.mark.parametrize(
    ("name", "scale", "steps", "peak"),
    [
        ("grey", (2, 2), 1400, 0.1),
        ("global", (2, 4), 6000, 0.05),
        ("local", (2, 4), 8000, 0.1),
        ("final", (4, 16), 87_891, 0.05),
    ],
)
def test_thesis_recipe_has_published_steps_and_schedule(name, scale, steps, peak):
    recipe = THESIS_RECIPES[name]
    assert (recipe.scale, recipe.count_steps(50_000)) == (scale, steps)
    half = (0.001 + peak) / 2
    rates = [recipe.compute_learning_rate(progress) for progress in (0, 0.25, 0.5, 0.75, 1)]
    assert rates == pytest.approx([0.001, half, peak, half, 0.001])


def test_regularization_tabulated_scale_gets_its_row():
    dropout, decay = interpolate_regularization(NetworkScale(4, 32), weight_count=1)
    assert (*dropout, decay) == pytest.approx((0.325, 0.375, 0.425, 0.525, 7.5e-6))


def test_regularization_other_scales_are_interpolated_and_clamped():
    midway = round(math.sqrt(47_700 * 184_500))
    dropout, decay = interpolate_regularization(NetworkScale(3, 5), midway)
    assert (*dropout, decay) == pytest.approx((0.0625, 0.1125, 0.1625, 0.2125, 3e-7), rel=1e-4)
    assert interpolate_regularization(NetworkScale(1, 1), 100).dropout == (0.05, 0.1, 0.15, 0.2)
    assert interpolate_regularization(NetworkScale(9, 99), 10**9).dropout == (0.45, 0.5, 0.55, 0.65)


def test_final_recipe_regularization_depends_on_scale():
    recipe = (
        create_planner(cells=2, filters=64)
        .plan_final_training("final", REFERENCE_DESIGN, None)
        .recipe
    )
    assert recipe.dropout == (0.45, 0.5, 0.55, 0.65)
    assert recipe.weight_decay * 0.0255 == pytest.approx(5e-5)


def test_plan_local_phase_global_recipe_gives_local_recipe():
    recipe, _ = create_planner().plan_candidate_training("global", 3, 2, None)
    assert recipe == THESIS_RECIPES["global"]
    assert create_planner().plan_local_phase("global", recipe) == THESIS_RECIPES["local"]


def test_plan_larger_budget_increases_steps_then_candidates():
    plans = [
        create_planner().plan_candidate_training("auto", 3, 2, seconds)
        for seconds in (10, 100, 500, 5000)
    ]
    steps, counts = (
        [recipe.count_steps(50_000) for recipe, _ in plans],
        [count for _, count in plans],
    )
    assert steps[0] < steps[1] < steps[2] < steps[3]
    assert counts[0] < counts[1] == counts[2] == 32 < counts[3]


@pytest.mark.parametrize(
    ("strategy", "evaluations", "overrides", "steps"),
    [
        ("auto", 100, {}, [33, 100, 300]),
        ("auto", 10, {}, [100, 300]),
        ("auto", 5, {}, [300]),
        ("auto", 100, {"epochs": 0.128}, [33, 100]),
        ("auto", 100, {"epochs": 0.064}, [50]),
        ("ga", 100, {}, [300]),
    ],
)
def test_plan_search_rung_count_respects_minimum_steps(strategy, evaluations, overrides, steps):
    plan = create_planner(**overrides).plan_search(
        "auto", ImageRunSettings(), strategy, 2, evaluations, None
    )
    assert [recipe.count_steps(50_000) for recipe in plan.recipes] == steps


def test_plan_search_halving_increases_candidate_count():
    halving, single_rung = (
        create_planner().plan_search("auto", ImageRunSettings(), s, 2, None, 5000)
        for s in ("auto", "ga")
    )
    assert halving.recipes[-1] == single_rung.recipes[0]
    assert 3 < halving.evaluations / single_rung.evaluations < 13 / 3


def test_plan_ignores_design_that_exceeds_memory(monkeypatch):
    planner, timings = create_planner(), iter([math.inf, 0.1, 0.1, 0.1])
    expected = planner.plan_candidate_training("auto", 3, 1, 500)
    monkeypatch.setattr(type(planner), "_measure_step_seconds", lambda *_: next(timings))
    assert planner.plan_candidate_training("auto", 3, 1, 500)[1] == expected[1]


@pytest.mark.slow
def test_plan_final_scale_depends_on_time_and_data():
    def plan_scale(image_count, seconds):
        plan = create_planner(image_count).plan_final_training("auto", REFERENCE_DESIGN, seconds)
        return plan.recipe.scale

    assert plan_scale(50_000, 600) == plan_scale(1000, 1e6) == (1, 8)
    assert plan_scale(50_000, 10_000) == (1, 16)
    assert plan_scale(50_000, 1e6) == (2, 16)


def test_plan_final_augments_only_long_training():
    short, long = (
        create_planner().plan_final_training("auto", REFERENCE_DESIGN, s).recipe
        for s in (100, 8000)
    )
    assert (short.flips, short.shift, short.cutout, max(short.dropout)) == (False, 0, 0, 0)
    assert (long.flips, long.shift, long.cutout > 0, min(long.dropout) > 0) == (None, 4, True, True)


@pytest.mark.parametrize("seconds", [None, 1e6])
def test_plan_overrides_take_precedence(seconds):
    overrides = {"epochs": 50, "filters": 3, "flips": False, "shift": 1, "validation_images": 7}
    candidates, _ = create_planner(**overrides).plan_candidate_training("auto", 3, 2, seconds)
    for recipe in (
        candidates,
        create_planner(**overrides).plan_final_training("auto", REFERENCE_DESIGN, seconds).recipe,
    ):
        assert recipe.model_dump(include=set(overrides)) == overrides
