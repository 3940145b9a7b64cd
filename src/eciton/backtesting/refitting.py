"""Refits the searched design at each cutoff, and forecasts that window."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from eciton.backtesting.forecasts import BacktestForecasts
from eciton.backtesting.preparation import BacktestData
from eciton.backtesting.state import WindowState
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.refit_check import is_refit_worse
from eciton.forecasting.refits.refitter import (
    WARM_START_UPDATE_FRACTION,
    RefitInterruptedError,
    Refitter,
)
from eciton.forecasting.refits.training_data import TrainingData
from eciton.forecasting.run import ForecastRun
from eciton.forecasting.time_estimates import (
    MAX_REFIT_FRACTION,
    estimate_encoding_seconds,
    estimate_training_seconds,
)
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.split_boundaries import split_off_last_rows
from eciton.timeseries.timeline import Timeline

_MIN_UPDATE_FRACTION = 0.02
# The linear baseline costs more than a refit, and hardly changes with a few more rows. It is
# solved again when the row count has grown by this factor.
_BASELINE_REFIT_GROWTH = 1.05


def choose_update_fraction(data: BacktestData, run: ForecastRun, options: ForecastOptions) -> float:
    """Return the fraction of its updates at which a design's refits fit in their reserved time."""
    design, window_count = run.get_design(None), data.plan.window_count
    if not options.budget_seconds or run.summary.is_baseline:
        return WARM_START_UPDATE_FRACTION
    training_seconds = estimate_training_seconds([design], options, run.summary.epochs)
    seconds = MAX_REFIT_FRACTION * options.budget_seconds
    seconds -= (run.summary.fold_count - 1) * training_seconds
    seconds -= window_count * estimate_encoding_seconds(data.dataset)
    fraction = seconds / (window_count * training_seconds or 1)
    return min(max(fraction, _MIN_UPDATE_FRACTION), WARM_START_UPDATE_FRACTION)


def forecast_windows(
    data: BacktestData,
    run: ForecastRun,
    options: ForecastOptions,
    update_fraction: float,
    state: WindowState,
    report_progress: Callable[[], None],
) -> tuple[BacktestForecasts, int]:
    """Return the forecasts of all windows, and the number of windows that had a refit.

    Each refit starts from the searched weights, so windows are independent of each other.
    Without `options.refit`, or once `state.interrupted` is set, the latest model forecasts all
    remaining windows in one pass.
    """
    design, window_count = run.get_design(None), data.plan.window_count
    model, linear, refit_count = run.model, data.dataset.linear_baseline, 0
    forecasts, baseline_row_count = BacktestForecasts(data.plan, model), 0

    def on_progress(fraction: float) -> bool:
        state.window_index = refit_count
        state.final_training_progress = (refit_count + fraction) / window_count
        report_progress()
        return state.interrupted

    with suppress(RefitInterruptedError):
        while options.refit and refit_count < window_count and not on_progress(0):
            history = data.select_history(refit_count)
            training = TrainingData.from_splits(run.model.encoding, [history.select_split()])
            refitter = Refitter(training, options, update_fraction, on_progress=on_progress)
            (refitted,) = refitter.refit_designs([design])
            model = run.model.with_network(training.encoding, refitted.build_genome())
            inputs = training.splits[0].inputs
            added_rows = _encode_added_rows(data, history)
            if is_refit_worse(run.model, model, [(added_rows, replace(added_rows, inputs=inputs))]):
                model, inputs = run.model, added_rows.inputs
                state.discarded_refit_count += 1
            elif training.row_count >= _BASELINE_REFIT_GROWTH * baseline_row_count:
                linear = LinearModel.refit(training.encoding, training.splits)
                baseline_row_count = training.row_count
            windows = range(refit_count, refit_count + 1)
            forecasts.add_windows(windows, model, linear, history, inputs)
            refit_count += 1
    if windows := range(refit_count, window_count):
        forecasts.add_windows(windows, model, linear, data.select_history(windows[-1]))
    return forecasts, refit_count


def _encode_added_rows(data: BacktestData, history: Timeline) -> EncodedSplit:
    """Return the rows of `history` after the search's training rows, in the search's encoding."""
    encoding, all_rows = data.dataset.encoding, history.select_split()
    row_count = len(history.observed_rows) - data.dataset.training_data.row_count
    _, added_rows = split_off_last_rows(all_rows, row_count)
    return EncodedSplit.from_split(encoding, added_rows, encoding.encode_inputs(all_rows))
