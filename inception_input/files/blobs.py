"""Keeps files by key in a folder, under a budget that all processes on the host share.

native/cache/blob_folder.h does the locking and the accounting, and describes the folder.
"""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from inception_input import _native
from inception_input.errors import warn_once


class BlobCache:
    """Nothing is evicted, and no failure of the cache is raised. It is thread-safe and picklable.

    A blob's content is not checked here. A reader that finds it damaged calls `discard`.
    """

    def __init__(self, folder: Path, budget: int) -> None:
        self.folder, self.budget = folder.absolute(), budget
        self._blobs = _native.BlobFolder(os.fsencode(self.folder), budget)

    def find(self, key: str) -> Path | None:
        """The finished blob. It never changes, but may be deleted at any time."""
        path = os.fsdecode(self._blobs.path_of(_name(key)))
        return Path(path) if os.path.isfile(path) else None

    def add(self, key: str, size: int, pieces: Iterable[bytes]) -> Path | None:
        """Keeps the pieces if they come to `size` bytes, and then returns what `find` would.

        No piece is taken if the blob exists, does not fit, or is being written by someone else.
        What `pieces` raises is passed on.
        """
        if writer := self.start(key, size):
            with contextlib.closing(writer):
                all(map(writer.write, pieces))
        return self.find(key)

    def start(self, key: str, size: int) -> "BlobWriter | None":
        """Reserves room, unless the blob exists, does not fit, or is being written."""
        descriptor = self._blobs.reserve(_name(key), size)
        if descriptor >= 0:
            return BlobWriter(self, _name(key), descriptor, size)
        warn_of_refusal(self, self.folder, -descriptor)
        return None

    def discard(self, key: str) -> None:
        self._blobs.discard(_name(key))

    def __reduce__(self) -> tuple[Any, ...]:
        return BlobCache, (self.folder, self.budget)


class BlobWriter:
    """A blob that is filled from its start. `close` keeps it if it is then complete."""

    def __init__(self, cache: BlobCache, name: str, descriptor: int, size: int) -> None:
        self._cache, self._name, self._descriptor, self._missing = cache, name, descriptor, size

    def write(self, piece: bytes | memoryview) -> bool:
        """Returns False once the blob is lost, because the disk failed or the size was passed."""
        rest = memoryview(piece)
        self._missing -= len(rest)
        try:
            while rest and self._missing >= 0:
                rest = rest[os.write(self._descriptor, rest) :]
            if piece and not self._missing:  # A power cut must not leave a blob of zeros.
                os.fsync(self._descriptor)
        except OSError as error:
            self._missing = -1
            warn_of_refusal(self._cache, self._cache.folder, error.errno or errno.EIO)
        return self._missing >= 0

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            self._cache._blobs.finish(self._name, descriptor, not self._missing)

    __del__ = close


def warn_of_refusal(cache: object, folder: Path | str, refusal: int) -> None:
    """Warns once, unless the cache was merely full or busy."""
    if refusal not in (0, _native.OVER_BUDGET, errno.EEXIST, errno.EWOULDBLOCK):
        warn_once(
            "cannot add to the cache in %s (%s), which only costs time. Make room there, or "
            "choose another folder.",
            folder,
            os.strerror(refusal),
            owner=cache,
        )


def _name(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
