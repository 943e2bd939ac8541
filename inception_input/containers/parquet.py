"""Parquet files with an image column, as Hugging Face's datasets writes them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.containers.indexed import (
    IndexedShards,
    by_shard,
    read_each,
)
from inception_input.containers.parquet_table import (
    Columns,
    Row,
    Table,
    choose_columns,
    content_bytes,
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


class ParquetShards(IndexedShards):
    """Parquet files, each of which is a shard whose records are its rows."""

    def __init__(
        self, files: Sequence[StoredFile], watcher: Watcher, options: ReadOptions, reads: Reads
    ) -> None:
        self._tables = read_each(files, lambda file: Table(file, reads), options.num_readers)
        super().__init__(files, watcher, options, [table.starts[-1] for table in self._tables])
        sound = [table for table in self._tables if table.metadata]
        if not sound:
            raise DataError(
                f"{files[0].path}: {self._tables[0].problem}. Download it again.",
                shard=files[0].path,
            )
        self.columns = choose_columns(sound[0], options)
        for table in sound[1:]:
            if (other := choose_columns(table, options)).class_names != self.columns.class_names:
                names = " and ".join(f"[{some_of(c.class_names)}]" for c in (self.columns, other))
                raise two_class_maps(sound[0].file.path, table.file.path, f"they list {names}")
        # Single rows are cheap to reach only if every row group can stay in memory.
        self._fits = 4 * sum(map(content_bytes, sound)) <= options.max_buffer_bytes
        self._kept: dict[tuple[int, int], list[Row]] = {}

    def why_not_seekable(self) -> str | None:
        reason = (
            "Parquet is read by row groups, and these files are over a quarter of max_buffer_bytes"
        )
        return None if self._fits else reason

    def loader(self, numbers: Iterable[int]) -> Loader:
        tables = {number: self._tables[number] for number in numbers}
        return _Loader(
            tables, self.columns, self.options.max_record_bytes, self._kept if self._fits else None
        )

    def stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, buffer_bytes: int
    ) -> Stream | None:
        return _Stream(
            self,
            self._tables[number],
            number,
            range(self.counts()[number]) if part is None else part,
            epoch,
            reads,
        )

    def records(self, number: int) -> Iterator[Record]:
        reads = self.watcher.new_reads()
        stream = _Stream(self, self._tables[number], number, range(self.counts()[number]), 0, reads)
        while records := self.watcher.run(lambda _: stream.read(_ROWS_AT_ONCE), reads):
            yield from records

    def stored_labels(self) -> NDArray[np.int64] | None:
        def read(reads: Reads) -> NDArray[np.int64] | None:
            columns = [
                table.open(reads).read([self.columns.label]).column(0) for table in self._tables
            ]
            labels = np.concatenate([column.to_numpy() for column in columns])
            return labels.astype(np.int64) if labels.dtype.kind == "i" else None

        try:
            return self.watcher.run(read) if self.columns.label else None
        except damage_errors():
            return None


class _Stream:
    def __init__(
        self,
        shards: ParquetShards,
        table: Table,
        number: int,
        part: range,
        epoch: int,
        reads: Reads,
    ) -> None:
        self._shards, self._epoch = shards, epoch
        self._ids = range(record_id(number, part.start), record_id(number, part.stop))
        first = table.group_of(part.start)
        groups = (
            table.rows(n, wanted_columns(shards.columns), reads)
            for n in range(first, len(table.starts) - 1)
        )
        self._rows = itertools.islice(
            itertools.chain.from_iterable(groups), part.start - table.starts[first], None
        )

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        ids, self._ids = self._ids[:count], self._ids[count:]
        records = self._shards.unread_records(ids, self._epoch)
        for record, row in zip(records, self._rows, strict=False):
            if (size := row_bytes(row, self._shards.columns)) <= allowance:
                allowance -= size
                fill_record(
                    record, row, self._shards.columns, self._shards.options.max_record_bytes
                )
            else:
                warn_once(
                    "some rows did not fit into max_buffer_bytes, so their Parquet row groups are "
                    "read again, which is slow. Lower min_after_dequeue, raise max_buffer_bytes, "
                    "or run make_shards."
                )
        return records


@dataclass(frozen=True)
class _Loader:
    tables: Mapping[int, Table]
    columns: Columns
    max_bytes: int
    kept: dict[tuple[int, int], list[Row]] | None  # Row groups, by shard and number.

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        for number, some in by_shard(records, allowance).items():
            table = self.tables[number]
            places = [split_id(record.id)[1] for record in some]
            found: dict[int, Row] = {}
            for group, together in itertools.groupby(places, table.group_of):
                wanted, first = set(together), table.starts[group]
                rows = itertools.islice(self._rows(number, group, reads), max(wanted) + 1 - first)
                found |= {place: row for place, row in enumerate(rows, first) if place in wanted}
            for record, place in zip(some, places, strict=True):
                fill_record(record, found[place], self.columns, self.max_bytes)

    def _rows(self, number: int, group: int, reads: Reads) -> Iterable[Row]:
        rows = self.tables[number].rows(group, wanted_columns(self.columns), reads)
        if self.kept is None:
            return rows
        return self.kept.get((number, group)) or self.kept.setdefault((number, group), list(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tables, self.columns, self.max_bytes, None)
