"""A Pipeline's batches as PyTorch tensors."""

import dataclasses
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from inception_input.config import Config
from inception_input.engine.batch import Batch, convert_batch
from inception_input.engine.cursor import Cursor, Loop
from inception_input.engine.job import Job
from inception_input.errors import ConfigError
from inception_input.schema import Implied

if TYPE_CHECKING:
    import torch


def process_group() -> tuple[int, int] | None:
    """The rank and world size of torch.distributed, once that is initialised."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def with_rank(config: Config) -> Config:
    """Takes rank and world_size from torch.distributed, unless the config gives its own."""
    group = process_group()
    if group is None or not isinstance(config.world_size, Implied):
        return config
    return dataclasses.replace(config, rank=group[0], world_size=group[1])


def is_one_of_several(config: Config) -> bool:
    """Whether torchrun or the like runs several processes, and the config says nothing of it."""
    group = process_group()
    several = group[1] > 1 if group else os.environ.get("WORLD_SIZE", "1") != "1"
    return several and isinstance(config.world_size, Implied)


def require_rank(config: Config) -> None:
    """Raises ConfigError where several processes would all train on the same batches."""
    if is_one_of_several(config):
        raise ConfigError(
            "this process is one of several, but its Pipeline has no rank, so all of them would "
            "train on the same records. Use inception_input.pytorch.DataLoader or as_torch(), or "
            "set rank and world_size. If one process is to read everything, pass world_size=1."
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
            and job.order.shuffle not in ("global", "streams")
        ):
            raise ConfigError(
                "this pipeline has a position as a single process, but torch.distributed has "
                f"{world_size}. Call as_torch() before the first batch; only shuffle: "
                "global and streams resume at another world_size."
            )
        if progress.position:  # The default of num_streams must not follow the new world_size.
            progress = progress._replace(course=progress.course or job.course())
        self._cursor = cursor
        order = dataclasses.replace(job.order, rank=rank, world_size=world_size)
        allocate = allocate_pinned if torch.cuda.is_available() else None
        cursor.move(dataclasses.replace(job, order=order, allocate=allocate), progress)

    def __len__(self) -> int:
        job = self._cursor.job
        return job.order.count_batches(job.count_records())

    def __iter__(self) -> "Iterator[Batch[torch.Tensor]]":
        return Loop(self._cursor, self._convert)

    def __next__(self) -> "Batch[torch.Tensor]":
        return self._cursor.take(self._convert)

    def _convert(self, batch: Batch[Any]) -> "Batch[torch.Tensor]":
        return as_tensors(batch, self._cursor.job)


def as_tensors(batch: Batch[Any], job: Job) -> "Batch[torch.Tensor]":
    """The images have the shape NCHW, and share the batch's memory."""
    import torch

    pin = job.allocate is allocate_pinned

    def share(array: Any) -> Any:
        # PyTorch keeps pinned memory from reuse during a copy only if the tensor is its own.
        return array.base if pin else torch.from_dlpack(array)

    def images(array: Any) -> Any:
        is_first = job.processor.recipe.channels_first
        return share(array) if is_first else share(array).permute(0, 3, 1, 2)

    def other(name: str, array: NDArray[Any]) -> Any:
        is_short = name in ("labels", "label_maps") and array.dtype != np.int64
        if name in ("targets", "label_maps") and not is_short:
            return share(array)
        tensor = torch.from_numpy(array.astype(np.int64) if is_short else array)
        return tensor.pin_memory() if pin else tensor

    return convert_batch(batch, images, other)


def allocate_pinned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """The kernel writes straight into pinned memory, which PyTorch recycles."""
    import torch

    array: NDArray[Any] = torch.empty(
        shape, dtype=getattr(torch, np.dtype(dtype).name), pin_memory=True
    ).numpy()
    return array
