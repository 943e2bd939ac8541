"""What a remote store must offer, and how the errors of its client become OSErrors."""

import contextlib
import email.utils
import io
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from inception_input.errors import InputError, without_secrets
from inception_input.queues.prefetch import map_in_threads

_MOST_OPEN_FILES = 256
_LISTING_THREADS = 16
_REFUSALS = ("NoCredentialsError", "PermissionDeniedError", "UnauthenticatedError")
_RENEWABLE = re.compile(r"\bexpired\b|Invalid Credentials")  # The client may get a new token.

_kept: "weakref.WeakSet[_Handle]" = weakref.WeakSet()  # Every handle that is being kept open.


class Entry(NamedTuple):
    """One name in a folder."""

    is_folder: bool
    size: int
    stamp: str  # Changes when the content does.


class OpenFiles:
    """The open handles of one file, for clients that read through a handle.

    Each thread has its own, since such clients are not thread-safe. The handles are closed when
    this object is dropped, and a process keeps only a limited number of them.
    """

    def __init__(self) -> None:
        self._by_thread: dict[int, _Handle] = {}

    def read(self, open_file: Callable[[], Any], offset: int, size: int) -> bytes:
        """Reads a range. A handle that has failed is not used again."""
        thread = threading.get_ident()
        handle = self._by_thread.pop(thread, None) or _Handle(open_file())
        handle.file.seek(offset)
        data = bytes(handle.file.read(size))
        if handle in _kept or len(_kept) < _MOST_OPEN_FILES:
            _kept.add(handle)
            self._by_thread[thread] = handle
        return data


class _Handle:
    def __init__(self, file: Any) -> None:
        self.file = file


class SeekableFile(io.RawIOBase):
    """A file for a library to read, given a function of an offset and a size."""

    def __init__(self, read: Callable[[int, int], bytes], size: int, name: str) -> None:
        self._read, self._size, self._offset, self.name = read, size, 0, name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._offset = max(0, offset + (0, self._offset, self._size)[whence])
        return self._offset

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._offset)
        data = self._read(self._offset, left if size < 0 else min(size, left))
        self._offset += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Busy(OSError):
    """The store has asked us to wait for `seconds`."""

    seconds = 0.0


class Damaged(OSError):
    """The store has the file, but its own checksum shows that the content is wrong."""


class PastTheEnd(OSError):
    """A range begins at or after the end of its file."""


class Store(Protocol):
    """The client for one URL scheme. It is thread-safe, and does not repeat a failed request."""

    def list_folder(self, folder: str) -> dict[str, Entry]:
        """Raises FileNotFoundError only if the store says that there is no such folder."""

    def describe(self, path: str) -> Entry:
        """Raises FileNotFoundError only if the store says that there is no such file."""

    def read(self, path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        """Reads a range of a file, or as much of it as there is."""


def describe_each(names: Sequence[str], describe: Callable[[str], Entry]) -> dict[str, Entry]:
    """Completes a listing that has only names, with many requests at a time."""
    try:
        return dict(zip(names, map_in_threads(describe, names, _LISTING_THREADS), strict=True))
    except FileNotFoundError as error:
        # A file that has gone must not make its folder look missing.
        raise OSError(repr(error)) from None


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Turns a client's exceptions into the OSErrors that say what to do next.

    The client's own is dropped, since a traceback would show the secrets in its URL.
    """
    try:
        yield
    except (InputError, MemoryError, Busy, Damaged):
        raise
    except Exception as error:
        raise _as_os_error(error) from None


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error. Clients wrap it, often as a missing file whatever it was."""
    return _answer(error)[0]


def _as_os_error(error: Exception) -> OSError:
    (status, headers), name = _answer(error), type(error).__name__
    text = without_secrets(str(error) if type(error) is OSError else f"{name}: {error}")
    if seconds := _seconds_to_wait(headers.get("Retry-After") or headers.get("retry-after")):
        busy = Busy(text)
        busy.seconds = seconds
        return busy
    if status in (404, 410):
        return FileNotFoundError(text)
    if status == 416:
        return PastTheEnd(text)
    is_forbidden = str(error).startswith("Forbidden")  # This is how gcsfs reports the status 403.
    if (
        status in (401, 403)
        or isinstance(error, PermissionError)
        or name in _REFUSALS
        or is_forbidden
    ):
        return OSError(text) if _RENEWABLE.search(text) else PermissionError(text)
    kinds = (FileNotFoundError, NotADirectoryError, IsADirectoryError) if status is None else ()
    return next((kind for kind in kinds if isinstance(error, kind)), OSError)(text)


def _answer(error: BaseException | None) -> tuple[int | None, Any]:
    """The status and the headers, from where aiohttp, gcsfs, httpx and botocore keep them."""
    while error:
        response = getattr(error, "response", None) or error
        if isinstance(response, dict):
            about = response.get("ResponseMetadata", {})
            return about.get("HTTPStatusCode"), about.get("HTTPHeaders", {})
        for name in ("status", "status_code", "code"):
            if isinstance(status := getattr(response, name, None), int) and 400 <= status < 600:
                return status, getattr(response, "headers", None) or {}
        error = error.__cause__
    return None, {}


def _seconds_to_wait(retry_after: str | None) -> float:
    """The header holds a number of seconds, or a date."""
    if retry_after and retry_after.isdecimal():
        return float(retry_after)
    date = email.utils.parsedate_tz(retry_after or "")
    return max(0, email.utils.mktime_tz(date) - time.time()) if date else 0
