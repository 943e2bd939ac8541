"""TFRecord files behind the shard seam."""

import functools
import itertools
import posixpath
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from inception_input._native import Framing, Record
from inception_input.containers import fingerprints
from inception_input.containers.framed import tables
from inception_input.containers.framed.opening import OpenShard
from inception_input.containers.framed.reading import HeaderStream, LayoutStream, TFRecordLoader
from inception_input.containers.framed.record_table import ShardLayout, scan_shard
from inception_input.containers.shards import Loader, ReadOptions, Shards, Stream
from inception_input.errors import log, some_of
from inception_input.order.ids import record_id
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage.pieces import FIRST_PIECE_BYTES, PIECE_BYTES
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_READ_AT_ONCE = 16
_MOST_WARNINGS = 5


class TFRecordShards(Shards):
    """`record_tables` lie beside the files. `listed_counts` are the manifest's, by name."""

    FRAMING = Framing.TFRECORD

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        record_tables: Sequence[StoredFile],
        listed_counts: Mapping[str, int],
    ) -> None:
        super().__init__(files, watcher)
        self._options, self._record_tables = options, record_tables
        self._listed_counts = listed_counts
        self._miscounted: set[int] = set()
        # Each of these is read when it is first needed.
        self._stored: tables.Layouts | None = None
        self._layouts: list[ShardLayout] = []
        self._samples: dict[int, fingerprints.Sample] | None = None

    def layouts(self) -> list[ShardLayout]:
        """Where each shard's records lie. The first call may have to scan the shards."""
        if not self._layouts:
            known = self._stored_layouts()
            if missing := [file for file in self.files if file not in known]:
                options = (self._options.cache_dir, self._options.num_readers, self.FRAMING)
                known = known | self.watcher.run(functools.partial(tables.scan, missing, *options))
            self._layouts = [known[file] for file in self.files]
            for number, layout in enumerate(self._layouts):
                self._check_count(number, len(layout))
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
        return TFRecordLoader(files, compressed, self._options.max_record_bytes, self.FRAMING)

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
        return len(self.watcher.run(functools.partial(scan_shard, file))) != len(stored)

    def _stored_layouts(self) -> tables.Layouts:
        if self._stored is None:
            read = functools.partial(tables.read_stored, self.files, self._record_tables)
            self._stored = self.watcher.run(read) if self._record_tables else {}
        return self._stored

    def _sampled(self) -> dict[int, fingerprints.Sample]:
        def take_all(reads: Reads) -> dict[int, fingerprints.Sample]:
            numbers, count = fingerprints.choose_sample(len(self), not self.files[0].local)

            def take(number: int) -> fingerprints.Sample:
                if not (file := self.files[number]).local:
                    file.keep_start(FIRST_PIECE_BYTES, reads)
                stream = self.open_stream(number, None, 0, reads, FIRST_PIECE_BYTES)
                return fingerprints.take_sample(stream, count)

            threads = min(self._options.num_readers, len(numbers))
            threads = threads if self.files[0].local else len(numbers)
            with Prefetcher(numbers, take, threads, "scanner") as samples:
                return dict(zip(numbers, samples, strict=True))

        if self._samples is None:
            self._stored_layouts()
            samples = self.watcher.run(take_all)
            fingerprints.warn_of_two_class_maps({self.files[n].path: s for n, s in samples.items()})
            self._samples = samples
        return self._samples

    def open_stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, piece_bytes: int
    ) -> Stream:
        file, limit = self.files[number], self._options.max_record_bytes
        layout = self._layouts[number] if self._layouts else (self._stored or {}).get(file)
        if reads.ahead:
            reads.ahead.expect(_bytes_of(file, layout, part))
        if layout is None:
            opener = functools.partial(OpenShard, file, reads, self.FRAMING, None, piece_bytes)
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
        path = self.files[number].path
        listed = self._listed_counts.get(posixpath.basename(path), count)
        if listed == count or number in self._miscounted or len(self._miscounted) >= _MOST_WARNINGS:
            return
        self._miscounted.add(number)
        log.warning(
            "%s has %d records, but the manifest counts %s. Restore the shard or, if it was "
            "replaced on purpose, remove the manifest.",
            path,
            count,
            listed,
        )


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
