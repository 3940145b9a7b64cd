"""Text files with other layouts than one header row above comma-separated values."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from eciton.errors import InputError
from eciton.tables.column_roles import ColumnRoles
from eciton.tables.formats.cell_types import is_value
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions
from eciton.tables.sources import read_source

ROW_COUNT = 30
TIMES = [datetime(2024, 3, 1) + timedelta(hours=hour) for hour in range(ROW_COUNT)]
FLOW = [index * 7 % 23 + 0.5 for index in range(ROW_COUNT)]
LEVEL = [100 - index * 3 for index in range(ROW_COUNT)]


def format_rows(template):
    rows = enumerate(zip(TIMES, FLOW, LEVEL, strict=True))
    return "".join(
        template.format(i=index, t=time, flow=flow, level=level) + "\n"
        for index, (time, flow, level) in rows
    )


def repeat_line(template, count):
    return "".join(template.format(i=index) + "\n" for index in range(count))


@pytest.fixture(scope="module")
def read_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("layouts") / "plant.txt"

    def save_and_read(text, targets=(), **options):
        path.write_text(text, encoding="utf-8")
        return read_source(path, "", ReadOptions(**options), targets)

    return save_and_read


HEADER = "time,flow,level\n"
BODY = format_rows("{t},{flow},{level}")
SPACED = format_rows("{t:%Y-%m-%d %H:%M} {flow} {level}")
ALIGNED = format_rows("{t:%Y-%m-%d %H:%M} {flow:8.1f} {level:8}  ")
ANNOTATIONS = "#group,false,false,false,false\n#datatype,long,dateTime,double,long\n"
ANNOTATED = format_rows(",0,{t:%Y-%m-%dT%H:%M:%SZ},{flow},{level}").splitlines(keepends=True)
LOGGER = (
    '"TOA5","East","CR1000","12","OS","CPU:a.CR1","77","Hourly"\n'
    '"TIMESTAMP","RECORD","flow","level"\n"TS","RN","litres","metres"\n"","","Avg","Smp"\n'
)
NAMES = ["time", "flow", "level"]

# The text, and the expected column names.
LAYOUTS = {
    "spaces": ("time flow level\n" + SPACED, NAMES),
    "spaces, date and time named": ("date time flow level\n" + SPACED, ["date", *NAMES]),
    "aligned": ("time                 flow    level\n" + ALIGNED, NAMES),
    "aligned, rule": ("time  flow  level\n----------------  ------  ------\n" + ALIGNED, NAMES),
    "aligned, title and footer": (
        "Plant 7, east\nLatitude 52.1 Longitude 4.3\n\ntime flow level\n"
        + ALIGNED
        + "\nSource: plant office, 2024\nValues are provisional\n",
        NAMES,
    ),
    "aligned, name with a space": (
        "Date Time            flow    level\n" + ALIGNED,
        ["Date", "Time", "flow", "level"],
    ),
    "spaces, unit in a name": (
        "time (UTC) flow level\n" + SPACED,
        ["time (UTC)", "flow", "level"],
    ),
    "aligned, names with spaces": (
        "Timestamp     flow  level  Air Temp\n" + ALIGNED.replace("\n", "7\n"),
        ["Timestamp", "flow", "level", "Air Temp"],
    ),
    "aligned, no name above the dates": (
        "             flow  level\n" + format_rows("{t:%Y-%m-%d} {flow:6.2f} {level:6}"),
        ["column_1", "flow", "level"],
    ),
    "aligned, remarks": ("time flow level\n" + ALIGNED.replace("\n", "Provisional\n", 3), NAMES),
    "spaces, AM and PM": (
        "time flow level\n" + format_rows("{t:%m/%d/%Y %I:%M %p} {flow} {level}"),
        NAMES,
    ),
    "spaces, decimal commas": ("time flow level\n" + SPACED.replace(".", ","), NAMES),
    "spaces, quoted with row labels": (
        '"time" "flow" "level"\n' + format_rows('"{i}" "{t}" {flow} {level}'),
        ["column_1", *NAMES],
    ),
    "spaces, text column": (
        "site step flow level\n" + format_rows("east {i} {flow} {level}"),
        ["site", "step", "flow", "level"],
    ),
    "spaces, commented names and units": (
        "#YY  MM DD hh flow level\n#yr  mo dy hr  m/s     m\n"
        + format_rows("{t:%Y %m %d %H} {flow:4} {level:5}"),
        ["YY", "MM", "DD", "hh", "flow", "level"],
    ),
    "spaces, long comment": (
        repeat_line("# These values, number {i}, are made up", 300)
        + "# step flow level\n"
        + format_rows("  {i}   {flow}   {level}"),
        ["step", "flow", "level"],
    ),
    "commented header": ("# time, flow, level\n" + BODY, NAMES),
    "commented header below a legend": (
        "# SOURCE: made up, no rights, no warranty, none\n# STN  LON  LAT\n# 901  5.1  52.1\n"
        "# flow : litres, hourly, mean\n#\n# STN,YYYYMMDD, flow, level\n#\n"
        + format_rows("  901,{t:%Y%m%d}, {flow}, {level}"),
        ["STN", "YYYYMMDD", "flow", "level"],
    ),
    "comment above the header": ("# made, by, hand\n" + HEADER + BODY, NAMES),
    "narrow preamble": (repeat_line("key {i},{i}", 600) + HEADER + BODY, NAMES),
    "wide preamble": (repeat_line("key {i},{i},a,b,c,7", 600) + HEADER + BODY, NAMES),
    "preamble of the table's width": (repeat_line("key {i},{i},2", 600) + HEADER + BODY, NAMES),
    "preamble with another separator": (repeat_line("key {i};{i}", 600) + HEADER + BODY, NAMES),
    "prose preamble": (repeat_line("Sensor {i} was checked", 1900) + HEADER + BODY, NAMES),
    "preamble with numbers": ("Site\n52.1,4.3\n3\n1,2,3\n" + HEADER + BODY, NAMES),
    "preamble and legend": (
        "Latitude (decimal degrees):\t45.000\nElevation (m):\t250\n\n\n"
        + HEADER
        + format_rows("{t:%Y%m%d:%H%M},{flow},{level}")
        + "\nflow: Flow (l/s)\nlevel: 1 means full, 0 empty, 2 unknown, 3 off\n\n(c) 2001-2024\n",
        NAMES,
    ),
    "header wider than the data": (
        "Channels\t2\t\t\nUnit\tN\tmm\t\nX0\t0.0\t0.0\t\n***End***\t\t\t\nX\tflow\tlevel\tComment\n"
        + format_rows("{i}\t{flow}\t{level}"),
        ["X", "flow", "level", "Comment"],
    ),
    "annotations, repeated": (
        "".join(
            ANNOTATIONS + ",table,_time,flow,level\n" + "".join(part) + "\n"
            for part in (ANNOTATED[:20], ANNOTATED[20:])
        ),
        ["table", "_time", "flow", "level"],
    ),
    "index name in the third row": (
        "Price,flow,level\nTicker,ZZQ,ZZQ\nDate,,\n" + BODY,
        ["Date", "flow", "level"],
    ),
    "logger": (
        LOGGER + format_rows('"{t}",{i},{flow},{level}'),
        ["TIMESTAMP", "RECORD", "flow", "level"],
    ),
    "numbered rows": (
        '"Plot Title: 7"\n"#","Date Time, GMT+01:00","flow","level"\n'
        + format_rows("{i},{t:%m/%d/%y %I:%M:%S %p},{flow},{level}"),
        ["#", "Date Time, GMT+01:00", "flow", "level"],
    ),
    "numeric annotation below the names": (HEADER + "Gain,1,2\nOffset,0,0\n" + BODY, NAMES),
    "markdown": (
        "| time | flow | level |\n|:--|---:|:---:|\n" + format_rows("| {t} | {flow} | {level} |"),
        NAMES,
    ),
    "boxed": (
        "+---+---+---+\n| time | flow | level |\n+===+===+===+\n"
        + format_rows("| {t} | {flow} | {level} |\n+---+---+---+")
        + "(30 rows)\n",
        NAMES,
    ),
    "rules": ("=====\n" + HEADER + "-----\n" + BODY.replace("\n", "\n;;;\n", 9) + "=====\n", NAMES),
    "comma rows in a semicolon file": (
        ",,,\n" + (HEADER + BODY).replace(",", ";").replace("\n", "\n,,,\n"),
        NAMES,
    ),
    "summary rows": (HEADER + BODY + "Mean,3,4\nMax,5,6\n", NAMES),
    "footnotes": (HEADER + BODY + "Source: office\n1) provisional, see a, b, and c\n* ok\n", NAMES),
    "footnotes without timestamps": (
        "flow,level\n" + format_rows("{flow},{level}") + "\nNotes,none\nSource: office\n",
        ["flow", "level"],
    ),
    "intervals": (
        '"MTU (CET)","flow","level"\n'
        + format_rows('"{t:%d.%m.%Y %H:%M} - {t:%d.%m.%Y %H}:59","{flow}","{level}"'),
        ["MTU (CET)", "flow", "level"],
    ),
    "padded with an end marker": (
        "ID;MESS_DATUM;flow;level;eor\n" + format_rows("   44;{t:%Y%m%d%H};  {flow}; {level};eor"),
        ["ID", "MESS_DATUM", "flow", "level", "eor"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("targets", [(), ("flow",)], ids=["no target", "target"])
@pytest.mark.parametrize("layout_name", LAYOUTS)
def test_read_source_any_layout_gives_each_column_its_name(read_table, layout_name, targets):
    text, expected_names = LAYOUTS[layout_name]
    table = read_table(text, targets)
    assert table.frame.columns == expected_names
    assert table.parse_numbers("flow", ReadOptions()).to_list() == FLOW
    assert table.parse_numbers("level", ReadOptions()).to_list() == LEVEL


@pytest.mark.parametrize("header", ["", "time flow level\n", "date time flow level\n"])
def test_read_panel_spaced_date_and_time_gives_timestamps(read, header):
    panel = read(header + ALIGNED)
    assert panel.compute_timestamps(np.arange(ROW_COUNT)).to_list() == TIMES
    assert_array_equal(panel.parse_numbers(panel.columns[0]), FLOW)


@pytest.mark.parametrize("title", ["", "# made by logger\n", "Run 7\n"])
def test_read_source_spaces_without_header_numbers_the_columns(read_table, title):
    table = read_table(title + format_rows("1 {flow} {level}  "), ["column_3"])
    assert table.frame.columns == ["column_1", "column_2", "column_3"]
    assert table.parse_numbers("column_3", ReadOptions()).to_list() == LEVEL


@pytest.mark.parametrize(
    "text",
    [
        "t    a    b\n1  1.5   10\n2        20\n3 13.5   30\n4  4.5\n5  5.5   50\n",
        "t a b\n1 1.5 10\n2  20\n3 13.5 30\n4 4.5 \n5 5.5 50\n",
    ],
    ids=["aligned", "single spaces"],
)
def test_read_source_blank_spaced_cell_keeps_the_columns(read_table, text):
    table = read_table(text, ["a"])
    assert table.parse_numbers("a", ReadOptions()).to_list() == [1.5, None, 13.5, 4.5, 5.5]
    assert table.parse_numbers("b", ReadOptions()).to_list() == [10, 20, 30, None, 50]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t a b\n1 1.5 10\n2 20\n3 13.5 30\n4 1 2\n", "line 3 has 2 space-separated cells"),
        ("t a b\n1 1.5 10\n2 2 20 7\n3 13.5 30\n", "line 3 has more cells"),
        ("t air temp a\n1 1.5 10\n2 2 20\n", "line 1 has 4 space-separated names"),
    ],
)
def test_read_source_ambiguous_spaces_is_rejected(read_table, text, message):
    with pytest.raises(InputError, match=message):
        read_table(text, ["a"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("active power\n12 kW\n13 kW\n", [12, 13]),
        ("active power\n1 234,5\n2 000,5\n", [1234.5, 2000.5]),
    ],
)
@pytest.mark.parametrize("targets", [(), ("active power",)])
def test_read_source_one_column_with_spaces_stays_one_column(read_table, text, expected, targets):
    assert (
        read_table(text, targets).parse_numbers("active power", ReadOptions()).to_list() == expected
    )


def test_read_source_spaces_inside_delimited_cells_do_not_separate(read_table):
    table = read_table(format_rows("{t:%a %b %d %H:%M:%S %Y},{flow}"), ["column_2"])
    assert table.parse_numbers("column_2", ReadOptions()).to_list() == FLOW


def test_read_source_spaces_and_decimal_commas_without_header_give_numbers(read_table):
    table = read_table(format_rows("{flow} {flow}").replace(".", ","), ["column_2"])
    assert table.parse_numbers("column_2", ReadOptions()).to_list() == FLOW


def test_read_source_table_in_preamble_is_skipped_for_the_target(read_table):
    text = "point,raw,scaled\n" + repeat_line("{i},0.5,2", 400) + "\nstep,flow,level\n"
    table = read_table(text + format_rows("{i},{flow},{level}"), ["flow"])
    assert table.parse_numbers("flow", ReadOptions()).to_list() == FLOW
    assert table.format_location(0).endswith("line 404")


@pytest.mark.parametrize(("target", "expected"), [("flow", "flow"), ("F1", "F1")])
def test_read_source_several_header_rows_uses_the_row_of_the_target(read_table, target, expected):
    text = "Title,flow,level\nCode,F1,L1\nRelease date,01-04-2024,01-04-2024\nNotes,,\n" + BODY
    table = read_table(text, [target])
    assert table.frame.columns[1] == expected
    assert table.parse_numbers(target, ReadOptions()).to_list() == FLOW


def test_read_source_annotations_above_years_are_skipped(read_table):
    text = "Title,GDP\nCode,AB\nRelease date,28-03-2024\nNotes,\n" + format_rows("{i},{flow}")
    assert read_table(text, ["AB"]).parse_numbers("AB", ReadOptions()).to_list() == FLOW


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("t flow z\n", "{i}\t{flow}\t1"),
        ("t\t\tflow\tz\n", "{i}\t{flow}\t1"),
        ("t  flow\tz\n", "{i}  {flow}\t1"),
    ],
)
def test_read_source_tabs_for_alignment_count_as_spaces(read_table, header, row):
    table = read_table(header + format_rows(row), ["flow"])
    assert table.parse_numbers("flow", ReadOptions()).to_list() == FLOW


def test_read_source_multi_index_with_repeated_names_joins_the_levels(read_table):
    table = read_table("Price,Close,Close\nTicker,AAA,BBB\nDate,,\n" + BODY, ["Close"])
    assert table.frame.columns == ["Date", "Close AAA", "Close BBB"]


def test_read_source_target_with_comment_mark_keeps_that_name(read_table):
    assert read_table("# sold,price\n1,2\n3,4\n", ["# sold"]).frame.columns == ["# sold", "price"]


@pytest.mark.parametrize("key", ["#A{i}", "shift {i} of 30"])
def test_read_source_last_record_without_values_is_kept(read_table, key):
    text = "key,flow\n" + format_rows(key + ",{flow}") + key.format(i=30) + ",\n"
    assert read_table(text, ["flow"]).parse_numbers("flow", ReadOptions()).to_list() == [
        *FLOW,
        None,
    ]


def test_read_source_rows_of_missing_markers_are_kept(read_table):
    assert read_table("a,b\n1,2\n---,---\n3,4\nOFF,OFF\n").frame.height == 4


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    separator=st.sampled_from([",", ";", "\t", " ", "    "]),
    preamble=st.lists(
        st.sampled_from(["Site|East", "Gain|2.5", "52.1|4.3", "", "-----", "a|b|c|d|e", "# 1|2|3"]),
        max_size=8,
    ),
    repeat_count=st.sampled_from([1, 60]),
    prefix=st.sampled_from(["", "#", "# "]),
    footer=st.sampled_from(["", "\nSource|office\n", "=====\nEnd of report\n"]),
    row_count=st.sampled_from([2, ROW_COUNT]),
)
def test_read_source_any_preamble_and_footer_gives_the_clean_table(
    read_table, separator, preamble, repeat_count, prefix, footer, row_count
):
    rows = format_rows("{t}|{flow}|{level}").splitlines()[:row_count]
    lines = [*preamble * repeat_count, prefix + "time|flow|level", *rows, footer]
    table = read_table("\n".join(lines).replace("|", separator), ["flow"])
    assert table.frame.columns == NAMES
    assert table.frame["time"].to_list() == [*map(str, TIMES[:row_count])]
    assert table.parse_numbers("flow", ReadOptions()).to_list() == FLOW[:row_count]


@pytest.mark.parametrize(
    "cell",
    [
        *("2010M01", "2024-W05", "2024W05", "Q1 2024", "2024 JAN", "18.00.00", "20180101:0000"),
        *("24:00", "01.01.2021 00:00 - 01.01.2021 01:00", "01-Mar-24", "2024-03-01 18.00.00"),
        "01/01/2021 00:00 - 01/01/2021 01:00 (CET/CEST)",
    ],
)
def test_is_value_timestamp_is_true(cell):
    assert is_value(cell)


@pytest.mark.parametrize("cell", ["Q1", "W05", "M1", "T2M", "PM10", "market10", "Decay20", "d_1"])
def test_is_value_column_name_is_false(cell):
    assert not is_value(cell)


def format_wide(first_names, period_names, separator=","):
    rows = [[*first_names, *period_names]] if first_names else []
    for name in ("Ash", "Birch", "Cedar"):
        rows.append([name] * max(1, len(first_names)) + [*map(str, FLOW)][: len(period_names)])
    return "".join(separator.join(row) + "\n" for row in rows)


DAYS = [f"2024-01-{day:02}" for day in range(1, 31)]
YEARS = [str(year) for year in range(1990, 2020)]
WIDE_TABLES = {
    "dates": format_wide(["branch"], DAYS),
    "dates, first column named date": format_wide(["date"], DAYS),
    "dates, spaces": format_wide(["branch"], DAYS, " "),
    "quarters": format_wide(["geo\\TIME"], [f"2020-Q{n}" for n in range(1, 5)], "\t"),
    "years": "Source,made up\n\nUpdated,2024-01-01\n\n" + format_wide(["name", "code"], YEARS),
    "years with a prefix": format_wide(["name"], [f"X{year}" for year in YEARS]),
    "V1": format_wide(["V1"], [f"V{n}" for n in range(2, 32)]),
    "d_1": format_wide(["id", "store"], [f"d_{n}" for n in range(1, 31)]),
    "no header": format_wide([], DAYS),
    "tsf": "@relation a\n@attribute name string\n@frequency daily\n@data\nT1:1,2,3\nT2:4,5,6\n",
}


@pytest.mark.parametrize("target", ["Ash", "V5", "2019"])
@pytest.mark.parametrize("layout_name", WIDE_TABLES)
def test_read_source_one_series_per_row_is_rejected(read_table, layout_name, target):
    with pytest.raises(InputError, match=r"one series per (row|line).*long format"):
        read_table(WIDE_TABLES[layout_name], [target])


def test_read_panel_wide_frame_is_rejected():
    frame = pl.DataFrame({"branch": ["Ash", "Birch"], **dict.fromkeys(DAYS, (1.0, 2.0))})
    with pytest.raises(InputError, match="the frame is in wide format"):
        read_panel([frame], ReadOptions(), ColumnRoles(["Ash"]))


def test_read_source_month_columns_are_rejected_unless_one_is_the_target(read_table):
    text = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec\n"
    text += repeat_line("199{i}" + ",1.5" * 12, 9)
    assert read_table(text, ["Jan"]).frame.shape == (9, 13)
    with pytest.raises(InputError, match="the columns are months"):
        read_table(text, ["anomaly"])


@pytest.mark.parametrize("names", [YEARS, [f"V{n}" for n in range(1, 31)]], ids=["years", "V1"])
@pytest.mark.parametrize("first_cell", ["{t}", "{i}"])
def test_read_source_numbered_sensors_are_not_wide(read_table, names, first_cell):
    text = ",".join(["time", *names]) + "\n" + format_rows(first_cell + ",{flow}" * 30)
    assert read_table(text, [names[3]]).parse_numbers(names[3], ReadOptions()).to_list() == FLOW


def test_read_source_named_time_column_accepts_numbered_columns(read_table):
    assert read_table(WIDE_TABLES["d_1"], ["d_2"], time="id").frame.height == 3


def test_read_source_several_date_columns_are_not_wide(read_table):
    text = f"a,b,c,d,y\n{','.join(DAYS[:4])},1\n{DAYS[1]},,,,2\n"
    assert read_table(text, ["y"]).parse_numbers("y", ReadOptions()).to_list() == [1, 2]


def test_read_source_time_none_accepts_numbered_columns(read_table):
    assert read_table(WIDE_TABLES["d_1"], ["d_2"], time="none").frame.height == 3
