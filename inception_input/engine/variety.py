"""Tells how well classes are mixed, by how often two labels in a batch are the same."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import log

_WATCHED_EXAMPLES = 300_000


class ShuffleQuality:
    """Compares batches with what a perfect shuffle of the same labels would give."""

    def __init__(self) -> None:
        self._totals: Counter[int] = Counter()
        self._equal_pairs_overall = 0
        self._pairs = self._equal_pairs = 0
        self.examples = 0

    def add(self, labels: Sequence[int]) -> None:
        for label, count in Counter(labels).items():
            self._equal_pairs += _pairs(count)
            self._equal_pairs_overall += _pairs(count) + count * self._totals[label]
            self._totals[label] += count
        self._pairs += _pairs(len(labels))
        self.examples += len(labels)

    @property
    def observed(self) -> float:
        """The share of pairs within a batch that have the same label."""
        return self._equal_pairs / max(1, self._pairs)

    @property
    def chance(self) -> float:
        return self._equal_pairs_overall / max(1, _pairs(self.examples))

    @property
    def poor(self) -> bool:
        """Twice as many equal pairs as by chance, or half as many unequal ones, and not by luck."""
        if (self.observed - self.chance) * self._pairs < 100 + self.examples / 20:
            return False
        return self.observed > 2 * self.chance or 1 - self.observed < (1 - self.chance) / 2


class MixingMonitor:
    """Warns once, early in a run."""

    def __init__(self, enabled: bool) -> None:
        self._mixing = ShuffleQuality() if enabled else None

    def observe(self, labels: NDArray[np.int32]) -> None:
        if not (mixing := self._mixing):
            return
        mixing.add(labels.tolist())
        if mixing.poor:
            log.warning(
                "batches are far less varied than chance: %.1f%% of pairs in a batch share a "
                "label, against %.1f%%. The shards seem sorted by class. Set shuffle: global, or "
                "raise min_after_dequeue and interleave_width.",
                100 * mixing.observed,
                100 * mixing.chance,
            )
        if mixing.poor or mixing.examples > _WATCHED_EXAMPLES:
            self._mixing = None


def _pairs(count: int) -> int:
    return count * (count - 1) // 2
