"""Progress output on stderr, shown only if it is a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from eciton.backtesting.state import WindowState
from eciton.search.options import SearchOptions
from eciton.search.state import SearchState


@contextmanager
def display_search_progress(
    options: SearchOptions | None, start_time: float, startup_message: str
) -> Iterator[Callable[[SearchState[Any]], None] | None]:
    """Yield the search's progress callback, or None if stderr is not a terminal.

    `options` provides the total of the progress bar; `start_time` is a `time.monotonic` value.
    """
    if not sys.stderr.isatty():
        yield None
        return
    state: SearchState[Any] = SearchState()

    def update_state(new_state: SearchState[Any]) -> None:
        nonlocal state
        state = new_state

    def render_status() -> RenderableType:
        seconds = time.monotonic() - start_time
        elapsed, grid = f"{seconds:3.0f} s", Table.grid(padding=(0, 2))
        if (fraction := state.final_training_progress) is not None:
            bar = ProgressBar(1, fraction, width=16)
            phase = "final training"
            if state.evaluations:
                phase = f"{state.evaluations:,} evaluated; {phase}"
            if isinstance(state, WindowState):
                phase = f"window {state.window_index + 1:,} of {state.window_count:,}"
            grid.add_row(elapsed, bar, f"{phase}, {fraction:.0%} done")
            return grid
        if state.is_awaiting_workers:
            return f"{elapsed}  Waiting for the cluster's first worker."
        if state.best is None:
            return f"{elapsed}  {startup_message}"
        total = (options.budget_seconds or options.evaluations) if options else None
        completed = seconds if options and options.budget_seconds else state.evaluations
        grid.add_row(
            elapsed,
            ProgressBar(total, completed, width=16),
            f"{state.evaluations:,} evaluated",
            f"best loss {state.best.score:.4g} with {state.best.size:,} weights",
        )
        return grid

    with Live(console=Console(stderr=True), get_renderable=render_status, transient=True):
        yield update_state


def print_run_start(label: str, seed: int) -> None:
    if sys.stderr.isatty():
        print(f"Running {label}, seed {seed}", file=sys.stderr)
