"""Trains the members of finished designs on other rows, each with its own hyperparameters."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.training_data import TrainingData
from eciton.recurrent.candidate import CandidateNetwork
from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.losses import compute_losses
from eciton.recurrent.problem import ForecastProblem, TrainingSchedule, TrainingSettings
from eciton.recurrent.strategies.network_builder import reinitialize_weights
from eciton.search.options import count_available_cores
from eciton.timeseries.baselines.linear_part import find_linear_edges, solve_linear_part
from eciton.timeseries.encoded_split import pack_splits

# Of a member's own updates, and of its learning rate. Trained weights need less than new ones.
WARM_START_UPDATE_FRACTION = 0.5
# A further factor on the learning rate of a trained network without hyperparameters of its own.
_WARM_START_RATE_SCALE = 1 / 3
_MAX_UPDATE_GROWTH = 4  # a factor on the updates, for many more rows than the member had
_MAX_LOSS_RATIO = 1.5  # a network whose training loss rose by more has diverged
_CHECKED_WINDOW_COUNT = 30
_POLL_INTERVAL_SECONDS = 0.05


class RefitInterruptedError(Exception):
    """`Refitter.on_progress` asked to stop."""


@dataclass
class Refitter:
    """The result depends only on the designs, the data and the options, never on timing."""

    data: TrainingData
    options: ForecastOptions
    update_fraction: float = WARM_START_UPDATE_FRACTION  # also scales the learning rate
    # Whether to discard the trained weights, so that `data` alone determines the result.
    is_from_scratch: bool = False
    # Called often with the completed fraction. It returns whether to stop.
    on_progress: Callable[[float], bool] = lambda fraction: False
    _linear_solutions: dict[bytes, tuple[Genome, float]] = field(default_factory=dict)

    def refit_designs(self, designs: Sequence[ModelDesign]) -> list[ModelDesign]:
        """Return `designs` with new weights. A member of several designs is trained once."""
        fitted = [design for design in designs if design.fitting_method != "none"]
        originals = {m.compute_digest(): (m, design) for design in fitted for m in design.members}
        members = {key: self._prepare_member(member) for key, (member, _) in originals.items()}
        networks = {
            key: (members[key], design)
            for key, (member, design) in originals.items()
            if _needs_training(member)
        }
        if networks:
            trained = self._train_networks(
                [*networks.values()], [originals[k][0] for k in networks]
            )
            members |= zip(networks, trained, strict=True)
        return [
            design.with_members(
                [members.get(member.compute_digest(), member) for member in design.members],
                self.data,
            )
            for design in designs
        ]

    @cached_property
    def _schedule(self) -> TrainingSettings:
        schedule = self.options.resolve_settings().training
        schedule = schedule or TrainingSchedule(epochs=self.options.epochs)
        settings = TrainingSettings(**schedule.model_dump())
        rate = settings.learning_rate * (1 if self.is_from_scratch else _WARM_START_RATE_SCALE)
        return settings.model_copy(update={"learning_rate": rate})

    def _prepare_member(self, member: Genome) -> Genome:
        """Solve the linear part, unless it is trained together with the rest of `member`."""
        if self.is_from_scratch:
            member = reinitialize_weights(member, np.random.default_rng([*member.compute_digest()]))
        is_linear = find_linear_edges(member)
        is_joint = _needs_training(member) and not isinstance(member, CandidateNetwork)
        if not is_linear.any() or (is_joint and not self.is_from_scratch):
            return member
        outputs = member.targets - member.first_output_index
        key = np.array([member.sources, outputs, member.skips])[:, is_linear].tobytes()
        if key not in self._linear_solutions:
            self._linear_solutions[key] = self._solve_linear_part(member)
        solved, residual_scale = self._linear_solutions[key]
        parameters, weights = member.parameters.copy(), member.weights.copy()
        parameters[-member.outputs :] = solved.parameters[-member.outputs :]
        weights[is_linear] = solved.weights[find_linear_edges(solved)]
        member = replace(member, parameters=parameters, weights=weights)
        if isinstance(member, CandidateNetwork):
            return member.with_residual_scale(residual_scale)
        return member

    def _solve_linear_part(
        self, genome: Genome, is_incremental: bool = False
    ) -> tuple[Genome, float]:
        data, is_absolute = self.data, self.options.metric.is_absolute
        return solve_linear_part(
            genome, data.splits, is_absolute, data.min_history_rows, is_incremental
        )

    def _train_networks(
        self, networks: Sequence[tuple[Genome, ModelDesign]], originals: Sequence[Genome]
    ) -> list[Genome]:
        longest_skip = math.ceil(max(genome.skips.max(initial=1) for genome in originals))
        is_absolute, schedule = self.options.metric.is_absolute, self._schedule
        lanes = pack_splits(self.data.splits, schedule.window, longest_skip, is_absolute)
        # Candidates set their own epochs, unless the user has.
        problems = {
            method: ForecastProblem(lanes, lanes, schedule, method)
            for method in {design.fitting_method for _, design in networks}
        }
        with ThreadPoolExecutor(min(self.options.workers, count_available_cores())) as pool:
            try:
                futures = {}
                for index in np.argsort([-_estimate_cost(genome) for genome, _ in networks]):
                    genome, design = networks[index]
                    train = problems[design.fitting_method].continue_training
                    futures[index] = pool.submit(
                        train, genome, self._scale_updates(genome, design), self.update_fraction
                    )
                while pending := wait(futures.values(), _POLL_INTERVAL_SECONDS).not_done:
                    if self.on_progress(1 - len(pending) / len(futures)):
                        raise RefitInterruptedError
            finally:
                for problem in problems.values():
                    problem.request_stop()
                pool.shutdown(cancel_futures=True)

        if self.is_from_scratch:
            return [futures[index].result() for index in range(len(originals))]
        sample, results = lanes.take_first_windows(_CHECKED_WINDOW_COUNT), []
        for index, original in enumerate(originals):
            trained = futures[index].result()
            if not isinstance(trained, CandidateNetwork):
                trained = self._solve_linear_part(trained, is_incremental=True)[0]
            loss, original_loss = (compute_losses(g, sample)[0] for g in (trained, original))
            has_diverged = not loss <= _MAX_LOSS_RATIO * original_loss and original_loss < math.inf
            results.append(original if has_diverged else trained)
        return results

    def _scale_updates(self, genome: Genome, design: ModelDesign) -> float:
        """Return the fraction of its updates that `genome` gets. More rows need more updates."""
        if self._schedule.epochs or not isinstance(genome, CandidateNetwork):
            return self.update_fraction
        row_ratio = self.data.origin_count / (design.origin_count or self.data.origin_count)
        return self.update_fraction * min(math.sqrt(row_ratio), _MAX_UPDATE_GROWTH)


def _estimate_cost(genome: Genome) -> float:
    """Return the weight count, times the update count if `genome` has its own."""
    update_count = (
        genome.hyperparameters.update_count if isinstance(genome, CandidateNetwork) else 1
    )
    return genome.weight_count * update_count


def _needs_training(genome: Genome) -> bool:
    """Return whether `genome` has weights outside its linear part."""
    is_linear = find_linear_edges(genome)
    return bool((genome.live_edges & ~is_linear).any() or not is_linear.any())
