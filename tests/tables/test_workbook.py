import io
from datetime import date, datetime, time

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from eciton.errors import InputError
from eciton.tables.formats import workbook

HOURS = [datetime(2024, 3, 1, hour) for hour in range(3)]
HEADER = ["time", "flow", "T °C", "mode"]
ROWS = [[HOURS[0], 1200.5, -3, "run"], [HOURS[1], None, 4.125, "idle"], [HOURS[2], 980, 5, "run"]]
CLEAN = [HEADER, *ROWS]
NOTES = [["Exported by", "Ann"], ["On", date(2024, 4, 1)]]
FORMATS = {datetime: "dd.mm.yyyy hh:mm", date: "mm/dd/yy", time: "h:mm AM/PM"}


def save_workbook(hidden=(), **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        formats = {kind: book.add_format({"num_format": text}) for kind, text in FORMATS.items()}
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            if title in hidden:
                sheet.hide()
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells):
                    if cell == "#N/A":
                        sheet.write_formula(row, column, "=NA()", None, cell)
                    else:
                        sheet.write(row, column, cell, formats.get(type(cell)))
    return file.getvalue()


def replace_part(replacements):
    return [[replacements.get(cell, cell) for cell in row] for row in CLEAN]


SHEETS = {
    "clean": CLEAN,
    "titles": [["Plant 7, east"], ["Exported", date(2024, 4, 1)], [], *CLEAN],
    "margins": [[], [], *([None, None, *row] for row in CLEAN)],
    "units row": [HEADER, ["UTC", "l/s", "°C", "-"], *ROWS],
    "blank rows": [HEADER, [], ROWS[0], [" "], *ROWS[1:]],
    "total": [*CLEAN, ["Total", 2180.5]],
    "wrapped name": replace_part({"T °C": "T\n°C"}),
    "error cell": replace_part({None: "#N/A"}),
    "bad": replace_part({None: "Bad"}),
    "numbers as text": replace_part({1200.5: "1,200.5", 980: " 980", -3: "-3"}),
    "decimal commas as text": replace_part({1200.5: "1.200,5", 5: "5,0"}),
    "a date as text": replace_part({HOURS[1]: "2024-03-01 01:00"}),
    "date and time apart": [
        ["Date", *HEADER],
        *([row[0].date(), row[0].time(), *row[1:]] for row in ROWS),
    ],
    "newest first": [HEADER, *ROWS[::-1]],
}


@pytest.mark.slow
@pytest.mark.parametrize("way", SHEETS)
def test_read_workbook_any_sheet_gives_clean_values(read, way):
    panel = read(save_workbook(Data=SHEETS[way]))
    assert panel.columns == HEADER[1:]
    assert_array_equal(
        [*map(panel.parse_numbers, HEADER[1:3])], [[1200.5, np.nan, 980], [-3, 4.125, 5]]
    )
    assert not panel.find_unparsable_cells("flow").any()
    assert panel.parse_labels("mode").to_list() == ["run", "idle", "run"]
    assert panel.compute_timestamps(np.arange(3)).to_list() == HOURS


def test_format_location_gives_sheet_rows(read):
    assert read(save_workbook(Data=SHEETS["margins"])).format_location(1).endswith(", row 5")


def test_read_workbook_numeric_cells_leave_decimal_mark_open(read):
    book = save_workbook(Data=[["y"], [1.5], ["1,234"], [2.125]])
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        read(book)
    assert_array_equal(read(book, decimal=",").parse_numbers("y"), [1.5, 1.234, 2.125])
    assert_array_equal(read(book, decimal=".").parse_numbers("y"), [1.5, 1234, 2.125])


def test_read_workbook_selects_only_visible_table(read):
    panel = read(save_workbook(Notes=NOTES, Empty=[], Data=CLEAN, Old=CLEAN, hidden=["Old"]))
    assert "only the sheet 'Data'" in panel.warnings[0]


def test_read_workbook_several_tables_require_sheet(read):
    book = save_workbook(East=CLEAN, West=replace_part({980: 7}))
    with pytest.raises(InputError, match="--sheet with one of 'East', 'West'"):
        read(book)
    with pytest.raises(InputError, match="no data in a sheet 'North'"):
        read(book, sheet="North")
    panel = read(book, sheet="west")
    assert panel.parse_numbers("flow")[2] == 7
    assert (
        read(save_workbook(April=CLEAN), read_options=panel.read_options).parse_numbers("flow")[2]
        == 980
    )


def test_read_workbook_bad_file_is_rejected(read, monkeypatch):
    far = io.BytesIO()
    with xlsxwriter.Workbook(far, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("XFD1", 1)
        sheet.write("A2000", 1)
    for content, message in (
        (save_workbook(Data=[]), "is empty"),
        (save_workbook(Data=[HEADER]), "no rows"),
        (save_workbook(Data=CLEAN)[:-200], "damaged"),
        (far.getvalue(), "spans 32,768,000 cells"),
        (b"\xd0\xcf\x11\xe0", "xls workbook"),
    ):
        with pytest.raises(InputError, match=message):
            read(content)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more"):
        read(save_workbook(Data=CLEAN))


def save_columns(columns, merges=(), date_1904=False):
    """Save `columns`, which maps each name to its values and their number format."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        for index, (name, (values, number_format)) in enumerate(columns.items()):
            sheet.write(0, index, name)
            sheet.write_column(1, index, values, book.add_format({"num_format": number_format}))
        for cell_range, value in merges:
            sheet.merge_range(cell_range, value, book.add_format())
    return file.getvalue()


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("number_format", "modulus"), [("hh:mm", 999), ("hh:mm", 24), ("[h]:mm", 24)]
)
def test_read_workbook_times_past_midnight_give_times_of_day(
    read, number_format, modulus, date_1904
):
    hours = range(20, 60)
    times = [hour % modulus / 24 for hour in hours]
    columns = {"time": (times, number_format), "y": (hours, "0")}
    panel = read(save_columns(columns, date_1904=date_1904))
    assert panel.compute_timestamps(np.arange(40)).to_list() == [time(hour % 24) for hour in hours]
    assert_array_equal(panel.parse_numbers("y"), hours)
    later = save_columns({"time": (times[5:8], number_format), "y": (hours[5:8], "0")})
    assert read(later, read_options=panel.read_options).compute_timestamps(
        np.arange(3)
    ).to_list() == [*map(time, (1, 2, 3))]


@pytest.mark.parametrize("number_format", ["hh:mm", "[h]:mm"])
@pytest.mark.parametrize("convention", ["1 to 24", "cumulative"])
def test_read_workbook_date_and_time_past_midnight_give_timestamps(read, number_format, convention):
    hours = np.arange(1, 60)
    days = (hours - 1) // 24 if convention == "1 to 24" else hours // 24
    times = hours / 24 - days * (convention == "1 to 24")
    dates = [date(2024, 3, 1 + day) for day in days]
    columns = {"date": (dates, "yyyy-mm-dd"), "time": (times, number_format), "y": (hours, "0")}
    expected = [datetime(2024, 3, 1 + hour // 24, hour % 24) for hour in hours]
    assert read(save_columns(columns)).compute_timestamps(hours - 1).to_list() == expected


def test_read_workbook_durations_stay_seconds(read):
    columns = {"time": ([0.5, 1, 1.5, 2], "[h]:mm"), "runtime": ([1.25, 0.25, 2, 0.5], "[h]:mm")}
    panel = read(save_columns(columns))
    assert_array_equal(panel.compute_seconds(), [43200, 86400, 129600, 172800])
    assert_array_equal(panel.parse_numbers("runtime"), [108000, 21600, 172800, 43200])


def test_read_workbook_merged_series_cells_apply_to_every_row(read):
    columns = {"site": ([], "@"), "time": (HOURS * 2, "yyyy-mm-dd hh:mm"), "y": (range(6), "0")}
    panel = read(save_columns(columns, [("A2:A4", "East"), ("A5:A7", "West")]), series="site")
    assert panel.series_names == ["East", "West"]
    assert panel.series_offsets.tolist() == [0, 3, 6]
