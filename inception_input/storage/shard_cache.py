"""Keeps remote files on the local disk, block by block, so that a rank stores only what it reads.

A blob holds one block, and then a checksum for each of its parts. A read verifies the parts that
it touches, and fetches anew whatever is damaged.
"""

import contextlib
import os
import struct
from collections.abc import Callable

from isal.isal_zlib import crc32

from inception_input.files.blobs import BlobCache
from inception_input.files.cache import cache_folder

BLOCK_BYTES = 4 << 20
_PART_BYTES = 128 << 10


class ShardCache:
    """It is thread-safe, and shares its folder and budget with all processes on the host."""

    def __init__(self, cache_dir: str | None, budget: int) -> None:
        self._blobs = BlobCache(cache_folder(cache_dir) / "shards-1", budget)

    def holds(self, name: str, wanted: range) -> bool:
        firsts = range(wanted.start - wanted.start % BLOCK_BYTES, wanted.stop, BLOCK_BYTES)
        return all(self._blobs.find(f"{name}\0{first}") for first in firsts)

    def read_some(
        self, name: str, file_size: int, offset: int, size: int, fetch: Callable[[int, int], bytes]
    ) -> bytes:
        """Up to `size` bytes, within one block. The name must change when the content does."""
        first, start = offset - offset % BLOCK_BYTES, offset % BLOCK_BYTES
        length, key = min(BLOCK_BYTES, file_size - first), f"{name}\0{first}"
        stop = min(length, start + size)
        if path := self._blobs.find(key):
            with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
                if data := _read_verified(file.fileno(), key, length, start, stop):
                    return data
            self._blobs.discard(key)
        room = length + 4 * -(-length // _PART_BYTES)
        if room > self._blobs.budget or not (writer := self._blobs.start(key, room)):
            return fetch(offset, stop - start)
        with contextlib.closing(writer):
            block = fetch(first, length)
            writer.write(block)
            writer.write(_checksums(key, block))
        return block[start:stop]


def _read_verified(descriptor: int, key: str, length: int, start: int, stop: int) -> bytes | None:
    low, high = start // _PART_BYTES, -(-stop // _PART_BYTES)
    first = low * _PART_BYTES
    data = os.pread(descriptor, min(length, high * _PART_BYTES) - first, first)
    is_sound = _checksums(key, data) == os.pread(descriptor, 4 * (high - low), length + 4 * low)
    return data[start - first : stop - first] if is_sound and len(data) >= stop - first else None


def _checksums(key: str, data: bytes) -> bytes:
    """They start from the key's, so that a blob cannot pass for another."""
    seed, view = crc32(os.fsencode(key)), memoryview(data)
    parts = (view[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES))
    return b"".join(struct.pack("<I", crc32(part, seed)) for part in parts)
