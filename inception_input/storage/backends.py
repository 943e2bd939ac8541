"""Stores behind three calls: list a remote folder, describe any file, and read a remote range.

The extension reads local shards itself. A remote path goes to fsspec, or to tf.io.gfile if only
that can serve its scheme.
"""

import functools
import os
import stat
import sys

from inception_input.errors import ConfigError, how_to_install, warn_once
from inception_input.storage.gfile_store import GFileStore
from inception_input.storage.store import Entry, OpenFiles, PastTheEnd, Store, as_os_errors
from inception_input.storage.urls import is_in_archive, is_local, is_web, join, normalise

__all__ = ["Entry", "describe", "is_local", "join", "list_folder", "normalise", "read_remote"]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs", "http": "http", "https": "http"}


def list_folder(folder: str) -> dict[str, Entry]:
    """Lists a folder. The result is empty if there is no such folder.

    Raises:
        OSError: The folder cannot be reached, or may not be listed.
        ConfigError: No installed package serves the path's scheme.
    """
    try:
        store = _store_for(folder)
        with as_os_errors():
            return store.list_folder(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def describe(path: str) -> Entry | None:
    """One file or folder, or None if there is none. It raises as `list_folder` does."""
    try:
        if is_local(path):
            status = os.stat(path)
            stamp = f"{status.st_mtime_ns}/{status.st_ctime_ns}"
            return Entry(stat.S_ISDIR(status.st_mode), status.st_size, stamp)
        store = _store_for(path)
        with as_os_errors():
            return store.describe(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_remote(path: str, offset: int, size: int, handles: OpenFiles | None = None) -> bytes:
    """Reads a range of a remote file with one request.

    Args:
        path: The file's URL.
        offset: The first byte to read.
        size: How many bytes to read. Fewer come only at the file's end.
        handles: Where to keep the file open for the next read, if its client opens files.

    Raises:
        OSError: The request failed. It is not repeated here.
        ConfigError: No installed package serves the path's scheme.
    """
    if size == 0:
        return b""
    store = _store_for(path)
    try:
        with as_os_errors():
            return store.read(path, offset, size, handles or OpenFiles())
    except PastTheEnd:
        return b""


def _read_archive(path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
    if is_local(path):
        with open(path, "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)
    return read_remote(path, offset, size, handles)


def _store_for(path: str) -> Store:
    import fsspec  # Local data never pays for this, nor for the imports of the stores.

    scheme = path.partition("://")[0]
    try:
        for link in scheme.split("::"):
            fsspec.get_filesystem_class(link)  # ValueError if the scheme is unknown.
        return _fsspec_store(scheme, is_web(path), is_in_archive(path), os.getpid())
    except (ImportError, ValueError) as error:
        problem = error
    # TensorFlow is slow to import. It has GCS built in, but other schemes that fsspec knows only
    # through a plugin, whose user has imported TensorFlow already.
    if scheme == "gs" or isinstance(problem, ValueError) or sys.modules.get("tensorflow"):
        try:
            if (store := GFileStore()).serves(scheme):
                if scheme == "gs":
                    warn_once(
                        "gcsfs is not installed, so gs:// is read through TensorFlow, which "
                        "fetches many times the bytes that are needed. To avoid that, %s.",
                        how_to_install("gcs"),
                    )
                return store
        except ImportError:
            pass
    if extra := _EXTRAS.get(scheme):
        raise ConfigError(f"{scheme}:// paths need the {extra} extra: {how_to_install(extra)}")
    if isinstance(problem, ImportError):
        raise ConfigError(
            f"{path}: the scheme {scheme}:// needs a package that is missing ({problem}). "
            "Install it with pip."
        )
    raise ConfigError(
        f"{path}: neither fsspec nor tf.io.gfile has a file system for this scheme. Use a local "
        "path, s3://, gs:// or another of fsspec's schemes."
    )


@functools.cache
def _fsspec_store(scheme: str, is_web: bool, is_archive: bool, process: int) -> Store:
    """The one store of its kind in a process, so that a forked child gets its own."""
    from inception_input.storage.archive_store import ArchiveStore
    from inception_input.storage.fsspec_store import FsspecStore

    if is_web:
        from inception_input.storage.http_store import HttpStore

        return HttpStore()
    return ArchiveStore(describe, _read_archive) if is_archive else FsspecStore(scheme)
