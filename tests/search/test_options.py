import pytest

from eciton.errors import InputError
from eciton.search.options import SearchOptions


@pytest.mark.parametrize(
    ("budget", "seconds"),
    [("30s", 30), ("45", 45), (2.5, 2.5), ("1.5 min", 90), ("20M", 1200),
     ("1h30m", 5400), ("500ms", 0.5), (None, 60)],
)  # fmt: skip
def test_budget_parses_to_seconds(budget, seconds):
    assert SearchOptions.parse_values({"budget": budget}).budget_seconds == seconds


@pytest.mark.parametrize("budget", ["soon", "", "0s", "-5s", "1h30", "1,5m", "nan", "5 s s", 0])
def test_invalid_budget_is_rejected(budget):
    with pytest.raises(InputError, match="budget cannot be"):
        SearchOptions.parse_values({"budget": budget})


def test_budget_with_evaluations_is_rejected():
    with pytest.raises(InputError, match="not both"):
        SearchOptions.parse_values({"budget": "5s", "evaluations": 5})
