"""Keeps two processes from writing to one folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from inception_input.errors import ConfigError

_LOCK_NAME = ".inception_input.lock"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps out any other process that asks the same."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / _LOCK_NAME).acquire(blocking=False)
    except filelock.Timeout:
        raise ConfigError(
            f"another process is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    with held:
        try:
            yield
        finally:
            (folder / _LOCK_NAME).unlink(missing_ok=True)
