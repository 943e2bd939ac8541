"""Keeps two processes from writing to one folder."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from inception_input.errors import ConfigError


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps out any other process that asks the same."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"another process is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError:  # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)
