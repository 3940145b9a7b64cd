"""The mechanisms of CANTS, BP-free CANTS and evolving colonies."""

import json
from dataclasses import replace

import numpy as np
import pytest

from eciton import Forecaster
from eciton.recurrent import problem
from eciton.recurrent.cells import CELLS, HIDDEN_CELLS
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies.colonies import HYPERPARAMETER_RANGES
from eciton.recurrent.strategies.planes import WEIGHT, X
from eciton.recurrent.strategies.points import PheromonePoints
from tests.plant import make_plant_frame
from tests.recurrent.strategies.drivers import Driver, create_strategy, make_fake_outcome

SHAPE = NetworkShape(8)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def propose_genomes(variant, count=20):
    return Driver(create_strategy(variant, SHAPE)).propose_designs(count)


def collect_hidden_cells(genomes):
    return {CELLS[code].name for genome in genomes for code in genome.cells[:-1]}


def create_rewarded_colony(variant, rng, weight=0.77):
    """Return a colony and its one accepted genome, whose trained weights all equal `weight`."""
    colony = create_strategy(variant, SHAPE)
    genome = colony.ask(0, rng)
    trained = genome.with_live_weights(np.full(genome.weight_count, weight, np.float32))
    colony.tell(0, replace(make_fake_outcome(trained), design=trained), rng)
    return colony, trained


def test_ant_starts_at_x_of_its_input(rng):
    paths = create_strategy("cants", SHAPE).sample_clustered_paths(rng)
    np.testing.assert_allclose(paths.starts[:, X], (paths.inputs + 0.5) / 8)


def test_level_input_and_target_follow_pheromone(rng):
    colony = create_strategy("cants:exploration=0", NetworkShape(8, target_count=3))
    nest = colony.state
    nest.level_pheromone[2] = nest.input_pheromone[2, 5] = nest.target_pheromone[1] = 1e9
    paths = colony.sample_clustered_paths(rng)
    assert (set(paths.levels), set(paths.inputs), set(paths.targets)) == ({2}, {5}, {1})


def test_edges_include_feed_forward_and_both_recurrent_kinds():
    kinds = {
        (skip > 0, source < target)
        for genome in propose_genomes("cants")
        for source, target, skip in zip(genome.sources, genome.targets, genome.skips, strict=True)
    }
    assert kinds == {(False, True), (True, True), (True, False)}
    assert {skip for genome in propose_genomes("cants:levels=3") for skip in genome.skips} == {
        0,
        1,
        2,
    }


def test_larger_cluster_radius_gives_fewer_nodes():
    large_radius, small_radius = (
        propose_genomes(f"cants:cluster_radius={radius}", 1)[0] for radius in (0.2, 0.001)
    )
    assert len(large_radius.cells) < 0.3 * len(small_radius.cells)


def test_only_accepted_candidates_deposit(rng):
    colony, _ = create_rewarded_colony("cants:elite=1", rng)
    before = colony.save_state()
    assert len(colony.state.points.positions) > 5
    assert min(colony.state.level_pheromone.max(), colony.state.target_pheromone.max()) > 1
    colony.tell(1, make_fake_outcome(colony.ask(1, rng), score=9), rng)
    for key in ("points", "levels", "inputs", "input_weights"):
        assert json.loads(colony.save_state())[key] == json.loads(before)[key]


def test_ants_exploit_pheromone_points(rng):
    def compute_fraction_on_point(exploration):
        colony = create_strategy(f"cants:exploration={exploration},levels=1,ants=500", SHAPE)
        colony.state.points = PheromonePoints.from_positions(np.array([[0.5, 0.1, 0, 0]]))
        colony.state.points.pheromone[:] = 1
        waypoints = colony.sample_clustered_paths(rng).waypoints
        return (waypoints[:, :2] == [0.5, 0.1]).all(axis=1).sum() / 500

    assert compute_fraction_on_point(0) > 0.8 > compute_fraction_on_point(0.5) > 0.3
    assert compute_fraction_on_point(1) == 0


def test_cell_types_follow_point_pheromone(rng):
    colony, _ = create_rewarded_colony("cants:levels=1,cluster_radius=1", rng)
    colony.state.points.cell_pheromone[:, 3] = 1e9
    assert collect_hidden_cells([colony.ask(n, rng) for n in range(1, 6)]) == {CELLS[3].name}
    assert collect_hidden_cells(propose_genomes("cants")) == set(HIDDEN_CELLS)


@pytest.mark.parametrize("carry_over", [True, False])
def test_weights_and_cell_parameters_carry_over(rng, carry_over):
    colony, _ = create_rewarded_colony(
        f"cants:levels=1,cluster_radius=1,cells=gru,exploration=0,carry_over={carry_over}", rng, 8
    )
    child = colony.ask(1, rng)
    from_hidden = child.sources >= child.inputs
    assert (child.weights[from_hidden] == 8).all() == carry_over
    assert (np.median(child.weights[~from_hidden]) > 3.5) == carry_over
    assert (child.parameters[:-1, :9] == 8).all() == carry_over


@pytest.mark.parametrize(("mortality", "survivors"), [(0, 1), (0.25, 0.75), (1, 0)])
def test_sensing_radius_persists_according_to_mortality(rng, mortality, survivors):
    colony = create_strategy(f"cants:ants=1000,mortality={mortality}", SHAPE)
    same = colony.sample_ant_parameters(rng)[:, 1] == colony.sample_ant_parameters(rng)[:, 1]
    assert same.mean() == pytest.approx(survivors, abs=0.05)


def test_all_pheromone_evaporates_before_deposit(rng):
    colony, _ = create_rewarded_colony("cants:deposit=0,evaporation=0.25", rng)
    nest = colony.state
    for pheromone in (
        nest.points.pheromone,
        nest.points.cell_pheromone,
        nest.input_pheromone,
        nest.level_pheromone,
        nest.target_pheromone,
    ):
        pheromone[:] = 5
    colony.tell(1, make_fake_outcome(colony.ask(1, rng)), rng)
    assert (nest.points.pheromone.max(), nest.input_pheromone.max()) == (3.75, 3.75)
    assert (
        nest.points.cell_pheromone.max(),
        nest.level_pheromone.max(),
        nest.target_pheromone.max(),
    ) == (4, 4, 4)


def test_all_pheromone_is_capped(rng):
    nest = create_rewarded_colony("cants:deposit=99", rng)[0].state
    arrays = (
        nest.points.pheromone,
        nest.input_pheromone,
        nest.level_pheromone,
        nest.target_pheromone,
    )
    assert {pheromone.max() for pheromone in arrays} == {10}


def test_state_stays_bounded():
    colony = create_strategy("cants:evaporation=0,cluster_radius=0.001", SHAPE)
    scores = iter(range(10**6, 0, -1))
    Driver(
        colony, evaluator=lambda genome: make_fake_outcome(genome, next(scores))
    ).propose_designs(60)
    assert (len(colony.state.points.positions), len(colony.state.pending)) == (1000, 3)


def test_continuous_time_gives_fractional_skips():
    skips = np.concatenate([genome.skips for genome in propose_genomes("cants:time=continuous")])
    assert np.mean(skips % 1 > 0) > 0.3


def test_primitives_replace_gated_cells_and_add_loops():
    genomes = propose_genomes("cants:primitives=true")
    assert collect_hidden_cells(genomes) == {"total", "product", "logistic", "simple"}
    assert all(
        genome.second_port.any() and (genome.sources == genome.targets).any() for genome in genomes
    )
    assert not any((genome.sources == genome.targets).any() for genome in propose_genomes("cants"))


def test_bp_free_weights_equal_node_weight_coordinates(rng):
    colony, _ = create_rewarded_colony("cants-bp-free:ants=30", rng)
    genome, nodes = colony.ask(1, rng), colony.state.pending[1].nodes
    inner = genome.sources >= 8
    np.testing.assert_allclose(
        genome.weights[inner], nodes[genome.sources[inner] - 8, WEIGHT], 1e-6
    )
    assert not genome.parameters.any()
    assert genome.weights.min() < -0.5 < 0.5 < genome.weights.max()


@pytest.mark.slow
@pytest.mark.parametrize("evolving", [True, False])
def test_bp_free_ants_evolve_towards_better_genes(rng, evolving):
    colony = create_strategy(f"cants-bp-free:ants=1,fidelity=0,evolve_ants={evolving}", SHAPE)
    for candidate_id in range(400):
        genome = colony.ask(candidate_id, rng)
        exploration, radius, *_ = colony.state.pending[candidate_id].ant_parameters[0]
        colony.tell(
            candidate_id,
            make_fake_outcome(genome, abs(exploration - 0.15) + abs(radius - 0.8)),
            rng,
        )
    median_genes = np.median([colony.sample_ant_parameters(rng)[0, :2] for _ in range(99)], axis=0)
    assert (median_genes == pytest.approx([0.15, 0.8], abs=0.08)) == evolving


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["cants-bp-free", "neat"])
def test_gradient_free_strategies_use_untrained_training_loss(monkeypatch, strategy):
    monkeypatch.delattr(problem, "train_genome")
    fitted = Forecaster("heat", strategy=strategy, evaluations=30).fit(make_plant_frame())
    assert (fitted.summary_["failures"], fitted.summary_["epochs"]) == (0, None)
    outcome = replace(make_fake_outcome(fitted.run_.model.genome, 0.3), training_score=0.9)
    assert (
        create_strategy(strategy).get_fitness(outcome),
        create_strategy("cants").get_fitness(outcome),
    ) == (0.9, 0.3)


@pytest.mark.parametrize("fidelity", [0, 0.7, 1])
def test_replaying_ants_reuse_path_with_perturbed_weight(rng, fidelity):
    colony = create_strategy(f"cants-bp-free:ants=200,fidelity={fidelity}", SHAPE)
    archived = colony.sample_clustered_paths(rng)
    colony.state.path_archive = [(1.0, archived)] * 10
    sampled = colony.sample_clustered_paths(rng)
    ants = np.unique(archived.ant_indices)
    same = [
        ant
        for ant in ants
        if np.array_equal(
            sampled.waypoints[sampled.ant_indices == ant],
            archived.waypoints[archived.ant_indices == ant],
        )
    ]
    assert len(same) / len(ants) == pytest.approx(fidelity, abs=0.08)
    assert (sampled.inputs[same] == archived.inputs[same]).all()
    assert all(
        0 < abs(sampled.starts[ant, WEIGHT] - archived.starts[ant, WEIGHT]) < 0.1 for ant in same
    )


def test_least_squares_outputs_beat_ant_outputs():
    def compute_median_score(outputs):
        options = {"strategy": "cants-bp-free", "settings": {"outputs": outputs, "ants": 20}}
        fitted = Forecaster("heat", 2, evaluations=10, workers=1, **options).fit(
            make_plant_frame(2000)
        )
        return np.median([entry.score for entry in fitted.run_.journal])

    assert compute_median_score("least-squares") < 0.9 * compute_median_score("ants")


def test_each_colony_uses_its_hyperparameters(rng):
    colonies = create_strategy("colonies:colonies=2", SHAPE)
    colonies.state.hyperparameters[:] = [[0], [1]]
    for index in (0, 1):
        colonies.ask(index, rng)
        settings = colonies.get_colony(index).settings
        assert [getattr(settings, name) for name in HYPERPARAMETER_RANGES] == pytest.approx(
            [bounds[index] for bounds in HYPERPARAMETER_RANGES.values()]
        )
        assert len(colonies.state.nests[index].pending[index].starts) == settings.ants


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "learns"),
    [("exchange=genetic", True), ("exchange=swarm", True), ("exchange_every=9999", False)],
)
def test_hyperparameters_evolve_towards_better_scores(rng, settings, learns):
    """Fewer ants score better."""
    colonies = create_strategy(f"colonies:colonies=8,elite=1,exchange_every=1,{settings}", SHAPE)
    for candidate_id in range(160):
        genome = colonies.ask(candidate_id, rng)
        colonies.tell(
            candidate_id,
            make_fake_outcome(genome, colonies.state.hyperparameters[candidate_id % 8, 0]),
            rng,
        )
    values = (
        colonies.state.best_hyperparameters
        if "swarm" in settings
        else colonies.state.hyperparameters
    )
    assert (np.median(values[:, 0]) < 0.1) == learns


def test_genetic_exchange_crosses_two_parents_and_mutates(rng):
    def create_children(mutation):
        colonies = create_strategy(f"colonies:colonies=30,mutation={mutation}", SHAPE)
        for index, nest in enumerate(colonies.state.nests):
            nest.elite = [index]
        colonies.state.hyperparameters[:] = np.arange(30)[:, None] / 30
        colonies._apply_genetic_exchange(np.arange(30.0), rng)
        np.testing.assert_array_equal(colonies.state.hyperparameters[:20, 0], np.arange(20) / 30)
        assert max(nest.elite[0] for nest in colonies.state.nests) < 20
        return colonies.state.hyperparameters[20:] * 30

    assert create_children(0).max() < 20
    assert max(len(set(child.round(6))) for child in create_children(0)) == 2
    assert max(len(set(child.round(6))) for child in create_children(0.01)) == len(
        HYPERPARAMETER_RANGES
    )
