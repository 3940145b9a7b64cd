"""EXAMM's mutations and crossover on worked examples, and its island model."""

from itertools import count

import numpy as np
import pytest

from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies import examm as examm_module
from eciton.recurrent.strategies.crossover import cross_genotypes
from eciton.recurrent.strategies.examm import ExammIsland, IslandMember
from eciton.recurrent.strategies.genotype import ZERO_PARAMETERS, EdgeGene, Genotype, Link, NodeGene
from eciton.recurrent.strategies.mutations import Mutation
from tests.recurrent.strategies.drivers import Driver, create_strategy, make_fake_outcome

SHAPE = NetworkShape(2)  # inputs 0 and 1, output 2
NEW_WEIGHT = 9.0  # the value of every new weight
parametrize_seeds = pytest.mark.parametrize("seed", range(8))


def make_parent():
    """Return 0 → 3 → 4 → 2 and 1 → 4, with a loop on 3. Edge 1 → 2 and node 5 are disabled."""
    nodes = {
        0: NodeGene(0),
        1: NodeGene(0),
        2: NodeGene(1),
        3: NodeGene(0.3, 1),
        4: NodeGene(0.7, 1),
    }
    edges = {Link(*link): EdgeGene(1) for link in [(0, 3), (3, 4), (4, 2), (1, 4), (3, 3, 2)]}
    return Genotype(
        nodes | {5: NodeGene(0.5, 1, enabled=False)}, edges | {Link(1, 2): EdgeGene(5, False)}
    )


def mutate_parent(operator, seed):
    """Return the child, and the active links that it gained and lost."""
    rng, child = np.random.default_rng(seed), make_parent()
    mutation = Mutation(child, SHAPE, rng, lambda: NEW_WEIGHT, count(10).__next__, [4], max_skip=10)
    assert any(mutation.apply_operator(operator) for _ in range(50))
    child.to_genome(SHAPE).validate_graph()
    before, after = set(make_parent().get_active_links()), set(child.get_active_links())
    return child, after - before, before - after


def find_toggled_nodes(child):
    return {
        node_id
        for node_id, node in make_parent().nodes.items()
        if child.nodes[node_id].enabled != node.enabled
    }


def test_clone_equals_parent():
    assert mutate_parent("clone", 0)[0] == make_parent()


@parametrize_seeds
@pytest.mark.parametrize("operator", ["add_edge", "add_recurrent_edge"])
def test_add_edge_adds_one_link_between_live_nodes(operator, seed):
    child, (link,), lost = mutate_parent(operator, seed)
    assert not lost
    assert 5 not in link[:2]
    assert (1 <= link.skip <= 10) == (operator == "add_recurrent_edge")
    assert child.edges[link].weight == (5 if link == (1, 2, 0) else NEW_WEIGHT)


@parametrize_seeds
def test_toggle_operators_change_one_edge_or_node(seed):
    assert mutate_parent("enable_edge", seed)[1:] == ({Link(1, 2)}, set())
    assert [len(links) for links in mutate_parent("disable_edge", seed)[1:]] == [0, 1]
    assert find_toggled_nodes(mutate_parent("enable_node", seed)[0]) == {5}
    child, _, lost = mutate_parent("disable_node", seed)
    (node,) = find_toggled_nodes(child)
    assert node in (0, 1, 3, 4)
    assert lost == {link for link in make_parent().get_active_links() if node in link[:2]}


@parametrize_seeds
def test_split_edge_inserts_node_at_mean_depth(seed):
    child, gained, (original,) = mutate_parent("split_edge", seed)
    assert {(*link[:2], link.skip > 0) for link in gained} == {
        (original.source, 10, original.skip > 0),
        (10, original.target, original.skip > 0),
    }
    assert (
        child.nodes[10].depth
        == (child.nodes[original.source].depth + child.nodes[original.target].depth) / 2
    )


@parametrize_seeds
def test_add_node_connects_live_node_in_depth_order(seed):
    child, gained, lost = mutate_parent("add_node", seed)
    assert not lost
    assert 10 in child.find_live_subgraph(SHAPE)[0]
    assert (child.nodes[10].cell, child.nodes[10].parameters[0]) == (4, NEW_WEIGHT)
    assert all(
        10 in link[:2] and child.nodes[link.source].depth < child.nodes[link.target].depth
        for link in gained
    )


@parametrize_seeds
def test_split_node_distributes_links_to_two_nodes(seed):
    child, gained, lost = mutate_parent("split_node", seed)
    (original,) = find_toggled_nodes(child)
    assert {10, 11} <= set(child.find_live_subgraph(SHAPE)[0])
    assert {tuple(original if end > 9 else end for end in link[:2]) for link in gained} <= {
        link[:2] for link in lost
    }


@parametrize_seeds
def test_merge_nodes_moves_links_to_one_node(seed):
    child, gained, _ = mutate_parent("merge_nodes", seed)
    assert (find_toggled_nodes(child), child.nodes[10].depth) == ({3, 4}, 0.5)
    assert {(*link[:2], link.skip > 0) for link in gained} == {
        (0, 10, False),
        (1, 10, False),
        (10, 2, False),
        (10, 10, True),
    }


def test_crossover_inherits_live_edges_and_blends_weights():
    fitter, weaker, rng = make_parent(), make_parent(), np.random.default_rng(0)
    fitter.edges |= {Link(0, 4): EdgeGene(2), Link(0, 5): EdgeGene(2), Link(0, 3): EdgeGene(2)}
    weaker.edges |= {Link(0, 2): EdgeGene(3), Link(3, 3, 7): EdgeGene(3)}
    weaker.nodes[3] = NodeGene(0.3, 1, (1, *ZERO_PARAMETERS[1:]))
    children = [cross_genotypes(fitter, weaker, SHAPE, rng) for _ in range(400)]

    def compute_enabled_fraction(*link):
        return np.mean([child.edges[Link(*link)].enabled for child in children])

    assert (
        compute_enabled_fraction(0, 3),
        compute_enabled_fraction(0, 4),
        compute_enabled_fraction(0, 5),
    ) == (1, 1, 0)
    assert compute_enabled_fraction(1, 2) == 0  # disabled in both parents
    assert compute_enabled_fraction(0, 2) == pytest.approx(0.5, abs=0.1)
    assert all(Link(3, 3, 7) not in child.edges for child in children)
    weights = [child.edges[Link(0, 3)].weight for child in children]
    biases = [child.nodes[3].parameters[0] for child in children]
    assert (min(weights), max(weights)) == pytest.approx((1.5, 3.5), abs=0.05)
    assert (min(biases), max(biases)) == pytest.approx((-1.5, 0.5), abs=0.05)


def evolve_islands(settings, candidates=120):
    examm = create_strategy(f"examm:islands=3,island_size=4,{settings}", NetworkShape(4))
    driver = Driver(examm, max_pending=1)
    driver.propose_designs(candidates)
    return examm, driver


def test_islands_start_minimal_alternate_and_keep_best():
    examm = create_strategy("examm:islands=3,island_size=4,parsimony=0", NetworkShape(4, horizon=2))
    genomes = Driver(examm, max_pending=1).propose_designs(61)
    assert [(len(genome.cells), len(genome.weights)) for genome in genomes[:3]] == [(2, 8)] * 3
    for index, island in enumerate(examm.state.islands):
        scores = [member.score for member in island.members]
        assert scores[0] == min(make_fake_outcome(genome).score for genome in genomes[index:60:3])
        assert scores == sorted(scores)
        assert len({frozenset(member.genes.get_active_links()) for member in island.members}) == 4


@pytest.mark.parametrize("lamarckian", [True, False])
def test_lamarckian_children_inherit_trained_weights(lamarckian):
    examm = create_strategy(
        f"examm:islands=1,operators=clone,lamarckian={lamarckian}", NetworkShape(4)
    )
    first, second = Driver(examm, max_pending=1).propose_designs(2)
    assert (
        np.array_equal(
            second.get_live_weights(), make_fake_outcome(first).design.get_live_weights()
        )
        == lamarckian
    )


def test_new_weights_follow_parent_distribution():
    examm = create_strategy("examm:operators=add_recurrent_edge,mutations=1", NetworkShape(400))
    rng = np.random.default_rng(0)
    genes = Genotype.create_minimal(examm.shape, rng.normal(5, 2, (400, 1)))
    new_weights = [
        list(examm._mutate_genotype(genes, rng).edges.values())[400].weight for _ in range(150)
    ]
    assert (np.mean(new_weights), np.std(new_weights)) == pytest.approx((5, 2), abs=0.4)


def collect_hidden_nodes(island):
    return {node_id for member in island.members for node_id in member.genes.nodes if node_id > 4}


@pytest.mark.parametrize(("probability", "mixed"), [(0, False), (0.5, True)])
def test_islands_mix_only_with_island_crossover(probability, mixed):
    first, second, _ = evolve_islands(f"island_crossover={probability}")[0].state.islands
    assert bool(collect_hidden_nodes(first) & collect_hidden_nodes(second)) == mixed


@pytest.mark.slow
@pytest.mark.parametrize(("probability", "expected"), [(0, 0), (0.6, 0.6)])
def test_crossover_within_island_follows_its_probability(monkeypatch, probability, expected):
    examm, driver = evolve_islands(f"crossover={probability},island_crossover=0")
    crossed, cross_parents = [], examm._cross_parents
    monkeypatch.setattr(
        examm, "_cross_parents", lambda pair, rng: crossed.append(pair) or cross_parents(pair, rng)
    )
    driver.propose_designs(300)
    assert len(crossed) / 300 == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("method", ["global-best", "random-parents", "best-parents", "best-island"])
def test_repopulation_refills_worst_island_from_others(method):
    examm, driver = evolve_islands(f"repopulation={method},repopulate_every=120,island_crossover=0")
    best, middle, worst = sorted(examm.state.islands, key=lambda island: island.members[0].score)
    previous_nodes, best_nodes = collect_hidden_nodes(worst), collect_hidden_nodes(best)
    driver.propose_designs(1)
    assert [len(island.members) for island in (best, middle, worst)] == [4, 4, 0]
    driver.propose_designs(20)
    assert collect_hidden_nodes(worst) & best_nodes
    assert not collect_hidden_nodes(worst) & previous_nodes


@pytest.mark.parametrize(
    ("settings", "expected_count"),
    [
        ("repopulation=off,repopulate_every=150", 0),
        ("repeat_repopulation=false", 2),
        ("repeat_repopulation=true", 4),
    ],
)
def test_cleared_island_has_grace_period(settings, expected_count):
    examm = create_strategy(
        f"examm:islands=3,repopulation=global-best,repopulate_every=30,{settings}"
    )
    scores = (1 + candidate_id % 3 for candidate_id in count())
    Driver(
        examm, max_pending=1, evaluator=lambda genome: make_fake_outcome(genome, next(scores))
    ).propose_designs(121)
    assert sum(island.repopulation_count for island in examm.state.islands) == expected_count


def make_island(*weights):
    """Return an island in which each member's weights all equal its score."""
    return ExammIsland(
        [
            IslandMember(weight, weight, Genotype.create_minimal(SHAPE, np.full((2, 1), weight)))
            for weight in weights
        ]
    )


def collect_parent_weights(monkeypatch, settings, island):
    """Return the distinct parent weights (fitter first) or mutated weights of 200 children."""
    examm, parent_weights = (
        create_strategy(f"examm:islands=3,island_size=2,{settings}", SHAPE),
        set(),
    )
    examm.state.islands = [island, make_island(1, 2), make_island(3, 4)]

    def encode_parents(*parents):
        return Genotype.create_minimal(
            SHAPE, np.array([[genotype.edges[Link(0, 2)].weight] for genotype in parents])
        )

    monkeypatch.setattr(
        examm_module, "cross_genotypes", lambda fitter, weaker, *_: encode_parents(fitter, weaker)
    )
    for candidate_id in range(0, 600, 3):
        parent_weights.add(
            tuple(examm.ask(candidate_id, np.random.default_rng(candidate_id)).weights)
        )
    return parent_weights


@pytest.mark.parametrize(
    ("method", "parents"),
    [
        ("global-best", {(1, 1)}),
        ("best-island", {(1, 1), (2, 2)}),
        ("best-parents", {(1, 3)}),
        ("random-parents", {(1, 3), (1, 4), (2, 3), (2, 4)}),
    ],
)
def test_repopulation_method_determines_parents(monkeypatch, method, parents):
    settings = f"operators=clone,repopulation={method}"
    assert (
        collect_parent_weights(monkeypatch, settings, ExammIsland(repopulation_count=1)) == parents
    )


def test_island_crossover_uses_other_islands_best(monkeypatch):
    parents = collect_parent_weights(
        monkeypatch, "crossover=0,island_crossover=1", make_island(2.5, 5)
    )
    assert parents == {(1, 2.5), (1, 5), (2.5, 3), (3, 5)}


def test_child_of_cleared_island_is_discarded():
    examm, rng = create_strategy("examm"), np.random.default_rng(0)
    genome = examm.ask(0, rng)
    examm.state.islands[0].repopulation_count += 1
    examm.tell(0, make_fake_outcome(genome), rng)
    assert examm.state.islands[0].members == []


def test_update_weights_copies_trained_cell_parameters():
    genes = make_parent()
    trained = make_fake_outcome(genes.to_genome(SHAPE)).design
    genes.update_weights(trained)
    assert genes.to_genome(SHAPE).compute_digest() == trained.compute_digest()


def test_add_node_matches_genome_recurrent_fraction():
    links = [link for seed in range(100) for link in mutate_parent("add_node", seed)[1]]
    assert np.mean([link.skip > 0 for link in links]) == pytest.approx(1 / 5, abs=0.07)


@pytest.mark.slow
def test_parsimony_keeps_networks_small():
    def compute_mean_size(parsimony):
        return np.mean(
            [
                genome.weight_count
                for genome in evolve_islands(f"parsimony={parsimony}", 400)[1].propose_designs(50)
            ]
        )

    assert compute_mean_size(0.1) < 0.6 * compute_mean_size(0)


@pytest.mark.parametrize("crossover", [0, 1])
def test_disabled_nodes_are_pruned_to_limit(crossover):
    settings = f"islands=1,island_size=2,operators=clone,island_crossover=0,crossover={crossover}"
    examm, genes = create_strategy(f"examm:{settings}", SHAPE), make_parent()
    genes.nodes |= {node_id: NodeGene(0.5, 1, enabled=False) for node_id in range(100, 200)}
    genes.edges[Link(0, 100)] = EdgeGene(1)
    examm.state.islands[0].members = [IslandMember(1, 1, genes)] * 2
    examm.ask(0, np.random.default_rng(0))
    child = examm.state.pending[0].genes
    assert set(child.nodes) == {0, 1, 2, 3, 4, *range(190, 200)}
    assert child.edges == make_parent().edges
