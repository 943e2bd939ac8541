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
from inception_input.containers.framed.reading import (
    FramedLoader,
    HeaderStream,
    LayoutStream,
    PaddedStream,
)
from inception_input.containers.framed.record_table import ShardLayout, scan_shard
from inception_input.containers.index import IndexEntry, Promises, warn_of_long_read
from inception_input.containers.indexed import mark_unusable, read_each
from inception_input.containers.shards import Loader, ReadOptions, Shards, Stream
from inception_input.errors import DataError, log, some_of
from inception_input.order.ids import record_id, shards_of
from inception_input.queues.prefetch import map_in_threads
from inception_input.storage.pieces import FIRST_PIECE_BYTES, PIECE_BYTES
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_READ_AT_ONCE = 16
_MARKS, _MOST_MARKED_SHARDS = 32, 8192


class FramedShards(Shards):
    """A subclass names its framing. `listed_counts` are those of a manifest, by base name.

    A shard whose count is promised keeps that count, whatever it turns out to hold. It is scanned
    only if single records of it are needed.
    """

    FRAMING: ClassVar[Framing]
    promises = Promises()  # To be set before the first use.

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        listed_counts: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(files, watcher)
        self.options, self._listed_counts = options, listed_counts or {}
        self._lost: dict[int, int] = {}  # By shard, as are the next three.
        self._layouts: dict[int, ShardLayout] = {}
        self._compressed: set[int] = set()
        # Numbers and offsets that streams have come across, for those that start in mid-shard.
        self._marks: dict[int, dict[int, tuple[int, int]]] = {}
        self._surpluses: dict[int, str] = {}
        self._passed_bytes = 0
        # Each of these is read when it is first needed.
        self._stored: tables.Layouts | None = None
        self._samples: dict[int, fingerprints.Sample] | None = None

    def read_stored_layouts(self) -> tables.Layouts:
        """The layouts that are stored beside the files. It is called once."""
        return {}

    def layouts(self) -> list[ShardLayout]:
        """Where each shard's records lie. The first call may have to scan the shards."""
        self._find_layouts(range(len(self)))
        return [self._layouts[number] for number in range(len(self))]

    def counts(self) -> list[int]:
        self._find_layouts(number for number in range(len(self)) if number not in self._promised)
        return list(map(self._count, range(len(self))))

    def stored_counts(self) -> list[int] | None:
        is_known = len(self._stored_layouts()) + len(self._promised) == len(self)
        return self.counts() if is_known else None

    def record_bytes(self) -> float:
        if len(self._layouts) == len(self):
            size = sum(int(layout.offsets[-1]) for layout in self._layouts.values())
            return size / max(1, sum(self.counts()))
        if promised := self._promised:
            return sum(self.files[number].size for number in promised) / sum(promised.values())
        sizes = [size for sample in self._sampled().values() for size in sample.sizes]
        return sum(sizes) / len(sizes) if sizes else fingerprints.SAMPLED_BYTES

    def why_not_seekable(self) -> str | None:
        self.layouts()
        names = [self.files[number].name for number in sorted(self._compressed)]
        return f"these are compressed: {some_of(names, 3)}" if names else None

    def can_seek(self, number: int) -> bool:
        return number not in self._compressed

    def surpluses(self) -> Mapping[int, str]:
        return self._surpluses.copy()

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        if len(self._layouts) < len(self):
            self._find_layouts(shards_of(ids := list(ids)))
        records = []
        for id in ids:
            offset, number = self._layouts[id >> 32].offsets.item, id & 0xFFFFFFFF
            try:
                records.append(Record(id, epoch, offset(number), offset(number + 1)))
            except IndexError:
                records.append(self._stand_in(epoch, id))
        return records

    def loader(self, numbers: Iterable[int]) -> Loader:
        files = {number: self.files[number] for number in numbers}
        # A shard without a layout is streamed, which leaves no compressed record unread.
        return FramedLoader(files, self._compressed, self.options.max_record_bytes, self.FRAMING)

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        if promised := self._promised.get(number):
            if part is not None and len(part) < promised and self._index_entry(number):
                self._find_layouts([number])
            part = range(promised) if part is None else part
        elif part is not None and self.files[number].local and self.can_seek(number):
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
        if counted:
            self.counts()
        samples, entries = self._sampled(), []
        for number, file in enumerate(self.files):
            entry: dict[str, Any] = {"name": file.name, "bytes": file.size}
            layout = self._layouts.get(number) if counted else self._stored_layouts().get(file)
            if number in self._promised:
                entry["records"] = self._promised[number]
            elif layout is not None:
                entry |= {"records": len(layout), "offsets": _checksum(layout)}
            if number in samples:
                entry["first"] = samples[number].fingerprints
            entries.append(entry)
        return entries

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        if number not in self._promised and number not in self._layouts:
            self.counts()
        file, count = self.files[number], self._count(number)
        layout = None if number in self._promised else self._layouts[number]
        if "records" in saved:
            if saved["records"] != count:
                return _explain_count(count, saved["records"], "records")
        elif saved["bytes"] not in (file.size, layout and layout.original_size):
            return _explain_count(file.size, saved["bytes"], "bytes")
        elif saved["bytes"] == file.size and self._headers_mislead(file):
            return "is damaged or cut, and the state numbers its records without their table"
        is_rearranged = (
            saved.get("bytes") == file.size
            and layout is not None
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

            threads = self.options.num_readers if self.files[0].local else len(numbers)
            return dict(zip(numbers, map_in_threads(take, numbers, threads), strict=True))

        if self._samples is None:
            self.stored_counts()  # The threads below must find the side files read.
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
        layout = self._layouts.get(number, (self._stored or {}).get(file))
        first = record_id(number, 0)
        ids = range(first, first + 2**32)[
            slice(None) if part is None else slice(part.start, part.stop)
        ]
        stream: Stream
        if layout is None:
            stream = self._follow_headers(number, part, ids, epoch, reads, piece_bytes)
        else:
            present = range(first, first + len(layout))[ids.start - first : ids.stop - first]
            start, stop = (int(layout.offsets[id - first]) for id in (present.start, present.stop))
            if reads.ahead:  # Of a compressed shard, about that much is needed.
                about = file.size * stop // max(1, int(layout.offsets[-1]))
                reads.ahead.expect(range(about) if layout.compressed else range(start, stop))
            end = stop if reads.ahead else None
            opener = functools.partial(
                OpenShard, file, reads, self.FRAMING, layout.compressed, piece_bytes, end
            )
            stream = LayoutStream(opener, layout, present, epoch, limit)
        stand_in = functools.partial(self._stand_in, epoch)
        return stream if part is None else PaddedStream(stream, ids, stand_in)

    def _follow_headers(
        self, number: int, part: range | None, ids: range, epoch: int, reads: Reads, size: int
    ) -> Stream:
        file, limit = self.files[number], self.options.max_record_bytes
        first, count = (part.start, self._count(number)) if part else (0, 0)
        is_cut = part is not None and len(part) < count
        is_far = _MARKS * first > count

        def start_near() -> tuple[int, int]:
            marks = self._marks.get(number, {}).copy().values()
            known, offset = max((m for m in marks if is_far and m[0] <= first), default=(0, 0))
            if part and is_far and reads.ahead:
                self._passed_bytes += file.size * (first - known) // count
                warn_of_long_read(
                    self._passed_bytes, "reach its place in shards", self._folder, self
                )
                # The reader first looks at the byte before its offset.
                reads.ahead.expect(range(max(0, offset - 1), file.size * part.stop // count))
            return known, offset

        def open_at(offset: int) -> OpenShard:
            compressed = False if offset else None  # Only a plain shard has marks.
            return OpenShard(file, reads, self.FRAMING, compressed, size, max_bytes=limit)

        def on_place(reached: int, offset: int, is_end: bool) -> None:
            if is_end:
                self._check_count(number, reached)
            elif is_cut:
                if len(self._marks) > _MOST_MARKED_SHARDS:
                    self._marks = {}
                self._marks.setdefault(number, {})[_MARKS * reached // count] = reached, offset

        if part and reads.ahead:  # By the time that a far part is due, a mark may be near it.
            reads.ahead.expect(range(0 if is_far else file.size * part.stop // count))
        checks_rest = part is not None and part.stop == count
        return HeaderStream(open_at, start_near, ids, checks_rest, epoch, limit, on_place)

    @functools.cached_property
    def _promised(self) -> dict[int, int]:
        stored, numbers = self._stored_layouts(), enumerate(self.files)
        counts = self.promises.counts if len(stored) < len(self) else {}
        return {n: counts[file] for n, file in numbers if counts.get(file) and file not in stored}

    @functools.cached_property
    def _folder(self) -> str:
        return self.files[0].path.removesuffix(self.files[0].name).removesuffix("/")

    def _count(self, number: int) -> int:
        return self._promised.get(number) or len(self._layouts[number])

    def _index_entry(self, number: int) -> IndexEntry | None:
        entry = self.promises.index and self.promises.index.entry(self.files[number])
        return entry if entry and entry.length else None

    def _find_layouts(self, numbers: Iterable[int]) -> None:
        """They come from a stored table, from the index, from the cache, or from a scan."""

        def find(reads: Reads) -> tables.Layouts:
            found, stored = tables.Layouts(), self._stored_layouts()
            if index := self.promises.index:
                read = functools.partial(tables.from_index, index, self.FRAMING, reads)
                layouts = zip(files, read_each(files, read, self.options.num_readers), strict=True)
                found = {file: layout for file, layout in layouts if layout}
            if missing := [file for file in files if file not in stored and file not in found]:
                found |= tables.scan(missing, self._folder, self.options, self.FRAMING, reads)
            return found | stored

        new = sorted(number for number in numbers if number not in self._layouts)
        if files := [self.files[number] for number in new]:
            known = self._stored_layouts()
            known = known if all(file in known for file in files) else self.watcher.run(find)
            for number, file in zip(new, files, strict=True):
                self._check_count(number, len(known[file]))
                self._compressed.update([number] * known[file].compressed)
                self._layouts[number] = known[file]

    def _stand_in(self, epoch: int, id: int) -> Record:
        record = Record(id, epoch, 0, 0)
        mark_unusable(record, f"it is missing: {self.miscounts[self.files[id >> 32].path]}")
        return record

    def _check_count(self, number: int, count: int) -> None:
        """An empty shard without a listed count has lost an unknown number, which counts as one."""
        path = self.files[number].path
        if promised := self._promised.get(number):
            if count != promised:
                self.miscounts[path] = problem = (
                    f"{path} has {count} records, but its side file counts {promised}. Restore the "
                    "shard, or run inception-input index to count anew"
                )
                self._surpluses |= (
                    {record_id(number, promised - 1): problem} if count > promised else {}
                )
            return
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


def _read(stream: Stream, count: int, _: Reads) -> list[Record]:
    return stream.read(count)


def _checksum(layout: ShardLayout) -> int:
    return zlib.crc32(layout.offsets.data)


def _explain_count(now: int, then: object, unit: str) -> str:
    return (
        f"has {now} {unit}, but had {then} when the state was saved, so its record count cannot be "
        "relied on"
    )
