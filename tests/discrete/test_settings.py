"""Every accepted setting has an effect."""

import pytest

from eciton.api.strategy_catalog import strategies
from eciton.cli.strategy_list import print_strategies
from eciton.discrete.strategies import STRATEGIES
from eciton.errors import InputError
from tests.discrete.drivers import Driver, create_strategy

OTHER_VALUES = {
    "parents": 3,
    "offspring": 20,
    "population": 7,
    "initial": 33,
    "aging": "true",
    "max_age": 1,
    "elitism": "parent",
    "cascade": "9x1,4x2",
    "tournament": 9,
    "starts": 1,
    "children": 2,
    "global_evaluations": 50,
}
SETTINGS = [
    (name, key)
    for name, strategy_type in STRATEGIES.items()
    for key in strategy_type.get_setting_fields()
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key"), SETTINGS)
def test_changed_setting_has_description_and_changes_proposals(name, key):
    def propose_candidates(settings):
        return Driver(create_strategy(f"{name}:{settings}", evaluations=200)).propose_designs(200)

    base = "aging=true" if key == "max_age" else ""
    assert propose_candidates(f"{base},{key}={OTHER_VALUES[key]}") != propose_candidates(base)
    assert strategies(name, family="choice")[name].settings[key].description


@pytest.mark.parametrize(
    ("variant", "remedy"),
    [
        *(
            (f"{name}:max_age=3", "unless aging is true")
            for name, key in SETTINGS
            if key == "max_age"
        ),
        ("ga:initial=5", "at least the population of 16"),
        ("cascading-ga:cascade=10", "such as 10x5"),
        ("cascading-ga:cascade=5x1,9x1", "must not grow"),
        ("local-search:cascade=5x0", "needs an iteration"),
    ],
)
def test_invalid_setting_is_rejected(variant, remedy):
    with pytest.raises(InputError, match=remedy):
        create_strategy(variant)


def test_settings_round_trip_through_json():
    settings = create_strategy("thesis:cascade=4x2,2x3,aging=true").settings
    assert type(settings).parse_values(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("names", "families"),
    [
        ([], (True, True)),
        (["random"], (True, True)),
        (["neat"], (True, False)),
        (["ga"], (False, True)),
    ],
)
def test_listing_shows_matching_families(names, families, capsys):
    print_strategies(names)
    printed = capsys.readouterr().out
    assert ("eciton forecast" in printed, "eciton classify" in printed) == families
    assert ("elitism=global" in printed) == (names in ([], ["ga"]))


def test_unknown_strategy_or_family_is_rejected():
    with pytest.raises(InputError, match="Did you mean 'subswarm-pso'"):
        print_strategies(["ants", "subswarm"])
    with pytest.raises(InputError, match="'forecast' or 'choice'"):
        strategies(family="images")
