"""Reads records: a shard from front to back, or records here and there."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.framing import (
    Origin,
    Shard,
    open_plain,
    open_shard,
    record_id,
    split_id,
)
from inception_input.containers.record_table import ShardLayout
from inception_input.errors import DataError
from inception_input.storage import backends as storage

_ALL = 2**62


class ShardReader:
    """Reads one shard forwards, verifying both checksums. Not thread-safe.

    Damage raises nothing: it comes back as a record whose status says so. With a layout the
    reader follows that, and can read a part; without, it follows the headers.
    """

    def __init__(
        self,
        shard: Shard,
        shard_number: int,
        retry: storage.Retrier,
        max_bytes: int,
        layout: ShardLayout | None = None,
        part: range | None = None,
        epoch: int = 0,
    ) -> None:
        self._shard, self._retry, self._max_bytes = shard, retry, max_bytes
        self._layout, self._epoch = layout, epoch
        self._first_id = record_id(shard_number, 0)
        self._stop = part.stop if part is not None else len(layout or ())
        self._offset = 0
        self._origin: Origin | None = None
        self.position = part.start if part is not None else 0
        self.ended = False

    def read(self, count: int, wanted: Sequence[bool] | None = None) -> list[Record]:
        """The next `count` records, or fewer at the end. Those not `wanted` are left unread."""
        if self.ended:
            return []
        if self._layout is None:
            records = self._follow_headers(count)
        else:
            records = self._follow_layout(self._layout, count, wanted)
        self.position += len(records)
        if len(records) < count or (self._layout is not None and self.position == self._stop):
            self.ended, self._origin = True, None
        return records

    def __iter__(self) -> Iterator[Record]:
        while not self.ended:
            yield from self.read(16)

    def _follow_headers(self, count: int) -> list[Record]:
        self._origin = self._origin or open_shard(self._shard, self._retry)
        where = (self._origin, self._offset, count, self._first_id + self.position, self._epoch)
        records = self._retry(
            self._shard.path, lambda: _native.stream_records(*where, self._max_bytes, _ALL)
        )
        self._offset = records[-1].stop if records else self._offset
        return records

    def _follow_layout(
        self, layout: ShardLayout, count: int, wanted: Sequence[bool] | None
    ) -> list[Record]:
        first, stop = self.position, min(self.position + count, self._stop)
        offsets = layout.offsets[first : stop + 1].tolist()
        ids = range(self._first_id + first, self._first_id + stop)
        records = list(map(Record, ids, repeat(self._epoch), offsets, offsets[1:]))
        to_load = (
            records if wanted is None else [r for r, w in zip(records, wanted, strict=False) if w]
        )
        if to_load:
            if self._origin is None:
                opener = open_shard if layout.compressed else open_plain
                self._origin = opener(self._shard, self._retry, int(layout.offsets[self._stop]))
            self._retry(
                self._shard.path,
                partial(
                    _native.load_records,
                    [self._origin] * len(to_load),
                    to_load,
                    self._max_bytes,
                    _ALL,
                ),
            )
        return records


def load_scattered(
    shards: Sequence[Shard] | Mapping[int, Shard],
    records: Sequence[Record],
    retry: storage.Retrier,
    max_bytes: int,
) -> None:
    """Reads records of any uncompressed shards, fetching no other bytes."""
    origins = [open_plain(shards[split_id(r.id)[0]], retry, r.stop) for r in records]
    retry("a shard", lambda: _native.load_records(origins, records, max_bytes, _ALL))


def record_error(
    shards: Sequence[Shard], identifier: int, offset: int, problem: str, filename: str | None = None
) -> DataError:
    shard_number, number = split_id(identifier)
    path = shards[shard_number].path
    image = f" ({filename})" if filename else ""
    message = f"{path}, record {number} at byte {offset}{image}: {problem}"
    return DataError(message, shard=path, record=number, offset=offset, filename=filename)
