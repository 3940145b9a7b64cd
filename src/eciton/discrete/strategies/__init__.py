"""Registry of the search strategies for choice vectors."""

from eciton.discrete.strategies.aging_evolution import AgingEvolution
from eciton.discrete.strategies.auto import SurrogateSearch
from eciton.discrete.strategies.base import ChoiceStrategy
from eciton.discrete.strategies.cascading_ga import CascadingGa
from eciton.discrete.strategies.ga import Ga
from eciton.discrete.strategies.local_search import LocalSearch
from eciton.discrete.strategies.pso import Pso
from eciton.discrete.strategies.random_search import RandomSearch
from eciton.discrete.strategies.subswarm_pso import SubswarmPso
from eciton.discrete.strategies.thesis import ThesisSearch
from eciton.search.strategy import get_strategy_by_name

STRATEGIES: dict[str, type[ChoiceStrategy]] = {
    "auto": SurrogateSearch,
    "ga": Ga,
    "cascading-ga": CascadingGa,
    "pso": Pso,
    "subswarm-pso": SubswarmPso,
    "aging-evolution": AgingEvolution,
    "local-search": LocalSearch,
    "random": RandomSearch,
    "thesis": ThesisSearch,
}


def get_choice_strategy_class(name: str) -> type[ChoiceStrategy]:
    return get_strategy_by_name(name, STRATEGIES)
