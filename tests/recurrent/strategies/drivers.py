"""Helpers that drive a recurrent strategy with fake scores instead of training."""

import hashlib
from functools import partial

import numpy as np

from eciton.forecasting.options import ForecastOptions
from eciton.recurrent.genome import NetworkShape
from eciton.search.strategy import Outcome
from tests import drivers

SMALL_NEAT = "neat:population=12,species=3,add_node=0.4,add_edge=0.5"
VARIANTS = [
    "auto",
    "ants",
    "ants:species=standard,deposit=constant",
    "ants:species=social,jumping=false,deposit=multiplicative,credit=even",
    "cants",
    "cants:time=continuous,cluster_radius=0.2",
    "cants:primitives=true,ants=2,levels=1",
    "cants-bp-free",
    "cants-bp-free:outputs=least-squares,time=continuous",
    "colonies:colonies=3,exchange_every=2",
    "colonies:colonies=3,exchange_every=2,exchange=swarm",
    "examm",
    "examm:islands=3,island_size=3,repopulation=random-parents,repopulate_every=15",
    SMALL_NEAT,
    "fixed",
    "random",
]


def create_strategy(variant, shape=NetworkShape(6, 2, 2), seed=0):  # noqa: B008
    name, settings = drivers.parse_variant(variant)
    options = ForecastOptions(target="y", strategy=name, settings=settings, seed=seed)
    return options.create_strategy(shape)


def make_fake_outcome(genome, score=None):
    """Return an outcome with modified weights. The default `score` is a hash of `genome`."""
    score = 0.5 + genome.compute_digest()[0] / 256 if score is None else score
    trained = genome.with_live_weights(0.9 * genome.get_live_weights() + np.float32(0.01))
    sketch = np.frombuffer(genome.compute_digest(), np.uint8) / np.float32(2000)
    return Outcome(trained, score, genome.weight_count, training_score=score, sketch=sketch)


Driver = partial(drivers.Driver, evaluator=make_fake_outcome)


def hash_genomes(genomes):
    return hashlib.sha256(b"".join(genome.compute_digest() for genome in genomes)).hexdigest()
