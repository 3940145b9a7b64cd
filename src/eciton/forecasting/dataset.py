"""Reads, splits and encodes the input tables, and fits the baselines on them."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Self

import numpy as np

from eciton.errors import InputError
from eciton.forecasting.options import ForecastOptions
from eciton.forecasting.refits.training_data import TrainingData
from eciton.forecasting.scores.scoring import (
    BaselineScores,
    compute_baseline_scores,
    compute_residuals,
)
from eciton.forecasting.season_features import build_season_features
from eciton.recurrent.genome import Genome
from eciton.recurrent.priors import LinearGraph
from eciton.runs.sources import resolve_source_paths
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.panel import Panel, TableSource
from eciton.tables.read_options import ReadOptions
from eciton.timeseries.baselines.graphs import fit_autoregressions
from eciton.timeseries.baselines.linear import LinearModel
from eciton.timeseries.baselines.linear_part import solve_linear_part
from eciton.timeseries.baselines.ridge import fit_linear_graph
from eciton.timeseries.baselines.trend import fit_trend
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.calendar import CalendarFeature
from eciton.timeseries.features.column_profile import ColumnProfile
from eciton.timeseries.features.columns import CategoricalFeature, NumericFeature
from eciton.timeseries.features.encoding import AnyFeature, Encoding, TargetBounds
from eciton.timeseries.features.encoding_ranges import fit_encoding_ranges
from eciton.timeseries.features.encoding_refit import refit_encoding
from eciton.timeseries.features.season import find_long_period
from eciton.timeseries.input_checks import check_unparsed_cells, reject_sentinel_values
from eciton.timeseries.metrics import compute_scores
from eciton.timeseries.model import ForecastModel
from eciton.timeseries.objective import Metric
from eciton.timeseries.split_boundaries import select_rows_before_test
from eciton.timeseries.splits import check_seasonal_history, check_targets, read_and_split_tables
from eciton.timeseries.timeline import Split, Timeline, TimeSplitRole
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array

Sources = Sequence[TableSource]
_NO_TIME_COLUMN_WARNING = (
    "No timestamp column was found, so the rows count as evenly spaced, oldest first. "
    "If there is one, name it with --time."
)


@dataclass(frozen=True)
class PreparedDataset:
    column_profile: ColumnProfile
    encoding: Encoding
    training: EncodedSplit
    held_out: dict[TimeSplitRole, EncodedSplit]  # validation, and test if there is any
    source_paths: dict[str, list[str]] | None
    metric: Metric
    input_mask: BoolArray | None  # the inputs that were encoded; None for all
    _absolute_fits: dict[Genome, LinearGraph] = field(default_factory=dict)

    @classmethod
    def from_options(
        cls,
        options: ForecastOptions,
        data: Sources,
        validation: Sources,
        test: Sources,
        *,
        trends: bool | None = None,
        read_options: ReadOptions | None = None,
        with_profiles: bool = True,
    ) -> Self:
        """Prepare `data`, and the optional `validation` and `test` tables, for a search.

        `trends` overrides the setting of that name, for a dataset that several strategies share.
        `read_options` replaces those of `options`, for a resumed search, which also keeps
        seasonal profiles off if it started without them.
        """
        sources = {"data": data, "validation": validation, "test": test}
        roles = ColumnRoles(options.target, options.known, options.inputs or ())
        splits, warnings = read_and_split_tables(
            read_options or options.read_options, sources, roles, options.horizon
        )
        return cls.from_splits(options, splits, sources, warnings, trends, with_profiles)

    @classmethod
    def from_splits(
        cls,
        options: ForecastOptions,
        splits: dict[TimeSplitRole, Split],
        sources: dict[str, Sources],
        warnings: Sequence[str] = (),
        trends: bool | None = None,
        with_profiles: bool = True,
    ) -> Self:
        """Fit an encoding to the training split of `splits`, which were read from `sources`."""
        training, horizon = splits[TimeSplitRole.TRAINING], options.horizon
        if trends is None:
            trends = options.resolve_settings().pipeline.trends
        profile = ColumnProfile(
            training,
            options.target,
            options.inputs,
            options.known,
            horizon,
            trends,
            options.metric is Metric.MASE,
        )
        profile.warnings += warnings
        if options.time is None and training.timeline.panel.time_index_kind is None:
            profile.warnings.append(_NO_TIME_COLUMN_WARNING)
        seasonal_features = build_season_features(
            options, profile, training, trends and with_profiles
        )
        features: list[AnyFeature] = [*profile.columns, *seasonal_features]
        if options.calendar and (calendar := CalendarFeature.from_training_split(training)):
            features.append(calendar)
        bounds = _resolve_bounds(options.bounds, profile, training)
        encoding = Encoding.fit(training, profile.targets, features, horizon, bounds)
        if options.season == "auto":
            long_seasons = {
                target: period
                for target in profile.targets
                if target not in encoding.season_feature_periods
                and (period := find_long_period(training, target))
            }
            encoding = encoding.model_copy(update={"long_seasons": long_seasons})
        return cls._encode_splits(profile, encoding, splits, None, sources, options.metric)

    @classmethod
    def from_model(
        cls,
        model: ForecastModel,
        read_options: ReadOptions,
        data: Sources,
        validation: Sources,
        test: Sources,
        *,
        metric: Metric,
        all_rows: bool,
        may_rescale: bool,
    ) -> Self:
        """Prepare data with the features of `model`. It needs only the columns that `model` reads.

        If `may_rescale`, the scaling is refitted where that lowers the training error, as it may
        for another system.
        """
        old = model.encoding
        sources = {"data": data, "validation": validation, "test": test}
        splits, warnings = read_and_split_tables(
            read_options, sources, old.column_roles, old.horizon, all_rows
        )
        training, has_averages = splits[TimeSplitRole.TRAINING], old.has_moving_average_features
        profile = ColumnProfile(
            training,
            old.targets,
            model.required_columns,
            with_moving_averages=has_averages,
            scales_each_series=metric is Metric.MASE,
        )
        profile.warnings += warnings
        mask = model.genome.live_nodes
        datasets = (
            cls._encode_splits(
                profile,
                fit_encoding_ranges(encoding, [training], mask),
                splits,
                mask,
                sources,
                metric,
            )
            for encoding in refit_encoding(old, profile, training)[: 1 + may_rescale]
        )
        return min(datasets, key=lambda dataset: dataset._compute_training_error(model.genome))

    def _compute_training_error(self, genome: Genome) -> float:
        """Return the sum of the targets' log MSEs, which is comparable between scalings."""
        residuals = compute_residuals(self.encoding, genome, self.training)
        scores = compute_scores(self.encoding, self.training.split, residuals).values()
        return sum(math.log(score.mse or math.ulp(0)) for score in scores)

    @classmethod
    def _encode_splits(
        cls,
        profile: ColumnProfile,
        encoding: Encoding,
        splits: dict[TimeSplitRole, Split],
        input_mask: BoolArray | None,
        sources: dict[str, Sources],
        metric: Metric,
    ) -> Self:
        @cache
        def encode_timeline(timeline: Timeline) -> Float32Array:
            return encoding.encode_inputs(timeline.select_split(), input_mask)

        encoded_splits: dict[TimeSplitRole, EncodedSplit] = {}
        for role, split in splits.items():
            # Splits of one timeline share their inputs, unless those look into the next split.
            if encoding.has_future_covariates:
                inputs = encoding.encode_inputs(split, input_mask)
            else:
                inputs = encode_timeline(split.timeline)
            encoded_splits[role] = EncodedSplit.from_split(encoding, split, inputs)
            check_targets(role, encoded_splits[role], encoding)
            if role is not TimeSplitRole.TRAINING:
                reject_sentinel_values(split, map(encoding.get_target_feature, encoding.targets))
                features = [feature for feature, _ in encoding.iterate_features(input_mask)]
                profile.warnings += check_unparsed_cells(split, features)
                profile.warnings += check_seasonal_history(role, split, encoding)
        training = encoded_splits.pop(TimeSplitRole.TRAINING)
        held_out = {TimeSplitRole.VALIDATION: training} | encoded_splits
        return cls(
            profile, encoding, training, held_out, resolve_source_paths(sources), metric, input_mask
        )

    @property
    def read_options(self) -> ReadOptions:
        return self.training.split.timeline.panel.read_options

    @property
    def validation(self) -> EncodedSplit:
        return self.held_out[TimeSplitRole.VALIDATION]

    @property
    def reported_role(self) -> TimeSplitRole:
        """The split whose scores are reported: test, or validation if there is no test split."""
        has_test = TimeSplitRole.TEST in self.held_out
        return TimeSplitRole.TEST if has_test else TimeSplitRole.VALIDATION

    @cached_property
    def training_data(self) -> TrainingData:
        return TrainingData(self.encoding, [self.training])

    @cached_property
    def refit_splits(self) -> list[Split]:
        """The rows of the data and of the validation tables, for a refit.

        Test tables are never trained on, and nor are rows that were dropped for overlapping them.
        """
        splits = [encoded.split for encoded in (self.training, *self.held_out.values())]
        timelines = dict.fromkeys(split.timeline for split in splits[:2])
        test = next((split for split in splits if split.timeline not in timelines), None)
        return [
            select_rows_before_test([s for s in splits if s.timeline is timeline], test)
            for timeline in timelines
        ]

    def fit_to_metric(self, graph: LinearGraph) -> LinearGraph:
        """Return `graph`, a least-squares fit, solved again if the metric is of absolute errors."""
        genome = graph.genome
        if not self.metric.is_absolute or not graph.edge_count:
            return graph
        if genome not in self._absolute_fits:
            history_rows = self.encoding.max_season_feature_period
            solution = solve_linear_part(genome, [self.training], True, history_rows)
            self._absolute_fits[genome] = LinearGraph(*solution)
        return self._absolute_fits[genome]

    @cached_property
    def linear_skip_graph(self) -> LinearGraph:
        return fit_linear_graph(self.encoding, self.training, self.validation)

    @cached_property
    def linear_graphs(self) -> dict[str, LinearGraph]:
        """The linear graphs that beat the last value, by name."""
        autoregressions = fit_autoregressions(self.encoding, self.training, self.validation)
        graphs = {"linear, no lags": self.linear_skip_graph} | autoregressions
        return {name: graph for name, graph in graphs.items() if graph.edge_count}

    @property
    def is_predictable(self) -> bool:
        """Whether a linear model explains more of the training rows than chance would."""
        row_count = self._independent_training_rows
        is_beyond_chance = (
            model.is_significant(row_count) for model in self.linear_graphs.values()
        )
        return self.mean_reversion is not None or any(is_beyond_chance)

    @cached_property
    def mean_reversion(self) -> LinearGraph | None:
        """The regression on each target's own level; None if chance explains its fit."""
        model = fit_linear_graph(self.encoding, self.training, self.validation, level_only=True)
        is_significant = model.edge_count and model.is_significant(self._independent_training_rows)
        return model if is_significant else None

    @cached_property
    def trend(self) -> Genome | None:
        """The trend baseline; None if chance explains its fit, or mean reversion fits better."""
        max_ratio = self.mean_reversion.residual_scale**2 if self.mean_reversion else math.inf
        return fit_trend(self.encoding, self.training, self.validation, max_ratio)

    @cached_property
    def _independent_training_rows(self) -> float:
        design_effect = self.training.split.compute_design_effect(self.training.training_targets[0])
        return self.training.estimate_independent_rows(self.encoding.horizon) / design_effect

    @cached_property
    def linear_baseline(self) -> LinearModel:
        return LinearModel.fit(self.encoding, self.training, self.validation)

    @cached_property
    def baseline_scores(self) -> dict[TimeSplitRole, BaselineScores]:
        """The scores of the baselines on each held-out split."""
        return {
            role: compute_baseline_scores(self.encoding, encoded, self.linear_baseline)
            for role, encoded in self.held_out.items()
        }

    def compute_digest(self, *splits: EncodedSplit) -> str:
        """Return a hash of the encoding, and of the encoded inputs and targets of `splits`."""
        digest = hashlib.sha256(self.encoding.model_dump_json(exclude={"floored_targets"}).encode())
        for encoded in splits:
            for values in encoded.inputs:
                digest.update(values[encoded.split.row_mask].tobytes())
            digest.update(np.nan_to_num(encoded.targets, nan=np.inf).tobytes())
        return digest.hexdigest()

    def compute_fingerprints(self) -> dict[str, str]:
        """Return hashes of the raw values, which do not depend on a machine's rounding."""
        training_hash, test_hash = hashlib.sha256(), hashlib.sha256()
        splits = [(training_hash, self.training.split)] + [
            (test_hash if role is TimeSplitRole.TEST else training_hash, encoded.split)
            for role, encoded in self.held_out.items()
        ]
        for timeline in dict.fromkeys(split.timeline for _, split in splits):
            masks = [
                (digest, split.panel_row_mask)
                for digest, split in splits
                if split.timeline is timeline
            ]
            for values in self._iterate_raw_columns(timeline.panel):
                for digest, mask in masks:
                    digest.update(values[mask].data)
        return {"fingerprint": training_hash.hexdigest(), "test_fingerprint": test_hash.hexdigest()}

    def _iterate_raw_columns(self, panel: Panel) -> Iterator[Float64Array]:
        series_indices = np.arange(len(panel.series_names), dtype=np.float64)
        yield np.repeat(series_indices, np.diff(panel.series_offsets))
        if (seconds := panel.compute_seconds()) is not None:
            yield seconds
        # A schedule determines which rows are gaps.
        if panel.read_options.step and panel.read_options.step.schedule:
            yield panel.absent_step_counts.astype(np.float64)
        for column in self.column_profile.columns:
            if isinstance(column, NumericFeature):
                yield panel.parse_numbers(column.name)
            elif isinstance(column, CategoricalFeature):
                yield column.read_values(panel)

    @property
    def warnings(self) -> list[str]:
        splits = (self.training, *self.held_out.values())
        panels = (encoded.split.timeline.panel for encoded in splits)
        warnings = [warning for panel in panels for warning in panel.warnings]
        return list(dict.fromkeys(warnings + self.column_profile.warnings))


def _resolve_bounds(
    requested: Mapping[str, TargetBounds], profile: ColumnProfile, training: Split
) -> dict[str, TargetBounds]:
    timeline, panel = training.timeline, training.timeline.panel
    named = {panel.resolve_column_name(name): pair for name, pair in requested.items() if name}
    for name in named.keys() - set(profile.targets):
        raise InputError(f"--bounds names {name!r}, which is not a target. Name one, or none.")
    bounds = (dict.fromkeys(profile.targets, requested[""]) if "" in requested else {}) | named
    for target, (low, high) in bounds.items():
        values = np.where(training.row_mask, timeline.get_observed_values(target), np.nan)
        is_outside = values < (-np.inf if low is None else low)
        is_outside |= values > (np.inf if high is None else high)
        if is_outside.any():
            location = timeline.format_location(int(is_outside.argmax()))
            profile.warnings.append(
                f"{target!r} is outside --bounds in {is_outside.sum():,} training row(s); the "
                f"first is {location}. Forecasts are clipped to the bounds."
            )
    return bounds
