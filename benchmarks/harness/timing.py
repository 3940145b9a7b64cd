"""Wall-clock timing, of functions and of the `eciton` command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def measure_seconds(function: Callable[..., object], /, *arguments, **keywords) -> float:
    """Return the wall-clock time of one call of `function`."""
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def build_command(*arguments: object) -> list[str]:
    """Return the argument vector that runs this environment's `eciton` with `arguments`."""
    return [str(Path(sys.executable).with_name("eciton")), *map(str, arguments)]


def run_eciton(*arguments: object, **environment_variables: str) -> bytes:
    """Run `eciton` and return its standard output. Raise if its exit status is not 0."""
    return subprocess.check_output(
        build_command(*arguments), env=os.environ | environment_variables
    )


def time_eciton(*arguments: object, **environment_variables: str) -> float:
    """Return the wall-clock seconds of an `eciton` command, including Python's start-up."""
    return measure_seconds(run_eciton, *arguments, **environment_variables)
