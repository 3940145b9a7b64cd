"""The rows that a refit trains on, encoded with ranges that are fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from eciton.forecasting.refits.row_hashes import hash_rows, keep_smallest_hashes
from eciton.timeseries.encoded_split import EncodedSplit
from eciton.timeseries.features.encoding import Encoding
from eciton.timeseries.features.encoding_ranges import fit_encoding_ranges
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import BoolArray, Int64Array


@dataclass(frozen=True)
class TrainingData:
    encoding: Encoding
    splits: Sequence[EncodedSplit]

    @classmethod
    def from_splits(
        cls, encoding: Encoding, splits: Sequence[Split], input_mask: BoolArray | None = None
    ) -> Self:
        """Keep the scaling of `encoding`, so that trained weights stay valid.

        Only the features in `input_mask` (None for all) are read.
        """
        encoding = fit_encoding_ranges(encoding, splits, input_mask)
        encoded = [
            EncodedSplit.from_split(encoding, split, encoding.encode_inputs(split, input_mask))
            for split in splits
        ]
        return cls(encoding, encoded)

    @property
    def origin_count(self) -> int:
        return sum(len(encoded.split.origins) for encoded in self.splits)

    @property
    def row_count(self) -> int:
        return sum(int(encoded.split.panel_row_mask.sum()) for encoded in self.splits)

    @cached_property
    def row_hashes(self) -> Int64Array:
        target = self.encoding.targets[0]
        return keep_smallest_hashes(hash_rows(encoded.split, target) for encoded in self.splits)

    @property
    def min_history_rows(self) -> int:
        """The rows after which the inputs of a segment no longer depend on its start."""
        return max(self.splits[0].warm_up_rows, self.encoding.max_season_feature_period)
