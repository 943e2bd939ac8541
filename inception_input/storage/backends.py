"""Local, S3 and tf.io.gfile paths behind two calls: list a folder, and read a remote range.

The extension reads local files itself.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from inception_input.errors import ConfigError, InputError

T = TypeVar("T")


class Entry(NamedTuple):
    is_folder: bool
    size: int
    stamp: str  # Changes when the content does.


def is_local(path: str) -> bool:
    return "://" not in path


def normalise(path: str) -> str:
    """Local paths become absolute, so that they mean the same in any process."""
    path = path.removeprefix("file://")
    return os.path.abspath(os.path.expanduser(path)) if is_local(path) else path.rstrip("/")


def join(folder: str, name: str) -> str:
    return f"{folder.removesuffix('/')}/{name}"


def list_folder(folder: str) -> dict[str, Entry]:
    """Empty if there is no such folder. Raises OSError."""
    try:
        return (_Local() if is_local(folder) else _remote(folder)).list_folder(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def read_remote(path: str, offset: int = 0, size: int | None = None) -> bytes:
    """A range within the file or, by default, all of it. Raises OSError."""
    return _remote(path).read_range(path, offset, size) if size != 0 else b""


class _Local:
    def list_folder(self, folder: str) -> dict[str, Entry]:
        with os.scandir(folder) as entries:
            return {entry.name: self._describe(entry) for entry in entries}

    def _describe(self, entry: os.DirEntry[str]) -> Entry:
        try:
            status = entry.stat()
        except OSError:  # A broken link. It is listed, so that reading it fails by name.
            status = entry.stat(follow_symlinks=False)
        stamp = f"{status.st_mtime_ns}/{status.st_ctime_ns}"
        return Entry(os.path.isdir(entry), status.st_size, stamp)


def _raising_os_errors(method: Callable[..., T]) -> Callable[..., T]:
    """Remote clients have many exception types of their own."""

    @functools.wraps(method)
    def wrapped(*args: Any) -> T:
        try:
            return method(*args)
        except (OSError, InputError):
            raise
        except Exception as error:
            refused = type(error).__name__ in ("NoCredentialsError", "PermissionDeniedError")
            kind = PermissionError if refused else OSError
            raise kind(f"{type(error).__name__}: {error}") from error

    return wrapped


class _S3:
    def __init__(self) -> None:
        try:
            import s3fs
        except ImportError:
            raise ConfigError(
                "s3:// paths need the s3 extra: in the project's folder, run pip install '.[s3]'"
            ) from None
        self._client = s3fs.S3FileSystem(config_kwargs={"max_pool_connections": 64})

    @_raising_os_errors
    def list_folder(self, folder: str) -> dict[str, Entry]:
        return {
            item["name"].rsplit("/", 1)[-1]: Entry(
                item["type"] == "directory", item["size"], str(item.get("ETag"))
            )
            for item in self._client.ls(folder, detail=True, refresh=True)
            if not item["name"].endswith("/")
        }

    @_raising_os_errors
    def read_range(self, path: str, offset: int, size: int | None) -> bytes:
        return bytes(self._client.cat_file(path, start=offset, end=size and offset + size))


class _GFile:
    def __init__(self) -> None:
        import tensorflow as tf

        self._gfile, self._errors = tf.io.gfile, tf.errors

    @_raising_os_errors
    def list_folder(self, folder: str) -> dict[str, Entry]:
        if folder.partition("://")[0] not in self._gfile.get_registered_schemes():
            raise ConfigError(
                f"{folder}: tf.io.gfile has no file system for this scheme. Use a local path, "
                "gs:// or s3://."
            )
        try:
            names = [name.rstrip("/") for name in self._gfile.listdir(folder)]
        except self._errors.NotFoundError:
            return {}
        found = {name: self._gfile.stat(join(folder, name)) for name in names}
        return {
            name: Entry(s.is_directory, s.length, str(s.mtime_nsec)) for name, s in found.items()
        }

    @_raising_os_errors
    def read_range(self, path: str, offset: int, size: int | None) -> bytes:
        with self._gfile.GFile(path, "rb") as file:
            file.seek(offset)
            return bytes(file.read(size or -1))


def _remote(path: str) -> _S3 | _GFile:
    return _S3() if path.startswith("s3://") else _GFile()
