"""Plans training recipes to suit the data, the device and the time budget."""

import contextlib
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from eciton.convolutional.backends.cuda_graph import WARM_UP_STEPS
from eciton.convolutional.chromosome import build_cell_space, decode_design
from eciton.convolutional.design import Design, NetworkScale
from eciton.convolutional.devices import DeviceContext
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.recipes import (
    THESIS_RECIPES,
    ImageRunSettings,
    RecipeName,
    TrainingRecipe,
)
from eciton.convolutional.regularization import DropoutAndDecay, interpolate_regularization
from eciton.convolutional.sizing import (
    TooManyWeightsError,
    count_design_weights,
    fit_to_weight_limit,
)
from eciton.convolutional.training import ImageTrainer
from eciton.discrete.strategies.halving import REDUCTION_FACTOR

# A short budget reduces the steps per candidate before it reduces the number of candidates.
_TARGET_CANDIDATE_COUNT = 32
_MIN_CANDIDATE_STEPS, _REFERENCE_CANDIDATE_STEPS = 24, 300
_OVERHEAD_STEPS, _SCORING_COST_FRACTION = 5, 0.2  # a candidate's cost beyond training
# Both apply unless `rungs` is set. Fewer steps rank designs poorly.
_DEFAULT_MAX_RUNG_COUNT, _MIN_RUNG_STEPS = 3, 30
_SCALES = [NetworkScale(*scale) for scale in ((1, 8), (1, 16), (2, 16), (2, 32), (4, 32))]
# A larger scale is worth its cost only if it trains for this long.
_MIN_EPOCHS_TO_SCALE_UP, _MIN_STEPS_TO_SCALE_UP = 60, 4000
_MAX_WEIGHTS_PER_IMAGE = 40  # a larger network overfits
_TIMING_SECONDS = 0.25
# The limit on (32 x 32 images) * filters * cells in one timed step on a CPU.
_MAX_TIMING_WORKLOAD = 1024


class FinalTrainingPlan(NamedTuple):
    recipe: TrainingRecipe
    seconds_per_image: float = 0  # training time; measured only under a time budget


class SearchPlan(NamedTuple):
    recipes: list[TrainingRecipe]  # by stage
    evaluations: int  # the length of the strategy's schedule


@dataclass(frozen=True)
class RecipePlanner:
    """Builds recipes. Where `seconds` is None, no result depends on a timing measurement."""

    dataset: ImageDataset
    device_context: DeviceContext
    overrides: Mapping[str, Any]  # the user's settings, which override every planned value
    max_weights: float = math.inf  # takes precedence over `overrides`

    def plan_search(
        self,
        recipe_name: RecipeName,
        settings: ImageRunSettings,
        strategy: str,
        worker_count: int,
        evaluations: int | None,
        seconds: float | None,
    ) -> SearchPlan:
        full_recipe, count = self.plan_candidate_training(
            recipe_name, settings.nodes, worker_count, seconds
        )

        def build_plan(recipes: list[TrainingRecipe], frequencies: list[int]) -> SearchPlan:
            costs = [self._estimate_candidate_cost(recipe) for recipe in recipes]
            cost = np.average(costs, weights=frequencies)
            # Underestimate, so that the schedule's last phase starts within the budget.
            budget = 0.85 * (count or 1) * self._estimate_candidate_cost(full_recipe)
            return SearchPlan(recipes, evaluations or math.ceil(budget / cost))

        if strategy == "thesis":
            local_recipe = self.plan_local_phase(recipe_name, full_recipe)
            return build_plan([full_recipe, local_recipe], [1, 0])
        max_rungs = (settings.rungs or _DEFAULT_MAX_RUNG_COUNT) if strategy == "auto" else 1
        for rung_count in range(max_rungs, 1, -1):
            frequencies = [REDUCTION_FACTOR**rung for rung in reversed(range(rung_count))]
            recipes = [self._shorten_recipe(full_recipe, ratio) for ratio in frequencies]
            plan = build_plan(recipes, frequencies)
            first_rung_steps = plan.recipes[0].count_steps(self.dataset.image_count)
            finalist_count = plan.evaluations / sum(frequencies) / (2 if settings.grow_to else 1)
            if settings.rungs or (first_rung_steps >= _MIN_RUNG_STEPS and finalist_count >= 2):
                return plan
        return build_plan([full_recipe], [1])

    def plan_candidate_training(
        self, recipe_name: RecipeName, node_count: int, worker_count: int, seconds: float | None
    ) -> tuple[TrainingRecipe, int | None]:
        """Return the candidates' recipe, and an estimate of how many can train in `seconds`."""
        designs = [
            decode_design(build_cell_space(node_count).sample_point(np.random.default_rng(seed)))
            for seed in range(max(worker_count, 4 if seconds and seconds > 10 else 1))
        ]
        recipe = self._build_base_recipe(recipe_name, designs[0])
        total_steps = None
        if seconds is not None:
            with ThreadPoolExecutor(worker_count) as pool:
                timings = pool.map(
                    lambda design: self._measure_step_seconds(design, recipe), designs
                )
            if finite_timings := [timing for timing in timings if timing < math.inf]:
                total_steps = worker_count * max(seconds, 0) / float(np.mean(finite_timings))
        if recipe_name == "auto":
            steps = self._compute_candidate_steps(recipe, total_steps)
            recipe = self._apply_step_count(recipe, steps)
            sample_count = recipe.batch * recipe.count_steps(self.dataset.image_count)
            validation_count = max(sample_count // 6, self._min_validation_image_count)
            recipe = self._update_recipe(recipe, validation_images=validation_count)
        cost = self._estimate_candidate_cost(recipe)
        return recipe, None if total_steps is None else max(round(total_steps / cost), 1)

    def plan_local_phase(self, recipe_name: RecipeName, recipe: TrainingRecipe) -> TrainingRecipe:
        if recipe_name == "global":
            return THESIS_RECIPES["local"].with_changes(**self.overrides)
        # The thesis trains for 8,000 steps in the local phase, and 6,000 in the global phase.
        return recipe.with_changes(epochs=recipe.epochs * 4 / 3)

    def plan_final_training(
        self, recipe_name: RecipeName, design: Design, seconds: float | None
    ) -> FinalTrainingPlan:
        recipe = self._build_base_recipe(recipe_name, design)
        if recipe_name != "auto":
            step_seconds = 0 if seconds is None else self._measure_step_seconds(design, recipe)
            return FinalTrainingPlan(recipe, step_seconds / recipe.batch)
        if seconds is None:
            steps = float(np.clip(30 * self._compute_steps_per_epoch(recipe), 150, 12_000))
            recipe = self._apply_step_count(recipe, steps)
            return FinalTrainingPlan(self._apply_regularization(design, recipe, recipe.epochs))
        recipe, step_seconds = self._select_largest_scale(design, recipe, seconds)
        max_steps = max(200 * self._compute_steps_per_epoch(recipe), 1000)
        recipe = self._apply_step_count(recipe, max_steps)
        epochs = min(recipe.epochs, seconds / step_seconds / self._compute_steps_per_epoch(recipe))
        regularized = self._apply_regularization(design, recipe, epochs)
        return FinalTrainingPlan(regularized, step_seconds / recipe.batch)

    @property
    def _min_validation_image_count(self) -> int:
        return self.dataset.compute_equivalent_count(500, min_count=100)

    def _update_recipe(self, recipe: TrainingRecipe, **changes: Any) -> TrainingRecipe:
        """Apply `changes`, except where `overrides` has a value."""
        return recipe.with_changes(**{**changes, **self.overrides})

    def _apply_step_count(self, recipe: TrainingRecipe, steps: float) -> TrainingRecipe:
        return self._update_recipe(recipe, epochs=steps / self._compute_steps_per_epoch(recipe))

    def _estimate_candidate_cost(self, recipe: TrainingRecipe) -> float:
        """Return the cost of training and scoring one candidate, in training steps."""
        steps = recipe.count_steps(self.dataset.image_count)
        return steps * (1 + _SCORING_COST_FRACTION) + _OVERHEAD_STEPS

    def _shorten_recipe(self, full_recipe: TrainingRecipe, ratio: int) -> TrainingRecipe:
        """Divide the cycle's length by `ratio`. Running statistics then lag, so recalibrate."""
        if ratio == 1:
            return full_recipe
        if count := full_recipe.validation_images:
            count = min(count, max(count // ratio, self._min_validation_image_count))
        epochs = full_recipe.epochs / ratio
        return full_recipe.with_changes(epochs=epochs, validation_images=count, recalibrate=True)

    def _build_base_recipe(self, recipe_name: RecipeName, design: Design) -> TrainingRecipe:
        if recipe_name == "auto":
            batch = 256 if self.dataset.image_count >= 10_000 else 64
            if not self.device_context.is_gpu:
                batch = self.dataset.compute_equivalent_count(64, min_count=16)
            return TrainingRecipe(batch=batch).with_changes(**self.overrides)
        recipe = THESIS_RECIPES[recipe_name].with_changes(**self.overrides)
        if recipe_name == "final":
            dropout, decay = self._compute_regularization(design, recipe)
            recipe = self._update_recipe(recipe.with_decay_per_step(decay), dropout=dropout)
        return recipe

    def _compute_candidate_steps(self, recipe: TrainingRecipe, total_steps: float | None) -> float:
        epoch_steps = self._compute_steps_per_epoch(recipe)
        if total_steps is None:
            return float(np.clip(4 * epoch_steps, _MIN_CANDIDATE_STEPS, _REFERENCE_CANDIDATE_STEPS))
        candidate_cost = total_steps / _TARGET_CANDIDATE_COUNT
        steps = (candidate_cost - _OVERHEAD_STEPS) / (1 + _SCORING_COST_FRACTION)
        if steps > _REFERENCE_CANDIDATE_STEPS:
            # Extra time increases the steps per candidate and the candidate count by equal factors.
            steps = math.sqrt(steps * _REFERENCE_CANDIDATE_STEPS)
        return max(min(steps, max(10 * epoch_steps, 100)), _MIN_CANDIDATE_STEPS)

    def _select_largest_scale(
        self, design: Design, recipe: TrainingRecipe, seconds: float
    ) -> tuple[TrainingRecipe, float]:
        """Return the largest recipe that trains well in `seconds`, and its seconds per step."""
        step_seconds = self._measure_step_seconds(design, recipe)
        max_step_seconds = seconds / max(
            _MIN_EPOCHS_TO_SCALE_UP * self._compute_steps_per_epoch(recipe), _MIN_STEPS_TO_SCALE_UP
        )
        for scale in [] if self.overrides.keys() & {"cells", "filters"} else _SCALES[1:]:
            larger = recipe.with_changes(**scale._asdict())
            weights = self._count_weights(design, larger)
            is_too_large = weights > _MAX_WEIGHTS_PER_IMAGE * self.dataset.image_count
            is_too_slow = step_seconds > max_step_seconds
            if is_too_large or is_too_slow or weights <= self._count_weights(design, recipe):
                break
            larger_step_seconds = self._measure_step_seconds(design, larger)
            if larger_step_seconds > max_step_seconds:
                break
            recipe, step_seconds = larger, larger_step_seconds
        return recipe, step_seconds

    def _apply_regularization(
        self, design: Design, recipe: TrainingRecipe, epochs: float
    ) -> TrainingRecipe:
        """Increase augmentation and dropout with `epochs`, and decrease the peak learning rate."""
        side = min(self.dataset.pixels.shape[1:3])
        dropout, _ = self._compute_regularization(design, recipe)
        strength = min(epochs / 300, 1) if epochs >= 30 else 0
        steps = max(epochs * self._compute_steps_per_epoch(recipe), _REFERENCE_CANDIDATE_STEPS)
        peak_rate = recipe.peak_rate * (_REFERENCE_CANDIDATE_STEPS / steps) ** (1 / 3)
        return self._update_recipe(
            recipe,
            peak_rate=round(max(peak_rate, 0.005), 4),
            flips=None if epochs >= 5 else False,
            shift=side // 8 if epochs >= 30 else side // 16 if epochs >= 5 else 0,
            cutout=0.4 if epochs >= 30 else 0,
            dropout=tuple(round(rate * strength, 3) for rate in dropout),
        )

    def _compute_steps_per_epoch(self, recipe: TrainingRecipe) -> float:
        return recipe.count_training_images(self.dataset.image_count) / recipe.batch

    def _fit_to_weight_limit(self, design: Design, recipe: TrainingRecipe) -> TrainingRecipe:
        """Return `recipe` unchanged if `design` cannot fit; its training reports the failure."""
        with contextlib.suppress(TooManyWeightsError):
            return fit_to_weight_limit(design, recipe, self.dataset, self.max_weights)
        return recipe

    def _count_weights(self, design: Design, recipe: TrainingRecipe) -> int:
        scale = self._fit_to_weight_limit(design, recipe).scale
        return count_design_weights(design, scale, self.dataset)

    def _compute_regularization(self, design: Design, recipe: TrainingRecipe) -> DropoutAndDecay:
        scale = self._fit_to_weight_limit(design, recipe).scale
        return interpolate_regularization(scale, self._count_weights(design, recipe))

    def _measure_step_seconds(self, design: Design, recipe: TrainingRecipe) -> float:
        """Return the time of one training step, or infinity if the network exceeds memory."""
        recipe = self._fit_to_weight_limit(design, recipe).without_compilation()
        is_gpu = self.device_context.is_gpu
        image_limit = max(_MAX_TIMING_WORKLOAD // (recipe.filters * recipe.cells), 8)
        max_batch_size = self.dataset.compute_equivalent_count(image_limit, min_count=4)
        batch_size = recipe.batch if is_gpu else min(recipe.batch, max_batch_size)
        timed_recipe = recipe.with_changes(batch=batch_size)
        with (
            contextlib.suppress(MemoryError, torch.OutOfMemoryError),
            self.device_context.acquire_stream(),
        ):
            rng = np.random.default_rng(0)
            trainer = ImageTrainer(design, self.dataset, timed_recipe, self.device_context, rng)
            # These steps initialise the kernels and capture the CUDA graph.
            for _ in range(1 + WARM_UP_STEPS if is_gpu else 1):
                trainer.run_step(0).item()
            durations: list[float] = []
            while sum(durations) < _TIMING_SECONDS and len(durations) < 5:
                start = time.perf_counter()
                trainer.run_step(0).item()
                durations.append(time.perf_counter() - start)
            return float(np.median(durations)) * recipe.batch / batch_size
        return math.inf
