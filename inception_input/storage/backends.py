"""Local, S3 and tf.io.gfile paths behind two calls: list a folder, read a range."""

import functools
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from inception_input.errors import ConfigError, DataError, InputError

T = TypeVar("T")

_log = logging.getLogger(__name__)
_FIRST_WAIT_S = 0.1
_LONGEST_WAIT_S = 30.0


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
        return _file_system(folder).list_folder(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def read_range(path: str, offset: int, size: int) -> bytes:
    """The range must lie within the file. Raises OSError."""
    return _file_system(path).read_range(path, offset, size) if size > 0 else b""


@dataclass(frozen=True)
class Retrier:
    """Repeats a read that fails. `wait(seconds)` returns true to give up early."""

    retries: int
    wait: Callable[[float], object] = time.sleep

    def __call__(self, path: str, read: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                return read()
            except OSError as error:
                name = os.fsdecode(error.filename) if error.filename else path
                problem = f"cannot read {name}: {error.strerror or error}"
                delay = min(_LONGEST_WAIT_S, _FIRST_WAIT_S * 2 ** min(failures, 20))
                failures += 1
                if failures <= self.retries and not isinstance(error, PermissionError):
                    _log.warning("%s; trying again in %.1f s", problem, delay)
                    if not self.wait(delay):
                        continue
                raise DataError(
                    f"{problem} (tried {failures} times). Check the storage and your access to "
                    "it; if the fault passes, raise read_retries.",
                    shard=name,
                ) from error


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

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)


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
    def read_range(self, path: str, offset: int, size: int) -> bytes:
        return bytes(self._client.cat_file(path, start=offset, end=offset + size))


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
    def read_range(self, path: str, offset: int, size: int) -> bytes:
        with self._gfile.GFile(path, "rb") as file:
            file.seek(offset)
            return bytes(file.read(size))


def _file_system(path: str) -> _Local | _S3 | _GFile:
    if is_local(path):
        return _Local()
    return _S3() if path.startswith("s3://") else _GFile()
