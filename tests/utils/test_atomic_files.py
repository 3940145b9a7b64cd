import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from eciton.utils.atomic_files import open_atomically, write_atomically

STORED_DIRECTORY = Path(__file__).parents[1] / "stored/format-2"
RUN_PATH, DATA_PATH = STORED_DIRECTORY / "run", STORED_DIRECTORY / "data.csv"


def test_open_atomically_failed_write_keeps_previous_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("previous")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as file:  # noqa: PT012
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(entry, entry.read_text()) for entry in tmp_path.iterdir()] == [(path, "previous")]


def test_write_atomically_keeps_permissions_and_symbolic_links(tmp_path):
    path, link = tmp_path / "private.csv", tmp_path / "latest.csv"
    path.touch(0o600)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_write_atomically_pipe_is_written_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"rows")
        assert reader.read() == b"rows"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "name", "previous_files"),
    [
        (["predict", RUN_PATH, DATA_PATH, "--every-row"], "out.csv", ["out.csv"]),
        (["report", RUN_PATH], "out.html", ["out.html"]),
        (["export", RUN_PATH, "--format", "python"], ".", []),
    ],
)
def test_command_full_disk_leaves_directory_unchanged(tmp_path, arguments, name, previous_files):
    command = [sys.executable, "-c", "from eciton.cli.main import main; main()", *arguments]
    directory = tmp_path / "outputs"
    directory.mkdir()
    # The first run fills the kernel's cache, which the limit on file size would also stop.
    subprocess.run([*command, "--out", tmp_path / name], check=True, capture_output=True)
    for previous in previous_files:
        (directory / previous).write_text("previous")
    process = subprocess.run(
        [*command, "--out", directory / name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2
    assert "File too large" in process.stderr
    assert str(directory) in process.stderr
    contents = {path.name: path.read_text() for path in directory.iterdir()}
    assert contents == dict.fromkeys(previous_files, "previous")
