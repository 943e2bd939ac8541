"""Stage 2: turns the schedule into tasks for the reader threads, in a fixed order."""

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from inception_input._native import Hold, Record
from inception_input.containers.shards import Shards, Stream
from inception_input.engine.memory import Budget, Sizes
from inception_input.errors import DataError, some_of
from inception_input.order.ids import record_id, split_id
from inception_input.order.schedule import TURN, Group, Picks, Refill, Span, Work
from inception_input.order.streams import Draw, Take
from inception_input.queues import END_OF_EPOCH
from inception_input.storage.read_ahead import Extent, ReadAhead
from inception_input.storage.reads import Reads

Task = Callable[[], list[Any]]  # It gives what is to enter the shuffle queue.
_CACHED_PIECE_BYTES = 512 << 10  # Larger pieces would each need fresh pages of memory.
_LEAST_RECORD_BYTES = 16 << 10  # Smaller ones count as this, which bounds the look ahead.


def no_records_error(shards: Shards) -> DataError:
    """The error for a data set whose shards are all empty."""
    names = some_of((file.path for file in shards.files), 3)
    return DataError(f"the shards are empty, with no records: {names}. Write them again.")


class Readers:
    """The work of one run's reader threads.

    Args:
        shards: The data set.
        reads: Retries the reads, and cancels them when the run stops.
        budget: Bounds the bytes of the records that are loaded.
        sizes: How large the tasks and the remote read-ahead are.
    """

    def __init__(self, shards: Shards, reads: Reads, budget: Budget, sizes: Sizes) -> None:
        self._shards, self._reads, self._budget, self._sizes = shards, reads, budget, sizes
        self._loader = shards.loader(range(len(shards)))
        self._holds: list[Hold] = []
        # For each span that streams have begun: its lane, and how far it has been taken.
        self._taken: dict[int, tuple[_Lane, int]] = {}
        self._ahead = ReadAhead(reads, sizes.requests, sizes.piece_bytes, sizes.window_bytes)

    def tasks(self, schedule: Iterable[Work | Draw], load_picks: bool) -> Iterator[Task]:
        """Yields the tasks. Without `load_picks`, a global shuffle's records pass on unread.

        Raises:
            DataError: The shards turn out to hold no records.
        """
        step, may_be_empty = self._sizes.task_records, True
        for work, lanes in self._open_ahead(schedule):
            if isinstance(work, Draw):
                yield from self._read_for(work, iter(lanes), load_picks)
            elif isinstance(work, Group):
                yield from _take_turns(lanes, step)
                may_be_empty = (
                    may_be_empty and bool(lanes) and all(lane.found_empty for lane in lanes)
                )
                if work.ends_epoch:
                    if may_be_empty:
                        raise no_records_error(self._shards)
                    yield lambda: [END_OF_EPOCH]
            elif isinstance(work, Refill):
                yield from self._refill(self._shards.unread_records(work.ids.tolist(), work.epoch))
            else:
                if not self._holds:  # Any shard may be needed at any time.
                    self._holds = [file.local.hold() for file in self._shards.files if file.local]
                yield from self._pick_all(work, load_picks)

    def _read_for(self, draw: Draw, lanes: Iterator["_Lane"], load_picks: bool) -> Iterator[Task]:
        step = self._sizes.task_records
        for read in draw.reads:
            if isinstance(read, Take):
                lane = next(lanes)
                yield from (lane.next_task(min(step, n)) for n in range(read.size, 0, -step))
            else:
                yield from self._pick_all(read, load_picks)
        yield lambda: [draw]

    def _pick_all(self, picks: Picks, load: bool) -> Iterator[Task]:
        is_remote = len(picks.ids) and not self._shards.files[picks.ids[0] >> 32].local
        step = 1 if is_remote else self._sizes.task_records  # Each then needs a request.
        for start in range(0, len(picks.ids), step):
            yield partial(self._pick, picks, slice(start, start + step), load)

    def _open_ahead(
        self, schedule: Iterable[Work | Draw]
    ) -> Iterator[tuple[Work | Draw, list["_Lane"]]]:
        """Gives each piece of work its lanes. Remote ones are opened a window of bytes early."""
        opened: deque[tuple[Work | Draw, list[_Lane], int]] = deque()
        is_remote = not all(file.local for file in self._shards.files)
        later_bytes = 0  # Of all but the first of those.
        for work in schedule:
            lanes = self._open_lanes(work) if isinstance(work, Group) else []
            size = sum(max(1, len(lane.extent.wanted)) for lane in lanes if lane.extent)
            if isinstance(work, Draw):
                lanes = [self._lane_of(read) for read in work.reads if isinstance(read, Take)]
                record_bytes = max(self._sizes.record_bytes, _LEAST_RECORD_BYTES)
                size = is_remote * int(4 * len(work.records) * record_bytes)
            later_bytes += size if opened else 0
            opened.append((work, lanes, size))
            while opened and (not size or later_bytes >= self._sizes.window_bytes):
                yield opened.popleft()[:2]
                later_bytes -= opened[0][2] if opened else 0
        while opened:
            yield opened.popleft()[:2]

    def _open_lanes(self, group: Group) -> list["_Lane"]:
        lanes = [self._open_lane(span, group.epoch) for span in group.spans]
        if extents := [lane.extent for lane in lanes if lane.extent]:
            self._ahead.add(extents)
        return lanes

    def _lane_of(self, take: Take) -> "_Lane":
        span = take.span
        if id(span) not in self._taken:
            self._taken[id(span)] = (lane := self._open_lane(span, take.epoch)), span.done
            if lane.extent:
                self._ahead.add([lane.extent], beside=True)
        lane, taken = self._taken.pop(id(span))
        if taken + take.size < len(span.part or ()):
            self._taken[id(span)] = lane, taken + take.size
        return lane

    def _pick(self, picks: Picks, some: slice, load: bool) -> list[Record]:
        records = self._shards.unread_records(picks.ids[some].tolist(), picks.epoch)
        for record, copy in zip(
            records, () if picks.copies is None else picks.copies[some].tolist(), strict=False
        ):
            record.copy = copy
        return self._load(records) if load else records

    def _fetch(self, ids: Sequence[int], epoch: int) -> list[Record]:
        return self._load(self._shards.unread_records(ids, epoch))

    def _load(self, records: list[Record]) -> list[Record]:
        def read(allowance: int) -> list[Record]:
            self._loader.load(records, self._reads, allowance)
            return records

        return self._budget.load(len(records), read)

    def _refill(self, records: list[Record]) -> Iterator[Task]:
        """Loads them shard by shard, which is quickest, and then delivers them in their order."""

        def load_only(some: list[Record]) -> list[Record]:
            self._load(some)
            return []

        by_shard = defaultdict(list)
        for record in sorted(records, key=lambda record: record.id):
            by_shard[split_id(record.id)[0]].append(record)
        for shard, some in by_shard.items():
            is_split = not self._shards.files[shard].local and self._shards.can_seek(shard)
            step = TURN if is_split else len(some)  # Several readers then share a remote shard.
            for start in range(0, len(some), step):
                yield partial(load_only, some[start : start + step])
        yield lambda: records

    def _open_lane(self, span: Span, epoch: int) -> "_Lane":
        rest = None if span.part is None else span.part[span.done :]
        extent = self._guess_extent(span.shard, rest)
        cache, piece_bytes = self._reads.cache, self._sizes.piece_bytes
        if extent and cache and cache.holds(extent.file.cache_name, range(extent.wanted.stop)):
            extent, piece_bytes = None, _CACHED_PIECE_BYTES
        reads = self._reads.served_by(extent) if extent else self._reads
        stream = self._shards.stream(span.shard, rest, epoch, reads, piece_bytes)
        if stream is not None:
            return _StreamLane(span, stream, self._budget, extent)
        return _SeekingLane(span, partial(self._fetch, epoch=epoch))

    def _guess_extent(self, shard: int, part: range | None) -> Extent | None:
        """The records' share of a remote file. A stream that knows their offsets corrects it."""
        file = self._shards.files[shard]
        if file.local or part == range(0):
            return None
        if part is None:
            return Extent(self._ahead, file, range(file.size))
        start, stop = (file.size * n // self._counts[shard] for n in (part.start, part.stop))
        return Extent(self._ahead, file, range(start, stop))

    @cached_property
    def _counts(self) -> list[int]:
        return self._shards.counts()


class _Lane:
    """One span of a group, which is cut into tasks from front to back."""

    found_empty = False  # Only a span of unknown length can be.
    extent: Extent | None = None  # What is fetched ahead for it.

    def __init__(self, span: Span) -> None:
        self.span, self.planned = span, span.done

    @property
    def ended(self) -> bool:
        return self.span.part is not None and self.planned >= len(self.span.part)

    def next_task(self, count: int) -> Task:
        raise NotImplementedError


class _SeekingLane(_Lane):
    """Its tasks are independent, so several threads can read one shard at once."""

    def __init__(self, span: Span, fetch: Callable[[Sequence[int]], list[Record]]) -> None:
        super().__init__(span)
        self._fetch = fetch

    def next_task(self, count: int) -> Task:
        numbers = (self.span.part or range(0))[self.planned : self.planned + count]
        self.planned += count
        first = record_id(self.span.shard, numbers.start)
        return partial(self._fetch, range(first, first + len(numbers)))


class _StreamLane(_Lane):
    """Its tasks may start in any order, so each first does the reads planned before it."""

    def __init__(self, span: Span, stream: Stream, budget: Budget, extent: Extent | None) -> None:
        super().__init__(span)
        self._stream, self._budget, self.extent = stream, budget, extent
        self._lock = threading.Lock()
        self._planned_reads: deque[tuple[int, list[list[Record]]]] = deque()
        self._records_read = 0
        self._is_exhausted = False
        self._error: Exception | None = None

    @property
    def ended(self) -> bool:
        # How soon an end is noticed depends on timing, but a task too many only gives no records.
        return self._is_exhausted or super().ended

    def next_task(self, count: int) -> Task:
        result: list[list[Record]] = []
        self._planned_reads.append((count, result))
        self.planned += count
        return partial(self._read_until, result)

    def _read_until(self, wanted: list[list[Record]]) -> list[Record]:
        with self._lock:
            while not wanted:
                if self._error:  # The stream may have been left in the middle of a record.
                    raise self._error
                count, result = self._planned_reads.popleft()
                try:
                    result.append([] if self._is_exhausted else self._read(count))
                except Exception as error:
                    self._error = error
                    raise
            return wanted.pop()

    def _read(self, count: int) -> list[Record]:
        records = self._budget.load(count, partial(self._stream.read, count))
        self._records_read += len(records)
        self.found_empty = self.span.part is None and not self._records_read
        self._is_exhausted = len(records) < count
        part, read = self.span.part, self.span.done + self._records_read
        if self.extent and (self._is_exhausted or (part is not None and read >= len(part))):
            self.extent.close()
        return records


def _take_turns(lanes: list[_Lane], task_records: int) -> Iterator[Task]:
    first_turn = min((lane.planned // TURN for lane in lanes if not lane.ended), default=0)
    for turn in itertools.count(first_turn):
        if not (lanes := [lane for lane in lanes if not lane.ended]):
            return
        for lane in lanes:
            while not lane.ended and (left := (turn + 1) * TURN - lane.planned) > 0:
                yield lane.next_task(min(left, task_records))
