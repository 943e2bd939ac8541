"""The shards of a mixture's sources, end to end, as one data set."""

import bisect
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.shards import NO_LIMIT, Loader, Shards, Stream
from inception_input.errors import DataError
from inception_input.storage.reads import Reads


class MixedShards(Shards):
    """A source numbers its shards from 0, so ids are moved on the way to it and back.

    `notes` has some words for each source, which a state must agree on.
    """

    def __init__(self, sources: Sequence[Shards], notes: Sequence[str]) -> None:
        super().__init__([file for each in sources for file in each.files], sources[0].watcher)
        self._sources, self._notes = sources, notes
        self.firsts = [0, *itertools.accumulate(map(len, sources))][:-1]  # Of each one's shards.

    def counts(self) -> list[int]:
        return [count for source in self._sources for count in source.counts()]

    def record_bytes(self) -> float:
        return max(source.record_bytes() for source in self._sources)

    @functools.cached_property
    def summaries(self) -> tuple[str, ...]:
        pairs = zip(self._sources, self._notes, strict=True)
        return tuple(source.summaries[0] + note for source, note in pairs)

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        records = []
        for (source, first), some in itertools.groupby(ids, lambda id: self._owner(id >> 32)):
            own = [id - (first << 32) for id in some]
            records += _moved(source.unread_records(own, epoch), first)
        return records

    def loader(self, numbers: Iterable[int]) -> Loader:
        loaders = {}
        for (source, first), some in itertools.groupby(sorted(numbers), self._owner):
            loaders[first] = source.loader([number - first for number in some])
        return _Loader(loaders)

    def portable_loader(self, records: Sequence[Record]) -> Loader:
        loaders = {}
        for first, some in _by_source(records, self.firsts).items():
            own = [Record(record.id - (first << 32), 0, 0, 0) for record in some]
            loaders[first] = self._owner(first)[0].portable_loader(own)
        return _Loader(loaders)

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        source, first = self._owner(number)
        stream = source.stream(number - first, part, epoch, reads, buffer_bytes)
        return stream and _Stream(stream, first)

    def records(self, number: int) -> Iterator[Record]:
        source, first = self._owner(number)
        return (_moved([record], first)[0] for record in source.records(number - first))

    def can_seek(self, number: int) -> bool:
        source, first = self._owner(number)
        return source.can_seek(number - first)

    def surpluses(self) -> Mapping[int, str]:
        pairs = zip(self._sources, self.firsts, strict=True)
        return {id + (n << 32): text for each, n in pairs for id, text in each.surpluses().items()}

    def identify(self, counted: bool) -> list[dict[str, Any]]:
        return [entry for source in self._sources for entry in source.identify(counted)]

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        source, first = self._owner(number)
        return source.explain_change(number - first, saved)

    def locate(self, id: int, offset: int, filename: str | None = None) -> str:
        source, first = self._owner(id >> 32)
        return source.locate(id - (first << 32), offset, filename)

    def error_at(
        self, id: int, offset: int, problem: str, filename: str | None = None
    ) -> DataError:
        source, first = self._owner(id >> 32)
        return source.error_at(id - (first << 32), offset, problem, filename)

    def _owner(self, shard: int) -> tuple[Shards, int]:
        """The source of a shard, and the number of its first."""
        place = bisect.bisect_right(self.firsts, shard) - 1
        return self._sources[place], self.firsts[place]


def _moved(records: list[Record], shards: int) -> list[Record]:
    for record in records if shards else ():
        record.id += shards << 32
    return records


def _by_source(records: Iterable[Record], firsts: Sequence[int]) -> dict[int, list[Record]]:
    found = defaultdict(list)
    for record in records:
        found[firsts[bisect.bisect_right(firsts, record.id >> 32) - 1]].append(record)
    return found


@dataclass(frozen=True)
class _Loader:
    loaders: Mapping[int, Loader]  # By the first shard of their source.

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        unread = _native.unread_records(list(records))
        for first, some in _by_source(unread, sorted(self.loaders)).items():
            try:
                self.loaders[first].load(_moved(some, -first), reads, allowance)
            finally:
                _moved(some, first)
            allowance = max(0, allowance - _native.count_loaded_bytes(some))


@dataclass(frozen=True)
class _Stream:
    stream: Stream
    first: int

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        return _moved(self.stream.read(count, allowance), self.first)
