"""A file as it was listed, which refuses to be read once it has become another."""

import dataclasses
import os
import zlib
from functools import partial
from typing import Any

from inception_input._native import FileChanged, LocalFile
from inception_input.storage import backends
from inception_input.storage.reads import Reads

_CHECKED_BYTES = 4096


@dataclasses.dataclass(eq=False)
class StoredFile:
    """It is thread-safe, and can be sent to another process."""

    path: str
    name: str  # What stays the same when the data folder moves.
    size: int
    stamp: str = ""  # Changes when the content does.

    def __post_init__(self) -> None:
        is_local = backends.is_local(self.path)
        self.local = LocalFile(os.fsencode(self.path), self.size) if is_local else None
        self._checksum_of_start: int | None = None

    def read(self, offset: int, size: int, reads: Reads) -> bytes:
        """Gives fewer bytes only at the file's end. Raises DataError."""
        read = self.local.read if self.local else self._read_remote
        return reads(self.path, partial(read, offset, max(0, min(size, self.size - offset))))

    def _read_remote(self, offset: int, size: int) -> bytes:
        data = backends.read_remote(self.path, offset, size)
        is_same = len(data) == size
        if is_same and offset == 0 and size >= min(self.size, _CHECKED_BYTES):
            checksum = zlib.crc32(data[:_CHECKED_BYTES])
            if self._checksum_of_start is None:
                self._checksum_of_start = checksum
            is_same = checksum == self._checksum_of_start
        if not is_same:
            raise FileChanged
        return data

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), dataclasses.astuple(self)
