"""Each mechanism of ANTS, on worked examples."""

from dataclasses import replace

import numpy as np
import pytest

from eciton.errors import InputError
from eciton.recurrent.cells import CELLS, HIDDEN_CELLS, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.ants import AntsSettings, AntsStrategy
from eciton.recurrent.strategies.superstructure import Superstructure
from eciton.search.strategy import Outcome
from tests.recurrent.strategies.drivers import Driver, make_fake_outcome


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_colony(shape=NetworkShape(12), **settings):  # noqa: B008
    return AntsStrategy(shape, AntsSettings.parse_values(settings), np.random.default_rng(1))


def get_trails(ants):
    return ants.superstructure.get_trail_views(ants.state.pheromone)


def get_link_indices(genome):
    return genome.sources, genome.targets - genome.inputs, genome.skips.astype(int)


def sample_edge_offsets(ants, rng, candidates=10):
    """Return each edge's layer offset, and whether it is recurrent."""
    genomes = [ants.ask(candidate_id, rng) for candidate_id in range(candidates)]
    offsets = np.concatenate(
        [ants.superstructure.layer_offsets[get_link_indices(genome)] for genome in genomes]
    )
    return offsets, np.concatenate([genome.skips > 0 for genome in genomes])


def test_deposit_is_distributed_by_trained_weight(rng):
    ants = create_colony(NetworkShape(3, horizon=2), deposit="constant", layers=1, width=1)
    edges = [(0, 3, 0, 4), (1, 3, 2, -1), (3, 4, 0, 1), (3, 5, 0, -2)]
    genome = Genome.from_arrays(
        ants.shape, [1, 0, 0], np.zeros((3, MAX_CELL_PARAMETERS)), *np.transpose(edges)
    )
    ants.tell(0, Outcome(genome, 1.0), rng)
    starts, link_trails, _ = ants.superstructure.get_trail_views(ants.state.pheromone - 0.7)
    assert starts == pytest.approx([1, 0.25, 0])
    assert [link_trails[0, 0, 0], link_trails[1, 0, 2], link_trails[3, 1, 0]] == pytest.approx(
        [1, 0.25, 0.5]
    )


def test_superstructure_has_published_size():
    graph = Superstructure(NetworkShape(12), layer_count=3, width=12, max_skip=2)
    assert (graph.node_count, graph.edge_count, graph.recurrent_edge_count) == (49, 924, 3626)
    assert len(graph.get_trail_views(np.zeros(graph.choice_count)).starts) == 12


@pytest.mark.parametrize(
    ("species", "directions"),
    [
        ("explorer", set()),
        ("forward-social", {1}),
        ("backward-social", {-1}),
        ("social", {-1, 1}),
        ("standard", {-1, 0, 1}),
    ],
)
def test_species_determines_recurrent_edge_directions(rng, species, directions):
    offsets, recurrent = sample_edge_offsets(create_colony(species=species), rng)
    assert set(np.sign(offsets[recurrent])) == directions
    assert set(np.sign(offsets[~recurrent])) == {1}


@pytest.mark.parametrize("species", ["standard", "explorer", "social"])
@pytest.mark.parametrize(("jumping", "max_offset"), [(True, 4), (False, 1)])
def test_only_jumping_ants_skip_layers(rng, species, jumping, max_offset):
    offsets, recurrent = sample_edge_offsets(create_colony(species=species, jumping=jumping), rng)
    assert np.abs(offsets).max() == max_offset
    assert species == "explorer" or np.abs(offsets[recurrent]).max() == max_offset


def test_social_ants_use_only_explorer_nodes(rng):
    for candidate_id in range(20):
        genome = create_colony(species="social", ants=4).ask(candidate_id, rng)
        endpoints, is_feed_forward = np.array([genome.sources, genome.targets]), genome.skips == 0
        assert set(endpoints[:, ~is_feed_forward].flat) <= set(endpoints[:, is_feed_forward].flat)
        assert genome.live_edges.all()


def test_skips_include_max_skip(rng):
    assert set(create_colony(max_skip=3).ask(0, rng).skips) == {0, 1, 2, 3}


def test_backward_ants_use_reverse_link_pheromone(rng):
    ants = create_colony(species="backward-social", evaporation=0)
    get_trails(ants).links[:, :, 3][ants.superstructure.layer_offsets[:, :, 3] > 0] = 1e9
    assert set(ants.ask(0, rng).skips) == {0, 3}


def test_forward_bias_balances_pheromone_and_shortens_walks(rng):
    ants = create_colony(species="standard", max_skip=2)
    graph, choice_weights = (
        ants.superstructure,
        ants.swarm.apply_forward_bias(get_trails(ants).links),
    )
    # For a node of the last hidden layer, 3 forward links are scaled to match 72 others. Then
    # its one feed-forward link is scaled to match the recurrent ones.
    backward = 72 * 0.7
    assert choice_weights[47, 36] == pytest.approx([backward * 5 / 3, backward / 3, backward / 3])
    assert choice_weights[0][graph.feed_forward_mask[0]].sum() == pytest.approx(
        choice_weights[0, :, 1:].sum()
    )
    unbiased = create_colony(species="standard", max_skip=2, forward_bias=False)
    assert len(sample_edge_offsets(ants, rng)[0]) < 0.5 * len(sample_edge_offsets(unbiased, rng)[0])


def test_ants_follow_input_link_and_cell_pheromone(rng):
    ants = create_colony(species="explorer", evaporation=0)
    starts, link_trails, cells = get_trails(ants)
    starts[3] = link_trails[3, 14, 0] = link_trails[26, 36, 0] = cells[
        14, HIDDEN_CELLS.index("mgu")
    ] = 1e12
    genome = ants.ask(0, rng)
    assert list(zip(genome.sources, genome.targets, strict=True)) == [(3, 26), (26, 48)]
    assert CELLS[genome.cells[14]].name == "mgu"


def test_forward_social_ants_follow_pheromone(rng):
    ants = create_colony(evaporation=0, jumping=False, ants=200)
    get_trails(ants).links[:, :, 3] = 1e9
    assert set(ants.ask(0, rng).skips) == {0, 3}
    get_trails(ants).starts[5] = 100
    genome = ants.ask(1, rng)
    recurrent_from = np.bincount(genome.sources[genome.skips > 0], minlength=12)[:12]
    assert recurrent_from[5] > np.delete(recurrent_from, 5).sum() / 2


def test_pheromone_is_invariant_to_loss_scale():
    def compute_pheromone(scale):
        ants = create_colony()
        Driver(
            ants,
            evaluator=lambda genome: replace(
                make_fake_outcome(genome), score=make_fake_outcome(genome).score * scale
            ),
        ).propose_designs(40)
        return ants.state.pheromone

    np.testing.assert_allclose(compute_pheromone(1), compute_pheromone(128))
    assert compute_pheromone(128).max() > 2


def test_worse_elite_member_deposits_less(rng):
    ants = create_colony(credit="even", alpha=1, evaporation=0)
    ants.state.elite = [1.0]
    ants.tell(0, Outcome(ants.ask(0, rng), 1.25), rng)
    assert ants.state.pheromone.max() == pytest.approx(ants.settings.reward / 1.25)


def test_oversized_superstructure_is_rejected():
    with pytest.raises(InputError, match="limit is 20,000,000"):
        create_colony(layers=16, width=128, max_skip=100)


def test_cells_setting_restricts_cell_types(rng):
    genome = create_colony(cells="gru, delta").ask(0, rng)
    assert {CELLS[code].name for code in genome.cells} == {"gru", "delta", "linear"}


def test_single_ant_connects_every_output(rng):
    genome = create_colony(NetworkShape(5, target_count=3, horizon=4), ants=1).ask(0, rng)
    assert genome.reachable_nodes[-12:].all()


@pytest.mark.parametrize(
    ("settings", "accepted", "then_rejected"),
    [
        ({"deposit": "multiplicative"}, 0.7 * 1.15, 0.7 * 1.15 * 0.85),
        ({"deposit": "constant"}, 1.7, 0.7),
        ({"deposit": "fitness", "alpha": 0.25}, 0.75 * 0.7 + 0.25 * 5, None),
        ({"regularisation": "l1", "alpha": 0.25, "gamma": 0.1}, 0.525 + 1.25 / (1 + 0.3), None),
        ({"regularisation": "l2", "alpha": 0.25, "gamma": 0.1}, 0.525 + 1.25 / (1 + 0.45), None),
    ],
)
def test_deposit_changes_only_chosen_entries(rng, settings, accepted, then_rejected):
    ants = create_colony(elite=1, evaporation=0, ants=5, credit="even", **settings)
    genome = ants.ask(0, rng)
    genome = replace(genome, weights=np.resize([3.0, -3.0], len(genome.weights)))
    hidden = np.flatnonzero(genome.live_nodes[12:48])
    cell_indices = [HIDDEN_CELLS.index(CELLS[code].name) for code in genome.cells[hidden]]
    for score, expected in ((0.1, accepted), (0.2, then_rejected or accepted)):
        ants.tell(0, Outcome(genome, score), rng)
        expected_pheromone = np.full_like(ants.state.pheromone, 0.7)
        starts, link_trails, cells = ants.superstructure.get_trail_views(expected_pheromone)
        starts[genome.live_nodes[:12]] = link_trails[get_link_indices(genome)] = cells[
            hidden, cell_indices
        ] = expected
        np.testing.assert_allclose(ants.state.pheromone, expected_pheromone)


@pytest.mark.parametrize("deposit", ["multiplicative", "constant"])
def test_pheromone_stays_within_bounds(rng, deposit):
    ants = create_colony(deposit=deposit, elite=1, evaporation=0)
    genome = ants.ask(0, rng)
    for candidate_id in range(40):
        ants.tell(candidate_id, Outcome(genome, 1 / (1 + candidate_id)), rng)
    assert ants.state.pheromone.max() == 20
    for candidate_id in range(200):
        ants.tell(candidate_id, Outcome(genome, 5), rng)
    assert ants.state.pheromone.min() == {"constant": 0.2, "multiplicative": 1e-6}[deposit]


def test_fitness_deposit_has_max_min_bounds(rng):
    ants = create_colony(deposit="fitness", alpha=0.5, reward=10, max_skip=2)
    genome = ants.ask(0, rng)
    ants.state.pheromone[:] = np.resize([0, 1e6], ants.superstructure.choice_count)
    ants.tell(0, Outcome(genome, 0.1), rng)
    assert ants.state.pheromone.max() == pytest.approx(20)
    assert ants.state.pheromone.min() == pytest.approx(20 / (2 * (924 + 3626)))


def test_pheromone_evaporates_towards_initial_value(rng):
    ants = create_colony(evaporation=0.25)
    get_trails(ants).starts[:2] = [4.7, 0.3]
    ants.ask(0, rng)
    assert get_trails(ants).starts[:3] == pytest.approx([3.7, 0.4, 0.7])


@pytest.mark.parametrize(
    ("settings", "score", "phi"),
    [({}, 1.25, 0.75), ({}, 0.5, 1), ({}, 3, 0), ({"phi": 0.3}, 1.25, 0.3), ({"phi": 0.3}, 3, 0)],
)
def test_shared_weights_blend_trained_weights_and_initialize_children(rng, settings, score, phi):
    ants = create_colony(NetworkShape(12, horizon=3), elite=3, **settings)
    ants.state.elite, before = [1.0, 2.0, 2.5], ants.state.shared_weights.copy()
    genome = ants.ask(0, rng)
    ants.tell(0, Outcome(replace(genome, weights=np.full_like(genome.weights, 9)), score), rng)
    before[get_link_indices(genome)] = phi * 9 + (1 - phi) * before[get_link_indices(genome)]
    np.testing.assert_allclose(ants.state.shared_weights, before)
    child = ants.ask(1, rng)
    np.testing.assert_allclose(child.weights, before[get_link_indices(child)], rtol=1e-6)


def test_weight_sharing_off_gives_random_weights(rng):
    ants = create_colony(weight_sharing="off")
    ants.state.shared_weights[:] = 9
    assert np.abs(ants.ask(0, rng).weights).max() <= 0.5
