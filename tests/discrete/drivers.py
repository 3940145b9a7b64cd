"""Search spaces, strategy variants and fake outcomes for the choice strategies."""

import zlib
from functools import partial
from itertools import count, product

from hypothesis import strategies as st

from eciton.discrete.space import ChoiceSpace, SpacePartition
from eciton.discrete.strategies import get_choice_strategy_class
from eciton.search.strategy import Outcome
from tests import drivers

_SIZES, _ELITISMS, _AGING = (10, 16, 20), ("parent", "global"), ("true", "false")
THESIS_VARIANTS = [
    *(f"ga:population={p},elitism={e},aging={a}" for p, e, a in product(_SIZES, _ELITISMS, _AGING)),
    *(f"cascading-ga:elitism={e},aging={a}" for e, a in product(_ELITISMS, _AGING)),
    *(
        f"{name}:population={p},aging={a}"
        for name, p, a in product(("pso", "subswarm-pso"), _SIZES, _AGING)
    ),
]
VARIANTS = [
    *THESIS_VARIANTS,
    "auto",
    "aging-evolution",
    "local-search",
    "random",
    "thesis",
    "thesis:population=5,elitism=parent,aging=true,max_age=1",
    "cascading-ga:cascade=7x2,3x2,1x1,elitism=parent",
]


def make_space(partitions):
    """Build a space from (nodes, unattached groups) pairs. A group lists its option counts."""
    option_counts, positions = [], count()

    def assign_positions(groups):
        option_counts.extend(n for group in groups for n in group)
        return tuple(tuple(next(positions) for _ in group) for group in groups)

    built = tuple(
        SpacePartition(tuple(map(assign_positions, nodes)), assign_positions(unattached))
        for nodes, unattached in partitions
    )
    compared = tuple(
        p for partition in built for node in partition.nodes for group in node[:2] for p in group
    )
    return ChoiceSpace(
        tuple(option_counts),
        built,
        compared,
        frozenset(p for p, n in enumerate(option_counts) if n == 2 and p not in compared),
    )


_ACTIVATION_BLOCK = [2, 4, 2, 2]
_NODES = [[[inputs, inputs], [12, 12], _ACTIVATION_BLOCK] for inputs in (2, 3, 4)]
CELL_SPACE = make_space(
    [(_NODES, [_ACTIVATION_BLOCK, _ACTIVATION_BLOCK]), (_NODES, [_ACTIVATION_BLOCK])]
)

_groups = partial(st.lists, st.lists(st.integers(1, 4), min_size=1, max_size=2), max_size=2)
_partitions = st.tuples(st.lists(_groups(min_size=1), min_size=1, max_size=3), _groups())
spaces = st.lists(_partitions, min_size=1, max_size=3).map(make_space)


def create_strategy(variant, space=CELL_SPACE, evaluations=1000):
    name, settings = drivers.parse_variant(variant)
    strategy_type = get_choice_strategy_class(name)
    return strategy_type(space, strategy_type.settings_type.parse_values(settings), evaluations)


def make_outcome(candidate, score):
    return Outcome(candidate, score, stage=candidate.stage)


def hash_candidate(candidate):
    """Return a deterministic pseudo-random number in [0, 1) for the candidate's choices."""
    return zlib.crc32(bytes(candidate.choices)) / 2**32


def make_fake_outcome(candidate):
    return make_outcome(candidate, 1 + hash_candidate(candidate))


def find_differences(first, second):
    return [
        position
        for position, pair in enumerate(zip(first, second, strict=True))
        if pair[0] != pair[1]
    ]


Driver = partial(drivers.Driver, evaluator=make_fake_outcome)
