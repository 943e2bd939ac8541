"""The order of files, epoch after epoch."""

import itertools
import os
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from inception_input.checks import optional, positive, require
from inception_input.errors import ConfigError
from inception_input.queues.queue import (
    FIFOQueue,
    ProducerQueue,
)


def epochs(num_epochs: int | None, first: int = 0) -> Iterable[int]:
    return itertools.count(first) if num_epochs is None else range(first, num_epochs)


def epoch_order(count: int, *, shuffle: bool, seed: int, epoch: int) -> NDArray[np.int64]:
    """range(count), in an order that depends on the seed and the epoch alone."""
    if not shuffle:
        return np.arange(count)
    # Unlike its newer generators, NumPy's RandomState gives the same numbers in every version.
    return np.random.RandomState([seed % 2**32, epoch % 2**32]).permutation(count)


def string_input_producer(
    names: Sequence[str | os.PathLike[str]],
    shuffle: bool = True,
    num_epochs: int | None = None,
    seed: int = 0,
) -> FIFOQueue[str]:
    """Makes a queue that gives every name once in each epoch. It needs no thread.

    Args:
        names: A list of at least one string or path.
        shuffle: Whether each epoch has a new order. Otherwise the list's order is kept.
        num_epochs: The number of epochs after which the queue closes, or None for no end.
        seed: It decides the orders, if `shuffle` is set.

    Returns:
        A `FIFOQueue` of strings, which fills itself as they are taken.

    Raises:
        ConfigError: If `names` is empty or is a single string, or `num_epochs` is below 1.
    """
    require(optional(positive), num_epochs=num_epochs)
    if isinstance(names, str) or not len(names):
        raise ConfigError(f"names must be a list of at least one name, but is {names!r}")
    listed = [os.fspath(name) for name in names]
    orders = (
        epoch_order(len(listed), shuffle=shuffle, seed=seed, epoch=n) for n in epochs(num_epochs)
    )
    return ProducerQueue(len(listed), (listed[place] for order in orders for place in order))
