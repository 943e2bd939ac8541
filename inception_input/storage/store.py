"""What a remote store must offer, and how the errors of its client become OSErrors."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from inception_input.errors import InputError
from inception_input.queues.prefetch import Prefetcher

# It ends the address of an archive, as in zip://::s3://bucket/set.zip!/train/cat/1.jpg.
ARCHIVE_END = "!"
_MOST_OPEN_FILES = 256
_LISTING_THREADS = 16
_REFUSALS = ("NoCredentialsError", "PermissionDeniedError", "UnauthenticatedError")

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

    def read(self, open_file: Callable[[], Any], offset: int, size: int | None) -> bytes:
        """Reads a range, or the rest of the file. A handle that has failed is not used again."""
        thread = threading.get_ident()
        handle = self._by_thread.pop(thread, None) or _Handle(open_file())
        handle.file.seek(offset)
        data = bytes(handle.file.read(size or -1))
        if handle in _kept or len(_kept) < _MOST_OPEN_FILES:
            _kept.add(handle)
            self._by_thread[thread] = handle
        return data


class _Handle:
    def __init__(self, file: Any) -> None:
        self.file = file


class Store(Protocol):
    """The client for one URL scheme. It is thread-safe, and does not repeat a failed request."""

    def list_folder(self, folder: str) -> dict[str, Entry]:
        """Raises FileNotFoundError only if the store says that there is no such folder."""

    def read(self, path: str, offset: int, size: int | None, handles: OpenFiles) -> bytes:
        """Reads a range of a file. With no size, it reads all of the file."""


def describe_each(names: Sequence[str], describe: Callable[[str], Entry]) -> dict[str, Entry]:
    """Completes a listing that has only names, with many requests at a time."""
    threads = min(len(names), _LISTING_THREADS) or 1
    try:
        with Prefetcher(names, describe, threads, "scanner") as entries:
            return dict(zip(names, entries, strict=True))
    except (
        FileNotFoundError
    ) as error:  # A file that has gone must not make its folder look missing.
        raise OSError(repr(error)) from None


@contextlib.contextmanager
def as_os_errors() -> Iterator[None]:
    """Turns a client's own exceptions into OSError, and its refusals into PermissionError."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Exception as error:
        status = getattr(error, "status", None) or getattr(error, "code", None)
        text = f"{type(error).__name__}: {error}"
        if (
            status in (401, 403)
            or type(error).__name__ in _REFUSALS
            or str(error).startswith("Forbidden")  # This is how gcsfs reports the status 403.
        ):
            raise PermissionError(text) from error
        if isinstance(error, OSError):
            raise
        raise OSError(text) from error
