"""The benchmark harness, and the agreement of the docs with the stored results."""

import gzip
import math
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import update_docs
from data_sets.sensor_logs import SENSOR_LOGS, open_splits
from harness import results
from harness.arguments import create_parser, parse_arguments
from harness.tables import Table, format_table
from harness.targets import Status, Target, compare_with_target
from suites import SUITES

ROOT = Path(__file__).parents[1]
OPTIONAL_LIBRARIES = {"against_lightgbm.py": "lightgbm", "nas_bench.py": "optuna"}
MAX_ERROR = Target("the error", "error", "at most", 1.0, tolerance=0.1)
TABLE = Table("example", "example.py", "Case", {"Error": "{error:.2f}"}, (MAX_ERROR,))


@pytest.fixture
def results_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "RESULTS_DIRECTORY", tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("benchmarks/*.py")))
def test_script_help_prints_usage(name, monkeypatch, capsys):
    """This also fails if a script imports an internal name that no longer exists."""
    if library := OPTIONAL_LIBRARIES.get(name):
        pytest.importorskip(library)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "benchmarks" / name), run_name="__main__")
    assert "usage:" in capsys.readouterr().out


def test_docs_match_stored_results():
    assert list(update_docs.render_stale_pages()) == [], "Run python benchmarks/update_docs.py."


def test_update_docs_edited_figure_is_restored(tmp_path):
    shutil.copytree(ROOT / "docs/benchmarks", tmp_path / "docs/benchmarks")
    original = (ROOT / "README.md").read_text(encoding="utf-8")
    edited = original.replace("of LightGBM's", "of half of LightGBM's")
    (tmp_path / "README.md").write_text(edited, encoding="utf-8")
    assert update_docs.render_stale_pages(tmp_path) == {tmp_path / "README.md": original}


def test_replace_blocks_missing_marker_raises():
    with pytest.raises(ValueError, match="kernel"):
        update_docs.replace_blocks("No markers.", {"kernel": "A table."})


def test_result_files_each_belong_to_one_table():
    names = [table.name for tables in SUITES.values() for table in tables]
    assert len(names) == len(set(names))
    assert {path.stem for path in results.RESULTS_DIRECTORY.iterdir()} <= set(names)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("value", "stored_value", "expected"),
    [
        (1.0, None, Status.MET),
        (0.9, 2.0, Status.MET),
        (1.01, None, Status.MISSED),
        (1.01, 1.0, Status.MISSED),
        (1.5, 2.0, Status.KNOWN_MISS),
        (2.19, 2.0, Status.KNOWN_MISS),
        (2.21, 2.0, Status.REGRESSED),
        (math.nan, None, Status.MISSED),
        (math.nan, 2.0, Status.REGRESSED),
    ],
)
def test_compare_with_target_returns_status(sign, value, stored_value, expected):
    target = Target("the error", "error", "at most" if sign > 0 else "at least", sign)
    stored_rows = {"case": {"error": sign * stored_value}} if stored_value else {}
    comparison = compare_with_target(target, {"case": {"error": sign * value}}, stored_rows)
    assert comparison.status == expected


def test_compare_with_target_known_miss_hides_no_new_miss():
    stored_rows = {"a": {"error": 2.0}, "b": {"error": 0.9}}
    rows = {"a": {"error": 2.0}, "b": {"error": [0.9, 1.2]}}
    comparison = compare_with_target(MAX_ERROR, rows, stored_rows)
    assert (comparison.status, comparison.value) == (Status.MISSED, 1.2)


def test_compare_with_target_relative_limit_needs_its_row():
    target = Target("the error", "error", "at most", lambda rows: rows["b"]["error"], "a")
    assert compare_with_target(target, {"a": {"error": 1}}, {}) is None
    comparison = compare_with_target(target, {"a": {"error": 3}, "b": {"error": 2}}, {})
    assert (comparison.status, comparison.limit) == (Status.MISSED, 2)


def test_report_result_without_save_writes_nothing(results_directory, capsys):
    assert results.report_result(TABLE, {"case": {"error": 0.5}}, save=False) == 0
    assert "| case | 0.50 |" in capsys.readouterr().out
    assert list(results_directory.iterdir()) == []


def test_report_result_saved_miss_fails_only_on_regression(results_directory):
    assert results.report_result(TABLE, {"case": {"error": np.float32(2)}}, save=True) == 1
    stored = results.read_result(TABLE)
    assert stored["rows"] == {"case": {"error": 2}}
    assert sys.version.startswith(stored["environment"]["versions"]["Python"])
    assert results.report_result(TABLE, {"case": {"error": 2.1}}, save=False) == 0
    assert results.report_result(TABLE, {"case": {"error": 2.3}}, save=False) == 1


def test_parse_arguments_save_requires_published_values(monkeypatch, capsys):
    def parse_command_line(command_line):
        parser = create_parser("An example.")
        parser.add_argument("data", type=Path)
        parser.add_argument("--seeds", type=int, default=3)
        parser.add_argument("--budget", default="10s")
        monkeypatch.setattr(sys, "argv", ["example.py", *command_line.split()])
        return parse_arguments(parser, budget="3s")

    assert parse_command_line("data --seeds 1").seeds == 1
    assert parse_command_line("data --budget 3s --save").save
    for options, message in (("--budget 3s --seeds 1", "seeds=3, not 1"), ("", "budget=3s")):
        with pytest.raises(SystemExit, match="2"):
            parse_command_line(f"data --save {options}")
        assert message in capsys.readouterr().err


def test_format_table_handles_ranges_text_and_missing_values():
    columns = {"Error": "{error:.1f}", "Size": "{size:,}", "Unused": "{seconds}"}
    rows = {"a": {"error": [1, 2], "size": 1000}, "b": {"error": "Under 1"}}
    assert format_table(Table("example", "", "Case", columns), rows).splitlines() == [
        "| Case | Error | Size |",
        "|---|---:|---:|",
        "| a | 1.0 to 2.0 | 1,000 |",
        "| b | Under 1 |  |",
    ]


@pytest.mark.parametrize(
    ("dev", "boundaries"), [(False, [0, 70, 85, 100]), (True, [0, 56, 70, 85])]
)
def test_open_splits_single_file_splits_in_order(tmp_path, dev, boundaries):
    (tmp_path / "tables").mkdir()
    content = "\n".join(["OT", *map(str, range(100))])
    (tmp_path / "tables/ETTh1.csv.gz").write_bytes(gzip.compress(content.encode()))
    with open_splits(SENSOR_LOGS["etth1"], tmp_path, dev) as files:
        for (path,), start, stop in zip(files, boundaries, boundaries[1:], strict=False):
            assert path.read_text().split() == ["OT", *map(str, range(start, stop))]
