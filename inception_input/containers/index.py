"""The file that `inception-input index` writes. docs/formats.md describes it."""

import json
import zlib
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError, as_flag, require_version, warn_once
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

FILE_NAME = "inception-input.index"
FORMAT_VERSION = 1
MAGIC = b"ii-index"
_TAIL_BYTES = 8 + len(MAGIC)
_MOST_FOOTER_BYTES = 1 << 30
_LONG_READ_BYTES = 10**8


class IndexEntry(NamedTuple):
    size: int
    stamp: str
    records: int
    compressed: bool = False
    start: int = 0  # Where the records' sizes lie in the index,
    length: int = 0  # if it has them.


class Index:
    """Its entries go by the shards' names. The offsets are fetched shard by shard, on need."""

    def __init__(self, file: StoredFile, reads: Reads) -> None:
        """Raises ConfigError if the file is no sound index."""
        self.file = file
        try:
            tail = file.read(max(0, file.size - _TAIL_BYTES), _TAIL_BYTES, reads)
            length = int.from_bytes(tail[:8], "little")
            if tail[8:] != MAGIC or length > file.size - _TAIL_BYTES:
                raise ValueError("it does not end as an index does")
            packed = file.read(file.size - _TAIL_BYTES - length, length, reads)
            footer = json.loads(zlib.decompressobj().decompress(packed, _MOST_FOOTER_BYTES))
            require_version(footer["version"], [FORMAT_VERSION], file.path)
            self.entries = {name: IndexEntry(*entry) for name, *entry in footer["shards"]}
            numbers = (n for e in self.entries.values() for n in (e.records, e.start, e.length))
            if not all(type(number) is int and number >= 0 for number in numbers):
                raise ValueError("it has a wrong number")
        except ConfigError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError, zlib.error) as error:
            raise ConfigError(
                f"{file.path} is damaged, or no index ({error}). Remove it, and run "
                "inception-input index again."
            ) from None

    def entry(self, file: StoredFile) -> IndexEntry | None:
        """None if the shard is new, or has another size now."""
        entry = self.entries.get(file.name)
        return entry if entry and entry.size == file.size else None

    def packed_offsets(self, entry: IndexEntry, reads: Reads) -> bytes:
        return self.file.read(entry.start, entry.length, reads) if entry.length else b""


def pack_offsets(offsets: NDArray[np.int64]) -> bytes:
    return zlib.compress(np.diff(offsets).astype("<i8").tobytes())


def unpack_offsets(packed: bytes, records: int) -> NDArray[np.int64] | None:
    """None if there are none, or they are damaged."""
    try:
        inflater = zlib.decompressobj()
        sizes = np.frombuffer(inflater.decompress(packed, min(8 * records + 1, 2**40)), "<i8")
    except (zlib.error, ValueError):
        return None
    is_sound = inflater.eof and len(sizes) == records and (sizes > 0).all()
    return np.concatenate([[0], np.cumsum(sizes)]) if is_sound else None


class IndexWriter:
    """Writes an index from front to back, and so holds no shard's offsets for long."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.entries = file, dict[str, IndexEntry]()
        file.write(MAGIC)

    def add(self, name: str, entry: IndexEntry, packed_offsets: bytes) -> None:
        start = self._file.tell()
        self._file.write(packed_offsets)
        self.entries[name] = entry._replace(start=start, length=len(packed_offsets))

    def finish(self) -> None:
        shards = [[name, *entry] for name, entry in self.entries.items()]
        footer = zlib.compress(json.dumps({"version": FORMAT_VERSION, "shards": shards}).encode())
        self._file.write(footer + len(footer).to_bytes(8, "little") + MAGIC)


class Promises:
    """What side files say about some shards: here, nothing. Counts are checked as shards end."""

    @property
    def counts(self) -> Mapping[StoredFile, int]:
        return {}

    @property
    def index(self) -> Index | None:
        return None


def warn_of_long_read(size: int, purpose: str, folder: str, owner: object) -> None:
    """Call it before `size` remote bytes are read that no batch needs."""
    if size > _LONG_READ_BYTES:
        warn_once(
            "about to fetch %s MB just to %s. To do that once for all runs and ranks, run: "
            "inception-input index %s",
            f"{size // 10**6:,}",
            purpose,
            as_flag("data_dir", folder),
            owner=owner,
        )
