"""Decides which seasons of each target become inputs."""

from collections.abc import Iterator

from eciton.errors import InputError
from eciton.forecasting.options import ForecastOptions
from eciton.timeseries.features.column_profile import ColumnProfile
from eciton.timeseries.features.columns import NumericFeature
from eciton.timeseries.features.profile import ProfileFeature
from eciton.timeseries.features.season import SeasonalFeature, find_period, find_pooled_periods
from eciton.timeseries.timeline import Split

_MIN_POOLED_SERIES = 10
_MIN_PROFILE_SEASONS = 2  # in the longest segment; a mean of one season is the last season


def build_season_features(
    options: ForecastOptions, profile: ColumnProfile, training: Split, with_profiles: bool
) -> Iterator[SeasonalFeature | ProfileFeature]:
    if options.season == "none":
        return
    requested = options.season if isinstance(options.season, int) else None
    max_offset = training.timeline.segment_offsets[training.row_mask].max()
    if requested and requested > max_offset:
        raise InputError(
            f"A season of {requested} rows does not fit: the training split has at most "
            f"{max_offset + 1:,} consecutive rows. Add rows, or change --season."
        )
    for target in profile.columns[: len(profile.targets)]:
        assert isinstance(target, NumericFeature)
        period = requested or find_period(training, target.name)
        periods = [period] if period else []
        is_panel = len(training.starts) >= _MIN_POOLED_SERIES
        if with_profiles and is_panel and not requested:
            periods = [*dict.fromkeys(periods + find_pooled_periods(training, target.name))]
        for period in periods[:1]:
            yield SeasonalFeature.from_target(target, period, options.horizon, training)
        for period in periods if with_profiles else ():
            if _MIN_PROFILE_SEASONS * period <= max_offset:
                yield ProfileFeature.from_target(target, period, options.horizon)
