"""Write heater.csv: the log of a simulated water heater. No real plant is behind these numbers.

A thermostat drives a burner with a lag. Water takes longer to reach the outlet when less of it
flows, so the outlet temperature depends on the past in a way that is not linear.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ROW_COUNT = 6000


def simulate_heater() -> pl.DataFrame:
    rng = np.random.default_rng(7)
    inlet = 12 + 2 * np.sin(2 * np.pi * np.arange(ROW_COUNT) / 1440)
    flow, valve, tank, outlet = (np.full(ROW_COUNT, start) for start in (8.0, 40.0, 55.0, 55.0))
    demand, setpoint, flame = 8.0, 60.0, 0.4
    for t in range(1, ROW_COUNT):
        demand = rng.uniform(3, 16) if rng.random() < 0.05 else demand
        setpoint = rng.uniform(45, 70) if rng.random() < 0.02 else setpoint
        flow[t] = flow[t - 1] + 0.5 * (demand - flow[t - 1])
        valve[t] = np.clip(45 + 6 * (setpoint - outlet[t - 1]) + rng.normal(0, 6), 0, 100)
        flame += 0.4 * ((valve[t - 1] / 100) ** 1.5 - flame)
        tank[t] = tank[t - 1] + 5 * flame - flow[t - 1] / 250 * (tank[t - 1] - inlet[t])
        delayed_tank = tank[max(t - round(20 / flow[t]), 0)]
        outlet[t] = outlet[t - 1] + 0.6 * (delayed_tank - outlet[t - 1])

    def add_sensor_noise(values: np.ndarray, noise_std: float) -> np.ndarray:
        return (values + rng.normal(0, noise_std, ROW_COUNT)).round(2)

    start = datetime(2026, 3, 2)
    return pl.DataFrame(
        {
            "time": [start + timedelta(minutes=t) for t in range(ROW_COUNT)],
            "inlet_temp": add_sensor_noise(inlet, 0.05),
            "flow": add_sensor_noise(flow, 0.1),
            "gas_valve": valve.round(1),
            "outlet_temp": add_sensor_noise(outlet, 0.05),
        }
    )


if __name__ == "__main__":
    simulate_heater().write_csv(
        Path(__file__).with_name("heater.csv"), datetime_format="%Y-%m-%d %H:%M"
    )
