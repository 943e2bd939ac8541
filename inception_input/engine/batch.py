"""The batch seam: named columns, allocated from a description, and the memory that they live in.

Whoever fills a batch describes one row of each column. The stages between allocate, slice and copy
rows without knowing the columns, so a new column is a change to the processor and to `Batch` alone.
"""

import functools
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from inception_input.containers.values import stack

Array = TypeVar("Array")
Allocator = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]

ALIGNMENT = 64  # TensorFlow takes such an array without a copy.


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Generic[Array]):
    """The arrays stay valid, and belong to the receiver, for as long as anything refers to them."""

    images: Array
    """(N, height, width, 3), unless `data_format` or a transform says otherwise."""
    labels: Array
    """(N,) int32."""
    ids: Array
    """(N,) int64: the shard's place in the sorted list times 2**32, plus the record's number."""
    mask: Array
    """(N,) bool. False where a row only repeats another example, with its label and id."""
    _make_state: Callable[[], dict[str, Any]]
    targets: Array | None = None
    """With Mixup or CutMix, (N, classes) float32: each class's share of the image, unsmoothed."""
    features: dict[str, Any] = field(default_factory=dict)
    """Those that the setting names, row for row: an array for numbers of one shape, else a list."""
    _further_views: tuple[Array, ...] = ()

    @property
    def views(self) -> tuple[Array, ...]:
        """One array of images for each of the transform's Views. `images` is the first."""
        return (self.images, *self._further_views)

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """A JSON-ready dict, with which a Pipeline goes on just after this batch."""
        return self._make_state()

    def to(self, device: Any, non_blocking: bool = False) -> "Batch[Any]":
        """The batch as PyTorch tensors on a device. Lightning moves a batch by this method."""
        import torch

        def move(array: Any) -> Any:
            return torch.as_tensor(array).to(device, non_blocking=non_blocking)

        return convert_batch(self, move, lambda _, array: move(array))

    def __repr__(self) -> str:
        parts = [f"images={_describe(self.images)}", f"labels={_describe(self.labels)}"]
        if self._further_views:
            parts[0] = f"views=[{', '.join(map(_describe, self.views))}]"
        if self.targets is not None:
            parts.append(f"targets={_describe(self.targets)}")
        if self.features:
            parts.append(f"features={list(self.features)}")
        return f"Batch({', '.join(parts)})"


def _describe(array: Any) -> str:
    return f"{str(array.dtype).removeprefix('torch.')}{list(array.shape)}"


def make_batch(
    rows: "Rows", mask: NDArray[np.bool_], make_state: Callable[[], dict[str, Any]]
) -> Batch[NDArray[Any]]:
    images, *further = rows.views
    features = {
        name.removeprefix(feature_column("")): stack([value for (value,) in column])
        for name, column in rows.items()
        if name.startswith(feature_column(""))
    }
    return Batch(
        images,
        rows["labels"],
        rows["ids"],
        mask,
        make_state,
        rows.get("targets"),
        features,
        tuple(further),
    )


def convert_batch(
    batch: Batch[Any], images: Callable[[Any], Array], other: Callable[[str, Any], Array]
) -> Batch[Array]:
    """The batch with other arrays. `other` gets the name of each column that holds no images."""
    first, *further = map(images, batch.views)
    labels, ids, mask = (other(name, getattr(batch, name)) for name in ("labels", "ids", "mask"))
    targets = None if batch.targets is None else other("targets", batch.targets)
    features = {
        name: v if isinstance(v, list) else other("feature", v)
        for name, v in batch.features.items()
    }
    return Batch(first, labels, ids, mask, batch._make_state, targets, features, tuple(further))


def feature_column(name: str) -> str:
    return f"feature {name}"


def view_column(number: int) -> str:
    return f"view {number}"


class Column(NamedTuple):
    shape: tuple[int, ...]  # Of one row.
    dtype: str

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Rows(dict[str, NDArray[Any]]):
    """Some or all rows of a batch in the making, by column."""

    @property
    def views(self) -> list[NDArray[Any]]:
        return [array for name, array in self.items() if name.startswith("view ")]

    def part(self, start: int, stop: int) -> "Rows":
        return Rows({name: array[start:stop] for name, array in self.items()})

    def copy_from(self, other: "Rows") -> None:
        for name, array in self.items():
            array[:] = other[name]


def allocate_rows(
    columns: Mapping[str, Column], count: int, allocate: Allocator = np.empty
) -> Rows:
    """Columns of single numbers are too small to gain from the allocator."""
    return Rows(
        {
            name: (allocate if column.shape else np.empty)((count, *column.shape), column.dtype)
            for name, column in columns.items()
        }
    )


class RecyclingAllocator:
    """Gives out aligned arrays, and reuses the memory of those that nothing refers to.

    The first write to a fresh page costs about as much as resizing the pixels that go there.
    """

    def __init__(self, spares: int = 4) -> None:
        """It keeps up to `spares` unused blocks of each size."""
        self._free: dict[int, deque[memoryview]] = defaultdict(lambda: deque(maxlen=spares))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # Another process starts with no spares.

    def __call__(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        free = self._free[size]
        try:
            memory = free.pop()
        except IndexError:
            block = np.empty(size + ALIGNMENT, np.uint8)
            start = -block.ctypes.data % ALIGNMENT
            memory = block.data[start : start + size]
        # A view refers to the array at the root of its chain, which is this one. So this array is
        # freed, and its memory given back, only after every view and DLPack capsule has gone.
        lease = np.frombuffer(memory, dtype)
        weakref.finalize(lease, _give_back, weakref.ref(free), memory).atexit = False
        return lease.reshape(shape)


def _give_back(free: "weakref.ref[deque[memoryview]]", memory: memoryview) -> None:
    if (spares := free()) is not None:
        spares.append(memory)
