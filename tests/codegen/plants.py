"""Process data with gaps and invalid values, and untrained models that use every feature."""

import csv
import datetime as dt
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.intervals.calibration import FittedFold, calibrate_model
from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.cells import CELL_CODES, CELLS, HAS_SECOND_PORT, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome
from eciton.tables.panel import read_panel
from eciton.timeseries.model import ForecastModel

ROW_COUNT = 420
ABSENT_ROWS = {40, *range(90, 93), *range(150, 166), *range(220, 237), *range(300, 340)}
DST_START = dt.datetime(2026, 3, 29, 1, tzinfo=dt.UTC)


def format_time_with_offset(row):
    time = DST_START + dt.timedelta(hours=row - 120)
    return time.astimezone(dt.timezone(dt.timedelta(hours=1 + (time >= DST_START)))).isoformat()


TIME_FORMATTERS = {
    "offsets": format_time_with_offset,
    "local days": lambda row: f"{np.datetime64(18262 + row, 'D')}T00:00+0{1 + row // 90 % 2}:00",
    "months": lambda row: f"{1980 + row // 12}-{1 + row % 12:02}",
    "weekdays": lambda row: str(np.busday_offset("2024-01-01", row)),
    "times of day": lambda row: f"{row // 6 % 24:02}:{row % 6 * 10:02}:00",
    "numbers": lambda row: 8.5e9 + row / 2,
}
COLUMN_NAMES = "heat", "level", "valve", "price", "mode", "shift"
LABELS = "auto", "manual", "off"


@dataclass
class Case:
    model: ForecastModel
    path: Path

    def read_series(self):
        rows_by_series = {}
        with self.path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                rows_by_series.setdefault(row.get("unique_id"), []).append(row)
        return list(rows_by_series.values())

    def assert_matched_by(self, actual):
        """`actual` is ordered by row, step, target, and then forecast, lo, hi and quantiles."""
        panel = read_panel([self.path], self.model.read_options)
        targets = self.model.encoding.targets
        table, _ = self.model.compute_forecasts(panel, every_row=True)
        column_count = 3 + len(self.model.quantiles)
        expected = table[:, -column_count * len(targets) :].to_numpy()
        expected = expected.reshape(panel.series_offsets[-1], -1, column_count)
        errors = np.abs(np.reshape(actual, expected.shape) - expected)
        for index, target in enumerate(targets):
            for start, stop in zip(panel.series_offsets, panel.series_offsets[1:], strict=False):
                std = np.nanstd(panel.parse_numbers(target)[start:stop])
                assert errors[start:stop, index :: len(targets)].max() < 1e-4 * std


def write_plant_csv(path, time_format, scales=(1,), names=COLUMN_NAMES, labels=LABELS, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for scale in scales:
        for row in sorted(set(range(ROW_COUNT)) - ABSENT_ROWS):
            wave = np.sin(row / 2) + rng.normal(0, 0.3, 4)
            numbers = [scale * (5 + wave[0]), 1e6 + scale * wave[1] / 50, wave[2], wave[3]]
            cells = [*numbers, *(labels[index] for index in rng.integers(len(labels), size=2))]
            for index in np.flatnonzero(rng.random(len(cells)) < (0.6 if row < 2 else 0.06)):
                cells[index] = rng.choice(["", "Bad", "-77.7", "NaN"])
            if 370 < row < 395 and row != 390:
                cells[0] = 5 * scale  # a stuck sensor
            if row % 50 == 20:
                cells[2] = -9999
            if row > 400 and row % 5 == 0:
                cells[4] = "never seen"
            rows.append({"time": TIME_FORMATTERS[time_format](row)} if time_format else {})
            rows[-1] |= {"unique_id": f"plant {scale}"} if len(scales) > 1 else {}
            rows[-1] |= dict(zip(names, cells, strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def build_all_cells_genome(shape, copies=2, input_nodes=None):
    """Use every cell type, with cycles, long and fractional skips and second ports."""
    rng = np.random.default_rng(1)
    cells = [
        *rng.permutation(len(CELLS) * copies) % len(CELLS),
        *[CELL_CODES["linear"]] * shape.output_count,
    ]
    node_count = shape.input_count + len(cells)
    hidden = np.arange(len(CELLS) * copies) + shape.input_count
    input_nodes = range(shape.input_count) if input_nodes is None else input_nodes
    pairs = [(source, rng.choice(hidden)) for source in input_nodes]
    pairs += [(rng.choice(input_nodes), node) for node in range(shape.input_count, node_count)]
    pairs += [(node, rng.integers(hidden[-1] + 1, node_count)) for node in hidden]
    pairs += [(rng.integers(shape.input_count, node_count), node) for node in np.repeat(hidden, 2)]
    sources, targets = np.transpose(pairs)
    skips = rng.choice([0, 0, 0, 0.3, 1, 2.75, 21], len(pairs)) + (sources >= targets)
    has_second_port = HAS_SECOND_PORT[np.array(cells)[targets - shape.input_count]]
    parameters = rng.uniform(-0.6, 0.6, (len(cells), MAX_CELL_PARAMETERS))
    weights = rng.uniform(0.15, 0.4, len(pairs)) * rng.choice([-1, 1], len(pairs))
    second_port = has_second_port & (np.cumsum(has_second_port) % 2 == 0)
    return Genome.from_arrays(
        shape, cells, parameters, sources, targets, skips, weights, second_port
    )


def create_untrained_case(
    path, build_genome=build_all_cells_genome, is_calibrated=True, **overrides
):
    options = ForecastOptions.parse_values({"missing": ["-77.7"]} | overrides)
    dataset = PreparedDataset.from_options(options, [path], [], [])
    encoding = dataset.encoding
    if is_calibrated:
        fold = FittedFold(encoding, build_genome(encoding.shape), dataset.validation)
        return Case(calibrate_model([fold], options, 1, dataset.training.warm_up_rows), path)
    model = ForecastModel(
        read_options=dataset.read_options,
        encoding=encoding,
        genome=build_genome(encoding.shape),
        interval_half_widths=np.linspace(1, 2, encoding.shape.output_count, dtype=np.float32),
        reference_volatility={encoding.targets[0]: 0.4},
    )
    return Case(model, path)
