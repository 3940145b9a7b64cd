"""Runs a backtest: the search, the windows and the scores."""

import time
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from eciton.backtesting.forecasts import BacktestForecasts
from eciton.backtesting.preparation import BacktestData
from eciton.backtesting.refitting import choose_update_fraction, forecast_windows
from eciton.backtesting.scoring import BacktestScorer
from eciton.backtesting.state import WindowState
from eciton.backtesting.summary import BacktestSummary, SearchRecord
from eciton.backtesting.windows import WindowOptions
from eciton.forecasting.dataset import Sources
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.refitter import WARM_START_UPDATE_FRACTION
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.scores.scorecard import ScoringOptions
from eciton.forecasting.search import prepare_forecast_run
from eciton.runs.driver import PreparedRun, RunDriver
from eciton.search.stopping import defer_stop_signals
from eciton.timeseries.scores.observations import Observations


class Backtest(NamedTuple):
    summary: BacktestSummary
    forecasts: BacktestForecasts
    observations: dict[str, Observations]  # by target
    cluster_error: str | None  # set if the cluster was lost during the search


def run_backtest(
    sources: Sources, options: ForecastOptions, window_options: WindowOptions, driver: RunDriver
) -> Backtest:
    # The driver connects to the cluster before the data is read.
    get_data = cache(lambda: BacktestData.from_sources(sources, options, window_options))

    def prepare_search() -> PreparedRun[ForecastRun]:
        search_options = options.model_copy(update={"refit": False})
        refit_count = window_options.windows * options.refit
        return prepare_forecast_run(get_data().dataset, search_options, False, refit_count)

    run, data = driver.start_run(prepare_search), get_data()
    plan, search = data.plan, run.summary
    state = WindowState(
        interrupted=search.interrupted, final_training_progress=0, window_count=plan.window_count
    )

    def report_progress() -> None:
        try:
            if driver.on_progress:
                driver.on_progress(state)
        except KeyboardInterrupt:
            state.interrupted = True

    update_fraction = choose_update_fraction(data, run, options)
    with defer_stop_signals(state):
        forecasts, refit_count = forecast_windows(
            data, run, options, update_fraction, state, report_progress
        )
    scoring_options = ScoringOptions(options.metric, options.level, run.model.quantiles)
    scorer = BacktestScorer(forecasts, run.model.encoding.season_lengths, scoring_options)
    summary = BacktestSummary(
        **dict(scorer.score_all_windows()),
        eciton_version=run.manifest.eciton_version,
        options=run.manifest.options | {"refit": options.refit},
        horizon=plan.horizon,
        windows=plan.window_count,
        stride=plan.stride,
        cutoffs=plan.format_cutoffs(),
        series_count=int(plan.is_forecast.any(axis=1).sum()),
        omitted_count=int((~plan.is_forecast).sum()),
        by_window=scorer.score_each_window(),
        by_step=scorer.score_each_step(),
        search=SearchRecord(
            rows=int(plan.history_counts[:, 0].sum()),
            origin=search.model_origin,
            **search.model_dump(include={*SearchRecord.model_fields}),
        ),
        refit_count=refit_count,
        update_fraction=update_fraction if refit_count else 0,
        seconds=round(time.monotonic() - driver.start_time, 3),
        interrupted=state.interrupted,
    )
    # The search's own overrun is part of the one that `_iterate_notes` reports.
    search_overrun = options.get_overrun_warnings(search.seconds)
    notes = [note for note in search.notes if note not in search_overrun]
    notes += [*data.warnings, *_iterate_notes(summary, options)]
    if state.discarded_refit_count:
        notes.append(
            f"In {state.discarded_refit_count:,} window(s) the refit raised the typical error, so "
            "the searched model was used. Check the rows before those cutoffs for outliers."
        )
    summary = summary.model_copy(update={"notes": notes})
    return Backtest(summary, forecasts, scorer.observations, run.cluster_error)


def _iterate_notes(summary: BacktestSummary, options: ForecastOptions) -> Iterator[str]:
    if summary.interrupted:
        yield "Interrupted. The remaining windows were forecast by the latest model at that time."
    if 0 < summary.update_fraction < WARM_START_UPDATE_FRACTION:
        yield (
            f"To fit the budget, each refit had {summary.update_fraction:.0%} of the search's "
            f"updates instead of {WARM_START_UPDATE_FRACTION:.0%}."
        )
    if options.get_overrun_warnings(summary.seconds):
        yield (
            f"It took {summary.seconds:.0f} s: the budget is too short for this data and these "
            "windows. Raise --budget or reduce --windows."
        )
