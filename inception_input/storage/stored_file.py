"""A file as it was listed, which refuses to be read once it has become another."""

import dataclasses
import os
import zlib
from functools import cached_property, partial
from typing import Any

from inception_input._native import FileChanged, LocalFile
from inception_input.errors import without_secrets
from inception_input.storage import backends
from inception_input.storage.reads import Reads
from inception_input.storage.store import OpenFiles

_CHECKED_BYTES = 4096


@dataclasses.dataclass(eq=False)
class StoredFile:
    """A local or remote file. It is thread-safe, and can be sent to another process."""

    path: str
    name: str  # What stays the same when the data folder moves.
    size: int
    stamp: str = ""  # Changes when the content does.

    def __post_init__(self) -> None:
        is_local = backends.is_local(self.path)
        self.local = LocalFile(os.fsencode(self.path), self.size) if is_local else None
        self._checksum_of_start: int | None = None
        self._handles = OpenFiles()
        self._kept_start = b""

    @cached_property
    def cache_name(self) -> str:
        return f"{without_secrets(self.path)}\0{self.size}\0{self.stamp}"

    def read(self, offset: int, size: int, reads: Reads) -> bytes:
        """Gives fewer bytes only at the file's end. Raises DataError."""
        parts, stop = [], min(offset + size, self.size)
        while True:
            parts.append(self.read_some(offset, stop - offset, reads))
            if (offset := offset + len(parts[-1])) >= stop or not parts[-1]:
                return b"".join(parts)

    def read_some(self, offset: int, size: int, reads: Reads) -> bytes:
        """As `read`, but it may stop early where a piece that was fetched or cached ends."""
        size = max(0, min(size, self.size - offset))
        if size and reads.ahead and (data := reads.ahead.read_some(offset, size)):
            return data
        if size and reads.cache and not self.local:
            cached = partial(reads.cache.read_some, self.cache_name, self.size, offset, size)
            return reads(self.path, partial(cached, self._read_remote))
        read = self.local.read if self.local else self._read_remote
        return reads(self.path, partial(read, offset, size))

    def keep_start(self, size: int, reads: Reads) -> None:
        """Fetches the first bytes, and answers from them until `take_kept_start` is called."""
        self._kept_start = self.read(0, size, reads)

    def take_kept_start(self) -> bytes:
        """Hands over what `keep_start` fetched, so that it need not be fetched again."""
        kept, self._kept_start = self._kept_start, b""
        return kept

    def _read_remote(self, offset: int, size: int) -> bytes:
        if offset + size <= len(kept := self._kept_start):
            return kept[offset : offset + size]
        data = backends.read_remote(self.path, offset, size, self._handles)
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
