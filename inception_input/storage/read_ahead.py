"""Fetches remote files in large pieces, several at a time, before their readers ask for them.

The readers take records in a fixed order, so left to themselves they would wait for one request
after another. But the schedule says which byte ranges come next. Each such range is an Extent, and
extents that are read side by side form a group. ReadAhead keeps a fixed number of requests in
flight. It always serves the first group that still has pieces to fetch and, within it, the extent
with the fewest bytes in hand. It pauses when the pieces held reach the size of its window, except
for a piece that a reader is waiting for.

Nothing here can change a result: bytes that no piece holds are fetched when they are asked for, and
a failed request raises its error only when a reader gets to that piece.
"""

import bisect
import itertools
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

from inception_input.errors import ConfigError
from inception_input.machine import start_thread
from inception_input.storage.reads import Reads
from inception_input.storage.shard_cache import BLOCK_BYTES
from inception_input.storage.stored_file import StoredFile

_FIRST_STEP_BYTES = 1 << 20
_FIRST_EXCESS_BYTES = 128 << 10
_RECENT_PIECES = 3  # Parquet's columns make a reader go back and forth between a few pieces.


@dataclass(eq=False)
class _Piece:
    start: int
    size: int
    content: Future[bytes] | None = None  # None until it has been requested.
    served: int = 0


class _Request(NamedTuple):
    file: StoredFile
    start: int
    size: int
    content: Future[bytes]


@dataclass(eq=False)
class Extent:
    """The bytes of one file that one reader will ask for, mostly from front to back."""

    owner: "ReadAhead"
    file: StoredFile
    wanted: range
    pieces: list[_Piece] = field(default_factory=list)  # Those that may still be asked for.
    unrequested: deque[_Piece] = field(default_factory=deque)
    recent: list[_Piece] = field(default_factory=list)
    held_bytes: int = 0
    is_added: bool = False
    excess_bytes: int = 0  # By how much the range has been lengthened.

    def expect(self, wanted: range) -> None:
        """Corrects the range. Once the extent is added, only an empty range can be corrected."""
        self.wanted = wanted
        if self.is_added:
            self.owner.add([self], beside=True)

    def read_some(self, offset: int, size: int) -> bytes | None:
        """Up to `size` bytes from the piece that holds the offset, or None if there is none."""
        return self.owner.take(self, offset, size)

    def close(self) -> None:
        """Frees the pieces that are left."""
        self.owner.forget(self)


class ReadAhead:
    """The read-ahead of one run. It is thread-safe, and its threads end when they have no work.

    Args:
        reads: Retries the requests, and cancels them when the run stops.
        requests: How many requests to keep in flight.
        piece_bytes: The most that one request fetches.
        window_bytes: How much may be held or in flight before fetching pauses.
    """

    def __init__(self, reads: Reads, requests: int, piece_bytes: int, window_bytes: int) -> None:
        self._reads, self._requests = reads, requests
        self._piece_bytes, self._window_bytes = piece_bytes, window_bytes
        self._lock = threading.Lock()  # For all below, and for the state of every extent.
        self._groups: deque[list[Extent]] = deque()
        self._awaited: deque[_Request] = deque()
        self._threads = self._held_bytes = 0
        self._first_sizes = deque(range(_FIRST_STEP_BYTES, piece_bytes, _FIRST_STEP_BYTES))
        self._numbers = itertools.count()

    def add(self, group: Sequence[Extent], beside: bool = False) -> None:
        """Starts to fetch extents that will be read side by side, after or `beside` the first."""
        with self._lock:
            for extent in group:
                self._cut(extent)
            if beside and self._groups:
                self._groups[0] = [e for e in (*self._groups[0], *group) if e.unrequested]
            else:
                self._groups.append(list(group))
            self._start_threads()

    def take(self, extent: Extent, offset: int, size: int) -> bytes | None:
        """See `Extent.read_some`. It waits for the piece, and raises what its request raised."""
        with self._lock:
            if extent.wanted and offset == extent.wanted.stop + extent.excess_bytes:
                more = min(self._piece_bytes, max(_FIRST_EXCESS_BYTES, extent.excess_bytes))
                extent.pieces.append(piece := _Piece(offset, more))  # The range was a guess.
                extent.unrequested.append(piece)
                extent.excess_bytes += more
            place = bisect.bisect_right(extent.pieces, offset, key=lambda piece: piece.start) - 1
            if place < 0 or offset - (piece := extent.pieces[place]).start >= piece.size:
                return None
            if (content := piece.content) is None:
                self._awaited.append(request := self._request(extent, piece))
                content = request.content
                self._start_threads()
        data = content.result()[offset - piece.start : offset - piece.start + size]
        with self._lock:
            piece.served += len(data)
            extent.recent = [*(p for p in extent.recent if p is not piece), piece][-_RECENT_PIECES:]
            passed = min(p.start for p in extent.recent) * (len(extent.recent) == _RECENT_PIECES)
            self._drop(extent, [p for p in extent.pieces if p.start < passed or p.served >= p.size])
        return data

    def forget(self, extent: Extent) -> None:
        """See `Extent.close`."""
        with self._lock:
            self._drop(extent, extent.pieces)

    def _cut(self, extent: Extent) -> None:
        start, stop = extent.wanted.start, min(extent.wanted.stop, extent.file.size)
        extent.is_added = True
        if start == 0 < stop and (known := extent.file.take_kept_start()):
            extent.pieces.append(piece := _Piece(0, len(known)))
            extent.unrequested.append(piece)
            self._request(extent, piece).content.set_result(known)
            start = len(known)
        bounds = []
        # Requests that start together end together, so the first ones of a run are made smaller.
        while self._first_sizes and start + self._first_sizes[0] < stop:
            bounds.append(start)
            start += self._first_sizes.popleft()
        count = max(0, -(-(stop - start) // self._piece_bytes))
        bounds += [start + (stop - start) * n // max(1, count) for n in range(count + 1)]
        if self._reads.cache:  # Two requests for parts of one block would fetch some of it twice.
            inner = range(bounds[0] - bounds[0] % BLOCK_BYTES + BLOCK_BYTES, stop, BLOCK_BYTES)
            bounds = sorted({bounds[0], *inner, bounds[-1]})
        extent.unrequested += (_Piece(a, b - a) for a, b in itertools.pairwise(bounds))
        extent.pieces += extent.unrequested

    def _request(self, extent: Extent, piece: _Piece) -> _Request:
        extent.unrequested.remove(piece)
        piece.content = Future()
        extent.held_bytes += piece.size
        self._held_bytes += piece.size
        return _Request(extent.file, piece.start, piece.size, piece.content)

    def _drop(self, extent: Extent, pieces: Sequence[_Piece]) -> None:
        if not (dropped := set(pieces)):
            return
        freed = sum(piece.size for piece in dropped if piece.content)
        extent.held_bytes -= freed
        self._held_bytes -= freed
        extent.pieces = [piece for piece in extent.pieces if piece not in dropped]
        extent.unrequested = deque(piece for piece in extent.unrequested if piece not in dropped)
        for piece in dropped:
            piece.content = None
        self._start_threads()

    def _next_request(self) -> _Request | None:
        if self._awaited:
            return self._awaited.popleft()
        while self._groups and not any(extent.unrequested for extent in self._groups[0]):
            self._groups.popleft()
        if not self._groups or self._held_bytes >= self._window_bytes or self._reads.is_cancelled():
            return None
        unfinished = (extent for extent in self._groups[0] if extent.unrequested)
        neediest = min(unfinished, key=lambda extent: extent.held_bytes)
        return self._request(neediest, neediest.unrequested[0])

    def _start_threads(self) -> None:
        while self._threads < self._requests and (request := self._next_request()):
            name = f"fetcher-{next(self._numbers)}"
            thread = threading.Thread(target=self._fetch, args=([request],), name=name, daemon=True)
            try:
                start_thread(thread)
                self._threads += 1
            except ConfigError as error:
                request.content.set_exception(error)

    def _fetch(self, first: list[_Request]) -> None:
        request: _Request | None = first.pop()  # The thread's arguments must not keep the bytes.
        while request:
            file, start, size, content = request
            try:
                content.set_result(file.read(start, size, self._reads))
            except BaseException as error:
                content.set_exception(error)
            with self._lock:
                request = self._next_request()
                self._threads -= request is None
