"""Reads Parquet's row groups within max_buffer_bytes.

pyarrow holds a page of each group that is being read, and by default it writes pages of 1,024 rows
however large they are. So the groups whose pages do not fit are read one at a time, and those that
a stream will need for long are set aside on disk.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from inception_input.containers.parquet_table import ROWS_AT_ONCE, Row, Table, damage_errors
from inception_input.containers.shards import ReadOptions
from inception_input.errors import PipelineError, warn_once
from inception_input.files.cache import cache_folder, make_private_folder
from inception_input.storage.reads import Reads
from inception_input.storage.stalls import POLL_S

_COPIES_OF_A_PAGE = 3  # As it is stored, decompressed, and decoded.
_MOST_BYTES_SET_ASIDE = 2 << 30  # Of one group. The first batch waits for it.
_RECENT_GROUPS = 16  # They stay on disk, for the rows of theirs that the shuffle queue still holds.


class RowGroups:
    """It is thread-safe. If `keeps_all`, a group that gives single rows stays in memory."""

    def __init__(self, columns: Sequence[str], options: ReadOptions, keeps_all: bool) -> None:
        self._columns, self._options, self._keeps_all = columns, options, keeps_all
        self._kept: dict[tuple[str, int], list[Row]] = {}
        self._aside = weakref.WeakValueDictionary[tuple[str, int], _SetAside]()
        self._recent: deque[_SetAside] = deque(maxlen=_RECENT_GROUPS)
        self._page_bytes: dict[object, int] = {}  # Of each group that is being read side by side.
        self._turn = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._columns, self._options, False)

    def rows(
        self, table: Table, group: int, start: int, reads: Reads, is_for_long: bool
    ) -> Generator[Row, None, None]:
        """The group's rows from its own number `start`. Close the generator if rows are left.

        After damage, each remaining row is the text that tells of it.
        """
        key, count = (table.file.path, group), table.starts[group + 1] - table.starts[group]
        if table.problem:
            yield from itertools.repeat(table.problem, count - start)
        elif aside := self._aside.get(key):
            yield from aside.rows(start, count)
        elif self._keeps_all and not is_for_long:
            if key not in self._kept:
                self._kept[key] = list(_rows(table.batches(group, self._columns, reads), 0, count))
            yield from itertools.islice(self._kept[key], start, None)
        else:
            with self._room_for(table, group, reads, is_for_long) as aside:
                if aside:
                    yield from aside.rows(start, count)
                else:
                    yield from _rows(table.batches(group, self._columns, reads), start, count)

    @contextlib.contextmanager
    def _room_for(
        self, table: Table, group: int, reads: Reads, is_for_long: bool
    ) -> Iterator["_SetAside | None"]:
        """Lets the caller read the group's pages, or gives it the group set aside."""
        cost, limit = _COPIES_OF_A_PAGE * table.page_bytes(group), self._options.max_buffer_bytes
        self._page_bytes[token := object()] = cost
        try:
            if sum(self._page_bytes.copy().values()) <= limit // 4:
                yield None
                return
        finally:
            del self._page_bytes[token]
        with self._alone(reads):
            aside = self._set_aside(table, group, reads) if is_for_long else None
            if cost > limit or (is_for_long and not aside):
                warn_once(
                    "reading a page of %s takes about %s bytes, and max_buffer_bytes (%s) has no "
                    "room for that. Raise it, write the files with row_group_size=100, or run "
                    "make_shards.",
                    table.file.path,
                    f"{cost:,}",
                    f"{limit:,}",
                    owner=self,
                )
            if not is_for_long:
                yield None
                return
        yield aside

    @contextlib.contextmanager
    def _alone(self, reads: Reads) -> Iterator[None]:
        import pyarrow

        while not self._turn.acquire(timeout=POLL_S):
            if reads.is_cancelled():
                raise PipelineError("the read of a row group was cancelled")
        try:
            yield
        finally:
            pyarrow.default_memory_pool().release_unused()  # Or each thread would keep a page.
            self._turn.release()

    def _set_aside(self, table: Table, group: int, reads: Reads) -> "_SetAside | None":
        """None if the group is too large for that, or the disk fails."""
        folder = cache_folder(self._options.cache_dir)
        with contextlib.suppress(OSError):
            make_private_folder(folder)
            room = min(_MOST_BYTES_SET_ASIDE, shutil.disk_usage(folder).free // 4)
            if table.content_bytes(group) <= room:
                aside = _SetAside(table.batches(group, self._columns, reads), folder)
                self._aside[table.file.path, group] = aside
                self._recent.append(aside)
                return aside
        return None


class _SetAside:
    """A group's rows in a file without a name, which lasts as long as this object."""

    def __init__(self, batches: Iterable[Any], folder: Path) -> None:
        import pyarrow

        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets, self._problem = [0], None
        for batch in _until_damage(batches):
            if isinstance(batch, str):
                self._problem = batch
                break
            with pyarrow.ipc.new_stream(self._file, batch.schema) as stream:
                stream.write_batch(batch)
            self._offsets.append(self._file.tell())
        self._file.flush()

    def rows(self, start: int, count: int) -> Iterator[Row]:
        import pyarrow

        def batches() -> Iterator[Any]:
            for begin, end in itertools.pairwise(self._offsets[passed // ROWS_AT_ONCE :]):
                content = os.pread(self._file.fileno(), end - begin, begin)
                yield pyarrow.ipc.open_stream(content).read_next_batch()
            yield from filter(None, [self._problem])

        passed = start - start % ROWS_AT_ONCE
        return _rows(batches(), start - passed, count - passed)


def _until_damage(batches: Iterable[Any]) -> Iterator[Any]:
    """The batches, and then the text that tells of any damage."""
    try:
        yield from batches
    except MemoryError:
        raise
    except damage_errors() as error:
        yield f"its row group is damaged ({error})"


def _rows(batches: Iterable[Any], start: int, count: int) -> Iterator[Row]:
    """Exactly the rows from `start` to `count`."""
    done, problem = 0, "its row group has too few rows"
    for batch in _until_damage(batches):
        if isinstance(batch, str):
            problem = batch
            break
        yield from batch.slice(0, max(0, count - done)).slice(max(0, start - done)).to_pylist()
        done += len(batch)
    yield from itertools.repeat(problem, count - max(start, done))
