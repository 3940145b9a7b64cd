"""Rate limiting for periodic work, such as saving a checkpoint."""

import time
from collections.abc import Callable


class Throttle:
    def __init__(
        self,
        callback: Callable[[], None],
        min_interval: float,
        max_time_fraction: float,
        initial_delay: float = 0,
    ) -> None:
        """Limit `callback` to `max_time_fraction` of wall time. Durations are in seconds."""
        self._callback, self._min_interval = callback, min_interval
        self._max_time_fraction = max_time_fraction
        self._next_call_time = time.monotonic() + initial_delay

    def __call__(self) -> None:
        if (start := time.monotonic()) >= self._next_call_time:
            self._callback()
            end = time.monotonic()
            interval = max(self._min_interval, (end - start) / self._max_time_fraction)
            self._next_call_time = end + interval
