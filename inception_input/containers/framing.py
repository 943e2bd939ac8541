"""One shard file, and where its bytes come from."""

import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from inception_input import _native
from inception_input.storage import backends as storage

Origin = _native.LocalFile | Callable[[int], tuple[int, bytes]]

HEADER_BYTES = 12
SNIFFED_BYTES = 4096
_REMOTE_PIECE_BYTES = 8 << 20
_INFLATED_PIECE_BYTES = 1 << 20
_ANY_WRAPPER = zlib.MAX_WBITS | 32


@dataclass(frozen=True)
class Shard:
    path: str
    name: str  # What stays the same when the data folder moves.
    size: int
    stamp: str

    def read(self, offset: int, size: int, retry: storage.Retrier) -> bytes:
        size = min(size, self.size - offset)
        return retry(self.path, partial(storage.read_range, self.path, offset, size))


def record_id(shard_number: int, record_number: int) -> int:
    return shard_number << 32 | record_number


def split_id(identifier: int) -> tuple[int, int]:
    """The shard's place in the sorted list, and the record's place in the shard."""
    return identifier >> 32, identifier & 0xFFFFFFFF


def is_compressed(start: bytes) -> bool:
    """Whether a file that begins so is GZIP or ZLIB. A plain header can look like either."""
    if _native.payload_length(start) is not None:
        return False
    return start.startswith(b"\x1f\x8b\x08") or starts_as_shard(start)


def starts_as_shard(start: bytes) -> bool:
    """Whether the file begins with a sound record header, compressed or not."""
    if _native.payload_length(start) is not None:
        return True
    try:
        inflater = zlib.decompressobj(_ANY_WRAPPER)
        header = inflater.decompress(start, HEADER_BYTES)
    except zlib.error:
        return False
    return _native.payload_length(header) is not None or (inflater.eof and not header)


def open_plain(shard: Shard, retry: storage.Retrier, stop: int | None = None) -> Origin:
    """An uncompressed shard, for the extension to read. Nothing past `stop` is fetched."""
    if storage.is_local(shard.path):
        return _native.LocalFile(os.fsencode(shard.path), shard.size)
    return _RemotePieces(shard, retry, shard.size if stop is None else stop)


def open_shard(shard: Shard, retry: storage.Retrier, stop: int | None = None) -> Origin:
    """A shard of either kind. Offsets count uncompressed bytes, and must not go back."""
    if is_compressed(shard.read(0, SNIFFED_BYTES, retry)):
        return InflatedPieces(shard, retry)
    return open_plain(shard, retry, stop)


class _RemotePieces:
    def __init__(self, shard: Shard, retry: storage.Retrier, stop: int) -> None:
        self._shard, self._retry, self._stop = shard, retry, stop
        self._start, self._piece = 0, b""

    def __call__(self, offset: int) -> tuple[int, bytes]:
        if not 0 <= offset - self._start < len(self._piece):
            size = min(_REMOTE_PIECE_BYTES, self._stop - offset)
            self._start, self._piece = offset, self._shard.read(offset, size, self._retry)
        return self._start, self._piece


class InflatedPieces:
    def __init__(self, shard: Shard, retry: storage.Retrier) -> None:
        self._rest = _inflate(shard, retry)
        self._start, self._piece = 0, b""

    def __call__(self, offset: int) -> tuple[int, bytes]:
        while offset >= self._start + len(self._piece) and (more := next(self._rest, None)):
            kept = self._piece[-_native.MAX_STEP_BACK :]
            self._start += len(self._piece) - len(kept)
            self._piece = kept + more
        return self._start, self._piece


def _inflate(shard: Shard, retry: storage.Retrier) -> Iterator[bytes]:
    """Yields the content of every member. A damaged or cut stream ends with one stray byte.

    That byte reads as a record that is cut short, even if the loss falls between two records.
    """
    inflater = zlib.decompressobj(_ANY_WRAPPER)
    fetched = _INFLATED_PIECE_BYTES if storage.is_local(shard.path) else _REMOTE_PIECE_BYTES
    for offset in range(0, shard.size, fetched):
        data = shard.read(offset, fetched, retry)
        while True:
            if inflater.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(_ANY_WRAPPER)
            before = inflater.copy()
            try:
                piece = inflater.decompress(data, _INFLATED_PIECE_BYTES)
            except zlib.error:
                yield _salvage(before, data) + b"\xff"
                return
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if piece:
                yield piece
            elif not data:
                break
    if not inflater.eof:
        yield b"\xff"


def _salvage(inflater: "zlib._Decompress", data: bytes) -> bytes:
    """What precedes the damage, which a failing call would discard."""
    content = bytearray()
    try:
        for offset in range(len(data)):
            content += inflater.decompress(data[offset : offset + 1])
    except zlib.error:
        pass
    return bytes(content)
