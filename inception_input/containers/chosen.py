"""Some of a data set's records, as shards of their own: a share, or what a filter keeps."""

import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.shards import NO_LIMIT, Loader, Shards, Stream
from inception_input.errors import DataError
from inception_input.order.ids import record_id, split_id
from inception_input.storage.reads import Reads

Bits = NDArray[np.uint8]
_PASSED_AT_ONCE = 64


class ChosenShards(Shards):
    """The order counts the chosen records, but each keeps its own id.

    `choose` is called when it is first needed. It gives a flag for every record of `whole` or,
    shard by shard, those flags as `np.packbits` makes them.
    """

    def __init__(
        self, whole: Shards, choose: Callable[[Shards], NDArray[np.bool_] | list[Bits]]
    ) -> None:
        super().__init__(whole.files, whole.watcher)
        self.whole, self._choose = whole, choose
        self.needs_global_shuffle, self.miscounts = whole.needs_global_shuffle, whole.miscounts
        self._picked = functools.cache(self._numbers)  # Of the shards that are not streamed.

    @functools.cached_property
    def bits(self) -> list[Bits]:
        if isinstance(chosen := self._choose(self.whole), list):
            return chosen
        return list(map(np.packbits, np.split(chosen, np.cumsum(self.whole.counts())[:-1])))

    def flags(self) -> NDArray[np.bool_]:
        pairs = zip(self.bits, self.whole.counts(), strict=True)
        return np.concatenate([np.unpackbits(bits, count=n) for bits, n in pairs]).view(bool)

    def counts(self) -> list[int]:
        return self._counts

    @functools.cached_property
    def _counts(self) -> list[int]:
        return [int.from_bytes(bits.data).bit_count() for bits in self.bits]

    def _numbers(self, shard: int) -> NDArray[np.int64]:
        return np.flatnonzero(np.unpackbits(self.bits[shard]))

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        places = map(split_id, ids)
        return self.whole.unread_records(
            [record_id(s, self._picked(s).item(n)) for s, n in places], epoch
        )

    def loader(self, numbers: Iterable[int]) -> Loader:
        return self.whole.loader(numbers)

    def portable_loader(self, records: Sequence[Record]) -> Loader:
        return self.whole.portable_loader(records)

    def identify(self, counted: bool) -> list[dict[str, Any]]:
        return self.whole.identify(True)

    def identity(self) -> bytes:
        return self.whole.identity() + self.digest().encode()

    def digest(self) -> str:
        """Of the choice alone."""
        return hashlib.sha256(np.concatenate(self.bits).data).hexdigest()[:12]

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        return self.whole.explain_change(number, saved)

    def record_bytes(self) -> float:
        return self.whole.record_bytes()

    def why_not_seekable(self) -> str | None:
        return self.whole.why_not_seekable()

    def can_seek(self, number: int) -> bool:
        return self.whole.can_seek(number)

    def surpluses(self) -> Mapping[int, str]:
        return self.whole.surpluses()

    def stored_labels(self) -> NDArray[np.int64] | None:
        labels = self.whole.stored_labels()
        return None if labels is None else labels[self.flags()]

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        wanted = self._numbers(number)[
            slice(None) if part is None else slice(part.start, part.stop)
        ]
        if not len(wanted):
            return None
        stream = self.whole.stream(
            number, range(wanted[0], wanted[-1] + 1), epoch, reads, buffer_bytes
        )
        return stream and _Filtered(stream, wanted)

    def records(self, number: int) -> Iterator[Record]:
        chosen = set(self._numbers(number).tolist())
        return (record for n, record in enumerate(self.whole.records(number)) if n in chosen)

    def locate(self, id: int, offset: int, filename: str | None = None) -> str:
        return self.whole.locate(id, offset, filename)

    def error_at(
        self, id: int, offset: int, problem: str, filename: str | None = None
    ) -> DataError:
        return self.whole.error_at(id, offset, problem, filename)


class _Filtered:
    def __init__(self, stream: Stream, wanted: NDArray[np.int64]) -> None:
        self._stream, self._wanted, self._next = stream, wanted, int(wanted[0])

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        records: list[Record] = []
        numbers, self._wanted = self._wanted[:count].tolist(), self._wanted[count:]
        for number in numbers:
            while self._next < number:
                passed = min(number - self._next, _PASSED_AT_ONCE)
                self._stream.read(passed, 0)
                self._next += passed
            records += (read := self._stream.read(1, allowance))
            allowance = max(0, allowance - _native.count_loaded_bytes(read))
            self._next += 1
        return records
