"""Which records an epoch has, when it is not simply each of them once.

Every draw here is systematic: the records are put in a random order within their groups, and then
taken at even steps. So each group gets its share to within one record.
"""

import numpy as np
from numpy.typing import NDArray

# These stand in the place of an epoch in a generator's seed. No run gets so far.
VALIDATION, FRACTION = 2**32 - 1, 2**32 - 2


def choose_share(
    groups: NDArray[np.int64], share: float, seed: int, purpose: int
) -> NDArray[np.bool_]:
    """A flag for each record, of which this share is set in every group."""
    order = _shuffled_within(groups, np.random.RandomState([seed, purpose]))
    flags = np.empty(len(groups), bool)
    flags[order] = np.diff(np.floor(np.arange(len(groups) + 1) * share + 0.5)) > 0
    return flags


def draw_epoch(
    size: int,
    labels: NDArray[np.int64] | None,
    balance: float,
    repeats: int,
    shuffle: bool,
    seed: int,
    epoch: int,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`size` places in the data set, and for each which copy of its record it is."""
    generator = np.random.RandomState([seed, epoch % 2**32, 1])
    times = np.ones(size, np.int64) if labels is None else _balanced(labels, balance, generator)
    places = np.arange(size).repeat(times)
    copies = np.arange(size) - (np.cumsum(times) - times)[places]
    # With repeats an epoch keeps its length, as in DeiT, and so has fewer different records.
    taken = generator.permutation(size)[: -(-size // repeats)]
    taken = (taken if shuffle else np.sort(taken)).repeat(repeats)[:size]
    return places[taken], copies[taken] * repeats + np.arange(size) % repeats


def _balanced(
    labels: NDArray[np.int64], balance: float, generator: np.random.RandomState
) -> NDArray[np.int64]:
    """How often each record comes. A class of n records gets a share of n ** (1 - balance)."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_known = labels != -1  # A record without a label belongs to no class, and comes once.
    weights = np.where(is_known, sizes[classes] ** -balance, 0)
    weights = np.where(is_known, weights * is_known.sum() / (weights.sum() or 1), 1)
    order = _shuffled_within(labels, generator)
    marks = np.floor(np.cumsum(weights[order]) + generator.random_sample()).astype(np.int64)
    marks[-1] = len(labels)
    times = np.empty(len(labels), np.int64)
    times[order] = np.diff(np.minimum(marks, len(labels)), prepend=0)
    return times


def _shuffled_within(
    groups: NDArray[np.int64], generator: np.random.RandomState
) -> NDArray[np.int64]:
    order = generator.permutation(len(groups))
    return order[np.argsort(groups[order], kind="stable")]
