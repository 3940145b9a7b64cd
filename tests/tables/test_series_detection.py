"""Several series in one table are never read as one, and label inputs are not taken for keys."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.errors import InputError
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions

START, HOUR = datetime(2025, 1, 6), timedelta(hours=1)
ROWS = np.arange(240)
WAVE = np.sin(ROWS / 9)


def read_table(table, inputs=(), **options):
    return read_panel([table], ReadOptions(**options), ColumnRoles(["y"], inputs=inputs))


def make_series(level=20, hours=ROWS, **labels):
    times = [START + float(hour) * HOUR for hour in hours]
    return pl.DataFrame({"time": times, **labels, "y": level + WAVE[: len(times)]})


def make_pair(column, second_hours=ROWS, second_level=50, labels=("a", "b"), first_hours=ROWS):
    first = make_series(20, first_hours, **{column: labels[0]})
    return pl.concat([first, make_series(second_level, second_hours, **{column: labels[1]})])


EVENT_HOURS = np.random.default_rng(0).exponential(size=(2, 240)).cumsum(axis=1)
SEVERAL_SERIES = {
    "same times": make_pair("what"),
    "integer key": make_pair("what", labels=(7, 8)),
    "offset blocks": make_pair("what", ROWS + 0.5),
    "offset blocks at one level": make_pair("what", ROWS + 0.5, 20),
    "offset and interleaved": make_pair("what", ROWS + 0.5).sort("time"),
    "one second apart": make_pair("what", ROWS + 1 / 3600, 20).sort("time"),
    "event times": make_pair("what", EVENT_HOURS[0], first_hours=EVENT_HOURS[1]).sort("time"),
    "seconds apart, integer key": make_pair("addr", ROWS + 7 / 3600, labels=(1, 2)).sort("time"),
    "float key": make_pair("lat", labels=(51.5, 48.1)),
    "short second series": make_pair("what", ROWS[100:108]),
    "slow tag": make_pair("tag", ROWS[::24] + 0.3).sort("time"),
    "consecutive periods": make_pair("sensor_id", ROWS + 240),
    "blocks without a clock": make_pair("what").drop("time"),
    "named blocks without a clock": make_pair("unit", second_level=20, labels=(1, 2)).drop("time"),
    "interleaved without a clock": make_pair("what").sort("time", "what").drop("time"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SEVERAL_SERIES)
def test_several_series_are_rejected_with_their_key(name):
    table = SEVERAL_SERIES[name]
    (key,) = set(table.columns) - {"time", "y"}
    for resample in (None, "1d") if "time" in table.columns else (None,):
        with pytest.raises(InputError, match=f"--series {key} ") as error:
            read_table(table, resample=resample)
        assert "average" not in str(error.value)
        assert (
            len(
                read_table(
                    table, series=key, resample="1d" if resample or "time" in table else None
                ).series_names
            )
            == 2
        )


def test_two_keys_are_named_together():
    parts = [
        make_series(store * item, store=store, item=item) for store in (1, 2) for item in (3, 4)
    ]
    for options in ({}, {"series": "store"}):
        with pytest.raises(InputError, match="--series store,item "):
            read_table(pl.concat(parts), **options)


MODES = np.random.default_rng(0).choice(["auto", "manual"], 240)
WEEKDAYS = np.resize(["Mo", "Di", "Mi", "Do", "Fr", "Sa", "So"], 240)
ONE_SERIES = {
    "random mode": make_series(20 + 30 * (MODES == "auto"), mode=MODES),
    "product in a random order": make_series(product=MODES),
    "product with an effect": make_series(20 + 30 * (MODES == "auto"), product=MODES),
    "slow mode": make_series(
        20 + 30 * (ROWS // 40 % 2), mode=np.where(ROWS // 40 % 2, "on", "off")
    ),
    "weekday": make_series(20 + 30 * (WEEKDAYS == "So"), 24 * ROWS, wochentag=WEEKDAYS),
    "quarter": make_series(20 + 30 * (ROWS % 4), q=[f"Q{row % 4 + 1}" for row in ROWS]).drop(
        "time"
    ),
    "batch of a continuous process": make_series(batch_id=ROWS // 30),
    "setpoint steps": make_series(20 + 30 * (ROWS // 30), setpoint=ROWS // 30).drop("time"),
    "constant label": make_series(station="Oslo"),
    "corrected rows": pl.concat(
        [make_series(status="draft"), make_series(21, [3, 50, 52, 90, 130, 200], status="final")]
    ),
}


@pytest.mark.parametrize("name", ONE_SERIES)
def test_one_series_with_a_label_input_is_read(name):
    assert read_table(ONE_SERIES[name]).series_offsets.tolist() == [0, 240]


@pytest.mark.slow
@given(st.integers(0, 10_000), st.integers(2, 6), st.floats(0, 50))
def test_random_labels_on_a_regular_time_index_are_inputs(seed, label_count, effect):
    codes = np.random.default_rng(seed).integers(label_count, size=240)
    table = make_series(effect * codes, mode=[f"m{code}" for code in codes])
    assert read_table(table).columns == ["mode", "y"]


def test_series_none_and_inputs_declare_one_series():
    table = make_pair("what")
    for options in ({"series": "none"}, {"inputs": ["what"]}):
        assert read_table(table, resample="1h", **options).parse_numbers("y") == pytest.approx(
            35 + WAVE
        )


def test_later_data_with_a_replaced_device_is_one_series():
    read_options = read_table(make_series(device_id="a")).read_options
    later = read_panel([make_pair("device_id", ROWS + 240)], read_options, ColumnRoles(["y"]))
    assert later.series_offsets.tolist() == [0, 480]


def test_later_data_with_a_second_tag_is_rejected():
    read_options = read_table(make_series(tag="a"), resample="2h").read_options
    with pytest.raises(InputError, match=r"several series, told apart by 'tag'.*file of its own"):
        read_panel([make_pair("tag", ROWS + 0.5)], read_options, ColumnRoles(["y"]))
