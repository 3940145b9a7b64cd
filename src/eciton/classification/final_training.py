"""Runs the final training of a design, and selects between its result and earlier weights."""

import math
from collections.abc import Callable
from typing import Annotated

from eciton.classification.job import ImageJob
from eciton.convolutional.design import Design
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.final_training import (
    FinalTraining,
    LearningCurvePoint,
    SavedFinalTraining,
)
from eciton.convolutional.inference import ImagePredictor, is_significantly_worse
from eciton.convolutional.planning import FinalTrainingPlan, RecipePlanner
from eciton.convolutional.sizing import TooManyWeightsError, fit_to_weight_limit
from eciton.convolutional.training import DivergedError, TrainedCellNetwork
from eciton.errors import InputError
from eciton.search.strategy import SerializableState
from eciton.utils.stored_models import store_as

_COMPARISON_IMAGE_COUNT = 1000  # validation images for comparing the result with earlier weights
_MIN_TRAINING_STEPS = 50
_INTERIM_DELAY_SECONDS = 5.0


class SavedFinalModelSelector(SerializableState):
    plan: FinalTrainingPlan
    warnings: Annotated[list[str], store_as("notes")]
    final_training: Annotated[SavedFinalTraining, store_as("finishing")]


class FinalModelSelector:
    def __init__(
        self,
        job: ImageJob,
        save_search_checkpoint: Callable[[], None],
        on_interim_model: Callable[[TrainedCellNetwork], None],
    ) -> None:
        """`on_interim_model` periodically receives a snapshot of the network in training."""
        self.job, self._is_undertrained = job, False
        self._save_search_checkpoint = save_search_checkpoint
        self._on_interim_model = on_interim_model
        self.learning_curve: list[LearningCurvePoint] = []
        self._checkpoint: SavedFinalModelSelector | None = None
        directory, file_name = job.run_writer.directory, job.run_writer.training_checkpoint_file
        if directory and directory.has_file(file_name):
            with directory.translate_read_errors():
                content = directory.read_file(file_name)
                self._checkpoint = SavedFinalModelSelector.model_validate_json(content)

    def train_and_select_model(
        self,
        design: Design,
        candidate: TrainedCellNetwork | None,
        incumbent: TrainedCellNetwork | None,
    ) -> TrainedCellNetwork:
        """Return the trained `design`, or a fallback if its training fails or scores worse.

        The fallback is `incumbent`, which the run selected before this extension, or else the
        search's best `candidate`.
        """
        job, fallback = self.job, incumbent or candidate
        consequence = "the earlier model is kept" if incumbent else "the search's weights are kept"
        if fallback and job.search_state.interrupted and not self._checkpoint:
            return fallback
        if incumbent and self._is_training_redundant(design, incumbent):
            return incumbent
        try:
            is_required = fallback is None or self._checkpoint is not None
            final = self._run_final_training(design, is_required)
            if final and (
                fallback is None or self._should_replace_model(final, fallback, bool(incumbent))
            ):
                return final
            comparison = "did no better" if incumbent else "did worse"
            reason = comparison if final else "had no time"
            job.warnings.append(f"The final training {reason}; {consequence}.")
        except (DivergedError, MemoryError, TooManyWeightsError, RuntimeError) as error:
            if fallback is None:
                raise InputError(f"The training failed: {error}. Try other settings.") from error
            job.warnings.append(f"The final training failed ({error}); {consequence}.")
        except KeyboardInterrupt:
            if fallback is None:
                raise
            job.search_state.interrupted = True
        assert fallback
        return fallback

    def _is_training_redundant(self, design: Design, incumbent: TrainedCellNetwork) -> bool:
        """Without a time budget, a complete training of one design is deterministic."""
        planned_steps = incumbent.recipe.count_steps(incumbent.image_count)
        is_complete = incumbent.step_count >= planned_steps and not self._checkpoint
        is_same_design = incumbent.network.spec.design == design
        return is_complete and is_same_design and self.job.options.budget_seconds is None

    def _should_replace_model(
        self, final: TrainedCellNetwork, fallback: TrainedCellNetwork, is_incumbent: bool
    ) -> bool:
        """Require a lower loss, except that a complete training wins ties with a candidate."""
        validation = self.job.validation.take_subset(_COMPARISON_IMAGE_COUNT)
        new, old = ImagePredictor(final.network), ImagePredictor(fallback.network)
        if self.job.search_state.interrupted or self._is_undertrained or is_incumbent:
            return new.compute_scores(validation).loss < old.compute_scores(validation).loss
        return not is_significantly_worse(
            new.compute_correct_mask(validation), old.compute_correct_mask(validation)
        )

    def _run_final_training(self, design: Design, is_required: bool) -> TrainedCellNetwork | None:
        """Return the trained network, or None if no time remains and `is_required` is False."""
        job, saved = self.job, self._checkpoint
        writer, state = job.run_writer, job.search_state
        remaining_seconds = job.get_remaining_seconds()
        if not is_required and remaining_seconds is not None and remaining_seconds <= 0:
            return None
        # Validation images that were split off the data are trained on too, if a test split can
        # score the result.
        uses_validation = bool(job.test.image_count) and not job.images.has_supplied_validation
        dataset = job.training
        if uses_validation:
            dataset = job.all_examples.take_first_rows(job.images.validation_rows.stop)
        plan, warnings = (
            (saved.plan, saved.warnings) if saved else self._plan_final_training(design, dataset)
        )
        job.warnings += warnings
        training = FinalTraining(
            design, job.training, plan.recipe, job.device_context, job.options.seed
        )
        if saved and writer.directory:
            with writer.directory.translate_read_errors():
                training.load_state(saved.final_training, dataset)
        seconds = self._compute_training_seconds(plan, uses_validation)
        if not is_required and seconds < plan.seconds_per_image * plan.recipe.batch:
            return None

        def save_checkpoint() -> None:
            if writer.directory:
                content = SavedFinalModelSelector(
                    plan=plan, warnings=warnings, final_training=training.save_state()
                ).model_dump_json()
                writer.write_file(writer.training_checkpoint_file, content.encode())
                self._save_search_checkpoint()

        def should_continue(progress: float) -> bool:
            state.final_training_progress = progress
            writer.report_progress()
            (save_checkpoint if state.interrupted else save_if_due)()
            return not state.interrupted

        save_if_due = writer.create_periodic_saver(
            save_checkpoint,
            lambda: self._on_interim_model(training.snapshot_network()),
            _INTERIM_DELAY_SECONDS,
        )
        trained = training.train_network(job.validation, dataset, seconds, should_continue)
        state.interrupted, self.learning_curve = training.is_interrupted, training.learning_curve
        if not training.is_interrupted:
            self._check_step_count(trained.step_count, plan.recipe.count_steps(dataset.image_count))
        return trained

    def _compute_training_seconds(self, plan: FinalTrainingPlan, uses_validation: bool) -> float:
        """Return the remaining budget, less the time for scoring the result."""
        job = self.job
        if (remaining_seconds := job.get_remaining_seconds()) is None:
            return math.inf
        scored_count = job.test.image_count + (0 if uses_validation else job.validation.image_count)
        scored_count += 3 * job.validation.take_subset(_COMPARISON_IMAGE_COUNT).image_count
        return remaining_seconds - scored_count * plan.seconds_per_image / 2

    def _check_step_count(self, step_count: int, planned_steps: int) -> None:
        job, overrides = self.job, self.job.resolved_settings.final_overrides
        has_fixed_length = job.options.final_recipe != "auto" or "epochs" in overrides
        if step_count < (planned_steps if has_fixed_length else _MIN_TRAINING_STEPS):
            self._is_undertrained = True
            job.warnings.append(
                f"The budget left the final training only {step_count:,} of its "
                f"{planned_steps:,} steps. Increase the budget."
            )

    def _plan_final_training(
        self, design: Design, dataset: ImageDataset
    ) -> tuple[FinalTrainingPlan, list[str]]:
        """Return the plan, and a warning if the weight limit overrides the requested size."""
        job, options = self.job, self.job.options
        overrides = job.resolved_settings.final_overrides
        planner = RecipePlanner(dataset, job.device_context, overrides, options.weight_limit)
        plan = planner.plan_final_training(
            options.final_recipe, design, job.get_remaining_seconds()
        )
        recipe = fit_to_weight_limit(design, plan.recipe, dataset, options.weight_limit)
        warnings = []
        if any(getattr(recipe, key) < overrides.get(key, 0) for key in ("cells", "filters")):
            warnings.append(f"--max-weights allows {recipe.scale}, and not {plan.recipe.scale}.")
        return plan._replace(recipe=recipe), warnings
