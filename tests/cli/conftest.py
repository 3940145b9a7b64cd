import sys

import pytest

from eciton.cli.main import main
from tests.plant import make_plant_frame


@pytest.fixture
def run_cli(monkeypatch, capfd, tmp_path):
    """Run a command in a directory that has plant.csv; return (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    make_plant_frame().write_csv("plant.csv")

    def run_command(line, *arguments):
        monkeypatch.setattr(sys, "argv", ["eciton", *line.split(), *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capfd.readouterr()

    return run_command
