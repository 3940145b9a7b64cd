"""Estimates of the time that the steps after a search take."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.finalists import MAX_PARETO_FRONT_SIZE
from eciton.forecasting.intervals.calibration import MAX_RESIDUAL_COUNT
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.refitter import WARM_START_UPDATE_FRACTION
from eciton.forecasting.selection import count_selection_threads
from eciton.recurrent.candidate import CandidateNetwork
from eciton.recurrent.kernel.vectors import LANES
from eciton.recurrent.problem import TrainingSchedule
from eciton.search.options import count_available_cores
from eciton.timeseries.baselines.ridge import get_sample_size
from eciton.timeseries.timeline import TimeSplitRole

MAX_REFIT_FRACTION = 0.6  # of the budget, for earlier folds and refits
_SECONDS_PER_WEIGHT_UPDATE, _WEIGHTS_PER_NODE = 7e-8, 10
_BASELINE_COUNT = 6  # typical
_REPORT_SECONDS = 0.15  # in addition to one more pass over the held-out rows


def estimate_scoring_seconds(dataset: PreparedDataset) -> dict[TimeSplitRole, float]:
    """Return the estimated time to score one model on each held-out split."""
    return {
        role: 3e-7 * encoded.split.timeline.row_count + 4e-8 * encoded.targets.size
        for role, encoded in dataset.held_out.items()
    }


def estimate_training_seconds(
    designs: Sequence[ModelDesign], options: ForecastOptions, epochs: int | None
) -> float:
    """Return the wall time to give each member of `designs` all of its updates.

    `epochs` applies to all members. If it is None, they have their own update counts.
    """
    costs, rows_per_update = {}, LANES * TrainingSchedule().window
    for design in designs:
        for member in design.members:
            if isinstance(member, CandidateNetwork) and not epochs:
                update_count = member.hyperparameters.update_count
            else:
                update_count = (epochs or 1) * math.ceil(
                    (design.origin_count or 1) / rows_per_update
                )
            cost = member.weight_count + _WEIGHTS_PER_NODE * member.live_nodes.sum()
            costs[member.weights.tobytes()] = _SECONDS_PER_WEIGHT_UPDATE * cost * update_count
    thread_count = min(options.workers, count_available_cores())
    return float(max([sum(costs.values()) / thread_count, *costs.values()]))


def estimate_encoding_seconds(dataset: PreparedDataset) -> float:
    """Return the time to encode the rows of a refit, and to solve its linear models."""
    row_count = sum(split.timeline.row_count for split in dataset.refit_splits)
    shape = dataset.encoding.shape
    sampled_targets = min(row_count, get_sample_size(shape.output_count)) * shape.output_count
    solving_seconds = (3.5e-6 if dataset.metric.is_absolute else 1.2e-6) * sampled_targets
    return 0.05 + 5e-8 * row_count * shape.input_count + solving_seconds


@dataclass(frozen=True)
class TimeReserve:
    """The part of the budget that a search leaves for the steps after it."""

    dataset: PreparedDataset
    options: ForecastOptions
    with_report: bool
    later_refit_count: int  # of the selected design, by the caller

    def estimate_seconds(
        self, designs: Sequence[ModelDesign], earlier_fold_count: int, epochs: int | None
    ) -> float:
        """`designs` are those of the networks among the finalists so far."""
        dataset, options = self.dataset, self.options
        budget = options.budget_seconds or 0
        all_seconds = estimate_training_seconds(designs, options, epochs)
        largest = sorted(designs, key=lambda design: len(design.members))[-1:]
        largest_seconds = estimate_training_seconds(largest, options, epochs)
        refit_seconds = options.refit * all_seconds + self.later_refit_count * largest_seconds
        seconds = WARM_START_UPDATE_FRACTION * refit_seconds + earlier_fold_count * all_seconds
        data_count = options.refit + self.later_refit_count + earlier_fold_count
        seconds += data_count * estimate_encoding_seconds(dataset)
        return self._estimate_selection_seconds(len(designs)) + min(
            seconds, MAX_REFIT_FRACTION * budget
        )

    def _estimate_selection_seconds(self, network_count: int) -> float:
        """Return the time for scoring and calibrating the finalists, the report, and exiting."""
        dataset, options = self.dataset, self.options
        costs = estimate_scoring_seconds(dataset)
        report_seconds = _REPORT_SECONDS + costs[dataset.reported_role] if self.with_report else 0
        finalist_count = network_count + _BASELINE_COUNT * options.resolve_settings().pipeline.plain
        scoring_seconds = costs[TimeSplitRole.VALIDATION]
        sampled_targets = min(dataset.validation.targets.size, MAX_RESIDUAL_COUNT)
        calibration_seconds = 0.02 + 4e-7 * sampled_targets + scoring_seconds
        seconds = finalist_count * scoring_seconds
        seconds += min(finalist_count, MAX_PARETO_FRONT_SIZE) * calibration_seconds
        # Only part of that work releases the GIL.
        seconds /= math.sqrt(count_selection_threads(dataset, options))
        return 0.3 + report_seconds + sum(costs.values()) + seconds
