"""A Pipeline's batches as PyTorch tensors."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from inception_input.config import Config
from inception_input.engine.batch import Batch, convert_batch
from inception_input.engine.cursor import Cursor, Loop
from inception_input.errors import ConfigError

if TYPE_CHECKING:
    import torch


def with_rank(config: Config) -> Config:
    """Takes rank and world_size from torch.distributed, unless the config gives its own."""
    distributed = sys.modules.get("torch.distributed")
    if config.world_size > 1 or not (
        distributed and distributed.is_available() and distributed.is_initialized()
    ):
        return config
    return dataclasses.replace(
        config, rank=distributed.get_rank(), world_size=distributed.get_world_size()
    )


class TorchBatches:
    """Iterates as its pipeline does."""

    def __init__(self, cursor: Cursor, rank: int, world_size: int) -> None:
        try:
            import torch
        except ImportError:
            raise ConfigError("as_torch() needs PyTorch: run pip install torch") from None
        job, progress = cursor.job, cursor.tally.progress
        if (
            world_size != job.order.world_size
            and progress.position
            and job.order.shuffle != "global"
        ):
            raise ConfigError(
                "this pipeline has a position as a single process, but torch.distributed has "
                f"{world_size}. Call as_torch() before the first batch; only shuffle: "
                "global resumes at another world_size."
            )
        self._cursor = cursor
        self._pin = torch.cuda.is_available()
        order = dataclasses.replace(job.order, rank=rank, world_size=world_size)
        allocate = _allocate_pinned if self._pin else None
        cursor.move(dataclasses.replace(job, order=order, allocate=allocate), progress)

    def __len__(self) -> int:
        job = self._cursor.job
        return job.order.count_batches(job.count_records())

    def __iter__(self) -> "Iterator[Batch[torch.Tensor]]":
        return Loop(self._cursor, self._convert)

    def __next__(self) -> "Batch[torch.Tensor]":
        return self._cursor.take(self._convert)

    def _convert(self, batch: Batch[Any]) -> "Batch[torch.Tensor]":
        import torch

        def share(array: Any) -> Any:
            # PyTorch keeps pinned memory from reuse during a copy only if the tensor is its own.
            return array.base if self._pin else torch.from_dlpack(array)

        def images(array: Any) -> Any:
            is_first = self._cursor.job.processor.recipe.channels_first
            return share(array) if is_first else share(array).permute(0, 3, 1, 2)

        def other(name: str, array: NDArray[Any]) -> Any:
            if name == "targets":
                return share(array)
            tensor = torch.from_numpy(array.astype(np.int64) if name == "labels" else array)
            return tensor.pin_memory() if self._pin else tensor

        return convert_batch(batch, images, other)


def _allocate_pinned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """The kernel writes straight into pinned memory, which PyTorch recycles."""
    import torch

    array: NDArray[Any] = torch.empty(
        shape, dtype=getattr(torch, np.dtype(dtype).name), pin_memory=True
    ).numpy()
    return array
