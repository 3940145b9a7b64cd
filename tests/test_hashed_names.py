"""Internal names that feed seeds and digests. Renaming one changes results or stored runs."""

import csv
import json
from pathlib import Path

import polars as pl
import pytest

import eciton
from eciton.convolutional.design import After, Cell, Design, Edge, Node
from eciton.convolutional.training import create_design_rng
from eciton.images.splits import SplitRole
from eciton.recurrent.kernel import compiling

STORED = Path(__file__).parent / "stored"


def test_image_training_seed_is_unchanged():
    after = After("relu", "before", False)
    cell = Cell((Node((Edge(0, "max_3x3"), Edge(1, "max_5x5")), after),), after)
    assert create_design_rng(Design(cell, cell, after), 0).integers(10**9) == 848503907


def test_image_split_role_values_are_unchanged():
    assert [SplitRole.TRAINING, SplitRole.VALIDATION, SplitRole.TEST] == [0, 1, 2]


@pytest.mark.parametrize("version", [1, 2])
def test_saved_stream_state_gives_stored_forecasts(version):
    directory = STORED / f"format-{version}"
    state = json.loads((directory / "stream-state.json").read_bytes())  # after 30 rows
    with (directory / "data.csv").open(newline="") as file:
        row = list(csv.DictReader(file))[30]
    forecasts = eciton.load(directory / "run").stream(state=state).step(row)["heat"]
    expected = pl.read_csv(directory / "forecasts.csv").filter(row=30)["heat"].to_list()
    assert [forecast.value for forecast in forecasts] == pytest.approx(expected, rel=1e-5)


def test_kernel_cache_key_covers_kernel_cells_and_formulas():
    names = {f"{path.parent.name}/{path.name}" for path in compiling._SOURCE_PATHS}
    assert {"kernel/passes.py", "cells/memory.py", "recurrent/formula.py"} <= names
