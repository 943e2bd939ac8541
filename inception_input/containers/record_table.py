"""The record table: where each record of each shard lies. docs/formats.md has the file's layout."""

import json
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input.containers.framing import HEADER_BYTES, InflatedPieces, Shard, open_shard
from inception_input.files.text import parse_json
from inception_input.storage import backends as storage

FILE_NAME = "records.table"
FORMAT_VERSION = 1
_FORMAT = "inception-input record table"
_FRAMING_BYTES = 16
_SCANNED_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class ShardLayout:
    offsets: NDArray[np.int64]  # One more than there are records. A damaged span is one record.
    size: int  # Of the file.
    compressed: bool = False
    stamp: str = ""  # Of the file, in a table that was scanned.

    def __len__(self) -> int:
        return len(self.offsets) - 1


def encode_table(layouts: dict[str, ShardLayout]) -> bytes:
    shards = [
        {
            "name": name,
            "records": len(s),
            "bytes": s.size,
            "compressed": s.compressed,
            "stamp": s.stamp,
        }
        for name, s in layouts.items()
    ]
    header = json.dumps({"format": _FORMAT, "version": FORMAT_VERSION, "shards": shards}).encode()
    body = b"".join([header, b"\n", *(s.offsets.astype("<i8").tobytes() for s in layouts.values())])
    return body + zlib.crc32(body).to_bytes(4, "little")


def decode_table(data: bytes) -> dict[str, ShardLayout]:
    """Raises ValueError."""
    if zlib.crc32(memoryview(data)[:-4]).to_bytes(4, "little") != data[-4:]:
        raise ValueError("its checksum is wrong")
    start = data.index(b"\n") + 1
    try:
        header = parse_json(data[:start])
        if (header["format"], header["version"]) != (_FORMAT, FORMAT_VERSION):
            raise ValueError(
                f"it has version {header['version']}, which this release does not know"
            )
        layouts = {}
        for shard in header["shards"]:
            offsets = np.frombuffer(data, "<i8", shard["records"] + 1, start).copy()
            if offsets[0] != 0 or (np.diff(offsets) <= 0).any():
                raise ValueError("its offsets are out of order")
            start += offsets.nbytes
            layouts[shard["name"]] = ShardLayout(
                offsets, shard["bytes"], shard["compressed"], shard["stamp"]
            )
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"its header is malformed: {error!r}") from None
    return layouts


def scan_shard(shard: Shard, retry: storage.Retrier) -> ShardLayout:
    """Hops from header to header, exactly as a reader without a table does."""
    origin = open_shard(shard, retry)
    offsets = [0]

    def next_stops() -> bytes:
        return _native.scan_records(origin, offsets[-1], _SCANNED_AT_ONCE)

    while stops := retry(shard.path, next_stops):
        offsets += np.frombuffer(stops, np.int64).tolist()
    compressed = isinstance(origin, InflatedPieces)
    return ShardLayout(np.array(offsets, np.int64), shard.size, compressed, shard.stamp)


def describes(layout: ShardLayout, shard: Shard, retry: storage.Retrier) -> bool:
    """Whether a stored layout belongs to this file, which may have been damaged or cut since.

    It must be told from a file that was written anew under the same name.
    """
    if shard.size > layout.size:
        return False
    whole = shard.size == layout.size
    if whole and not storage.is_local(shard.path):
        return True  # Looking into every remote shard would delay the start.
    present = int(np.searchsorted(layout.offsets[:-1], shard.size - HEADER_BYTES, "right"))
    for number in {0, present - 1} if present else ():
        start, stop = map(int, layout.offsets[number : number + 2])
        length = _native.payload_length(shard.read(start, HEADER_BYTES, retry))
        if length != stop - start - _FRAMING_BYTES and (length is not None or not whole):
            return False
    return True
