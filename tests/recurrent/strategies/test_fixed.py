import numpy as np

from eciton.recurrent.cells import CELLS, HIDDEN_CELLS
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies.fixed import FixedSettings, FixedStrategy


def propose_genomes(count, **settings):
    rng = np.random.default_rng(0)
    fixed = FixedStrategy(NetworkShape(5, horizon=2), FixedSettings.parse_values(settings), rng)
    return [fixed.ask(candidate_id, rng) for candidate_id in range(count)]


def test_fixed_defaults_cover_all_depths_and_cells():
    designs = {
        (len(genome.cells) - 2, CELLS[genome.cells[0]].name) for genome in propose_genomes(18)
    }
    assert designs == {(12 * layers, cell) for layers in (1, 2, 3) for cell in HIDDEN_CELLS}


def test_fixed_layers_are_fully_connected():
    lstm, simple = propose_genomes(2, layers="2", cells="lstm,simple", width=3)
    assert lstm.weight_count == 5 * 3 + 3 * 3 + 3 * 2 + 6 * 11 + 2
    assert simple.weight_count == 5 * 3 + 3 * 3 + 3 * 2 + 6 * 2 + 2
