"""Updates the encoding of a trained model for new training data."""

from eciton.timeseries.features.column_profile import ColumnProfile
from eciton.timeseries.features.columns import NumericFeature
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.features.profile import ProfileFeature
from eciton.timeseries.features.season import SeasonalFeature
from eciton.timeseries.timeline import Split


def refit_encoding(
    old: Encoding, profile: ColumnProfile, training: Split
) -> tuple[Encoding, Encoding]:
    """Return `old` with its scaling unchanged, and with its scaling refitted on `training`.

    `profile` describes `training`.
    """
    new_features = {new.name: new for new in profile.columns if isinstance(new, NumericFeature)}
    unchanged, rescaled = list(old.columns), list(old.columns)
    for index, feature in enumerate(old.columns):
        if isinstance(feature, SeasonalFeature):
            target, period = rescaled[old.targets.index(feature.name)], feature.period
            assert isinstance(target, NumericFeature)
            rescaled[index] = SeasonalFeature.from_target(target, period, old.horizon, training)
        elif isinstance(feature, ProfileFeature):
            target = rescaled[old.targets.index(feature.name)]
            assert isinstance(target, NumericFeature)
            rescaled[index] = ProfileFeature.from_target(target, feature.period, old.horizon)
        elif isinstance(feature, NumericFeature) and (new := new_features.get(feature.name)):
            update = {
                "sentinel_values": tuple({*feature.sentinel_values, *new.sentinel_values}),
                "future_step_count": feature.future_step_count,
            }
            unchanged[index] = rescaled[index] = feature.model_copy(update=update)
            is_scaled_alike = (new.initial_scale is None) == (feature.initial_scale is None)
            if is_scaled_alike and new.is_intermittent == feature.is_intermittent:
                rescaled[index] = new.model_copy(update=update)
    refit = Encoding.fit(training, old.targets, rescaled, old.horizon, old.bounds)
    floored = tuple(name for name in refit.floored_targets if name in old.floored_targets)
    refit = refit.model_copy(update={"long_seasons": old.long_seasons, "floored_targets": floored})
    return refit.model_copy(update={"columns": tuple(unchanged), "scales": old.scales}), refit
