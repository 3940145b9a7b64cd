"""The forecasting search problem: train a genome, and score it on the validation split."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from eciton.recurrent.candidate import CandidateNetwork
from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.lanes import Lanes
from eciton.recurrent.kernel.least_squares import solve_output_weights
from eciton.recurrent.kernel.losses import compute_loss_and_sketch, compute_losses
from eciton.recurrent.kernel.training import TrainedGenome, TrainerConfig, train_genome
from eciton.recurrent.kernel.vectors import BLOCK_ROWS
from eciton.recurrent.pruning import prune_genome
from eciton.search.object_store import Codec, Codecs
from eciton.search.settings import Settings
from eciton.search.strategy import Outcome

AnyGenome = Annotated[CandidateNetwork | Genome, Field(union_mode="left_to_right")]
CODECS = Codecs(Codec(AnyGenome), Codec(Outcome[AnyGenome]))

# How a candidate's weights are fitted before it is scored.
FittingMethod = Literal["backpropagation", "least-squares", "none"]

_TARGET_UPDATE_COUNT = 1500
_MAX_EPOCHS = 200
_MAX_VALIDATION_COUNT, _CANDIDATE_VALIDATION_COUNT = 10, 4
_WARM_UP_FRACTION = 0.03
_PRUNING_RETAINED_FRACTION = 0.65  # per round; a network recovers best from small steps
_MAX_PRUNING_ROUNDS = 5
# Fractions of a pruned network's updates: before the first round, between rounds, after the last.
_PRE_PRUNING_FRACTION, _INTER_PRUNING_FRACTION, _POST_PRUNING_FRACTION = 0.3, 0.3, 0.4


class TrainingSchedule(Settings):
    """Training settings that also apply to candidates with their own hyperparameters."""

    epochs: int | None = Field(
        None, ge=1, le=1_000_000, description="Per candidate. Default: chosen from the data."
    )
    clip: float = Field(1.0, gt=0, description="Maximum gradient norm.")
    window: int = Field(
        16, ge=4, le=1024, multiple_of=BLOCK_ROWS, description="Backpropagation length in rows."
    )


class TrainingSettings(TrainingSchedule):
    learning_rate: float = Field(0.03, gt=0, description="Adam's rate; decays linearly to zero.")
    weight_decay: float = Field(0.15, ge=0, description="Decoupled weight decay, as in AdamW.")


class ForecastProblem:
    def __init__(
        self,
        training: Lanes,
        validation: Lanes,
        schedule: TrainingSchedule,
        fitting_method: FittingMethod,
        *,
        target_scale: float = 1.0,
        count_weights: Callable[[Genome], int] = lambda genome: genome.weight_count,
        max_weights: float = math.inf,
    ) -> None:
        """A design may become part of a larger network, whose size `count_weights` returns.

        `target_scale` is the factor by which the targets were divided; scores are scaled back.
        Every design is pruned to `max_weights`.
        """
        self._training, self._validation = training, validation
        self._schedule, self._fitting_method = schedule, fitting_method
        self._count_weights, self._max_weights = count_weights, max_weights
        self._loss_scale = target_scale**2
        self._stop_flag = np.zeros(1, np.bool_)
        self._updates_per_epoch = int(np.count_nonzero(training.target_counts))
        self.epochs = schedule.epochs  # None if candidates set their own, or need none
        if isinstance(schedule, TrainingSettings) and not self.epochs:
            self.epochs = min(-(-_TARGET_UPDATE_COUNT // self._updates_per_epoch), _MAX_EPOCHS)

    def get_design_key(self, design: Genome) -> str:
        return design.compute_digest().hex()

    def evaluate_design(self, design: Genome) -> Outcome[Genome]:
        limit, rng = self._max_weights, None
        if isinstance(design, CandidateNetwork):
            limit = min(limit, design.hyperparameters.max_weights)
            rng = np.random.default_rng(design.hyperparameters.seed)
        size = self._count_weights(design)
        round_count = math.ceil(math.log(min(limit / size, 1), _PRUNING_RETAINED_FRACTION))
        round_count = min(round_count, _MAX_PRUNING_ROUNDS)

        fraction = _PRE_PRUNING_FRACTION if round_count else 1
        fitted = self._fit_weights(design, fraction, not round_count, rng)
        unpruned = fitted.genome
        for round_number in range(1, round_count + 1):
            round_limit = round(size * (limit / size) ** (round_number / round_count))
            pruned = self._prune_to_limit(fitted.genome, round_limit)
            is_last = round_number == round_count
            fraction = (
                _POST_PRUNING_FRACTION if is_last else _INTER_PRUNING_FRACTION / (round_count - 1)
            )
            fitted = self._fit_weights(pruned, fraction, is_last, rng)
        training_loss = math.inf
        if self._fitting_method != "backpropagation":
            training_loss = compute_losses(fitted.genome, self._training)[0]
        return Outcome(
            unpruned,
            self._loss_scale * fitted.score,
            self._count_weights(fitted.genome),
            training_score=self._loss_scale * training_loss,
            pruned=fitted.genome if round_count else None,
            sketch=math.sqrt(self._loss_scale) * fitted.sketch,
        )

    def continue_training(
        self, genome: Genome, update_fraction: float, rate_scale: float
    ) -> Genome:
        """Return `genome` after `update_fraction` of its updates, without any validation.

        Its learning rate is multiplied by `rate_scale`.
        """
        if self._fitting_method != "backpropagation":
            return solve_output_weights(genome, self._training)
        seed = genome.hyperparameters.seed if isinstance(genome, CandidateNetwork) else 0
        rng = np.random.default_rng(seed)
        return self._train_weights(
            genome, update_fraction, rng, rate_scale, validation_count=0
        ).genome

    def request_stop(self) -> None:
        self._stop_flag[0] = True

    def _prune_to_limit(self, genome: Genome, max_weights: int) -> Genome:
        saliency = np.abs(genome.weights)
        if isinstance(genome, CandidateNetwork):
            scales = genome.learning_rate_scales
            # Frozen edges get infinite saliency, so they are pruned last.
            saliency = np.divide(
                saliency, scales, out=np.full_like(saliency, np.inf), where=scales > 0
            )
        return prune_genome(
            genome, saliency, lambda pruned: self._count_weights(pruned) <= max_weights
        )

    def _fit_weights(
        self, genome: Genome, update_fraction: float, is_last: bool, rng: np.random.Generator | None
    ) -> TrainedGenome:
        """Fit `genome` for `update_fraction` of its updates. Only the last fit is validated."""
        if self._fitting_method == "least-squares":
            genome = solve_output_weights(genome, self._training)
        if self._fitting_method != "backpropagation":
            return TrainedGenome(genome, *compute_loss_and_sketch(genome, self._validation))
        overrides = {} if is_last else {"validation_count": 0, "final_rate_fraction": 0.5}
        return self._train_weights(genome, update_fraction, rng, 1, **overrides)

    def _train_weights(
        self,
        genome: Genome,
        update_fraction: float,
        rng: np.random.Generator | None,
        rate_scale: float,
        **config_overrides: float,
    ) -> TrainedGenome:
        schedule, regularization = self._schedule, None
        if isinstance(genome, CandidateNetwork):
            assert rng is not None
            hyperparameters = genome.hyperparameters
            regularization = genome.sample_regularization(rng)
            config = TrainerConfig(
                schedule.epochs or hyperparameters.update_count / self._updates_per_epoch,
                hyperparameters.learning_rate,
                hyperparameters.weight_decay,
                schedule.clip,
                _CANDIDATE_VALIDATION_COUNT,
                warm_up_fraction=_WARM_UP_FRACTION,
                start_fraction=rng.random(),
                error_scale=hyperparameters.residual_scale,
                huber_delta=hyperparameters.huber_delta,
                early_stop_threshold=hyperparameters.early_stop_threshold,
            )
        else:
            assert isinstance(schedule, TrainingSettings)
            assert self.epochs
            rates = schedule.learning_rate, schedule.weight_decay
            validation_count = min(self.epochs, _MAX_VALIDATION_COUNT)
            config = TrainerConfig(self.epochs, *rates, schedule.clip, validation_count)
        config = config._replace(
            epochs=update_fraction * config.epochs,
            learning_rate=rate_scale * config.learning_rate,
            **config_overrides,
        )
        return train_genome(
            genome, self._training, self._validation, config, self._stop_flag, regularization
        )
