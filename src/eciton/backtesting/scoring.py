"""Scores the forecasts of a backtest over all windows, by window and by step."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from eciton.backtesting.forecasts import BacktestForecasts
from eciton.backtesting.summary import GroupScores
from eciton.forecasting.scores.scorecard import (
    ForecastEvaluation,
    ScoringOptions,
    TargetScorecard,
    build_evaluation,
    score_target,
)
from eciton.timeseries.scores.distribution import ForecastArrays
from eciton.timeseries.scores.observations import Observations, compute_mase_scales
from eciton.timeseries.scores.points import score_points
from eciton.utils.arrays import Int64Array

_ALL = slice(None)


class BacktestScorer:
    def __init__(
        self, forecasts: BacktestForecasts, seasons: Mapping[str, int], options: ScoringOptions
    ) -> None:
        self._forecasts, self._seasons, self._options = forecasts, seasons, options
        plan, panel = forecasts.plan, forecasts.plan.timeline.panel
        scored = plan.timeline.select_rows(plan.history_counts[:, 0], np.diff(panel.series_offsets))
        self.observations = {
            target: Observations(
                plan.get_observed_values(target),
                plan.origin_series,
                plan.origin_windows,
                panel.series_names,
                compute_mase_scales(scored, target, seasons.get(target, 1)),
                seasons.get(target, 1),
                plan.stride,
            )
            for target in forecasts.values
        }

    def score_all_windows(self) -> ForecastEvaluation:
        scorecards = self._score_targets(_ALL, _ALL, self._options)
        return build_evaluation(scorecards, self._seasons, self._options)

    def score_each_window(self) -> list[GroupScores]:
        plan = self._forecasts.plan
        order = plan.origin_windows.argsort(kind="stable")
        origin_groups = np.split(order, plan.is_forecast.sum(axis=0).cumsum()[:-1])
        pairs = zip(plan.format_cutoffs(), origin_groups, strict=True)
        return [self._score_group(cutoff, _ALL, origins) for cutoff, origins in pairs]

    def score_each_step(self) -> list[GroupScores]:
        steps = range(1, self._forecasts.plan.horizon + 1)
        return [self._score_group(str(step), slice(step - 1, step), _ALL) for step in steps]

    def _score_group(self, label: str, steps: slice, origins: Int64Array | slice) -> GroupScores:
        options = self._options._replace(max_series=0)
        cards = self._score_targets(steps, origins, options)
        counts = {target: int(card.step_counts.sum()) for target, card in cards.items()}
        if not cards:
            return GroupScores(label=label)
        evaluation = build_evaluation(cards, self._seasons, options)
        return GroupScores(
            label=label,
            value_counts=counts,
            errors=evaluation.errors,
            baselines=evaluation.baselines,
            coverage={
                target: 100 * card.distribution.covered_by_step.sum() / counts[target]
                for target, card in cards.items()
            },
        )

    def _score_targets(
        self, steps: slice, origins: Int64Array | slice, options: ScoringOptions
    ) -> dict[str, TargetScorecard]:
        """Return the scores of the targets that have an observed value at `steps` of `origins`."""
        forecasts, scorecards = self._forecasts, {}
        for target, everything in self.observations.items():
            observations = replace(
                everything,
                values=everything.values[steps, origins],
                series_indices=everything.series_indices[origins],
                time_ranks=forecasts.plan.origin_windows[origins],
            )
            if observations.value_count:
                points, lower, upper, *quantiles = forecasts.values[target][:, steps, origins]
                baselines = {
                    name: score_points(observations, values[steps, origins])
                    for name, values in forecasts.baselines[target].items()
                }
                arrays = ForecastArrays(points, lower, upper, quantiles)
                scorecards[target] = score_target(observations, arrays, baselines, options)
        return scorecards
