"""Registry of the search strategies for recurrent networks."""

from eciton.recurrent.strategies.ants import AntsStrategy
from eciton.recurrent.strategies.auto import RecurrentAutoStrategy
from eciton.recurrent.strategies.base import RecurrentStrategy
from eciton.recurrent.strategies.cants import CantsStrategy
from eciton.recurrent.strategies.cants_bp_free import BpFreeCantsStrategy
from eciton.recurrent.strategies.colonies import ColoniesStrategy
from eciton.recurrent.strategies.examm import ExammStrategy
from eciton.recurrent.strategies.fixed import FixedStrategy
from eciton.recurrent.strategies.neat import NeatStrategy
from eciton.recurrent.strategies.random_walks import RandomWalkStrategy
from eciton.search.strategy import get_strategy_by_name

STRATEGIES: dict[str, type[RecurrentStrategy]] = {
    "auto": RecurrentAutoStrategy,
    "ants": AntsStrategy,
    "cants": CantsStrategy,
    "cants-bp-free": BpFreeCantsStrategy,
    "colonies": ColoniesStrategy,
    "examm": ExammStrategy,
    "neat": NeatStrategy,
    "fixed": FixedStrategy,
    "random": RandomWalkStrategy,
}


def get_recurrent_strategy(name: str) -> type[RecurrentStrategy]:
    return get_strategy_by_name(name, STRATEGIES)
