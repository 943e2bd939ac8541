"""An order that someone else has made: the batches of a sampler, for one epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inception_input.order.ids import record_id

_PICKED_AT_ONCE = 1 << 14


@dataclass(frozen=True, eq=False)
class Listed:
    """Batches may differ in size. Each takes up as many positions as the largest has records.

    Attributes:
        indices: Places in the data set, whose shards lie end to end.
        bounds: Where each batch begins in `indices`, and where the last one ends.
    """

    indices: NDArray[np.int64]
    bounds: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def most_rows(self) -> int:
        return int(np.diff(self.bounds).max())

    def size_of(self, step: int) -> int:
        return int(self.bounds[step + 1] - self.bounds[step])

    def picks(
        self, counts: Sequence[int], step: int
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """The ids from a step on. Each is a copy of its own, so repeats get other distortions."""
        firsts = np.cumsum([0, *counts])
        for start in range(self.bounds[step], len(self.indices), _PICKED_AT_ONCE):
            picked = self.indices[start : start + _PICKED_AT_ONCE]
            shards = np.searchsorted(firsts, picked, "right") - 1
            yield record_id(shards, picked - firsts[shards]), start + np.arange(len(picked))
