"""The shard seam: what the engine needs to know about a container.

A data set is a sorted list of shards, and a shard is a numbered list of records. A new container
subclasses `Shards`, and says how many records each shard has and how to load some of them.

- A record's id is its shard's number times 2**32, plus its own number in that shard.
- A loaded record's payload is a tf.Example, whatever the file holds.
- Damage raises nothing. It gives a record whose status says so, and which keeps its number.
- A read that fails raises DataError, and so does a file that has changed since it was listed.
- The methods that take `reads` run on the engine's threads, several at once. The others read
  only through `self.watcher`, so that they cannot hang their caller.
"""

import abc
import functools
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.errors import ConfigError, DataError
from inception_input.order.ids import record_id, shards_of, split_id
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

NO_LIMIT = 2**62  # An allowance that no records exhaust.
_READ_AT_ONCE = 16


class ReadOptions(NamedTuple):
    """The settings of the same names."""

    max_record_bytes: int
    max_buffer_bytes: int
    num_readers: int
    cache_dir: str | None
    image_key: str | None
    label_key: str | None
    features: tuple[str, ...] | None  # None asks for all that there are.
    unlabelled: bool
    max_bad_records: int = 0
    defaults_version: int = 2


def two_class_maps(first: str, second: str, difference: str) -> ConfigError:
    """The error for two files or folders whose labels mean different classes."""
    return ConfigError(
        f"{first} and {second} number their classes differently: {difference}. Read them apart, or "
        "write both again with one --labels_file."
    )


class Loader(Protocol):
    """It is thread-safe."""

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        """Reads and verifies the unread records.

        It leaves unread what does not fit into `allowance` bytes, unless the shard is not seekable.
        """


class Stream(Protocol):
    """One shard, read forwards. It is not thread-safe."""

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        """The next `count` records, or fewer at the end. The allowance is as for a Loader."""


class Shards(abc.ABC):
    """The sorted `files` of one subset. `watcher` makes the reads that are not part of a run."""

    # Whether it is stored in no useful order, so that `shuffle: queue` should permute all records.
    needs_global_shuffle = False

    def __init__(self, files: Sequence[StoredFile], watcher: Watcher) -> None:
        self.files, self.watcher = files, watcher
        # By path, what is wrong with the shards that have been found empty or of another count.
        self.miscounts: dict[str, str] = {}

    def __len__(self) -> int:
        return len(self.files)

    @abc.abstractmethod
    def counts(self) -> list[int]:
        """Each shard's number of records. The first call may have to scan the shards."""

    @abc.abstractmethod
    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        """Unread records, whose `stop - start` is about their size. It needs `counts` first."""

    @abc.abstractmethod
    def loader(self, numbers: Iterable[int]) -> Loader:
        """A loader for the records of these shards."""

    @abc.abstractmethod
    def identify(self, counted: bool) -> list[dict[str, Any]]:
        """What a resume state keeps about each shard, with its `name`. It must be JSON-ready.

        It may scan only if `counted` is set, and must not depend on whether a scan has been made.
        """

    @abc.abstractmethod
    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        """How the shard differs from what `identify` once gave, if its order may have changed."""

    # The rest suits a container that has an index and can seek. One that must stream overrides it.

    def portable_loader(self, records: Sequence[Record]) -> Loader:
        """A loader for just these records, which is small enough to send along with them."""
        return self.loader(shards_of(record.id for record in records))

    def stored_counts(self) -> list[int] | None:
        """The counts, if they cost no scan."""
        return self.counts()

    def record_bytes(self) -> float:
        """The estimated mean size of a loaded record."""
        return sum(file.size for file in self.files) / max(1, sum(self.counts()))

    def why_not_seekable(self) -> str | None:
        """Why single records cannot be loaded at a fair cost, if they cannot. It may scan."""
        return None

    def can_seek(self, number: int) -> bool:
        """The same for one shard, of which some records have been given by `unread_records`."""
        return not self.why_not_seekable()

    def surpluses(self) -> Mapping[int, str]:
        """What is wrong with the shards that have more records than promised, by their last ids."""
        return {}

    def stored_labels(self) -> NDArray[np.int64] | None:
        """Every record's label, if that is known without loading the records."""
        return None

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        """A stream of some records, or None if loading them by their ids is as good.

        The part is None for a whole shard whose count is not known. A remote shard is fetched ahead
        of its stream, and a stream that knows its exact bytes tells them to `reads.ahead`.
        """
        return None

    @functools.cached_property
    def summaries(self) -> tuple[str, ...]:
        """For each source in it, a line that changes when the records do. It needs the counts."""
        digest = hashlib.sha256(self.identity()).hexdigest()[:12]
        return (f"{sum(self.counts())} records in {len(self)} shards (digest {digest})",)

    def identity(self) -> bytes:
        """What `summaries` digests. It reads no record."""
        table = [(file.name, file.size) for file in self.files], self.counts()
        return json.dumps(self.identify(True) if self.needs_global_shuffle else table).encode()

    def records(self, number: int) -> Iterator[Record]:
        """A whole shard's records, loaded, for tools that look at them outside a run."""
        count, loader = self.counts()[number], self.loader([number])
        for first in range(0, count, _READ_AT_ONCE):
            numbers = range(first, min(count, first + _READ_AT_ONCE))
            records = self.unread_records([record_id(number, n) for n in numbers], 0)
            self.watcher.run(functools.partial(loader.load, records))
            yield from records

    def locate(self, id: int, offset: int, filename: str | None = None) -> str:
        """Where a record lies, for a message."""
        shard, number = split_id(id)
        image = f" ({filename})" if filename else ""
        return f"{self.files[shard].path}, record {number} at byte {offset}{image}"

    def error_at(
        self, id: int, offset: int, problem: str, filename: str | None = None
    ) -> DataError:
        """The error that names a bad record."""
        shard, number = split_id(id)
        path, message = self.files[shard].path, f"{self.locate(id, offset, filename)}: {problem}"
        return DataError(message, shard=path, record=number, offset=offset, filename=filename)
