"""Reads the data of a backtest, and prepares the rows up to the first cutoff for the search."""

from typing import NamedTuple, Self

import numpy as np

from eciton.backtesting.windows import WindowOptions, WindowPlan, describe_windows
from eciton.errors import InputError
from eciton.forecasting.dataset import PreparedDataset, Sources
from eciton.forecasting.options import ForecastOptions
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.panel import read_panel
from eciton.tables.panel_subset import PanelSlicer
from eciton.timeseries.input_checks import check_unparsed_cells, reject_sentinel_values
from eciton.timeseries.limits import check_value_count
from eciton.timeseries.split_boundaries import TimeRange, split_in_time_order
from eciton.timeseries.timeline import Split, Timeline, TimeSplitRole
from eciton.utils.formatting import format_count, format_list

_SEARCH_ROLES = TimeSplitRole.TRAINING, TimeSplitRole.VALIDATION


class BacktestData(NamedTuple):
    plan: WindowPlan
    slicer: PanelSlicer
    dataset: PreparedDataset  # holds no row after the first cutoff
    warnings: list[str]  # about the rows after it

    @classmethod
    def from_sources(
        cls, sources: Sources, options: ForecastOptions, window_options: WindowOptions
    ) -> Self:
        roles = ColumnRoles(options.target, options.known, options.inputs or ())
        slicer = PanelSlicer(read_panel(sources, options.read_options, roles))
        targets = [*dict.fromkeys(map(slicer.panel.resolve_column_name, options.target))]
        lengths = np.diff(slicer.panel.series_offsets)
        timeline = Timeline(slicer.select_first_rows(lengths))
        check_value_count(timeline, len(targets), options.horizon)
        for target in targets:
            if np.isnan(timeline.get_observed_values(target)).all():
                raise InputError(
                    f"{format_list(slicer.panel.source_names)}: the target {target!r} has no "
                    "numbers. Choose a column of numbers that vary."
                )
        plan = WindowPlan.from_timeline(timeline, targets, options.horizon, window_options)
        splits = _split_first_history(plan, slicer, targets, window_options)
        for target in targets:
            if np.isnan(plan.get_observed_values(target)).all():
                raise InputError(
                    f"{format_list(slicer.panel.source_names)}: {target!r} has no value in any "
                    "window, so nothing can be scored. Raise --windows, or remove the last rows."
                )
        dataset = PreparedDataset.from_splits(options, splits, {"data": sources})
        encoding, later = dataset.encoding, timeline.select_rows(plan.history_counts[:, 0], lengths)
        reject_sentinel_values(later, map(encoding.get_target_feature, encoding.targets))
        warnings = check_unparsed_cells(later, encoding.columns) + plan.describe_omissions()
        return cls(plan, slicer, dataset, warnings)

    def select_history(self, window_index: int) -> Timeline:
        """Return the rows up to a cutoff. Later rows are absent, so they cannot be read."""
        return Timeline(self.slicer.select_first_rows(self.plan.history_counts[:, window_index]))


def _split_first_history(
    plan: WindowPlan, slicer: PanelSlicer, targets: list[str], window_options: WindowOptions
) -> dict[TimeSplitRole, Split]:
    row_counts, horizon = plan.history_counts[:, 0], plan.horizon
    if row_counts.max() > horizon:
        rows = TimeRange(TimeSplitRole.TRAINING, Timeline(slicer.select_first_rows(row_counts)))
        splits = split_in_time_order(rows, _SEARCH_ROLES, targets[0], horizon)
        if all(split.max_forecast_steps.max() >= horizon for split in splits.values()):
            return splits
    raise InputError(
        f"{format_list(slicer.panel.source_names)}: too few rows for "
        f"{describe_windows(horizon, window_options)}, which leaves the search at most "
        f"{format_count(int(row_counts.max()), 'row')} of a series with {format_list(targets)}. "
        "That cannot train and validate the horizon. Reduce --windows, --stride or --horizon."
    )
