"""Parquet files with an image column, as Hugging Face's datasets writes them."""

import contextlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.containers.index import warn_of_long_read
from inception_input.containers.indexed import (
    IndexedShards,
    by_shard,
    read_each,
)
from inception_input.containers.parquet_groups import RowGroups
from inception_input.containers.parquet_table import (
    Columns,
    Row,
    Table,
    choose_columns,
    damage_errors,
    fill_record,
    row_bytes,
    wanted_columns,
)
from inception_input.containers.shards import NO_LIMIT, Loader, ReadOptions, Stream, two_class_maps
from inception_input.errors import DataError, some_of, warn_once
from inception_input.order.ids import record_id, split_id
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_ROWS_AT_ONCE = 16
_FOOTER_BYTES = 64 << 10  # pyarrow fetches at least this much of each file.


class ParquetShards(IndexedShards):
    """Parquet files, each of which is a shard whose records are its rows.

    The footer of a file that is among the `counted` ones is read only when its rows are.
    """

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        reads: Reads,
        counted: Mapping[StoredFile, int] | None = None,
    ) -> None:
        counts = dict(counted or {})
        needed = [files[0], *(file for file in files[1:] if file not in counts)]
        size = _FOOTER_BYTES * sum(not file.local for file in needed)
        warn_of_long_read(size, "count rows", posixpath.dirname(files[0].path), reads)
        tables = read_each(needed, lambda file: Table(file, reads), options.num_readers)
        counts |= {table.file: table.starts[-1] for table in tables}
        super().__init__(files, watcher, options, [counts[file] for file in files])
        sound = [table for table in tables if table.metadata]
        if not sound:
            raise DataError(
                f"{files[0].path}: {tables[0].problem}. Download it again.", shard=files[0].path
            )
        self.columns = choose_columns(sound[0], options)
        opened = {table.file: table for table in tables}
        self.tables = [
            _Footer(file, counts[file], sound[0], options, opened.get(file)) for file in files
        ]
        for table in sound[1:]:
            _require_same_classes(sound[0], table, options)
        # Single rows are cheap to reach only if every row group can stay in memory.
        size = sum(t.content_bytes(n) for t in sound for n in range(len(t.starts) - 1))
        size += sum(file.size for file in files if file not in opened)
        self._fits = 4 * size <= options.max_buffer_bytes
        self.groups = RowGroups(wanted_columns(self.columns), options, self._fits)

    def why_not_seekable(self) -> str | None:
        reason = (
            "Parquet is read by row groups, and these files are over a quarter of max_buffer_bytes"
        )
        return None if self._fits else reason

    def loader(self, numbers: Iterable[int]) -> Loader:
        tables = {number: self.tables[number] for number in numbers}
        return _Loader(tables, self.columns, self.options.max_record_bytes, self.groups)

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        part = range(self.counts()[number]) if part is None else part
        return _Stream(self, number, part, epoch, reads)

    def records(self, number: int) -> Iterator[Record]:
        reads = self.watcher.new_reads()
        stream = _Stream(self, number, range(self.counts()[number]), 0, reads)
        while records := self.watcher.run(lambda _: stream.read(_ROWS_AT_ONCE), reads):
            yield from records

    def stored_labels(self) -> NDArray[np.int64] | None:
        def read(reads: Reads) -> NDArray[np.int64] | None:
            tables = (footer.read(reads).open(reads) for footer in self.tables)
            columns = [table.read([self.columns.label]).column(0) for table in tables]
            labels = np.concatenate([column.to_numpy() for column in columns])
            return labels.astype(np.int64) if labels.dtype.kind == "i" else None

        try:
            return self.watcher.run(read) if self.columns.label else None
        except damage_errors():
            return None


@dataclass(frozen=True)
class _Footer:
    file: StoredFile
    count: int
    first: Table
    options: ReadOptions
    table: Table | None

    def read(self, reads: Reads) -> Table:
        if self.table:
            return self.table
        table = Table(self.file, reads.served_by(None))
        if table.starts[-1] != self.count or table.problem:  # All its rows are then bad records.
            table.problem = table.problem or "the file has changed. Run inception-input index again"
            table.starts = [0, self.count]
        else:
            _require_same_classes(self.first, table, self.options)
        return table


def _require_same_classes(first: Table, other: Table, options: ReadOptions) -> None:
    names = [choose_columns(table, options).class_names for table in (first, other)]
    if names[0] != names[1]:
        listed = " and ".join(f"[{some_of(each)}]" for each in names)
        raise two_class_maps(first.file.path, other.file.path, f"they list {listed}")


class _Stream:
    def __init__(
        self, shards: ParquetShards, number: int, part: range, epoch: int, reads: Reads
    ) -> None:
        footer = shards.tables[number]

        def expect(table: Table) -> None:
            """A row group is read from its start."""
            if reads.ahead and part and not table.problem:
                start = table.first_byte(table.group_of(part.start))
                reads.ahead.expect(range(start, footer.file.size * part.stop // footer.count))

        def rows() -> Iterator[Row]:
            table = footer.read(reads)
            if part.start and not footer.table:
                expect(table)
            for n in range(table.group_of(part.start), len(table.starts) - 1):
                start = max(0, part.start - table.starts[n])
                yield from shards.groups.rows(table, n, start, reads, True)

        if footer.table:
            expect(footer.table)
        elif part.start and reads.ahead:
            reads.ahead.expect(range(0))
        self._shards, self._epoch, self._rows = shards, epoch, rows()
        self._ids = range(record_id(number, part.start), record_id(number, part.stop))

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        ids, self._ids = self._ids[:count], self._ids[count:]
        records = self._shards.unread_records(ids, self._epoch)
        for record, row in zip(records, self._rows, strict=False):
            if (size := row_bytes(row, self._shards.columns)) <= allowance:
                allowance -= size
                fill_record(
                    record, row, self._shards.columns, self._shards.options.max_record_bytes
                )
            elif allowance:  # With none at all, the caller is passing over rows.
                warn_once(
                    "some rows did not fit into max_buffer_bytes, so their Parquet row groups are "
                    "read again, which is slow. Lower min_after_dequeue, raise max_buffer_bytes, "
                    "or run make_shards."
                )
        if not self._ids:
            self._rows = iter(())  # This frees the last group's pages.
        return records


@dataclass(frozen=True)
class _Loader:
    tables: Mapping[int, _Footer]
    columns: Columns
    max_bytes: int
    groups: RowGroups

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        for number, some in by_shard(records, allowance).items():
            table = self.tables[number].read(reads)
            places = [split_id(record.id)[1] for record in some]
            found: dict[int, Row] = {}
            for group, together in itertools.groupby(places, table.group_of):
                wanted = set(together)
                span = range(min(wanted), max(wanted) + 1)
                rows = self.groups.rows(table, group, span[0] - table.starts[group], reads, False)
                with contextlib.closing(rows):
                    found |= {n: row for n, row in zip(span, rows, strict=False) if n in wanted}
            for record, place in zip(some, places, strict=True):
                fill_record(record, found[place], self.columns, self.max_bytes)
