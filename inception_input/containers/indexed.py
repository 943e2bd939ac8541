"""What the containers with an index of their own share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from inception_input import _native
from inception_input._native import Record
from inception_input.containers import fingerprints
from inception_input.containers.shards import ReadOptions, Shards
from inception_input.errors import ConfigError, how_to_install
from inception_input.files.progress import progress_bar
from inception_input.order.ids import record_id, split_id
from inception_input.queues.prefetch import Prefetcher, map_in_threads
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

T = TypeVar("T")

_REMOTE_THREADS, _TASKS_FOR_A_THREAD = 16, 100
_SHARDS_FOR_EACH_REMOTE_SAMPLE = 16


def missing_extra(what: str, extra: str) -> ConfigError:
    """The error that says how to install an extra. `what` is the thing that needs it."""
    return ConfigError(f"{what} needs the {extra} extra: {how_to_install(extra)}")


def mark_unusable(record: Record, problem: str, filename: str = "") -> None:
    """Makes the record a bad one, with the problem that its message will give."""
    record.mark_unusable(*(text.encode(errors="surrogateescape") for text in (problem, filename)))


def read_each(
    files: Sequence[StoredFile],
    read: Callable[[StoredFile], T],
    threads: int,
    doing: str = "Reading",
) -> list[T]:
    """Returns `read(file)` for each file. Remote ones get more threads, since those only wait."""
    threads = min(len(files), threads if files[0].local else max(threads, _REMOTE_THREADS))
    step = 1 + len(files) // (_TASKS_FOR_A_THREAD * threads)  # A task costs more than a small read.
    tasks, results = (files[n : n + step] for n in range(0, len(files), step)), list[T]()
    bar = progress_bar(doing, "shards", len(files))
    with bar, Prefetcher(tasks, lambda some: list(map(read, some)), threads, "scanner") as parts:
        for part in parts:
            results += part
            bar.update(len(part))
    return results


def by_shard(records: Sequence[Record], allowance: int) -> dict[int, list[Record]]:
    """The unread records that should fit into the allowance, in each shard's order."""
    found: dict[int, list[Record]] = {}
    for record in _native.unread_records(list(records)):
        if record.stop - record.start <= allowance:
            allowance -= record.stop - record.start
            found.setdefault(split_id(record.id)[0], []).append(record)
    return {number: sorted(some, key=lambda record: record.id) for number, some in found.items()}


class IndexedShards(Shards):
    """Shards whose counts are known from the start. A subclass gives only its loader.

    A file whose index cannot be read counts as one bad record.
    """

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        counts: Sequence[int],
    ) -> None:
        super().__init__(files, watcher)
        self.options, self._counts = options, list(counts)
        self._samples: dict[int, fingerprints.Sample] | None = None

    def counts(self) -> list[int]:
        return self._counts

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        return [
            Record(id, epoch, 0, self.files[id >> 32].size // self._counts[id >> 32]) for id in ids
        ]

    def identify(self, counted: bool) -> list[dict[str, Any]]:
        samples = self._sampled()
        return [
            {"name": file.name, "records": count}
            | ({"first": samples[n].fingerprints} if n in samples else {})
            for n, (file, count) in enumerate(zip(self.files, self._counts, strict=True))
        ]

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        if saved["records"] != self._counts[number]:
            return (
                f"has {self._counts[number]} records, but had {saved['records']} when the "
                "state was saved"
            )
        sample = self._sampled().get(number)
        is_other = sample and fingerprints.contradict(saved.get("first", ""), sample.fingerprints)
        return fingerprints.OTHER_RECORDS if is_other else None

    def locate(self, id: int, offset: int, filename: str | None = None) -> str:
        shard, number = split_id(id)
        return f"{self.files[shard].path}, record {number}" + (f" ({filename})" if filename else "")

    def _sampled(self) -> dict[int, fingerprints.Sample]:
        def take_all(reads: Reads) -> dict[int, fingerprints.Sample]:
            # A first record can cost a whole page or row group, so few shards are looked into.
            numbers, count = fingerprints.choose_sample(len(self), remote=True)
            if not self.files[0].local:  # Here those bytes would be fetched twice.
                numbers = numbers[: 1 + len(self) // _SHARDS_FOR_EACH_REMOTE_SAMPLE]

            def take(number: int) -> fingerprints.Sample:
                first = record_id(number, 0)
                records = self.unread_records(
                    range(first, first + min(count, self._counts[number])), 0
                )
                self.loader([number]).load(records, reads)
                return fingerprints.Sample(" ".join(map(fingerprints.fingerprint, records)), [])

            samples = map_in_threads(take, numbers, self.options.num_readers)
            return dict(zip(numbers, samples, strict=True))

        if self._samples is None:
            self._samples = self.watcher.run(take_all)
        return self._samples
