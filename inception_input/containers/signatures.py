"""Tells a container by the first bytes of its files."""

import zlib
from typing import Literal

from inception_input import _native
from inception_input.storage.pieces import ANY_WRAPPER

Kind = Literal["tfrecord", "webdataset", "parquet", "array_record"]

SNIFFED_BYTES = 4096
HEADER_BYTES = 12  # Of a record in a TFRecord file.
_GZIP = b"\x1f\x8b\x08"
_PARQUET = b"PAR1"
_RIEGELI = bytes.fromhex("83af70d10d884a3f")  # An ArrayRecord file is a Riegeli file.
_OTHER_COMPRESSIONS = {
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf": "7z",
    b"PK\x03\x04": "zip",
    b"Rar!\x1a": "rar",
}


def kind_by_start(start: bytes) -> Kind | None:
    """The container whose files begin with these bytes, if there is one."""
    if starts_as_shard(start):
        return "tfrecord"
    if (_inflate(start, 512) if start.startswith(_GZIP) else start)[257:262] == b"ustar":
        return "webdataset"
    if start.startswith(_PARQUET):
        return "parquet"
    return "array_record" if start.startswith(_RIEGELI) else None


def why_no_shard(start: bytes) -> str | None:
    """For a file that has no kind but is not damaged: what it is, and what to do about it."""
    if start.startswith(b"version https://git-lfs"):
        return "it is only a Git LFS pointer. Fetch its content with git lfs pull"
    if start.lstrip()[:14].lower().startswith((b"<!doctype html", b"<html")):
        return "it is a web page, which a download has left in its place. Download it again"
    for signature, name in _OTHER_COMPRESSIONS.items():
        if start.startswith(signature):
            return f"it is compressed with {name}, and shards can only have gzip. Unpack it"
    return None


def starts_as_shard(start: bytes) -> bool:
    """Whether the file begins with a sound header of a TFRecord, compressed or not."""
    if _native.payload_length(start) is not None:
        return True
    try:
        inflater = zlib.decompressobj(ANY_WRAPPER)
        header = inflater.decompress(start, HEADER_BYTES)
    except zlib.error:
        return False
    return _native.payload_length(header) is not None or (inflater.eof and not header)


def is_compressed(start: bytes) -> bool:
    """Whether a file that begins so is GZIP or ZLIB. A plain header can look like either."""
    is_plain = _native.payload_length(start) is not None
    return not is_plain and (start.startswith(_GZIP) or starts_as_shard(start))


def _inflate(start: bytes, size: int) -> bytes:
    try:
        return zlib.decompressobj(ANY_WRAPPER).decompress(start, size)
    except zlib.error:
        return b""
