"""Reads records and verifies them: in a shard's order, or here and there."""

import functools
import operator
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import repeat

from inception_input import _native
from inception_input._native import Framing, Record
from inception_input.containers.framed.opening import OpenShard, Origin
from inception_input.containers.framed.record_table import ShardLayout
from inception_input.containers.shards import NO_LIMIT, Stream
from inception_input.order.ids import split_id
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

_BRIDGED_GAP_BYTES = 64 << 10  # Fetching this much in vain is cheaper than another request.
_PASSED_AT_ONCE = 64


class HeaderStream:
    """Follows the headers of a shard whose layout is not known.

    Args:
        open_shard: Opens it for a reader that starts at an offset.
        start_near: Gives the number and the offset of a record at or before the part's first.
        part: The ids to give, or all up to the shard's end. It gives fewer if the shard ends early.
        checks_rest: Whether to count the records that follow the part.
        on_place: Gets the number and the offset of the next record, and whether there is none.
    """

    def __init__(
        self,
        open_shard: Callable[[int], OpenShard],
        start_near: Callable[[], tuple[int, int]],
        part: range,
        checks_rest: bool,
        epoch: int,
        max_bytes: int,
        on_place: Callable[[int, int, bool], None],
    ) -> None:
        self._open, self._start_near, self._on_place = open_shard, start_near, on_place
        self._ids, self._checks_rest = part, checks_rest
        self._epoch, self._max_bytes = epoch, max_bytes
        self._shard: OpenShard | None = None
        self._count = self._offset = 0

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        ids, self._ids = self._ids[:count], self._ids[count:]
        if not ids:
            return []
        if not (shard := self._shard):
            self._count, self._offset = self._start_near()
            shard = self._shard = self._open(self._offset)
            self._pass_over(shard, split_id(ids[0])[1])
        where = (self._offset, len(ids), ids[0], self._epoch)
        limits = (self._max_bytes, NO_LIMIT if shard.compressed else allowance, shard.framing)
        records = shard.use(lambda origin: _native.stream_records(origin, *where, *limits))
        self._count += len(records)
        self._offset = records[-1].stop if records else self._offset
        shard.forget_before(self._offset)
        if is_over := self._checks_rest and not self._ids:
            self._pass_over(shard, NO_LIMIT)
        if not shard.compressed or is_over or len(records) < len(ids):
            self._on_place(self._count, self._offset, is_over or len(records) < len(ids))
        return records

    def _pass_over(self, shard: OpenShard, stop: int) -> None:
        def scan(origin: Origin) -> bytes:
            count = min(_PASSED_AT_ONCE, stop - self._count)
            return _native.scan_records(origin, self._offset, count, shard.framing)

        while self._count < stop and (stops := memoryview(shard.use(scan)).cast("q")):
            self._count, self._offset = self._count + len(stops), stops[-1]
            shard.forget_before(self._offset)


class PaddedStream:
    """Gives a record for every id. `stand_in` makes those that the shard turns out to lack."""

    def __init__(self, stream: Stream, ids: range, stand_in: Callable[[int], Record]) -> None:
        self._stream, self._ids, self._stand_in = stream, ids, stand_in

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        ids, self._ids = self._ids[:count], self._ids[count:]
        records = self._stream.read(len(ids), allowance)
        return records + list(map(self._stand_in, ids[len(records) :]))


class LayoutStream:
    """Follows a layout, so that a damaged span counts as the records that were there."""

    def __init__(
        self,
        open_shard: Callable[[], OpenShard],
        layout: ShardLayout,
        ids: range,
        epoch: int,
        max_bytes: int,
    ) -> None:
        self._open, self._layout = functools.cache(open_shard), layout
        self._ids, self._epoch, self._max_bytes = ids, epoch, max_bytes

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        ids, self._ids = self._ids[:count], self._ids[count:]
        if not ids:
            return []
        _, first = split_id(ids[0])
        offsets = self._layout.offsets[first : first + len(ids) + 1].tolist()
        records = list(map(Record, ids, repeat(self._epoch), offsets, offsets[1:]))
        _load(self._open(), records, self._max_bytes, allowance)
        return records


@dataclass(frozen=True)
class FramedLoader:
    """The Loader for TFRecord files and tars. `files` and `compressed` go by shard number."""

    files: Mapping[int, StoredFile]
    compressed: Set[int]
    max_bytes: int
    framing: Framing

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        # The extension opens a shard once for each run of its records, so they go shard by shard.
        records = sorted(_native.unread_records(list(records)), key=operator.attrgetter("id"))
        numbers = [record.id >> 32 for record in records]
        origins = [local for number in numbers if (local := self.files[number].local)]
        if len(origins) == len(records) > 0 and self.compressed.isdisjoint(numbers):
            path = self.files[numbers[0]].path
            where = path if len(set(numbers)) == 1 else f"the shards in {posixpath.dirname(path)}"
            reads(
                where,
                lambda: _native.load_records(
                    origins, records, self.max_bytes, allowance, self.framing
                ),
            )
            return
        for number, stretch in self._stretches(records):
            shard = OpenShard(
                self.files[number],
                reads,
                self.framing,
                number in self.compressed,
                stop=stretch[-1].stop,
            )
            _load(shard, stretch, self.max_bytes, allowance)
            allowance = max(0, allowance - _native.count_loaded_bytes(stretch))

    def _stretches(self, records: Sequence[Record]) -> Iterator[tuple[int, list[Record]]]:
        """Runs of records that one pass over a part of a shard can load. They come sorted."""
        by_shard: dict[int, list[list[Record]]] = defaultdict(list)
        for record in records:
            number, _ = split_id(record.id)
            runs = by_shard[number]
            if runs and (
                number in self.compressed or record.start - runs[-1][-1].stop <= _BRIDGED_GAP_BYTES
            ):
                runs[-1].append(record)
            else:
                runs.append([record])
        return ((number, run) for number, runs in by_shard.items() for run in runs)


def _load(shard: OpenShard, records: list[Record], max_bytes: int, allowance: int) -> None:
    limits = (max_bytes, NO_LIMIT if shard.compressed else allowance, shard.framing)
    shard.use(lambda origin: _native.load_records([origin] * len(records), records, *limits))
