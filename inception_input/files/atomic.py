"""Writes local files so that they appear whole or not at all."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

PARTIAL_SUFFIX = ".partial"


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes `path` if the block ends well."""
    # It has nothing of the final name but the suffix, so no shard pattern can match it.
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}{path.suffix}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file


def start_writeback(file: BinaryIO, size: int) -> None:
    """Sends the last `size` bytes to disk in the background, so that the final sync is short."""
    if hasattr(os, "posix_fadvise") and size:
        file.flush()
        os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def remove_partial_files(folder: Path) -> None:
    """Removes what killed writers left. No other process may be writing to the folder."""
    for path in folder.glob(f".*{PARTIAL_SUFFIX}*"):
        path.unlink(missing_ok=True)
