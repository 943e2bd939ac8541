"""Remote and compressed files, in the large pieces that the extension asks for."""

import zlib
from collections import deque
from collections.abc import Iterator

from inception_input import _native
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

PIECE_BYTES = 8 << 20  # At this size, a request's delay matters little.
FIRST_PIECE_BYTES = 512 << 10
ANY_WRAPPER = zlib.MAX_WBITS | 32  # GZIP or ZLIB.
_INFLATED_PIECE_BYTES = 1 << 20


class Pieces:
    """Called with an offset, it returns the start and the bytes of a piece that holds it.

    A piece that does not hold the offset means the end. Nothing past `stop` is fetched. If there is
    neither a stop nor a read-ahead, the pieces start small and grow to `size`, since such a reader
    often wants only the first few records.
    """

    def __init__(
        self, file: StoredFile, reads: Reads, size: int = PIECE_BYTES, stop: int | None = None
    ) -> None:
        self._file, self._reads = file, reads
        self._largest = min(size, _INFLATED_PIECE_BYTES) if file.local else size
        is_foreseen = stop is not None or reads.ahead
        self._size = self._largest if is_foreseen else min(self._largest, FIRST_PIECE_BYTES)
        self._stop = file.size if stop is None else stop
        self._start, self._piece = 0, b""
        self._tail = 0, b""  # The end of the piece before, to which a reader may step back.

    def __call__(self, offset: int) -> tuple[int, bytes]:
        if 0 <= offset - self._start < len(self._piece):
            return self._start, self._piece
        if 0 <= offset - self._tail[0] < len(self._tail[1]):
            return self._tail
        tail = self._piece[-_native.MAX_STEP_BACK :]
        self._tail = self._start + len(self._piece) - len(tail), tail
        size = min(self._size, self._stop - offset)
        self._start, self._piece = offset, self._file.read_some(offset, size, self._reads)
        self._size = min(self._largest, 2 * self._size)
        return self._start, self._piece


class InflatedPieces:
    """The same for the content of a compressed file. Offsets must not go back."""

    def __init__(self, compressed: Pieces) -> None:
        self._rest = _inflate(compressed)
        self._start, self._piece = 0, b""

    def __call__(self, offset: int) -> tuple[int, bytes]:
        while offset >= self._start + len(self._piece) and (more := next(self._rest, None)):
            kept = self._piece[-_native.MAX_STEP_BACK :]
            self._start += len(self._piece) - len(kept)
            self._piece = kept + more
        return self._start, self._piece


def _inflate(compressed: Pieces) -> Iterator[bytes]:
    """Yields the content of every member. A damaged or cut stream ends with one stray byte.

    That byte reads as a record that is cut short, even if the loss falls between two records.
    """
    inflater = zlib.decompressobj(ANY_WRAPPER)
    offset = 0
    while True:
        start, piece = compressed(offset)
        if not (data := piece[offset - start :]):
            break
        offset += len(data)
        while True:
            if inflater.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(ANY_WRAPPER)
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


class KeptPieces:
    """Lets a reader go back by up to `reach` bytes. What lies further back reads as the end."""

    def __init__(self, pieces: Pieces | InflatedPieces, reach: int) -> None:
        self._pieces, self._reach = pieces, reach
        self._kept: deque[tuple[int, bytes]] = deque()
        self._end = 0

    def __call__(self, offset: int) -> tuple[int, bytes]:
        self.forget_before(offset - self._reach)
        self._end = max(self._end or offset, offset - self._reach)
        while self._end <= offset:  # What is passed over now may be wanted later.
            start, piece = self._pieces(self._end)
            if start + len(piece) <= self._end:
                break
            self._kept.append((start, piece))
            self._end = start + len(piece)
        holding = (kept for kept in reversed(self._kept) if kept[0] <= offset)
        return next(holding, (offset, b""))

    def forget_before(self, offset: int) -> None:
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) < offset:
            self._kept.popleft()
