"""Reads whole files, whether local or remote: loose images, and the tables that lie beside data."""

import os
import posixpath
import stat

from inception_input.errors import ConfigError
from inception_input.files.text import decode_text, read_bytes, require_small
from inception_input.storage import backends
from inception_input.storage.reads import Watcher
from inception_input.storage.store import Damaged


def read_small_bytes(path: str, watcher: Watcher) -> bytes:
    """A whole file. Raises ConfigError, or DataError if a store fails."""

    def read_remote() -> bytes:
        if (entry := backends.describe(path)) is None or entry.is_folder:
            raise ConfigError(f"cannot read {path}: there is no such file. Check the path.")
        require_small(entry.size, path)
        return backends.read_remote(path, 0, entry.size)

    read = (lambda: read_bytes(path)) if backends.is_local(path) else read_remote
    return watcher.run(lambda reads: reads(path, read))


def read_small_text(path: str, watcher: Watcher) -> str:
    """As `read_text`, for a path that may be a URL."""
    return decode_text(read_small_bytes(path, watcher), path)


def read_loose_file(path: str, max_bytes: int) -> bytes | str:
    """A record's bytes, or what is wrong with this very file. `max_bytes` is max_record_bytes.

    Raises:
        OSError: The store failed or refused us, which says nothing about the file.
    """
    too_long = "the file is longer than max_record_bytes"
    try:
        if not backends.is_local(path):
            data = backends.read_remote(path, 0, max_bytes + 1)
            return data if len(data) <= max_bytes else too_long
        with open(path, "rb", buffering=0, opener=_without_waiting) as file:
            if not stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
                return "it is a device or a pipe, and not a file"
            return file.readall() if status.st_size <= max_bytes else too_long
    except Damaged as error:
        return str(error)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        if backends.is_local(path):
            is_store_lost = not os.access(os.path.dirname(path), os.X_OK)
        else:
            # Stores also answer "not found" to those who may no longer look.
            folder = posixpath.dirname(path)
            is_store_lost = isinstance(error, PermissionError) or not backends.describe(folder)
        if is_store_lost:
            raise
        return (
            f"the file cannot be read, or has gone since it was listed ({error.strerror or error})"
        )


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
