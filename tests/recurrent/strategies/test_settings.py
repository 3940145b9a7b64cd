"""Every accepted setting has an effect."""

from functools import cache

import pytest

import eciton
from eciton.errors import InputError
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.problem import TrainingSettings
from eciton.recurrent.strategies import STRATEGIES
from tests.plant import make_plant_frame
from tests.recurrent.strategies.drivers import Driver, create_strategy, hash_genomes

pytestmark = pytest.mark.slow

# Base settings under which every mechanism triggers within a short run.
BASE_SETTINGS = {
    "examm": "islands=4,island_size=3,repopulation=global-best,repopulate_every=10",
    "neat": "population=16,species=3,staleness=1,add_edge=0.5",
    "colonies": "colonies=3,exchange_every=3",
    "ants": "regularisation=l1",
}
SETTINGS = [
    (name, key)
    for name, strategy_type in STRATEGIES.items()
    for key in strategy_type.settings_type.model_fields
]


@cache
def hash_proposals(name, *settings):
    strategy = create_strategy(f"{name}:{','.join(settings)}", NetworkShape(5))
    genomes = Driver(strategy).propose_designs(200 if name in ("examm", "neat", "auto") else 30)
    return hash_genomes(genomes), strategy.fitting_method


def choose_other_value(name, key):
    default, _, choices = eciton.strategies(name)[name].settings[key]
    if choices:
        return next(choice for choice in reversed(choices) if choice not in (default, default[0]))
    if isinstance(default, bool | tuple):
        return not default if isinstance(default, bool) else default[0]
    return (
        0.5 * default
        if isinstance(default, float) and key != "parsimony"
        else OTHER_VALUES.get(key, 2)
    )


OTHER_VALUES = {
    "parsimony": 0.1,
    "mutations": 3,
    "cluster_points": 3,
    "staleness": 9,
    "population": 9,
}
OTHER_VALUES |= {"species": 16}


@pytest.mark.parametrize(("name", "key"), SETTINGS)
def test_changed_setting_changes_proposals(name, key):
    base = [BASE_SETTINGS.get(name, "")]
    if key in (conditions := STRATEGIES[name].settings_type.setting_conditions):
        base.append("{}={}".format(*conditions[key]))
    elif (name, key) == ("ants", "deposit"):
        base = []
    assert hash_proposals(name, *base, f"{key}={choose_other_value(name, key)}") != hash_proposals(
        name, *base
    )


@pytest.mark.parametrize(
    ("variant", "remedy"),
    [
        ("ants:forward_bias=false", "species is standard"),
        ("ants:gamma=0.9", "regularisation is l1 or l2"),
        ("ants:phi=0.3,weight_sharing=off", "weight_sharing is constant"),
        ("cants-bp-free:exploration=0.1", "evolve_ants is false"),
        ("examm:repopulate_every=9", "repopulation is global-best or"),
    ],
)
def test_setting_without_effect_is_rejected(variant, remedy):
    with pytest.raises(InputError, match=f"no effect unless {remedy}"):
        create_strategy(variant)


@pytest.mark.parametrize("key", TrainingSettings.model_fields)
def test_changed_training_setting_changes_score(key):
    def compute_score(**settings):
        settings = {"epochs": 5} | settings
        forecaster = eciton.Forecaster("heat", strategy="ants", evaluations=1, settings=settings)
        return forecaster.fit(make_plant_frame()).run_.journal[0].score

    assert compute_score(**{key: 8 if key in ("epochs", "window") else 0.01}) != compute_score()
