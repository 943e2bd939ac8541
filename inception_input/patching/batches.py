"""Lets PyTorch's workers hand their batches over in shared memory that has been used before.

PyTorch maps new memory for each batch, and faulting its pages in takes as long as the kernel's work
on the images. We write a batch into a file in memory instead, and use that file again once no
process can reach it. The system tells us when that is: the descriptor that we hand over holds a
lock, which lasts as long as any copy or mapping of it.
"""

import contextlib
import ctypes
import fcntl
import functools
import os
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from inception_input.patching.replacing import Function, Replacement
from inception_input.patching.tensors import is_plain_torch, name_of

_FEWEST_BYTES = 1 << 20
_MOST_FILES, _IDLE_SECONDS = 64, 2.0
_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.int32, torch.int64)
_KINDS = (
    "torch.Tensor",
    "torchvision.tv_tensors._image.Image",
    "torchvision.tv_tensors._mask.Mask",
)


class _File(NamedTuple):
    descriptor: int  # It holds no lock.
    size: int
    used: float


class _Pool:
    """Files in memory, the oldest first. It is thread-safe."""

    def __init__(self) -> None:
        self._files: list[_File] = []
        self._lock = threading.Lock()
        self._is_watched = False

    def store(self, parts: Sequence[torch.Tensor]) -> Any:
        """A shared storage with the values of the parts, one after another. Raises OSError."""
        size = sum(part.nbytes for part in parts)
        with self._lock:
            descriptor = self._claim(size)
        try:
            os.ftruncate(descriptor, size)
            with open(descriptor, "wb", closefd=False) as file:
                for part in map(torch.Tensor.contiguous, parts):
                    # NumPy's view would forbid the program to resize its tensor.
                    file.write((ctypes.c_char * part.nbytes).from_address(part.data_ptr()))
            return torch.UntypedStorage._new_shared_fd_cpu(descriptor, size)
        finally:
            os.close(descriptor)

    def _claim(self, size: int) -> int:
        for file in sorted(self._files, key=lambda file: file.size != size):
            with contextlib.suppress(BlockingIOError):
                locked = _open_locked(file.descriptor)
                self._files.remove(file)
                self._files.append(_File(file.descriptor, size, time.monotonic()))
                return locked
        if len(self._files) == _MOST_FILES:
            os.close(self._files.pop(0).descriptor)
        self._files.append(_File(os.memfd_create("batch"), size, time.monotonic()))
        return _open_locked(self._files[-1].descriptor)

    def watch(self) -> "_Pool":
        """From now on idle files go, so that a worker holds no memory between epochs."""
        if not self._is_watched:
            self._is_watched = True
            threading.Thread(target=self._let_idle_go, name="batch-files", daemon=True).start()
        return self

    def _let_idle_go(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 2)
            with self._lock:
                self.drop(time.monotonic() - _IDLE_SECONDS)

    def drop(self, used_before: float = float("inf")) -> None:
        """Batches that still lie in the files stay good."""
        while self._files and self._files[0].used < used_before:
            os.close(self._files.pop(0).descriptor)


def _open_locked(descriptor: int) -> int:
    """Raises BlockingIOError while an earlier result, or a copy or mapping of it, exists."""
    opened = os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR)
    try:
        fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(opened)
        raise
    return opened


_pool = _Pool()


def _start_anew() -> None:
    global _pool
    _pool.drop()
    _pool = _Pool()


os.register_at_fork(after_in_child=_start_anew)


def _pays(size: int) -> bool:
    return (
        size >= _FEWEST_BYTES
        and torch.utils.data.get_worker_info() is not None
        and torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
        and is_plain_torch()
    )


def _as_plain(batch: Any) -> list[torch.Tensor]:
    """It is empty unless they are ordinary tensors of one shape, which stack into a plain one."""
    if type(batch) not in (list, tuple) or not all(name_of(each) in _KINDS for each in batch):
        return []
    with torch._C.DisableTorchFunctionSubclass():
        if not all(
            each.is_cpu
            and each.layout is torch.strided
            and not (each.is_nested or each.requires_grad or each.is_neg())
            and each.dtype in _DTYPES
            and (each.shape, each.dtype) == (batch[0].shape, batch[0].dtype)
            for each in batch
        ):
            return []
    stays_plain = all(type(e[None]) is torch.Tensor for e in {type(e): e for e in batch}.values())
    return [each.as_subclass(torch.Tensor) for each in batch] if stays_plain else []


def _stack(pool: _Pool, parts: Sequence[torch.Tensor]) -> torch.Tensor:
    return parts[0].new_empty(0).set_(pool.store(parts), 0, (len(parts), *parts[0].shape))


def collate(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the part of `default_collate` that stacks tensors."""
    if len(args) == 1 and kwargs.keys() <= {"collate_fn_map"} and _pays(_FEWEST_BYTES):
        parts = _as_plain(args[0])
        if _pays(sum(part.nbytes for part in parts)):
            with contextlib.suppress(OSError):
                return _stack(_pool.watch(), parts)
    return original(*args, **kwargs)


def _move(pool: _Pool, storage: Any) -> None:
    content = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
    storage._swap_data_ptr_(pool.store([content]))


def share(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for what moves a tensor that a program has stacked itself to shared memory."""
    storage: Any = args[0] if args and type(args[0]) is torch.UntypedStorage else None
    is_ordinary = storage is not None and storage.device.type == "cpu"
    if is_ordinary and _pays(storage.nbytes()) and not storage.is_shared():
        with contextlib.suppress(OSError):
            _move(_pool.watch(), storage)
    return original(*args, **kwargs)


def _try_sharing(_: Function, is_ours: bool) -> object:
    """The original would start a server, and PyTorch's own move needs room in /dev/shm."""
    pool, values = _Pool(), torch.arange(9, device="cpu")
    if is_ours:
        _move(pool, values.untyped_storage())
        pool.drop()
    return values.tolist(), values.is_shared() == is_ours


def _try_collating(function: Function, is_ours: bool) -> object:
    """A batch that is held must keep its values, while the file of one that has gone is reused."""
    pool, rows = _Pool(), torch.arange(48.0, device="cpu").view(4, 2, 2, 3).mT
    stack: Function = functools.partial(_stack, pool) if is_ours else function
    try:
        held = stack(list(rows[0]))
        stack(list(rows[1]))
        batches = held, stack(list(rows[2])), stack(list(rows[3]))
    finally:
        pool.drop()
    return [(type(each), each.dtype, each.stride(), each.tolist()) for each in batches]


def batch_replacements() -> Iterator[Replacement]:
    if hasattr(os, "memfd_create"):
        module = "torch.utils.data._utils.collate"
        yield Replacement(module, "collate_tensor_fn", collate, _try_collating)
        if hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
            module = "torch.multiprocessing.reductions"
            yield Replacement(module, "reduce_storage", share, _try_sharing)
