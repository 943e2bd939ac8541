"""Writes local files so that they appear whole or not at all."""

import contextlib
import errno
import os
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from inception_input.errors import ConfigError

PARTIAL_SUFFIX = ".partial"
_START_BYTES = 1 << 20
# Some network and FUSE file systems, and folders that may be written but not listed.
_CANNOT_SYNC_FOLDERS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EACCES)


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes `path` if the block ends well.

    Both the content and the new name are then on disk, so an older file may safely be removed.
    """
    # It has nothing of the final name but the suffix, so no shard pattern can match it.
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}{path.suffix}")
    try:
        with naming(path, partial):
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(path)
            sync_folder(path.parent)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """As `atomic_path`, but yields a file that is open for writing."""
    with atomic_path(path) as partial:
        partial.touch(mode)
        with partial.open("wb") as file:
            yield file


@contextlib.contextmanager
def naming(path: Path, hidden: Path | None = None) -> Iterator[None]:
    """Makes an OSError name `path`, if it names no file or only the `hidden` one."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(hidden)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def sync_folder(folder: Path) -> None:
    """Waits until the names that were added to the folder, or removed from it, are on disk."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC_FOLDERS:
            raise


def start_writeback(file: BinaryIO, size: int) -> None:
    """Sends the last `size` bytes to disk in the background, so that the final sync is short."""
    if hasattr(os, "posix_fadvise") and size:
        file.flush()
        os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Text is stored as UTF-8. Raises OSError, and then leaves any older file as it was."""
    with atomic_file(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def require_ours(path: Path, setting: str, is_ours: Callable[[bytes], object]) -> None:
    """Refuses to replace a file unless it is empty, or `is_ours` knows it by its start."""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
        if not start or is_ours(start):
            return
    if os.path.lexists(path):
        raise ConfigError(
            f"{path} is in the way: this command did not write it, and would replace it. Move it, "
            f"or give another --{setting}."
        )


def remove_partial_files(folder: Path) -> None:
    """Removes what killed writers left. No other process may be writing to the folder."""
    for path in folder.glob(f".{'[0-9a-f]' * 16}{PARTIAL_SUFFIX}*"):
        path.unlink(missing_ok=True)
