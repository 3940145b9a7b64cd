import math

import numpy as np
import pytest

from eciton.discrete.population import ScoredPoint
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.swarm import ChromosomeSwarm, compute_adaptive_coefficients
from eciton.search.strategy import Outcome
from tests.discrete.drivers import (
    CELL_SPACE,
    Driver,
    create_strategy,
    find_differences,
    hash_candidate,
)

HALF_ZETA_GAP = 1 - math.sqrt(0.5)


@pytest.mark.parametrize(
    ("fitness", "best", "gap"),
    [
        (0.8, 0.8, 0),
        (0.4, 0.8, HALF_ZETA_GAP),
        (-3, -2, HALF_ZETA_GAP),
        (-9, 1, 1),
        (None, 1, 1),
        (-5, 0, 0),
        (None, None, 0),
    ],
)
def test_adaptive_coefficients_match_thesis_equations(fitness, best, gap):
    assert compute_adaptive_coefficients(fitness, best) == pytest.approx(
        (0.45 + 1.8 * gap, 2.5 + 1.1 * gap)
    )


def make_single_particle_swarm():
    return ChromosomeSwarm(
        positions=np.array([[0.0, 0.5]]),
        velocities=np.array([[0.2, 0.9]]),
        members=[ScoredPoint((1,), 0.6, 0.4)],
        best_positions=np.array([[0.1, 0.5]]),
        best_scores=[0.5],
        global_best=ScoredPoint((0,), 0.2, 0.8),
        global_best_position=np.array([-0.2, 2.0]),
    )


def test_move_clips_velocity_but_not_position():
    class ConstantGenerator:
        def random(self, shape):
            return np.full(shape, 0.5)

    swarm = make_single_particle_swarm()
    swarm.move_particles(ConstantGenerator())
    velocity = (
        (0.45 + 1.8 * HALF_ZETA_GAP) * 0.2
        + 2.05 * 0.5 * 0.1
        + (2.5 + 1.1 * HALF_ZETA_GAP) * 0.5 * -0.2
    )
    assert swarm.velocities[0] == pytest.approx([velocity, 1])
    assert swarm.positions[0] == pytest.approx([velocity, 1.5])


@pytest.mark.parametrize(
    ("max_age", "expected_bests"),
    [(math.inf, [(0.2, 1), (0.2, 2), (0.2, 3)]), (2, [(0.2, 1), (0.6, 0), (0.6, 1)])],
)
def test_expired_global_best_is_replaced_by_best_particle(max_age, expected_bests):
    swarm = make_single_particle_swarm()
    for expected in expected_bests:
        swarm.update_best_positions(max_age)
        assert (swarm.global_best.score, swarm.global_best.age) == expected
    assert swarm.best_scores == [0.5]


def test_improvement_updates_personal_and_global_best():
    swarm = make_single_particle_swarm()
    swarm.members[0] = ScoredPoint((1,), 0.1, 0.9)
    swarm.update_best_positions(math.inf)
    assert (swarm.global_best, swarm.best_scores) == (swarm.members[0], [0.1])
    assert swarm.global_best_position.tolist() == swarm.best_positions[0].tolist() == [0, 0.5]


def test_swarm_starts_at_best_10_of_50():
    driver = Driver(create_strategy("pso"))
    best = sorted(driver.evaluate_designs(50), key=hash_candidate)[:10]
    (swarm,) = driver.strategy.state.swarms
    assert [CELL_SPACE.decode_chromosome(row) for row in swarm.positions] == [
        choices for choices, _ in best
    ]


def test_coefficients_depend_on_fitness_not_score():
    def run_search(offset, fitness):
        def evaluate(candidate):
            return Outcome(
                candidate,
                hash_candidate(candidate) + offset,
                fitness=fitness - hash_candidate(candidate),
            )

        return Driver(create_strategy("pso"), evaluator=evaluate).evaluate_designs(90)

    assert run_search(0, 1) == run_search(5, 1) != run_search(0, 50)


@pytest.mark.parametrize(
    ("space", "boundary"), [(CELL_SPACE, 32), (ChoiceSpace.from_option_counts([9] * 10), 5)]
)
def test_subswarms_alternate_and_use_partner_global_best(space, boundary):
    driver = Driver(create_strategy("subswarm-pso", space))
    driver.evaluate_designs(50)
    for swarm_index in (0, 1, 0, 1, 0, 1):
        partner = driver.strategy.state.swarms[1 - swarm_index].global_best
        changed = {
            p
            for c in driver.evaluate_designs(5)
            for p in find_differences(c.choices, partner.choices)
        }
        assert {position >= boundary for position in changed} == {bool(swarm_index)}
    assert [iteration.evaluations for iteration in driver.strategy.iteration_log] == [
        50,
        60,
        70,
        80,
    ]
