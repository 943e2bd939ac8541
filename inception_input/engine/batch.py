"""The batch seam: named columns, allocated from a description, and the memory that they live in.

Whoever fills a batch describes one row of each column. The stages between allocate, slice and copy
rows without knowing the columns, so a new column is a change to the processor and to `Batch` alone.
"""

import functools
import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from inception_input.containers.values import stack

Array = TypeVar("Array")
Allocator = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]

ALIGNMENT = 64  # TensorFlow takes such an array without a copy.
_ARRAYS = ("labels", "ids", "mask", "targets", "label_maps")  # Of a Batch, beside its images.


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Generic[Array]):
    """The N examples that a `Pipeline` gives at a time, as NumPy arrays or PyTorch tensors.

    N is `batch_size / world_size` in every batch, including the last. The arrays belong to the
    receiver, and stay valid for as long as anything refers to them.

    Attributes:
        images: An array of (N, height, width, 3), with floats from -1 to 1 or with bytes, as the
            setting `dtype` says. `data_format` or a transform can change the shape, and a transform
            can change the type and the range.
        labels: An int32 array of (N,), with the stored labels less `label_offset`. They are -1
            with `unlabelled`, `label_maps` or another `label_type` than "class".
        ids: An int64 array of (N,). An id is the shard's place in the sorted list times `2**32`,
            plus the record's number in the shard.
        mask: A bool array of (N,). It is false where a row pads the last batch or stands for a
            skipped record. Such a row repeats a good example, with its label and id.
        targets: A float32 array, or None. With the `label_type` "numbers" it has (N, k) of them,
            and with "multilabel" 0 or 1 for each class. With Mixup or CutMix it holds each class's
            share of the image, without smoothing.
        label_maps: With the setting `label_maps`, an int32 array of (N, height, width), or None.
        features: A dict of the values that the setting `features` names, with one for each row.
            Numbers of one shape come as an array, and anything else comes as a list. A null is
            None, or NaN among floats.
    """

    images: Array
    labels: Array
    ids: Array
    mask: Array
    _make_state: Callable[[], dict[str, Any]]
    targets: Array | None = None
    features: dict[str, Any] = field(default_factory=dict)
    _further_views: tuple[Array, ...] = ()
    label_maps: Array | None = None

    @property
    def views(self) -> tuple[Array, ...]:
        """A tuple with one array of images for each of the `Views`. `images` is the first."""
        return (self.images, *self._further_views)

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """A dict, fit for JSON, with which a new `Pipeline` starts just after this batch."""
        return self._make_state()

    def as_dict(self) -> dict[str, Array]:
        """Returns the numeric arrays by name, as `jax.device_put` takes them.

        The keys are `images`, `labels`, `ids` and `mask` and, where there are any, `targets`,
        `label_maps`, `view_1` and so on for further views, and the features that are arrays.
        """
        arrays = {name: v for name, v in self.features.items() if not isinstance(v, list)}
        arrays |= {f"view_{n}": view for n, view in enumerate(self._further_views, 1)}
        own = {name: getattr(self, name) for name in ("images", *_ARRAYS)}
        return arrays | {name: array for name, array in own.items() if array is not None}

    def to(self, device: Any, non_blocking: bool = False) -> "Batch[Any]":
        """Returns the batch as PyTorch tensors on a device. Lightning calls this method.

        Shapes and types do not change, and features that are lists stay lists.

        Args:
            device: A `torch.device`, or its name.
            non_blocking: Whether the copies may finish after the call returns, as in `Tensor.to`.
        """
        import torch

        def move(array: Any) -> Any:
            return torch.as_tensor(array).to(device, non_blocking=non_blocking)

        return convert_batch(self, move, lambda _, array: move(array))

    def __repr__(self) -> str:
        parts = [f"images={_describe(self.images)}", f"labels={_describe(self.labels)}"]
        if self._further_views:
            parts[0] = f"views=[{', '.join(map(_describe, self.views))}]"
        for name in ("targets", "label_maps"):
            if (array := getattr(self, name)) is not None:
                parts.append(f"{name}={_describe(array)}")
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
        rows.get("label_maps"),
    )


def convert_batch(
    batch: Batch[Any], images: Callable[[Any], Array], other: Callable[[str, Any], Array]
) -> Batch[Array]:
    """The batch with other arrays. `other` gets the name of each column that holds no images."""
    first, *further = map(images, batch.views)
    arrays: dict[str, Any] = {
        name: other(name, array) for name in _ARRAYS if (array := getattr(batch, name)) is not None
    }
    features = {
        name: v if isinstance(v, list) else other("feature", v)
        for name, v in batch.features.items()
    }
    return replace(batch, images=first, features=features, _further_views=tuple(further), **arrays)


def wanted_of(batch: Batch[Array]) -> Array:
    """What a model is to give for the images: their maps, their targets or their labels."""
    return next(a for a in (batch.label_maps, batch.targets, batch.labels) if a is not None)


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


class _Loan(weakref.ref["NDArray[Any]"]):
    """Watches the array that has a block of memory."""

    __slots__ = ("memory",)
    __hash__ = object.__hash__
    memory: memoryview


_loans: dict[_Loan, _Loan] = {}  # A reference calls back only as long as it lives.


class RecyclingAllocator:
    """Gives out aligned arrays, and reuses the memory of those that nothing refers to.

    The first write to a fresh page costs about as much as resizing the pixels that go there.
    """

    def __init__(self, spares: int = 4) -> None:
        """It keeps up to `spares` unused blocks of each size."""
        self._free: dict[int, deque[_Loan]] = defaultdict(lambda: deque(maxlen=spares))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()  # Another process starts with no spares.

    def __del__(self) -> None:
        for free in self._free.values():  # An array that outlives us refers to its size's spares.
            free.clear()

    def __call__(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        free = self._free[size]
        try:
            memory = free.pop().memory
        except IndexError:
            block = np.empty(size + ALIGNMENT, np.uint8)
            start = -block.ctypes.data % ALIGNMENT
            memory = block.data[start : start + size]
        # A view refers to the array at the root of its chain, which is this one. So this array is
        # freed, and its memory given back, only after every view and DLPack capsule has gone.
        lease = np.frombuffer(memory, dtype)
        # Neither callback runs Python, in which a Ctrl-C would be ignored.
        _loans[_Loan(lease, _loans.pop)] = loan = _Loan(lease, free.append)
        loan.memory = memory
        return lease.reshape(shape)
