"""A trained forecast model, which maps raw tables to forecasts in the units of the data."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from eciton.errors import InputError
from eciton.recurrent.genome import Genome
from eciton.tables.panel import Panel
from eciton.tables.read_options import ReadOptions
from eciton.timeseries import input_checks
from eciton.timeseries.adaptation import AdaptiveForecasts, NetworkRun, RawForecasts
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.columns import Feature
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.future_covariates import FutureCovariates
from eciton.timeseries.intervals import Calibration, compute_volatility_factors
from eciton.timeseries.limits import MAX_FORECAST_VALUES, check_value_count
from eciton.timeseries.objective import choose_forecast_column_names
from eciton.timeseries.target_forecast import TargetForecast
from eciton.timeseries.timeline import Timeline
from eciton.utils.arrays import Float32Array, Float64Array
from eciton.utils.stored_models import StoredModel, store_as


class ForecastModel(StoredModel, frozen=True):
    read_options: Annotated[ReadOptions, store_as("layout")]
    encoding: Encoding
    genome: Genome
    # This field and the next size the intervals of a model without `calibration`.
    interval_half_widths: Annotated[Float32Array, store_as("margins")]  # [outputs] scaled units
    # For the targets whose intervals scale with their recent volatility.
    reference_volatility: Annotated[dict[str, float], store_as("usual_moves")] = Field(
        default_factory=dict
    )
    # The number of rows that the network's state needs after a reset.
    warm_up_rows: Annotated[int, store_as("history")] = 1
    quantiles: tuple[float, ...] = ()  # ascending probabilities
    calibration: Calibration | None = None  # None in runs of formats 1 to 3

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        self.genome.validate_graph()
        shape = self.encoding.shape
        output_counts = {shape.output_count, self.genome.outputs, len(self.encoding.scales)}
        if self.calibration is None:
            output_counts.add(len(self.interval_half_widths))
        if shape.input_count != self.genome.inputs or len(output_counts) > 1:
            raise ValueError("the network's input or output count does not match its encoding")
        if self.calibration:
            self.calibration.validate_shapes(self.encoding.targets, shape.horizon, self.quantiles)
        return self

    @property
    def used_features(self) -> list[Feature]:
        """The features of which the network reads at least one input."""
        return [feature for feature, _ in self.encoding.iterate_features(self.genome.live_nodes)]

    @property
    def required_columns(self) -> list[str]:
        """The columns that input data must have."""
        names = (feature.name for feature in self.used_features if feature.kind != "calendar")
        return list(dict.fromkeys([*self.encoding.targets, *names]))

    def compute_forecasts(
        self, panel: Panel, every_row: bool, future: Panel | None = None
    ) -> tuple[pl.DataFrame, list[str]]:
        """Return the forecast table for `panel`, and warnings about the data.

        The origins are all rows if `every_row`, and otherwise the last row of each series.
        `future` holds the covariates for the steps after the end of each series.
        """
        encoding, horizon = self.encoding, self.encoding.horizon
        covariates = FutureCovariates.from_panels(panel, future, horizon) if future else None
        timeline, offsets = Timeline(panel, covariates), panel.series_offsets
        if every_row:
            check_value_count(timeline, len(encoding.targets), horizon, MAX_FORECAST_VALUES)
        split = timeline.select_split()
        inputs = encoding.encode_inputs(split, self.genome.live_nodes)
        warnings = [
            *self.check_input_data(timeline, from_last_row=not every_row),
            *input_checks.check_future_covariates(timeline, self.used_features, not every_row),
        ]
        panel_rows = np.arange(len(timeline.observed_rows)) if every_row else offsets[1:] - 1
        origins = timeline.observed_rows[panel_rows]
        run = NetworkRun.from_inputs(encoding, self.genome, split, inputs, origins)
        if not (is_finite := np.isfinite(run.outputs).all(axis=0)).all():
            raise InputError(
                f"{timeline.format_location(origins[is_finite.argmin()])}: the network's state "
                "overflowed on data unlike its training rows. Search again with such data included."
            )

        rows = np.repeat(panel_rows, horizon)
        steps = np.tile(np.arange(1, horizon + 1), len(origins))
        series = np.searchsorted(offsets, rows, side="right") - 1
        columns = {
            **panel.series_ids[series].to_dict(),
            "row": rows - offsets[series],
            "step": steps,
        }
        if (timestamps := panel.compute_timestamps(rows, steps)) is not None:
            columns["time"] = timestamps
        for forecast in self._iterate_forecasts(run):
            names = choose_forecast_column_names(forecast.target, self.quantiles, columns)
            interval = forecast.points, forecast.compute_lower(), forecast.compute_upper()
            quantiles = map(forecast.compute_quantile, range(len(self.quantiles)))
            for name, values in zip(names, chain(interval, quantiles), strict=True):
                columns[name] = values.T.ravel()
        return pl.DataFrame(columns), warnings

    def forecast_split(self, encoded: EncodedSplit) -> Iterator[TargetForecast]:
        """Yield the forecasts of each target from the origins of `encoded`, as `predict` does.

        Where the network overflows, they are `OVERFLOW_VALUE`.
        """
        split, inputs = encoded.split, encoded.inputs
        run = NetworkRun.from_inputs(self.encoding, self.genome, split, inputs, split.origins)
        return self._iterate_forecasts(run)

    def with_network(self, encoding: Encoding, genome: Genome) -> Self:
        """Return this model with a refitted network, and the same calibration.

        `calibration` is relative to the scales of `encoding`. Half-widths stay in data units.
        """
        update: dict[str, object] = {"encoding": encoding, "genome": genome}
        if self.calibration is None:
            ratios = np.divide(self.encoding.scales, encoding.scales)
            update["interval_half_widths"] = (self.interval_half_widths * ratios).astype(np.float32)
        return self.model_copy(update=update)

    def _iterate_forecasts(self, run: NetworkRun) -> Iterator[TargetForecast]:
        for target in self.encoding.targets:
            if calibration := self.calibration:
                forecasts = AdaptiveForecasts(run, target, calibration.unscored_rows)
                yield forecasts.build_forecast(calibration, self.quantiles)
            else:
                outputs = run.outputs[self.encoding.get_output_slice(target)]
                raw = RawForecasts(run, target, run.origins, outputs)
                compute_widths = partial(self._compute_half_widths, run.split.timeline, raw)
                yield TargetForecast(target, raw.points, compute_widths, (-1, 1), raw.bounds)

    def _compute_half_widths(self, timeline: Timeline, raw: RawForecasts) -> Float64Array:
        """Return the [steps, rows] half-widths of a model without `calibration`."""
        scaled_widths = self.interval_half_widths[:, None]
        half_widths = self.encoding.unscale_outputs(scaled_widths, timeline, raw.target, raw.rows)
        half_widths *= raw.compute_staleness_factors()
        if (reference := self.reference_volatility.get(raw.target)) is not None:
            ratios = timeline.get_volatility(raw.target)[raw.rows] / reference
            half_widths *= compute_volatility_factors(np.nan_to_num(ratios, nan=1))
        return half_widths

    def check_input_data(self, timeline: Timeline, from_last_row: bool) -> list[str]:
        """Return warnings about `timeline`, or raise `InputError` if it cannot be forecast."""
        targets, features = self.encoding.targets, self.used_features
        split = timeline.select_split()
        target_features = [*map(self.encoding.get_target_feature, targets)]
        input_checks.reject_sentinel_values(split, target_features)
        warnings = input_checks.check_unparsed_cells(split, [*target_features, *features])
        for target in targets:
            warnings += input_checks.check_target(timeline, target, from_last_row)
        warnings += input_checks.check_history(timeline, features, self.warm_up_rows, from_last_row)
        if from_last_row:
            warnings += input_checks.check_last_interval(timeline)
        warnings += input_checks.check_inputs(timeline, features, targets, from_last_row)
        return [*timeline.panel.warnings, *warnings]
