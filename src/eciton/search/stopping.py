"""Defer Ctrl-C and SIGTERM until the search reaches a point from which it can resume."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from eciton.search.state import SearchState

# `timeout` and some launchers forward a signal that the process has already received.
_SIGNAL_DEBOUNCE_SECONDS = 1.0
_DEFAULT_HANDLERS = signal.default_int_handler, signal.SIG_DFL


@contextmanager
def defer_stop_signals(search_state: SearchState[Any]) -> Iterator[None]:
    """Set `search_state.interrupted` on the first signal; raise KeyboardInterrupt on a later one.

    The first signal raises too if there is no result yet. A signal that would have terminated the
    process is raised again on exit. Handlers that the calling program installed are not replaced.
    """
    receipt_times: dict[int, float] = {}

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        elapsed = time.monotonic() - receipt_times.setdefault(signal_number, time.monotonic())
        search_state.interrupted = True
        has_result = search_state.best is not None
        is_training = search_state.final_training_progress is not None
        if elapsed > _SIGNAL_DEBOUNCE_SECONDS or not (has_result or is_training):
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread and signal.getsignal(signal_number) in _DEFAULT_HANDLERS
    }
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
            if signal_number in receipt_times and handler is signal.SIG_DFL:
                signal.raise_signal(signal_number)
