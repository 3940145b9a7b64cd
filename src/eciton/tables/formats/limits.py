"""Size limits of one file, checked before the memory is allocated."""

import gzip
import io
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import numpy as np

from eciton.errors import InputError

MAX_DECOMPRESSED_BYTES = 2_000_000_000
MAX_LINE_BYTES = 1_000_000
MAX_ROWS = 50_000_000
MAX_CELLS = 500_000_000
MAX_PADDING_CELLS = 20_000_000
_CHUNK_BYTES = 4 * MAX_LINE_BYTES  # exceeds the longest valid line in UTF-16 too
_COUNT_BLOCK_BYTES = 2**18
_MAX_BUFFERED_BYTES = 100_000_000


def decompress_gzip(data: bytes, source_name: str, binary_signatures: tuple[bytes, ...]) -> bytes:
    """Decompress all members of `data`, or raise `InputError` at the first exceeded limit.

    The gzip trailer holds the size of one member modulo 2**32, so the output is counted instead.
    Output beyond `_MAX_BUFFERED_BYTES` is validated first and decompressed again afterwards.
    Content that starts with one of `binary_signatures` is exempt from the limits on lines.
    """
    chunks: list[bytes] = []
    byte_count = line_count = 0
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        prefix = stream.read(1000)
        stream.seek(0)
        is_text = not prefix.startswith(binary_signatures)
        if is_text and b"\0" in prefix and not prefix.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise create_binary_content_error(source_name)
        while chunk := stream.read(_CHUNK_BYTES):
            byte_count += len(chunk)
            if byte_count > MAX_DECOMPRESSED_BYTES:
                raise InputError(
                    f"{source_name} decompresses to more than the limit of "
                    f"{MAX_DECOMPRESSED_BYTES:,} bytes. Split it, or remove the rows and columns "
                    "that are not needed."
                )
            if is_text:
                break_count = _count_byte(chunk, "\n") or _count_byte(chunk, "\r")
                if not break_count and len(chunk) == _CHUNK_BYTES:
                    raise _create_long_line_error(source_name, line_count + 1)
                line_count += break_count
                check_cell_count(line_count, 1, source_name)
            if byte_count <= _MAX_BUFFERED_BYTES:
                chunks.append(chunk)
        if byte_count <= _MAX_BUFFERED_BYTES:
            return b"".join(chunks)
        chunks.clear()
        stream.seek(0)
        return stream.read(byte_count)


def check_line_lengths(data: bytes, source_name: str) -> None:
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        end = data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if end < 0:
            raise _create_long_line_error(source_name, data.count(b"\n", 0, start) + 1)
        start = end + 1


def check_cell_count(row_count: int, column_count: int, source_name: str) -> None:
    if row_count > MAX_ROWS:
        raise InputError(
            f"{source_name} has more than the limit of {MAX_ROWS:,} rows. Split it, or aggregate "
            "it to a longer step."
        )
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{source_name} has {row_count:,} rows of {column_count:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Remove the rows and columns that are not needed."
        )


def check_text_size(data: bytes, column_count: int, source_name: str) -> None:
    """Reject text with too many cells, counting those that pad short lines to `column_count`."""
    if len(data) * column_count <= MAX_PADDING_CELLS:
        return
    line_count = _count_byte(data, "\n")
    check_cell_count(line_count, column_count, source_name)
    # A cell that is present in the text takes at least one byte, its separator.
    if line_count * column_count - 2 * len(data) > MAX_PADDING_CELLS:
        raise InputError(
            f"{source_name} has {line_count:,} lines, most of them blank or far shorter than the "
            f"header. Padding them exceeds the limit of {MAX_PADDING_CELLS:,} cells. Remove those "
            "lines, or the unused columns."
        )


def create_binary_content_error(source_name: str) -> InputError:
    return InputError(
        f"{source_name} is not a text table: it has NUL bytes or an unknown encoding. "
        "Save it as CSV in UTF-8, or as Parquet."
    )


def _count_byte(data: bytes, character: str) -> int:
    """Count with NumPy, which is several times as fast as `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    return sum(
        int(np.count_nonzero(codes[start : start + _COUNT_BLOCK_BYTES] == ord(character)))
        for start in range(0, len(codes), _COUNT_BLOCK_BYTES)
    )


def _create_long_line_error(source_name: str, line_number: int) -> InputError:
    return InputError(
        f"{source_name}, line {line_number} is longer than the limit of {MAX_LINE_BYTES:,} bytes. "
        "Save the table as text with one line for each timestamp."
    )
