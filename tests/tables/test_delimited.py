import gzip
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eciton.errors import InputError

HEADER = "time,flow,T °C,mode\n"
ROWS = [
    "2024-03-01 00:00,1200.5,-3,run\n",
    "2024-03-01 01:00,,4.25,idle\n",
    "2024-03-01 02:00,980,5,run\n",
]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "full-width digits": CLEAN.replace("980", "\uff19\uff18\uff10"),
    "typeset minus": CLEAN.replace("-3,", "\u22123,"),
    "units in cells": CLEAN.replace("1200.5", "1200.5 l/s").replace("980", "980 l/s"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "titles": "Plant 7, east\nExported,2024-04-01\n\n" + CLEAN,
    "padded titles": "Plant 7,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "group row": ",Sensors,,\n" + CLEAN,
    "units row": HEADER + "UTC,l/s,°C,-\n" + BODY + "\n",
    "units in words": HEADER + "local,litres,degrees,state\n" + BODY,
    "logger preamble": "TOA5,East,CR1000,12,OS,prog,sig,Hourly\n" + CLEAN,
    "blank rows": HEADER + "\n" + ROWS[0] + ",,,\n  \n" + ROWS[1] + ROWS[2] + "\n\n",
    "comment": HEADER + ROWS[0] + "# pump changed\n" + ROWS[1] + ROWS[2],
    "total": CLEAN + "Total,2180.5,6.25,\n",
    "header again": HEADER + ROWS[0] + HEADER + ROWS[1] + ROWS[2],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + BODY.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "rows pasted twice": CLEAN + BODY,
    "date and time apart": "date," + HEADER + BODY.replace(" ", ","),
    "dotted dates": CLEAN.replace("2024-03-01", "01.03.2024"),
    "newest first": HEADER + "".join(reversed(ROWS)),
    **{
        marker: CLEAN.replace(",,", f",{marker},")
        for marker in ("NA", "NaN", "#N/A", "null", "Bad", "-", "inf")
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED)
def test_read_any_dialect_gives_clean_values(read, way):
    panel = read(SAVED[way])
    assert panel.columns == ["flow", "T °C", "mode"]
    assert_array_equal(panel.parse_numbers("flow"), [1200.5, np.nan, 980])
    assert_array_equal(panel.parse_numbers("T °C"), [-3, 4.25, 5])
    assert not panel.find_unparsable_cells("flow").any()
    assert panel.parse_labels("mode").to_list() == ["run", "idle", "run"]
    assert panel.compute_timestamps(np.arange(3)).to_list() == [
        datetime(2024, 3, 1, h) for h in range(3)
    ]


@pytest.mark.parametrize(
    "respell",
    [
        str.upper,
        lambda line: line.replace(",", "  ,  "),
        lambda line: ",".join(line.split(",")[::-1]),
    ],
    ids=["letter case", "spaces", "column order"],
)
def test_read_later_file_matches_renamed_reordered_columns(read, respell):
    clean = read(CLEAN)
    panel = read("\n".join(map(respell, CLEAN.splitlines())), read_options=clean.read_options)
    for column in ("flow", "T °C"):
        assert_array_equal(panel.parse_numbers(column), clean.parse_numbers(column))
    assert_array_equal(panel.compute_seconds(), clean.compute_seconds())


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(*[st.integers(-(10**9), 10**9)] * 2), min_size=1, max_size=12),
    style=st.sampled_from([",.", ";,", ";.", "\t,", "\t."]),
    grouped=st.booleans(),
    title=st.sampled_from(["", "Boiler house\n", "Boiler house, 2024\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_read_mixed_number_formats_keeps_values(
    read, rows, style, grouped, title, encoding, newline
):
    separator, mark = style

    def spell(cents):
        text = f"{cents / 100:{',' if grouped else ''}.2f}"
        text = text.translate(str.maketrans(".,", ",.")) if mark == "," else text
        return f'"{text}"' if separator in text else text

    lines = [["Größe", "cost €"], *([spell(a), spell(b)] for a, b in rows)]
    text = title + "".join(separator.join(line) + "\n" for line in lines)
    panel = read(text.replace("\n", newline).encode(encoding))
    assert panel.columns == lines[0]
    assert_array_equal(np.transpose([*map(panel.parse_numbers, lines[0])]), np.divide(rows, 100))


@pytest.mark.slow
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'a1,;\t"\n\n .#', "2024-01-02", "3:04", "1/2/24", "time"])))
def test_read_arbitrary_text_raises_only_input_errors(read, pieces):
    try:
        panel = read("".join(pieces))
        lengths = {len(panel.parse_numbers(column)) for column in panel.columns}
    except InputError:
        return
    assert lengths <= {panel.series_offsets[-1]}


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("level\n1\n\n3\n\n\n", [1, np.nan, 3]),
        ("level\n\n2\n", [np.nan, 2]),
        ('level\n1\n""\n', [1, np.nan]),
        ("level\n1,5\n2\n3,25\n", [1.5, 2, 3.25]),
        ("Tank 4\nlevel\n[m]\n1\n2\n", [1, 2]),
    ],
)
def test_read_single_column_keeps_values(read, text, values):
    assert_array_equal(read(text).parse_numbers("level"), values)


def test_read_headerless_file_numbers_columns(read):
    panel = read("1,2\n3,4\n")
    assert_array_equal(panel.parse_numbers("column_2"), [2, 4])
    assert "no header" in panel.warnings[0]


def test_read_empty_and_repeated_names_are_numbered(read):
    panel = read(",a,a,b\n0,1,2,3\n")
    assert panel.columns == ["column_1", "a", "a (2)", "b"]
    assert panel.parse_numbers("a (2)") == [2]


def test_read_short_rows_pads_missing_values(read):
    assert_array_equal(read("a,b\n1\n2,3\n4,5\n").parse_numbers("b"), [np.nan, 3, 5])


def test_format_location_gives_file_lines(read):
    panel = read('Title\n\nx,note\n1,"two\nlines"\n\nabout 2,b\n3,c\n4,d\n')
    assert panel.find_unparsable_cells("x").tolist() == [False, True, False, False]
    assert panel.format_location(1).endswith("plant.csv, line 7")


@pytest.mark.parametrize("text", ['a,b\n"1,234",5\n', "a;b\n1,234;5\n", "a;b\n1.234;5\n"])
def test_parse_numbers_ambiguous_cell_requires_decimal_mark(read, text):
    with pytest.raises(InputError, match=r"line 2: '1.234'.*--decimal"):
        read(text).parse_numbers("a")
    assert {read(text, decimal=mark).parse_numbers("a")[0] for mark in ".,"} == {1.234, 1234}


def test_read_options_store_decimal_mark(read):
    read_options = read("a;b\n1,5;2\n").read_options
    assert read("a;b\n1,234;5\n", read_options=read_options).parse_numbers("a") == [1.234]
    assert read("a,b\n1.234,5\n", read_options=read_options).parse_numbers("a") == [1.234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has more cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3: a quotation mark"),
        (b"PK\x03\x04workbook", "Save the table as CSV"),
        (bytes(range(256)), "not a text table"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        (b"PAR1 cut short", "cannot be read"),
        ("a\n1\n" + "1" * 1_000_001, "line 3 is longer than the limit"),
        ("1|" * 400_000, "limit is 20,000"),
        ("a," * 20_001 + "\n1", "limit is 20,000"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_read_bad_file_names_file_and_cause(read, content, message):
    with pytest.raises(InputError, match=rf"plant\.csv.*{message}"):
        read(content)
