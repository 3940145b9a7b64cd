"""The design of a model: what is needed to train it again on other rows."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from eciton.forecasting.refits.row_hashes import hash_rows, keep_smallest_hashes
from eciton.forecasting.refits.training_data import TrainingData
from eciton.recurrent.genome import Genome
from eciton.recurrent.merging import merge_genomes
from eciton.recurrent.problem import AnyGenome, FittingMethod
from eciton.timeseries.timeline import Split
from eciton.utils.arrays import Int64Array


class ModelDesign(BaseModel, frozen=True):
    """A model is the mean of its `members`, which hold their current weights."""

    members: list[AnyGenome]
    fitting_method: FittingMethod  # "none" for weights that do not come from the data
    origin_count: int | None = None  # the forecast origins that the members were trained on
    # Of all rows that the members were ever trained on; see `row_hashes`.
    row_hashes: Int64Array = Field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def from_members(cls, members: list[Genome], method: FittingMethod, data: TrainingData) -> Self:
        """Return the design of `members`, which were trained on `data` alone."""
        return cls(
            members=members,
            fitting_method=method,
            origin_count=data.origin_count,
            row_hashes=data.row_hashes,
        )

    def build_genome(self) -> Genome:
        count = len(self.members)
        return merge_genomes(self.members, [1 / count] * count) if count > 1 else self.members[0]

    def with_members(self, members: list[Genome], data: TrainingData) -> Self:
        """Return this design with `members`, which were trained further on `data`."""
        hashes = keep_smallest_hashes([data.row_hashes, self.row_hashes])
        update = {"members": members, "origin_count": data.origin_count, "row_hashes": hashes}
        return self.model_copy(update=update)

    def may_have_trained_on(self, split: Split, target: str) -> bool:
        """Return whether the members were trained on rows of `split`, or too few changes to tell.

        `target` is the first one. A design from before format 4 has no record of its rows.
        """
        if self.origin_count is None:
            return False
        hashes = hash_rows(split, target)
        if not len(hashes) or not len(self.row_hashes):
            return True
        return bool(np.isin(hashes, self.row_hashes).any())
