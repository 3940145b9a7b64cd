"""The batch reader, the stream and the exported Python read every number format alike."""

import csv
import runpy
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton import DataWarning, Forecaster, InputError
from eciton.tables import value_parsing
from eciton.tables.number_formats import parse_number, split_unit

ROW_COUNT = 120
VALUES = (1200 + 300 * np.sin(np.arange(ROW_COUNT) / 5)).round(1)
SWAP_MARKS = str.maketrans(",.", ".,")
FORMATS = {
    "plain": lambda value: f"{value}",
    "comma and unit": lambda value: f"{value} kW".translate(SWAP_MARKS),
    "spaces": lambda value: f"{value:,}".replace(",", " ").translate(SWAP_MARKS),
    "narrow spaces": lambda value: f"{value:,}\u00a0m3/h".replace(",", "\u202f"),
    "dots": lambda value: f"{value:,}".translate(SWAP_MARKS),
    "commas": lambda value: f"{value:,}",
    "apostrophes": lambda value: f"{value:,}".replace(",", "'"),
    "dollars": lambda value: f"${value:,.2f}",
    "euros": lambda value: f"{value:,.2f} €".translate(SWAP_MARKS),
    "percent": lambda value: f"{value}%",
    "degrees": lambda value: f"{value}°C",
    "exponent": lambda value: f"{value:.4e} W".translate(SWAP_MARKS),
    "full width": lambda value: "".join(chr(ord(digit) + 0xFEE0) for digit in f"{value}"),
}
NEGATIVE_FORMATS = {
    "minus sign": lambda value: f"\u2212{value}",
    "trailing minus": lambda value: f"{value}-".translate(SWAP_MARKS),
    "accounting": lambda value: f"(${value:,})",
}


def write_column(path, texts):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("time", "power"), *enumerate(texts)])
    return path


def fit_forecaster(path, **options):
    return Forecaster("power", strategy="fixed", evaluations=1, epochs=2, **options).fit(path)


def stream_values(predictor, texts):
    steps = (predictor.step({"time": row, "power": text}) for row, text in enumerate(texts))
    return [forecasts["power"][0].value for forecasts in steps]


@pytest.fixture(scope="module")
def kilowatts(tmp_path_factory):
    texts = [FORMATS["comma and unit"](value) for value in VALUES]
    return fit_forecaster(
        write_column(tmp_path_factory.mktemp("power") / "power.csv", texts)
    ), texts


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS | NEGATIVE_FORMATS)
def test_number_format_every_reader_matches_plain_numbers(name, tmp_path):
    texts = [(FORMATS | NEGATIVE_FORMATS)[name](value) for value in VALUES]
    path = write_column(tmp_path / "power.csv", texts)
    forecaster = fit_forecaster(path)
    plain = pl.DataFrame(
        {"time": range(ROW_COUNT), "power": VALUES * (1 if name in FORMATS else -1)}
    )
    expected = pytest.approx(forecaster.predict(plain, every_row=True)["power"].to_list(), rel=1e-5)
    assert forecaster.predict(path, every_row=True)["power"].to_list() == expected
    assert stream_values(forecaster.stream(), texts) == expected
    exported = runpy.run_path(forecaster.export("python", tmp_path)[0])["Model"]()
    assert stream_values(exported, texts) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format_value", "options", "text", "expected"),
    [
        (lambda value: f"{value:,.0f}".translate(SWAP_MARKS), {"decimal": ","}, "1.234", 1234),
        (lambda value: f"{value / 1000:.4f}".translate(SWAP_MARKS), {}, "1,234", 1.234),
        (lambda value: f"{value / 1000:.4f}".translate(SWAP_MARKS), {}, "1.234", 1234),
        (lambda value: f"{value:,}", {}, "1,234", 1234),
    ],
)
def test_stream_ambiguous_value_follows_training(tmp_path, format_value, options, text, expected):
    forecaster = fit_forecaster(
        write_column(tmp_path / "power.csv", map(format_value, VALUES)), **options
    )
    assert stream_values(forecaster.stream(), [text]) == stream_values(
        forecaster.stream(), [expected]
    )


@pytest.mark.slow
@pytest.mark.parametrize("text", ["<0,5", "1,4 MW", "offline", "1_000"])
def test_unparsed_value_is_reported_and_missing(kilowatts, text, tmp_path):
    forecaster, texts = kilowatts
    expected = stream_values(forecaster.stream(), [*texts, None, texts[0]])[-1]
    texts, message = [*texts, text, texts[0]], f"'{text}' in 'power' is not a number in kW"
    path = write_column(tmp_path / "later.csv", texts)
    with pytest.warns(DataWarning, match=f"line {ROW_COUNT + 2}: {message}"):
        assert forecaster.predict(path)["power"].item() == pytest.approx(expected, rel=1e-5)
    with pytest.warns(DataWarning, match=message):
        assert stream_values(forecaster.stream(), texts)[-1] == expected
    assert any(message in warning for warning in forecaster.evaluate(path)["notes"])


def test_summary_unparsed_test_value_is_reported(kilowatts, tmp_path):
    texts = [*kilowatts[1], "<0,5", "1200 kW"]
    messages = fit_forecaster(write_column(tmp_path / "power.csv", texts)).summary_["notes"]
    assert any("'<0,5' in 'power' is not a number" in warning for warning in messages)


def test_predict_target_in_new_unit_is_rejected(kilowatts, tmp_path):
    path = write_column(tmp_path / "later.csv", ["1,4 MW"] * 50)
    with pytest.raises(InputError, match="'1,4 MW' in 'power' is not a number in kW"):
        kilowatts[0].predict(path)


def test_unit_absent_in_training_is_reported(tmp_path):
    forecaster, texts = (
        fit_forecaster(write_column(tmp_path / "a.csv", VALUES)),
        [f"{value} kW" for value in VALUES],
    )
    with pytest.warns(DataWarning, match="'power' has the unit 'kW', and had none in training"):
        expected = forecaster.predict(write_column(tmp_path / "b.csv", texts))["power"].item()
    with pytest.warns(DataWarning, match="'power' has the unit 'kW', and had none in training"):
        assert stream_values(forecaster.stream(), texts)[-1] == pytest.approx(expected, rel=1e-5)


def test_stream_other_decimal_mark_is_detected(kilowatts):
    forecasts = stream_values(kilowatts[0].stream(), ["1446.3", "1.234"])
    assert forecasts == stream_values(kilowatts[0].stream(), [1446.3, 1.234])


def test_stream_unit_among_plain_numbers_is_missing(tmp_path):
    forecaster = fit_forecaster(write_column(tmp_path / "a.csv", VALUES))
    with pytest.warns(DataWarning, match="'1.4 MW' in 'power' is not a number, so"):
        forecasts = stream_values(forecaster.stream(), ["1400", "1.4 MW"])
    assert forecasts == stream_values(forecaster.stream(), [1400, None])


def test_stream_missing_markers_are_not_reported(kilowatts):
    with warnings.catch_warnings(action="error"):
        forecasts = stream_values(kilowatts[0].stream(), ["1446,3 kW", "Bad", " ", None, "#N/A"])
    assert forecasts == stream_values(kilowatts[0].stream(), [1446.3, *[np.nan] * 4])


TOKENS = [*"0123,.-+()$%' e\u2212\uff11\u0663_", "000", "234", " kW", "°C", "TRUE", "inf", "\u00a0"]


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from(TOKENS), min_size=1, max_size=6).map("".join), min_size=1))
def test_column_and_value_parsers_any_text_agree(texts):
    column, units = value_parsing.split_units(
        value_parsing.strip_cells(pl.Series(texts)).fill_null("")
    )
    bare_texts, expected_units = zip(*map(split_unit, texts), strict=True)
    assert units.fill_null("").to_list() == list(expected_units)
    for mark in ".,":
        expected = [parse_number(text, mark) for text in bare_texts]
        assert value_parsing.parse_numbers(column, mark).to_list() == expected
