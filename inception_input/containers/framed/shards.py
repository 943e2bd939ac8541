"""Files of framed records behind the shard seam."""

import functools
import itertools
import posixpath
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from inception_input._native import Framing, Record
from inception_input.containers import fingerprints
from inception_input.containers.framed import tables
from inception_input.containers.framed.opening import OpenShard
from inception_input.containers.framed.reading import FramedLoader, HeaderStream, LayoutStream
from inception_input.containers.framed.record_table import ShardLayout, scan_shard
from inception_input.containers.shards import Loader, ReadOptions, Shards, Stream
from inception_input.errors import DataError, log, some_of
from inception_input.order.ids import record_id
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage.pieces import FIRST_PIECE_BYTES, PIECE_BYTES
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_READ_AT_ONCE = 16


class FramedShards(Shards):
    """A subclass names its framing. `listed_counts` are those of side files, by base name."""

    FRAMING: ClassVar[Framing]

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        listed_counts: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(files, watcher)
        self.options, self._listed_counts = options, listed_counts or {}
        self._lost: dict[int, int] = {}  # By shard.
        # Each of these is read when it is first needed.
        self._stored: tables.Layouts | None = None
        self._layouts: list[ShardLayout] = []
        self._samples: dict[int, fingerprints.Sample] | None = None

    def read_stored_layouts(self) -> tables.Layouts:
        """The layouts that are stored beside the files. It is called once."""
        return {}

    def layouts(self) -> list[ShardLayout]:
        """Where each shard's records lie. The first call may have to scan the shards."""
        if not self._layouts:
            known = self._stored_layouts()
            if missing := [file for file in self.files if file not in known]:
                options = (self.options.cache_dir, self.options.num_readers, self.FRAMING)
                known = known | self.watcher.run(functools.partial(tables.scan, missing, *options))
            for number, file in enumerate(self.files):
                self._check_count(number, len(known[file]))
            self._layouts = [known[file] for file in self.files]
        return self._layouts

    def counts(self) -> list[int]:
        return list(map(len, self.layouts()))

    def stored_counts(self) -> list[int] | None:
        return self.counts() if len(self._stored_layouts()) == len(self) else None

    def record_bytes(self) -> float:
        if self._layouts:
            return sum(int(layout.offsets[-1]) for layout in self._layouts) / max(
                1, sum(self.counts())
            )
        sizes = [size for sample in self._sampled().values() for size in sample.sizes]
        return sum(sizes) / len(sizes) if sizes else fingerprints.SAMPLED_BYTES

    def why_not_seekable(self) -> str | None:
        names = [
            f.name
            for f, layout in zip(self.files, self.layouts(), strict=True)
            if layout.compressed
        ]
        return f"these are compressed: {some_of(names, 3)}" if names else None

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        records = []
        for id in ids:
            offset, number = self._layouts[id >> 32].offsets.item, id & 0xFFFFFFFF
            records.append(Record(id, epoch, offset(number), offset(number + 1)))
        return records

    def loader(self, numbers: Iterable[int]) -> Loader:
        files = {number: self.files[number] for number in numbers}
        # Without layouts the shards are streamed, which leaves no compressed record unread.
        compressed = frozenset(n for n in files if self._layouts and self._layouts[n].compressed)
        return FramedLoader(files, compressed, self.options.max_record_bytes, self.FRAMING)

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        if part is not None and self.files[number].local and not self._layouts[number].compressed:
            return None
        return self.open_stream(number, part, epoch, reads, buffer_bytes)

    def records(self, number: int) -> Iterator[Record]:
        self._stored_layouts()
        reads = self.watcher.new_reads()
        stream = self.open_stream(number, None, 0, reads, PIECE_BYTES)
        # It begins slowly, since many callers want only a record or two.
        for count in itertools.chain([1, 1, 2, 4], itertools.repeat(_READ_AT_ONCE)):
            if not (records := self.watcher.run(functools.partial(_read, stream, count), reads)):
                return
            yield from records

    def identify(self, counted: bool) -> list[dict[str, Any]]:
        known = (
            dict(zip(self.files, self.layouts(), strict=True))
            if counted
            else self._stored_layouts()
        )
        samples, entries = self._sampled(), []
        for number, file in enumerate(self.files):
            entry: dict[str, Any] = {"name": file.name, "bytes": file.size}
            if (layout := known.get(file)) is not None:
                entry |= {"records": len(layout), "offsets": _checksum(layout)}
            if number in samples:
                entry["first"] = samples[number].fingerprints
            entries.append(entry)
        return entries

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        file, layout = self.files[number], self.layouts()[number]
        if "records" in saved:
            if saved["records"] != len(layout):
                return _explain_count(len(layout), saved["records"], "records")
        elif saved["bytes"] not in (file.size, layout.original_size):
            return _explain_count(file.size, saved["bytes"], "bytes")
        elif saved["bytes"] == file.size and self._headers_mislead(file):
            return "is damaged or cut, and the state numbers its records without their table"
        is_rearranged = (
            saved.get("bytes") == file.size
            and not layout.compressed
            and saved.get("offsets") not in (None, _checksum(layout))
        )
        sample = self._sampled().get(number)
        if is_rearranged or (
            sample and fingerprints.contradict(saved.get("first", ""), sample.fingerprints)
        ):
            return fingerprints.OTHER_RECORDS
        return None

    def _headers_mislead(self, file: StoredFile) -> bool:
        """Whether following the headers gives another count than the stored table does."""
        if (stored := self._stored_layouts().get(file)) is None:
            return False
        return len(
            self.watcher.run(functools.partial(scan_shard, file, framing=self.FRAMING))
        ) != len(stored)

    def _stored_layouts(self) -> tables.Layouts:
        if self._stored is None:
            self._stored = self.read_stored_layouts()
        return self._stored

    def _sampled(self) -> dict[int, fingerprints.Sample]:
        def take_all(reads: Reads) -> dict[int, fingerprints.Sample]:
            numbers, count = fingerprints.choose_sample(len(self), not self.files[0].local)

            def take(number: int) -> fingerprints.Sample:
                if not (file := self.files[number]).local:
                    file.keep_start(FIRST_PIECE_BYTES, reads)
                stream = self.open_stream(number, None, 0, reads, FIRST_PIECE_BYTES)
                return fingerprints.take_sample(stream, count)

            threads = min(self.options.num_readers, len(numbers))
            threads = threads if self.files[0].local else len(numbers)
            with Prefetcher(numbers, take, threads, "scanner") as samples:
                return dict(zip(numbers, samples, strict=True))

        if self._samples is None:
            self._stored_layouts()
            samples = self.watcher.run(take_all)
            if not (self.options.unlabelled or self.options.label_key):
                by_path = {self.files[number].path: sample for number, sample in samples.items()}
                fingerprints.require_one_class_map(by_path)
            self._samples = samples
        return self._samples

    def open_stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, piece_bytes: int
    ) -> Stream:
        file, limit = self.files[number], self.options.max_record_bytes
        layout = self._layouts[number] if self._layouts else (self._stored or {}).get(file)
        if reads.ahead:
            reads.ahead.expect(_bytes_of(file, layout, part))
        if layout is None:
            opener = functools.partial(
                OpenShard, file, reads, self.FRAMING, None, piece_bytes, max_bytes=limit
            )
            on_end = functools.partial(self._check_count, number)
            return HeaderStream(opener, record_id(number, 0), epoch, limit, on_end)
        part = range(len(layout)) if part is None else part
        stop = int(layout.offsets[part.stop]) if reads.ahead else None
        opener = functools.partial(
            OpenShard, file, reads, self.FRAMING, layout.compressed, piece_bytes, stop
        )
        ids = range(record_id(number, part.start), record_id(number, part.stop))
        return LayoutStream(opener, layout, ids, epoch, limit)

    def _check_count(self, number: int, count: int) -> None:
        """An empty shard without a listed count has lost an unknown number, which counts as one."""
        path = self.files[number].path
        listed = self._listed_counts.get(posixpath.basename(path))
        is_in_table = self.files[number] in self._stored_layouts()
        if listed == count or (listed is None and (count or is_in_table)):
            return
        problem = (
            f"{path} is empty, with no records. Restore or remove it"
            if listed is None
            else f"{path} has {count} records, but its side file counts {listed}. Restore the "
            "shard or, if it was replaced on purpose, remove the side file"
        )
        is_new = number not in self._lost
        self._lost[number] = 1 if listed is None else abs(listed - count)
        self.miscounts[path] = problem
        lost = sum(self._lost.copy().values())
        # A run of 0.1.0 or 0.2.0 goes on as it began.
        if lost > self.options.max_bad_records and self.options.defaults_version > 1:
            cure = f"To go on as it is, raise max_bad_records to at least {lost}"
            raise DataError(f"{problem}. {cure}.", shard=path)
        if is_new:
            log.warning("%s. The settings allow it to be read as it is.", problem)


def _bytes_of(file: StoredFile, layout: ShardLayout | None, part: range | None) -> range:
    """The bytes of the file that a stream of some of its records will read."""
    if layout is None or part is None:
        return range(file.size)
    start, stop = (int(layout.offsets[number]) for number in (part.start, part.stop))
    if not layout.compressed:
        return range(start, stop)
    return range(file.size * stop // max(1, int(layout.offsets[-1])))  # About that far.


def _read(stream: Stream, count: int, _: Reads) -> list[Record]:
    return stream.read(count)


def _checksum(layout: ShardLayout) -> int:
    return zlib.crc32(layout.offsets.data)


def _explain_count(now: int, then: object, unit: str) -> str:
    return (
        f"has {now} {unit}, but had {then} when the state was saved, so its record count cannot be "
        "relied on"
    )
