"""Reads records and verifies them: in a shard's order, or here and there."""

import functools
import operator
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

from inception_input import _native
from inception_input._native import Framing, Record
from inception_input.containers.framed.opening import OpenShard
from inception_input.containers.framed.record_table import ShardLayout
from inception_input.containers.shards import NO_LIMIT
from inception_input.order.ids import split_id
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

_BRIDGED_GAP_BYTES = 64 << 10  # Fetching this much in vain is cheaper than another request.


class HeaderStream:
    """Follows the headers of a shard whose layout is not known. `on_end` gets its count."""

    def __init__(
        self,
        open_shard: Callable[[], OpenShard],
        first_id: int,
        epoch: int,
        max_bytes: int,
        on_end: Callable[[int], None],
    ) -> None:
        self._open, self._on_end = functools.cache(open_shard), on_end
        self._first_id, self._epoch, self._max_bytes = first_id, epoch, max_bytes
        self._count = self._offset = 0

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        shard = self._open()
        where = (self._offset, count, self._first_id + self._count, self._epoch)
        limits = (self._max_bytes, NO_LIMIT if shard.compressed else allowance, shard.framing)
        records = shard.use(lambda origin: _native.stream_records(origin, *where, *limits))
        self._count += len(records)
        self._offset = records[-1].stop if records else self._offset
        shard.forget_before(self._offset)
        if len(records) < count:
            self._on_end(self._count)
        return records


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
    compressed: frozenset[int]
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
