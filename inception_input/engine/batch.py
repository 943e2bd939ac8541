"""A batch, and the memory that it lives in."""

import functools
import math
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = TypeVar("Array")
Allocator = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]

ALIGNMENT = 64  # TensorFlow takes such an array without a copy.


@dataclass(frozen=True, eq=False)
class Batch(Generic[Array]):
    """The arrays stay valid, and belong to the receiver, for as long as anything refers to them."""

    images: Array
    """(N, size, size, 3): floats in [-1, 1], or uint8."""
    labels: Array
    """(N,) int32."""
    ids: Array
    """(N,) int64: the shard's place in the sorted list times 2**32, plus the record's number."""
    mask: Array
    """(N,) bool. False where a row only repeats another example, with its label and id."""
    _make_state: Callable[[], dict[str, Any]] = field(repr=False)

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """A JSON-ready dict, with which a Pipeline goes on just after this batch."""
        return self._make_state()


class RecyclingAllocator:
    """Gives out arrays of one size, and reuses the memory of those that nothing refers to.

    The first write to a fresh page costs about as much as resizing the pixels that go there.
    """

    def __init__(self, spares: int = 4) -> None:
        self._free: deque[memoryview] = deque(maxlen=spares)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # Another process starts with no spares.

    def __call__(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        try:
            memory = self._free.pop()
        except IndexError:
            size = math.prod(shape) * np.dtype(dtype).itemsize
            block = np.empty(size + ALIGNMENT, np.uint8)
            start = -block.ctypes.data % ALIGNMENT
            memory = block.data[start : start + size]
        # Every view and DLPack capsule keeps this very array alive, since its base is no array.
        lease = np.frombuffer(memory, dtype)
        weakref.finalize(lease, _give_back, weakref.ref(self._free), memory).atexit = False
        return lease.reshape(shape)


def _give_back(free: "weakref.ref[deque[memoryview]]", memory: memoryview) -> None:
    if (spares := free()) is not None:
        spares.append(memory)
