"""Compile the kernel, or load it from the cache, before the timed part of a search."""

import numpy as np

from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.error_tracking import track_errors
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.running import run_network
from eciton.recurrent.kernel.training import TrainerConfig, train_genome


def warm_up_kernel() -> None:
    genome = Genome.from_linear_model(NetworkShape(1), 0, [0], [0], [0], [0])
    row, start, stop = np.zeros((1, 1), np.float32), np.array([0]), np.array([1])
    lanes = pack_lanes(row, row, start, stop, 4)
    train_genome(genome, lanes, lanes, TrainerConfig(1, 0, 0, 1))
    run_network(genome, row, start, stop, start)
    track_errors(np.ones((7, 1)), np.ones(1, np.bool_), 1.0, 0.0)
