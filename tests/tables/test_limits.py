import gzip
import io
import tracemalloc

import polars as pl
import pytest

from eciton.errors import InputError
from eciton.tables.formats import limits

MEGABYTE = 1_000_000


def compress_repeated(pattern, megabytes):
    """Return a gzip file with a header member and one member for each megabyte."""
    member = gzip.compress(pattern * (MEGABYTE // len(pattern)))
    return gzip.compress(b"a,b\n") + member * megabytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (b"\0", "it has NUL bytes"),
        (b"1,", "line 2 is longer than the limit"),
        (b"\n", "more than the limit of 50,000,000 rows"),
        (b"\r", "more than the limit of 50,000,000 rows"),
        (b"1,2\n", "more than the limit of 50,000,000 rows"),
        (b"1," * 49 + b"2\n", "decompresses to more than the limit of 250,000,000 bytes"),
    ],
    ids=["zeros", "one line", "newlines", "carriage returns", "short rows", "long rows"],
)
def test_read_panel_gzip_bomb_is_rejected_in_bounded_memory(read, monkeypatch, pattern, message):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 250 * MEGABYTE)
    content = compress_repeated(pattern, 5000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 150 * MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("buffered_bytes", [0, 100 * MEGABYTE])
def test_decompress_gzip_several_members_returns_all(monkeypatch, buffered_bytes):
    monkeypatch.setattr(limits, "_MAX_BUFFERED_BYTES", buffered_bytes)
    content = compress_repeated(b"1,2\n", 9)
    assert limits.decompress_gzip(content, "plant.gz", ()) == gzip.decompress(content)


@pytest.mark.parametrize(("width", "line"), [(5000, "1,1\n"), (1, "\n")])
def test_read_panel_mostly_padding_is_rejected(read, width, line):
    header = ",".join(f"c{index}x" for index in range(width)) + "\n"
    full_row = ",".join("1" * width) + "\n"
    with pytest.raises(InputError, match="Padding them exceeds the limit"):
        read(header + full_row * 3 + line * (30_000_000 // width) + full_row)


def test_read_panel_parquet_with_too_many_cells_is_rejected(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 1999)
    content = io.BytesIO()
    pl.DataFrame({"a": range(1000), "b": 0}).write_parquet(content)
    with pytest.raises(InputError, match="1,000 rows of 2 columns, and the limit is 1,999"):
        read(content.getvalue())
