"""A Pipeline's batches as PyTorch tensors."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from inception_input.config import Config
from inception_input.engine.batch import Batch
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

        # PyTorch keeps pinned memory from reuse during a copy only if the tensor is its own.
        images = batch.images.base if self._pin else torch.from_dlpack(batch.images)
        small = [
            torch.from_numpy(array)
            for array in (batch.labels.astype(np.int64), batch.ids, batch.mask)
        ]
        labels, ids, mask = (tensor.pin_memory() if self._pin else tensor for tensor in small)
        return dataclasses.replace(
            batch, images=images.permute(0, 3, 1, 2), labels=labels, ids=ids, mask=mask
        )


def _allocate_pinned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """The kernel writes straight into pinned memory, which PyTorch recycles."""
    import torch

    array: NDArray[Any] = torch.empty(
        shape, dtype=getattr(torch, np.dtype(dtype).name), pin_memory=True
    ).numpy()
    return array
