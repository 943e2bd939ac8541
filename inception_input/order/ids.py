"""A record's id, which says where it lies and seeds its augmentation."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Numbers = TypeVar("Numbers", int, NDArray[np.int64])


def record_id(shard_number: Numbers, record_number: Numbers) -> Numbers:
    return shard_number << 32 | record_number


def split_id(id: Numbers) -> tuple[Numbers, Numbers]:
    """The shard's place in the sorted list, and the record's place in the shard."""
    return id >> 32, id & 0xFFFFFFFF


def shards_of(ids: Iterable[int]) -> set[int]:
    return {id >> 32 for id in ids}
