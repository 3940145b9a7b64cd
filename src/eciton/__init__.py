"""Eciton finds small neural networks for your data."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from eciton.errors import ClusterError, DataWarning, InputError, SearchFailedError, StorageError

if TYPE_CHECKING:
    from eciton.api.classifier import ImageClassifier
    from eciton.api.comparison import compare
    from eciton.api.forecaster import Forecaster
    from eciton.api.loading import load
    from eciton.api.maximize import maximize
    from eciton.api.resuming import resume
    from eciton.api.strategy_catalog import strategies
    from eciton.convolutional.chromosome import decode

__all__ = [
    "ClusterError",
    "DataWarning",
    "Forecaster",
    "ImageClassifier",
    "InputError",
    "SearchFailedError",
    "StorageError",
    "compare",
    "decode",
    "load",
    "maximize",
    "resume",
    "strategies",
]

# By default, PyTorch's OpenMP threads spin-wait so long that one other busy process makes
# training ten times as slow. The variable is read when PyTorch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

# Imported on first use, so that `eciton --help` does not wait for Numba, Polars or PyTorch.
_LAZY_MODULES = {
    "Forecaster": "api.forecaster",
    "ImageClassifier": "api.classifier",
    "compare": "api.comparison",
    "decode": "convolutional.chromosome",
    "load": "api.loading",
    "maximize": "api.maximize",
    "resume": "api.resuming",
    "strategies": "api.strategy_catalog",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'eciton' has no attribute {name!r}")
    return getattr(import_module(f"eciton.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
