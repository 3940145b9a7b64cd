from hypothesis import given
from hypothesis import strategies as st

from eciton.search.pareto import ParetoFront
from eciton.search.strategy import Outcome

points = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), min_size=1, max_size=60)


def build_front(pairs):
    front = ParetoFront()
    for candidate_id, (score, size) in enumerate(pairs):
        front.add_candidate(candidate_id, Outcome(None, score, size))
    return front


@given(points)
def test_front_holds_first_of_each_non_dominated_point(pairs):
    non_dominated = {
        p for p in pairs if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in pairs)
    }
    assert set(build_front(pairs).outcomes) == {pairs.index(pair) for pair in non_dominated}


def test_select_by_crowding_keeps_extremes_and_even_spacing():
    sizes = [10, 11, 12, 100, 101, 1000, 1001]
    selected = build_front([(-size, size) for size in sizes]).select_by_crowding(3)
    assert [sizes[candidate_id] // 10 for candidate_id in selected] == [1, 10, 100]
    assert (selected[0], selected[-1]) == (0, 6)


def test_later_stage_replaces_earlier_stage():
    front = build_front([(1, 1)])
    front.add_candidate(1, Outcome(None, 9, 9, stage=1))
    front.add_candidate(2, Outcome(None, 0, 1))
    assert list(front.outcomes) == [1]
