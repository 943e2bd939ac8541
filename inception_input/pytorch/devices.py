"""Copies a loader's batches to a device."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from inception_input.errors import ConfigError, brief
from inception_input.pytorch.epochs import Item, Place, map_columns

Batches = Iterator[tuple[Item, Place]]


def parse_device(device: Any) -> "torch.device | None":
    if device is None:
        return None
    try:
        parsed = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ConfigError(f"device is {brief(device)}: {error}. Try 'cuda' or 'cpu'.") from None
    if parsed.type == "cuda" and not torch.cuda.is_available():
        raise ConfigError(
            f"device is {brief(device)}, but PyTorch finds no GPU. Check the driver and that this "
            "PyTorch is a CUDA build, or use 'cpu'."
        )
    return parsed


def to_device(batches: Batches, device: "torch.device | None") -> Batches:
    if device is None:
        return batches
    if device.type == "cuda":
        return _one_batch_ahead(batches, device)
    copy = functools.partial(_copy, device, False)
    return ((map_columns(item, copy), place) for item, place in batches)


def _one_batch_ahead(batches: Batches, device: "torch.device") -> Batches:
    """The next batch is copied on a side stream while the consumer works on this one."""
    side = torch.cuda.Stream(device)

    def start_copy() -> tuple[Item, Place] | None:
        for item, place in batches:
            with torch.cuda.stream(side):
                return map_columns(item, functools.partial(_copy, device, True)), place
        return None

    def claim(column: Any) -> Any:
        if isinstance(column, torch.Tensor):
            # Otherwise the side stream could reuse its memory while the consumer still reads it.
            column.record_stream(torch.cuda.current_stream(device))
        return column

    ahead = start_copy()
    while ahead:
        torch.cuda.current_stream(device).wait_stream(side)
        (item, place), ahead = ahead, start_copy()
        yield map_columns(item, claim), place


def _copy(device: "torch.device", non_blocking: bool, column: Any) -> Any:
    is_tensor = isinstance(column, torch.Tensor)
    return column.to(device, non_blocking=non_blocking) if is_tensor else column
