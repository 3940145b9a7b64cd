"""Five public sensor logs, each split into training, validation and test files."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

# A CSV file's lines, starting with its header.
type Lines = list[bytes]


class SensorLog(NamedTuple):
    label: str
    target: str
    timestamp_column: str | None
    # Relative to the data directory. The file may also be gzipped.
    path_pattern: str
    # For each split, the keys that fill `path_pattern`. Without keys, one file is split by rows.
    split_keys: tuple = ()


class SplitFiles(NamedTuple):
    training: list[Path]
    validation: list[Path]
    test: list[Path]


_BURNERS = range(8), [8, 9], [10, 11]
_FLIGHTS = range(1, 9), [9, 10], [11, 12]
_TURBINE_SEGMENTS = (
    [f"2013-2016_{number}" for number in (10, 11, 14, 15, 22, 23)],
    ["2013-2016_24", "2013-2016_28"],
    ["2017-2020_3", "2017-2020_10"],
)
SENSOR_LOGS = {
    "coal": SensorLog("Coal", "Main_Flm_Int", None, "coal/burner_{}.csv", _BURNERS),
    "flight": SensorLog("Flight", "Pitch", None, "flight/c172_file_{}.csv", _FLIGHTS),
    "wind": SensorLog(
        "Wind", "P_avg", "Date_time", "wind/turbine_R80711_{}.csv", _TURBINE_SEGMENTS
    ),
    "etth1": SensorLog("ETTh1", "OT", "date", "tables/ETTh1.csv"),
    "pm25": SensorLog("PM2.5", "pm2.5", None, "tables/beijing_pm25.csv"),
}


@contextmanager
def open_splits(log: SensorLog, data_directory: Path, dev: bool = False) -> Iterator[SplitFiles]:
    """Write the splits of `log` as temporary, uncompressed CSV files.

    With `dev`, the test rows are omitted: the validation rows become the test split, and the end of
    the training rows becomes the validation split.
    """

    def read_lines(key: object = None) -> Lines:
        path = data_directory / log.path_pattern.format(key)
        gzipped = path.with_suffix(".csv.gz")
        content = gzip.decompress(gzipped.read_bytes()) if gzipped.exists() else path.read_bytes()
        return content.splitlines()

    splits = [[*map(read_lines, keys)] for keys in log.split_keys]
    splits = splits or _split_rows(read_lines(), 0.7, 0.85)
    if dev:
        training, validation, _ = splits
        if log.split_keys:
            splits = [training[:-2], training[-2:], validation]
        else:
            splits = [*_split_rows(training[0], 0.8), validation]
    with TemporaryDirectory() as directory:
        files = SplitFiles([], [], [])
        for role, tables, paths in zip(SplitFiles._fields, splits, files, strict=True):
            for index, lines in enumerate(tables):
                paths.append(Path(directory, f"{role}-{index}.csv"))
                paths[-1].write_bytes(b"\n".join(lines) + b"\n")
        yield files


def _split_rows(lines: Lines, *fractions: float) -> list[list[Lines]]:
    """Split one table at `fractions` of its rows, into splits of one table each."""
    header, *rows = lines
    boundaries = [int(fraction * len(rows)) for fraction in fractions]
    ranges = zip([0, *boundaries], [*boundaries, None], strict=True)
    return [[[header, *rows[start:stop]]] for start, stop in ranges]
