import pytest

from eciton.tables.column_roles import ColumnRoles
from eciton.tables.panel import read_panel
from eciton.tables.read_options import ReadOptions


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Save each text or bytes as plant.csv, plant2.csv and so on, and read them as one panel."""
    directory = tmp_path_factory.mktemp("tables")

    def save_and_read(*contents, read_options=None, targets=(), **options):
        paths = [directory / f"plant{i + 1 if i else ''}.csv" for i in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_panel(paths, read_options or ReadOptions(**options), ColumnRoles(targets))

    return save_and_read
