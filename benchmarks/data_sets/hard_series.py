"""Simulated series on which a network can lose to a baseline model.

Each `simulate_` function takes a random generator and a row count, and returns columns by name.
The target column is `y`.
"""

import numpy as np


def _delay_values(values, lag):
    return np.pad(values, (lag, 0))[:-lag]


def _apply_autoregression(shocks, *weights):
    values = np.zeros(len(shocks) + len(weights))
    for row, shock in enumerate(shocks):
        values[row + len(weights)] = shock + values[row : row + len(weights)][::-1] @ weights
    return values[len(weights) :]


def simulate_walk(rng, row_count):
    noise = {f"noise {index}": rng.normal(size=row_count) for index in range(20)}
    return {"y": rng.normal(size=row_count).cumsum(), **noise}


def simulate_walks(rng, row_count):
    return {name: rng.normal(size=row_count).cumsum() for name in "yabcdefghij"}


def simulate_white_noise(rng, row_count):
    return {name: rng.normal(size=row_count) for name in "yabcd"}


def simulate_trend(rng, row_count):
    return {
        "y": 0.2 * np.arange(row_count) + _apply_autoregression(rng.normal(size=row_count), 0.6)
    }


def simulate_growing_season(rng, row_count):
    season = 1 + 0.2 * np.resize(rng.normal(size=12), row_count)
    level = np.exp(np.cumsum(rng.normal(0.01, 0.015, row_count)))
    return {"y": 100 * level * season * rng.normal(1, 0.02, row_count)}


def simulate_weekly(rng, row_count):
    level = rng.normal(0, 0.2, row_count).cumsum()
    return {"y": level + np.resize(rng.normal(0, 2, 7), row_count) + rng.normal(size=row_count)}


def simulate_tones(rng, row_count):
    waves = sum(np.sin(np.arange(row_count) / period) for period in rng.uniform(1, 9, 3))
    return {"y": waves + rng.normal(0, 0.01, row_count)}


def simulate_spikes(rng, row_count):
    bursts = (rng.random(row_count) < 0.005) * rng.normal(0, 30, row_count)
    return {"y": _apply_autoregression(rng.normal(size=row_count), 0.95) + bursts}


def simulate_dead_time(rng, row_count):
    valve = np.repeat(rng.uniform(-2, 2, row_count // 10), 10)
    heat = np.tanh(_delay_values(valve, 18)) + rng.normal(0, 0.1, row_count)
    return simulate_walk(rng, row_count) | {"y": _apply_autoregression(heat, 0.8), "valve": valve}


def simulate_failing_sensors(rng, row_count):
    drive = _apply_autoregression(rng.normal(size=row_count), 0.9)
    stuck, missing = (drive + rng.normal(0, 0.5, row_count) for _ in range(2))
    stuck[-row_count // 10 :] = stuck[-row_count // 10]
    missing[-row_count // 12 :] = np.nan
    heat = 0.3 * _delay_values(drive, 2) + rng.normal(size=row_count)
    return {"y": _apply_autoregression(heat, 0.7), "stuck": stuck, "missing": missing}


def simulate_chaos(rng, row_count):
    """The Mackey-Glass equation."""
    values = list(rng.uniform(0.9, 1.3, 18))
    for _ in range(row_count - 18):
        values.append(0.9 * values[-1] + 0.2 * values[-18] / (1 + values[-18] ** 10))
    return {"y": values + rng.normal(0, 0.005, row_count)}
