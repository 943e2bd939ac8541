"""The record table: where each record of each shard lies. docs/formats.md has the file's layout."""

import json
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Framing
from inception_input.containers.framed.opening import OpenShard
from inception_input.errors import require_version
from inception_input.files.text import parse_json
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

FILE_NAME = "records.table"
FORMAT_VERSION = 1
_FORMAT = "inception-input record table"
_SCANNED_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class ShardLayout:
    """Where the records of one shard lie."""

    offsets: NDArray[np.int64]  # One more than there are records. A damaged span is one record.
    size: int  # Of the file.
    compressed: bool = False
    stamp: str = ""  # Of the file, in a table that was scanned.
    original_size: int | None = None  # Of the file to which make_shards added seek indexes.

    def __len__(self) -> int:
        return len(self.offsets) - 1


def encode_table(layouts: dict[str, ShardLayout]) -> bytes:
    """The table's file, from the layouts by shard name."""
    shards = [
        {
            "name": name,
            "records": len(s),
            "bytes": s.size,
            "compressed": s.compressed,
            "stamp": s.stamp,
        }
        | ({} if s.original_size is None else {"original_bytes": s.original_size})
        for name, s in layouts.items()
    ]
    header = json.dumps({"format": _FORMAT, "version": FORMAT_VERSION, "shards": shards}).encode()
    parts: list[bytes | memoryview] = [
        header,
        b"\n",
        *(s.offsets.astype("<i8", copy=False).data for s in layouts.values()),
    ]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, checksum.to_bytes(4, "little")])


def decode_table(data: bytes) -> dict[str, ShardLayout]:
    """The layouts by shard name. Raises ValueError if the table is damaged."""
    if zlib.crc32(memoryview(data)[:-4]).to_bytes(4, "little") != data[-4:]:
        raise ValueError("its checksum is wrong")
    start = data.index(b"\n") + 1
    try:
        header = parse_json(data[:start])
        if header["format"] != _FORMAT:
            raise ValueError("it is another kind of file")
        require_version(header["version"], [FORMAT_VERSION], "it")
        layouts = {}
        for shard in header["shards"]:
            offsets = np.frombuffer(data, "<i8", shard["records"] + 1, start)
            if offsets[0] != 0 or (np.diff(offsets) <= 0).any():
                raise ValueError("its offsets are out of order")
            start += offsets.nbytes
            layouts[shard["name"]] = ShardLayout(
                offsets,
                shard["bytes"],
                shard["compressed"],
                shard["stamp"],
                shard.get("original_bytes"),
            )
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"its header is malformed: {error!r}") from None
    return layouts


def scan_shard(file: StoredFile, reads: Reads, framing: Framing = Framing.TFRECORD) -> ShardLayout:
    """Hops from header to header, exactly as a reader without a table does."""
    shard, stretches = OpenShard(file, reads, framing), [np.zeros(1, np.int64)]
    while stops := shard.use(
        lambda origin: _native.scan_records(
            origin, int(stretches[-1][-1]), _SCANNED_AT_ONCE, framing
        )
    ):
        stretches.append(np.frombuffer(stops, np.int64))
    return ShardLayout(np.concatenate(stretches), file.size, shard.compressed, file.stamp)
