"""Seeded random graphs and series for the kernel's tests."""

import numpy as np

from eciton.recurrent.cells import CELL_CODES, CELLS, HAS_SECOND_PORT, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape


def sample_genome(rng, cell=None):
    """Return a genome with a self-loop, a backward edge, a long skip and two dead nodes."""
    inputs, hidden, outputs = rng.integers(1, 5), rng.integers(4, 9), rng.integers(1, 4)
    nodes = inputs + hidden + outputs
    first, second = np.sort(rng.permutation(hidden)[:2]).tolist()
    unreachable, dead_end = (
        rng.permutation(sorted(set(range(hidden)) - {first, second}))[:2] + inputs
    )
    first, second = first + inputs, second + inputs
    edges = [
        (0, first, 0),
        (first, second, 0),
        (second, nodes - 1, 0),
        (first, first, 1),
        (second, first, rng.integers(1, 4)),
        (rng.choice([0, first]), second, rng.integers(17, 40)),
        (unreachable, nodes - 1, 0),
        (0, dead_end, 0),
    ]
    for _ in range(rng.integers(0, 20)):
        source, target = rng.integers(nodes), rng.integers(inputs, nodes)
        skip = rng.choice([0, 0, 0, 1, 2, 5, 16]) + (source >= target) + rng.choice([0, 0, 0.3])
        if target != unreachable and source != dead_end:
            edges.append((source, target, skip))
    sources, targets, skips = np.transpose(edges)
    cells = np.append(rng.integers(len(CELLS), size=hidden), [CELL_CODES["linear"]] * outputs)
    if cell:
        cells[:hidden] = CELL_CODES[cell]
    # Loops through non-saturating cells must not diverge, or float32 and float64 would disagree.
    non_saturating = {CELL_CODES[name] for name in ("product", "linear", "total", "gated")}
    scale = 0.3 if non_saturating & set(cells[:hidden]) else 0.6
    has_second_port = HAS_SECOND_PORT[cells[targets.astype(int) - inputs]]
    return Genome.from_arrays(
        NetworkShape(int(inputs), int(outputs)),
        cells,
        rng.uniform(-scale, scale, (len(cells), MAX_CELL_PARAMETERS)),
        sources,
        targets,
        skips,
        rng.uniform(-scale, scale, len(edges)),
        has_second_port & (rng.random(len(edges)) < 0.5),
    )


def sample_series(rng, genome, lengths):
    """Return an (inputs, targets) pair for each length, with a fifth of the targets missing."""
    series = []
    for length in lengths:
        targets = rng.standard_normal((genome.outputs, length), np.float32)
        targets[rng.random(targets.shape) < 0.2] = np.nan
        series.append((rng.standard_normal((genome.inputs, length), np.float32), targets))
    return series


def concatenate_series(series):
    """Return inputs, targets, starts and stops, as the kernel takes them."""
    inputs, targets = (np.hstack(arrays) for arrays in zip(*series, strict=True))
    bounds = np.cumsum([0, *(pair[0].shape[1] for pair in series)])
    return inputs, targets, bounds[:-1], bounds[1:]
