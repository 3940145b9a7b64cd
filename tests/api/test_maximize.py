import math
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import eciton
from eciton import InputError


def test_maximize_small_space_is_exhausted():
    result = eciton.maximize(lambda c: -abs(c[0] - 2) + c[1] * c[2], choices=[5, 5, 3])
    assert (result.best, result.value, result.evaluations) == ((2, 4, 2), 8, 75)
    assert {trial.choices for trial in result.history} == set(np.ndindex(5, 5, 3))
    assert result.iterations[-1]["best"] == 8


def test_maximize_one_worker_calls_inline_with_python_integers():
    calls = set()

    def objective(choices):
        calls.add((threading.current_thread(), type(choices), *map(type, choices)))
        return np.float32(sum(choices))

    result = eciton.maximize(objective, np.array([4, 4]), np.int64(9), "pso")
    assert calls == {(threading.current_thread(), tuple, int, int)}
    assert type(result.value) is float


def test_maximize_seed_determines_history():
    first, repeated, other = (eciton.maximize(sum, [9] * 9, 30, seed=s).history for s in (1, 1, 2))
    assert first == repeated != other


@pytest.mark.parametrize("workers", [1, 3])
def test_maximize_records_failures_and_continues(workers):
    values = [math.nan, math.inf, None, 7]
    result = eciton.maximize(lambda choices: values[choices[0]], [5], workers=workers)
    assert (result.best, result.value) == ((3,), 7)
    assert [(t.value, t.failure and t.failure.split(":")[0]) for t in sorted(result.history)] == [
        (None, "its score is not finite"),
        (None, "its score is not finite"),
        (None, "TypeError"),
        (7, None),
        (None, "IndexError"),
    ]


@pytest.mark.slow
def test_maximize_tolerates_mostly_failing_objective():
    assert eciton.maximize(lambda c: {(7, 7): 1}[c], [15, 15], 225).best == (7, 7)


def test_maximize_all_calls_failing_reports_cause():
    with pytest.raises(InputError, match=r"All 30 calls.*division by zero") as error_info:
        eciton.maximize(lambda choices: 1 / 0, [9, 9], 30)
    assert isinstance(error_info.value.__cause__, ZeroDivisionError)


def test_maximize_interrupt_returns_best_result():
    values = [2, 9, 4]

    def objective(choices):
        if not values:
            raise KeyboardInterrupt
        return values.pop()

    result = eciton.maximize(objective, [9, 9])
    assert (result.value, result.evaluations, result.interrupted) == (9, 3, True)
    with pytest.raises(KeyboardInterrupt):
        eciton.maximize(objective, [9, 9])


def test_thesis_strategy_reevaluates_best_and_uses_new_value():
    penalties = iter([0] * 23 + [100] * 7)
    result = eciton.maximize(lambda c: sum(c) - next(penalties), [9] * 9, 30, "thesis")
    assert [trial.stage for trial in result.history] == [0] * 23 + [1] * 7
    assert result.value == max(trial.value for trial in result.history[23:]) < 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": 3}, "Pass a function"),
        ({"choices": []}, "choices cannot be"),
        ({"choices": 5}, "choices cannot be 5"),
        ({"choices": [3, 0]}, "from 1 to"),
        ({"choices": [2.5]}, "number of options"),
        ({"choices": [["a", "b"]]}, "number of options"),
        ({"evaluations": 0}, "evaluations cannot be 0"),
        ({"evaluations": None}, "evaluations cannot be None"),
        ({"seed": -1}, "seed cannot be"),
        ({"workers": 0}, "workers cannot be"),
        ({"strategy": "gaa"}, "Did you mean 'ga'"),
        ({"settings": {"populaton": 4}}, "Did you mean 'population'"),
        ({"settings": {"population": 4}, "strategy": "random"}, "has no settings"),
        ({"choices": [10**9], "strategy": "pso"}, "Use another strategy"),
    ],
)
def test_maximize_bad_arguments_are_rejected_with_remedy(arguments, message):
    with pytest.raises(InputError, match=message):
        eciton.maximize(**{"objective": sum, "choices": [3, 3]} | arguments)


@pytest.mark.slow
def test_maximize_imports_no_heavy_library():
    code = (
        "import sys, eciton; eciton.maximize(sum, [3]); "
        "print({'torch', 'numba', 'polars', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_maximize_documentation_output_matches_comments(capsys):
    page = (Path(__file__).parents[2] / "docs/maximize.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code) != []
