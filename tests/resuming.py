"""Helpers that interrupt a search, and that extract its results for comparison."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from tests.plant import make_plant_frame


def compute_forecasts(forecaster):
    return forecaster.predict(make_plant_frame(100, seed=1), every_row=True)


def get_untimed_journal(estimator):
    return [entry._replace(seconds=0, elapsed=0) for entry in estimator.run_.journal]


def disable_save_throttling(setattr):
    """Save a checkpoint and an interim model at every opportunity."""
    for name in ("CHECKPOINT", "INTERIM"):
        setattr(f"eciton.runs.writer._{name}_SECONDS", 0)
        setattr(f"eciton.runs.writer._{name}_TIME_FRACTION", 1e9)
    setattr("eciton.forecasting.search._INTERIM_DELAY_SCORING_PASSES", 0)
    setattr("eciton.classification.final_training._INTERIM_DELAY_SECONDS", 0)


def make_interrupter(call_count):
    """Return a progress callback that raises SIGINT on its `call_count`th call."""

    def on_progress(state):
        states.append(state)
        if len(states) == call_count:
            signal.raise_signal(signal.SIGINT)

    states = []
    return on_progress


def fit_until_killed(class_name, options, data, kill_time, signal_number=signal.SIGKILL):
    """Fit in a subprocess that gets the signal after `int(kill_time)` progress callbacks.

    The fractional part of `kill_time` adds a delay, in units of 20 ms.
    """
    job = json.dumps([class_name, options, str(data), kill_time, signal_number])
    process = subprocess.run([sys.executable, "-m", __name__, job], cwd=Path(__file__).parents[1])
    assert process.returncode == -signal_number


if __name__ == "__main__":
    import eciton
    from eciton.forecasting import search
    from eciton.runs import writer

    def on_progress(state):
        if next(countdown, None) == 1:
            threading.Timer(kill_time % 1 / 50, os.kill, (os.getpid(), signal_number)).start()

    class_name, options, data, kill_time, signal_number = json.loads(sys.argv[1])
    countdown = iter(range(int(kill_time), 0, -1))
    writer._CHECKPOINT_SECONDS, writer._CHECKPOINT_TIME_FRACTION = 0, 1e9
    search._INTERIM_DELAY_SCORING_PASSES = 0
    getattr(eciton, class_name)(**options).fit(data, watch=on_progress)
    threading.Event().wait(5)
