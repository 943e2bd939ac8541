"""Copies a loader's batches to a device."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from inception_input.errors import ConfigError, brief
from inception_input.pytorch.passes import Place

Batches = Iterator[tuple[Any, Place]]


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
    return ((_copy(item, device, False), place) for item, place in batches)


@functools.cache
def _side_stream(device: "torch.device") -> "torch.cuda.Stream":
    """All passes share it, since PyTorch keeps a cache of GPU memory for each stream."""
    return torch.cuda.Stream(device)


def _one_batch_ahead(batches: Batches, device: "torch.device") -> Batches:
    """The next batch is copied on a side stream while the consumer works on this one."""
    side = _side_stream(
        device if device.index is not None else torch.device("cuda", torch.cuda.current_device())
    )

    def start_copy() -> tuple[Any, Place] | None:
        for item, place in batches:
            with torch.cuda.stream(side):
                return _copy(item, device, True), place
        return None

    def claim(tensor: torch.Tensor) -> torch.Tensor:
        # Otherwise the side stream could reuse its memory while the consumer still reads it.
        tensor.record_stream(torch.cuda.current_stream(device))
        return tensor

    ahead = start_copy()
    while ahead:
        torch.cuda.current_stream(device).wait_stream(side)
        (item, place), ahead = ahead, start_copy()
        yield tree_map_only(torch.Tensor, claim, item), place


def _copy(item: Any, device: "torch.device", non_blocking: bool) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.to(device, non_blocking=non_blocking), item)
