"""The progress of a backtest after its search."""

from dataclasses import dataclass
from typing import Any

from eciton.search.state import SearchState


@dataclass
class WindowState(SearchState[Any]):
    """`final_training_progress` is the completed fraction of all windows."""

    window_index: int = 0
    window_count: int = 1
    discarded_refit_count: int = 0
