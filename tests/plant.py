"""A small simulated process log whose target can be forecast from its inputs."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

QUICK_SEARCH_OPTIONS = {"evaluations": 3, "workers": 1, "epochs": 20}


def make_plant_frame(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    valve, noise = rng.normal(size=(2, rows))
    heat = np.zeros(rows)
    for t in range(2, rows):
        heat[t] = 0.7 * heat[t - 1] + abs(valve[t - 2]) + 0.05 * noise[t]
    return pl.DataFrame(
        {
            "time": [datetime(2026, 1, 1) + timedelta(hours=t) for t in range(rows)],
            "valve": valve.round(3),
            "heat": (300 + 20 * heat).round(3),
            "mode": rng.choice(["auto", "manual"], rows),
        }
    )
