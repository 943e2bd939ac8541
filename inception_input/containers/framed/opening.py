"""Opens a TFRecord file or a tar for the extension to read."""

from collections.abc import Callable
from typing import TypeVar

from inception_input import _native
from inception_input._native import Framing
from inception_input.containers.signatures import SNIFFED_BYTES, is_compressed
from inception_input.storage.pieces import PIECE_BYTES, InflatedPieces, KeptPieces, Pieces
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

T = TypeVar("T")
Origin = _native.LocalFile | Pieces | InflatedPieces | KeptPieces

# The end of a tar's sample shows only at the next one, which tar.h promises to find this near.
_LOOK_AHEAD_BYTES = 4 << 20


class OpenShard:
    """A file's records, at offsets that count uncompressed bytes. It is not thread-safe.

    If `compressed` is None, the file's start tells. A reader that follows the headers loads no
    record of over `max_bytes`. Nothing past the offset `stop` is needed.
    """

    def __init__(
        self,
        file: StoredFile,
        reads: Reads,
        framing: Framing,
        compressed: bool | None = None,
        piece_bytes: int = PIECE_BYTES,
        stop: int | None = None,
        max_bytes: int = 0,
    ) -> None:
        self._path, self._reads = file.path, reads
        goes_back = framing is Framing.TAR and (compressed is None or max_bytes > 0)
        pieces = Pieces(file, reads, piece_bytes, None if compressed else stop)
        if compressed is None:
            start = file.read(0, SNIFFED_BYTES, reads) if file.local else pieces(0)[1]
            compressed = is_compressed(start[:SNIFFED_BYTES])
        self.compressed, self.framing = compressed, framing
        content = InflatedPieces(pieces) if compressed else pieces
        self._origin: Origin = (
            KeptPieces(content, max_bytes + _LOOK_AHEAD_BYTES) if goes_back else content
        )
        if file.local and not compressed:
            self._origin = file.local

    def forget_before(self, offset: int) -> None:
        if isinstance(self._origin, KeptPieces):
            self._origin.forget_before(offset)

    def use(self, read: Callable[[Origin], T]) -> T:
        if isinstance(self._origin, _native.LocalFile):
            return self._reads(self._path, lambda: read(self._origin))
        return read(self._origin)  # Each piece is a read of its own.
