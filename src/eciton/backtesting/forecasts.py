"""The forecasts of a backtest, as arrays over all origins and as a table."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from eciton.backtesting.windows import WindowPlan
from eciton.forecasting.scores.scoring import forecast_baselines
from eciton.forecasting.scores.verdict import BaselineName
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.future_covariates import FutureCovariates
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.objective import choose_forecast_column_names
from eciton.timeseries.timeline import Split, Timeline
from eciton.utils.arrays import Float32Array, Float64Array, Int64Array


@dataclass(frozen=True)
class _OriginSplit(Split):
    """All rows of a timeline, forecast from `selected_origins` whether or not rows follow them."""

    selected_origins: Int64Array = field(kw_only=True)

    @property
    def origins(self) -> Int64Array:
        return self.selected_origins


class BacktestForecasts:
    """Collects [steps, origins] arrays by target, in the units of the data."""

    def __init__(self, plan: WindowPlan, model: ForecastModel) -> None:
        self.plan, self.quantiles, targets = plan, model.quantiles, model.encoding.targets
        self._shape = plan.horizon, len(plan.origin_rows)
        # [the point forecast, the lower and upper bound and each quantile, steps, origins]
        self.values = {name: np.empty((3 + len(self.quantiles), *self._shape)) for name in targets}
        self.baselines: dict[str, dict[BaselineName, Float64Array]] = {name: {} for name in targets}

    def add_windows(
        self,
        windows: range,
        model: ForecastModel,
        linear: LinearModel,
        history: Timeline,
        inputs: Float32Array | None = None,
    ) -> None:
        """Forecast `windows` from `history`, which holds the rows up to the last one's cutoff.

        `inputs` are the encoded rows of `history`, if the caller has them.
        """
        plan, encoding = self.plan, model.encoding
        is_selected = (plan.origin_windows >= windows.start) & (plan.origin_windows < windows.stop)
        if not len(indices := np.flatnonzero(is_selected)):
            return
        # `history` lacks the series that have no rows yet.
        series = np.cumsum(plan.history_counts[:, windows[-1]] > 0)[plan.origin_series[indices]] - 1
        panel_rows = history.panel.series_offsets[series] + plan.origin_offsets[indices]
        if encoding.has_future_covariates:
            is_last = panel_rows == history.panel.series_offsets[series + 1] - 1
            future_rows = np.full((len(history.panel.series_names), plan.horizon), -1)
            future_rows[series[is_last]] = plan.future_rows[:, indices[is_last]].T
            covariates = FutureCovariates(plan.timeline.panel, future_rows)
            history, inputs = Timeline(history.panel, covariates), None
        all_rows, origins = history.select_split(), history.observed_rows[panel_rows]
        if inputs is None:
            inputs = encoding.encode_inputs(all_rows)
        split = _OriginSplit(history, all_rows.starts, all_rows.stops, selected_origins=origins)
        unknown = np.full((len(encoding.scales), len(origins)), np.nan, np.float32)
        encoded = EncodedSplit(split, inputs, unknown)
        linear_outputs = linear.compute_outputs(encoding, encoded)
        for forecast in model.forecast_split(encoded):
            target, baselines = forecast.target, self.baselines[forecast.target]
            quantiles = map(forecast.compute_quantile, range(len(self.quantiles)))
            bounds = forecast.compute_lower(), forecast.compute_upper()
            self.values[target][:, :, indices] = [forecast.points, *bounds, *quantiles]
            for name, points in forecast_baselines(encoding, split, target, linear_outputs):
                if name not in baselines:
                    baselines[name] = np.empty(self._shape)
                baselines[name][:, indices] = points

    def build_table(self) -> pl.DataFrame:
        """Return one row for each series, cutoff and step, in that order."""
        plan, panel = self.plan, self.plan.timeline.panel
        origins = np.repeat(np.arange(len(plan.origin_rows)), plan.horizon)
        steps = np.tile(np.arange(1, plan.horizon + 1), len(plan.origin_rows))
        rows, offsets = plan.origin_rows[origins], plan.origin_offsets[origins]
        cutoffs, times = panel.compute_timestamps(rows), panel.compute_timestamps(rows, steps)
        columns: dict[str, object] = {}
        for key in panel.series_ids[plan.origin_series[origins]]:
            columns["cutoff_key" if key.name == "cutoff" else key.name] = key
        columns["cutoff"] = offsets if cutoffs is None else cutoffs
        columns |= {"step": steps, "time": offsets + steps if times is None else times}
        for target, values in self.values.items():
            names = choose_forecast_column_names(target, self.quantiles, columns, ["_observed"])
            arrays = [*values, plan.get_observed_values(target)]
            columns |= {key: array.T.ravel() for key, array in zip(names, arrays, strict=True)}
        return pl.DataFrame(columns, nan_to_null=True)
