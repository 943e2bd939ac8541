"""Tells a TFRecord file by its first bytes, and opens it, or a tar, for the extension to read."""

import zlib
from collections.abc import Callable
from typing import TypeVar

from inception_input import _native
from inception_input._native import Framing
from inception_input.storage.pieces import (
    ANY_WRAPPER,
    PIECE_BYTES,
    InflatedPieces,
    KeptPieces,
    Pieces,
)
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

T = TypeVar("T")
Origin = _native.LocalFile | Pieces | InflatedPieces | KeptPieces

HEADER_BYTES = 12
SNIFFED_BYTES = 4096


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
        inflater = zlib.decompressobj(ANY_WRAPPER)
        header = inflater.decompress(start, HEADER_BYTES)
    except zlib.error:
        return False
    return _native.payload_length(header) is not None or (inflater.eof and not header)


class OpenShard:
    """A file's records, at offsets that count uncompressed bytes. It is not thread-safe.

    If `compressed` is None, the file's start tells. Nothing past the offset `stop` is needed.
    """

    def __init__(
        self,
        file: StoredFile,
        reads: Reads,
        framing: Framing,
        compressed: bool | None = None,
        piece_bytes: int = PIECE_BYTES,
        stop: int | None = None,
    ) -> None:
        self._path, self._reads, self.keeps_pieces = file.path, reads, False
        pieces = Pieces(file, reads, piece_bytes, None if compressed else stop)
        if compressed is None:
            start = file.read(0, SNIFFED_BYTES, reads) if file.local else pieces(0)[1]
            compressed = is_compressed(start[:SNIFFED_BYTES])
            # A sample's end shows only at the next one, so a reader without a layout must go back.
            self.keeps_pieces = framing is Framing.TAR and (compressed or not file.local)
        self.compressed, self.framing = compressed, framing
        content = InflatedPieces(pieces) if compressed else pieces
        self._origin: Origin = KeptPieces(content) if self.keeps_pieces else content
        if file.local and not compressed:
            self._origin = file.local

    def forget_before(self, offset: int) -> None:
        if isinstance(self._origin, KeptPieces):
            self._origin.forget_before(offset)

    def use(self, read: Callable[[Origin], T]) -> T:
        if isinstance(self._origin, _native.LocalFile):
            return self._reads(self._path, lambda: read(self._origin))
        return read(self._origin)  # Each piece is a read of its own.
