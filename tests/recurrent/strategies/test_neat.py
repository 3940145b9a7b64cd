import numpy as np
import pytest

from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies.genotype import EdgeGene, Genotype, Link
from eciton.recurrent.strategies.neat import cross_neat_genotypes
from eciton.recurrent.strategies.species import (
    ScoredGenotype,
    build_gene_table,
    compute_compatibility_distances,
)
from tests.recurrent.strategies.drivers import Driver, create_strategy, make_fake_outcome

SHAPE = NetworkShape(3)
NO_VARIATION = "neat:weight_mutation=0,add_edge=0,add_node=0,crossover=0,population=30"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_genotype(*weights):
    return Genotype.create_minimal(SHAPE, np.array(weights, float)[:, None])


def create_next_generation(neat, organisms, rng):
    neat.state.unevaluated, neat.state.scored, neat.state.pending = [], organisms, {}
    neat.ask(0, rng)
    return [*neat.state.unevaluated, *neat.state.pending.values()]


def test_compatibility_distance_matches_hand_computed_value():
    longer = make_genotype(1, 2, 6)
    longer.edges[Link(0, 3, 1)] = EdgeGene(9)
    distances = compute_compatibility_distances(
        build_gene_table([make_genotype(1, 2, 3), longer]), 0
    )
    assert distances == pytest.approx([0, 2 * 1 / 4 + 0.4 * 3 / 3])


def test_crossover_aligns_genes_and_keeps_fitter_structure(rng):
    fitter, weaker = make_genotype(1, 1, 1), make_genotype(2, 2, 2)
    fitter.edges[Link(0, 3, 1)], weaker.edges[Link(1, 3, 1)] = EdgeGene(1), EdgeGene(2)
    weaker.edges[Link(2, 3)] = EdgeGene(2, enabled=False)
    children = [cross_neat_genotypes(fitter, weaker, rng).edges for _ in range(400)]
    assert all(child.keys() == fitter.edges.keys() for child in children)
    assert np.mean([child[Link(0, 3)].weight for child in children]) == pytest.approx(1.5, abs=0.1)
    assert np.mean([child[Link(2, 3)].enabled for child in children]) == pytest.approx(
        0.25, abs=0.1
    )


def test_ask_with_pending_generation_returns_none(rng):
    neat = create_strategy("neat:population=2", SHAPE)
    first, second = neat.ask(0, rng), neat.ask(1, rng)
    neat.tell(0, make_fake_outcome(first), rng)
    assert neat.ask(2, rng) is None
    neat.tell(1, make_fake_outcome(second), rng)
    assert neat.ask(2, rng) is not None


def test_add_node_same_split_shares_one_innovation(rng):
    neat = create_strategy(f"{NO_VARIATION},add_node=1", SHAPE)
    children = create_next_generation(neat, [ScoredGenotype(1, make_genotype(4, 5, 6))], rng)
    splits = set()
    for child in children:
        (split_link,) = (link for link, edge in child.edges.items() if not edge.enabled)
        node = max(child.nodes)
        splits.add((split_link, node))
        assert child.edges[Link(split_link.source, node)] == EdgeGene(1)
        assert child.edges[Link(node, 3)] == EdgeGene(4 + split_link.source)
    assert len(splits) == len({node for _, node in splits}) == 3


@pytest.mark.parametrize(("probability", "edge_count"), [(0, 3), (1, 4)])
def test_add_edge_follows_its_probability(rng, probability, edge_count):
    children = create_next_generation(
        create_strategy(f"{NO_VARIATION},add_edge={probability}", SHAPE),
        [ScoredGenotype(1, make_genotype(4, 5, 6))],
        rng,
    )
    assert max(len(child.edges) for child in children) == edge_count


@pytest.mark.parametrize(("threshold", "protected"), [(0.5, True), (99, False)])
def test_speciation_protects_novel_genotype_with_average_fitness(rng, threshold, protected):
    neat = create_strategy(f"{NO_VARIATION},population=200", SHAPE)
    neat.state.threshold = threshold
    majority = [ScoredGenotype(1 + n / 100, make_genotype(0, 0, 0)) for n in range(20)]
    children = create_next_generation(
        neat, [*majority, ScoredGenotype(1.105, make_genotype(5, 5, 5))], rng
    )
    # With fitness sharing, the one novel genotype has about as many offspring as the other 20.
    assert np.mean([child == make_genotype(5, 5, 5) for child in children]) == pytest.approx(
        0.5 * protected, abs=0.12
    )
    assert neat.state.scored == [majority[0]]


@pytest.mark.parametrize(("staleness", "species_count"), [(2, 1), (15, 2)])
def test_stagnant_species_is_removed_unless_best(rng, staleness, species_count):
    neat = create_strategy(f"{NO_VARIATION},staleness={staleness}", SHAPE)
    for _ in range(3):
        create_next_generation(
            neat,
            [ScoredGenotype(1, make_genotype(0, 0, 0)), ScoredGenotype(2, make_genotype(5, 5, 5))],
            rng,
        )
    assert [species.best_fitness for species in neat.state.species] == [1, 2][:species_count]


@pytest.mark.slow
def test_threshold_adapts_to_target_species_count():
    def count_species(target_count):
        neat = create_strategy(
            f"neat:population=40,species={target_count},add_node=0,add_edge=0", SHAPE
        )
        Driver(neat).propose_designs(1000)
        return len(neat.state.species)

    assert count_species(2) < 5 < count_species(12)


@pytest.mark.slow
@pytest.mark.parametrize("probability", [0, 0.8])
def test_weight_mutation_reduces_error(probability):
    def compute_error(genome):
        return float(np.abs(genome.weights - [0.5, -0.4, 0.3]).sum())

    neat = create_strategy(
        f"neat:population=40,add_node=0,add_edge=0,weight_mutation={probability}", SHAPE
    )
    genomes = Driver(
        neat, evaluator=lambda genome: make_fake_outcome(genome, compute_error(genome))
    ).propose_designs(2000)
    assert (min(map(compute_error, genomes)) < 0.05) == (probability > 0)


def test_weight_mutation_changes_biases(rng):
    neat = create_strategy(f"{NO_VARIATION},weight_mutation=1", SHAPE)
    assert any(
        child.nodes[3].parameters[0]
        for child in create_next_generation(neat, [ScoredGenotype(1, make_genotype(0, 0, 0))], rng)
    )


def test_reproduction_favors_fitter_species_and_keeps_champions(rng):
    good, poor = (
        [
            ScoredGenotype(fitness + n / 99, make_genotype(fitness, fitness, fitness))
            for n in range(6)
        ]
        for fitness in (1, 9)
    )
    neat = create_strategy(f"{NO_VARIATION},population=400", SHAPE)
    children = create_next_generation(neat, good + poor, rng)
    assert np.mean([child == make_genotype(1, 1, 1) for child in children]) == pytest.approx(
        9.5 / 13, abs=0.06
    )
    assert neat.state.scored == [good[0], poor[0]]
