"""Local and remote paths behind two calls: list a folder, and read a remote range.

The extension reads local files itself. A remote path goes to fsspec, or to tf.io.gfile if only
that can serve its scheme.
"""

import os
import re
import sys

from inception_input.errors import ConfigError, how_to_install, warn_once
from inception_input.storage.gfile_store import GFileStore
from inception_input.storage.store import ARCHIVE_END, Entry, OpenFiles, Store, as_os_errors

__all__ = ["Entry", "is_local", "join", "list_folder", "normalise", "read_remote"]

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}  # By scheme.


def is_local(path: str) -> bool:
    """Whether the path has no URL scheme."""
    return "://" not in path


def normalise(path: str) -> str:
    """Makes a path mean the same in any process, and lets `join` add names to it."""
    path = path.removeprefix("file://")
    if is_local(path):
        return os.path.abspath(os.path.expanduser(path))
    scheme, _, rest = path.partition("://")
    rest = rest.rstrip("/")
    is_archive = re.match(r"[^:]*::", rest) and f"{ARCHIVE_END}/" not in f"{rest}/"
    return f"{scheme}://{rest}{ARCHIVE_END if is_archive else ''}"


def join(folder: str, name: str) -> str:
    """The path of a name in a folder."""
    return f"{folder.removesuffix('/')}/{name}"


def list_folder(folder: str) -> dict[str, Entry]:
    """Lists a folder. The result is empty if there is no such folder.

    Raises:
        OSError: The folder cannot be reached, or may not be listed.
        ConfigError: No installed package serves the path's scheme.
    """
    try:
        if is_local(folder):
            with os.scandir(folder) as entries:
                return {entry.name: _describe(entry) for entry in entries}
        store = _store_for(folder)
        with as_os_errors():
            return store.list_folder(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def read_remote(
    path: str, offset: int = 0, size: int | None = None, handles: OpenFiles | None = None
) -> bytes:
    """Reads a remote file with one request.

    Args:
        path: The file's URL.
        offset: The first byte to read.
        size: How many bytes to read. With None, all of the file is read.
        handles: Where to keep the file open for the next read, if its client opens files.

    Raises:
        OSError: The request failed. It is not repeated here.
        ConfigError: No installed package serves the path's scheme.
    """
    if size == 0:
        return b""
    store = _store_for(path)
    with as_os_errors():
        return store.read(path, offset, size, handles or OpenFiles())


def _describe(entry: os.DirEntry[str]) -> Entry:
    try:
        status = entry.stat()
    except OSError:  # A broken link. It is listed, so that reading it fails by name.
        status = entry.stat(follow_symlinks=False)
    stamp = f"{status.st_mtime_ns}/{status.st_ctime_ns}"
    return Entry(os.path.isdir(entry), status.st_size, stamp)


def _store_for(path: str) -> Store:
    from inception_input.storage.fsspec_store import FsspecStore  # Local data need not load fsspec.

    scheme = path.partition("://")[0]
    try:
        return FsspecStore(scheme)
    except (ImportError, ValueError) as error:
        problem = error
    # TensorFlow is slow to import. It has GCS built in, but other schemes that fsspec knows only
    # through a plugin, whose user has imported TensorFlow already.
    is_unknown = isinstance(problem, ValueError)
    if scheme == "gs" or (is_unknown and scheme not in _EXTRAS) or sys.modules.get("tensorflow"):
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
