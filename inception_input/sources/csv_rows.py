"""Rows from CSV files, streamed."""

import contextlib
import glob
import itertools
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.checks import optional, positive, require, thread_count
from inception_input.errors import ConfigError, DataError
from inception_input.queues.batching import BlockSource
from inception_input.queues.prefetch import Prefetcher
from inception_input.queues.producers import epoch_order, string_input_producer
from inception_input.queues.queue import (
    FIFOQueue,
)
from inception_input.queues.structure import recut
from inception_input.sources.csv_parsing import Column, CsvFormat, parse_blocks

PathLike = str | os.PathLike[str]
Block = tuple[NDArray[Any], ...]
Group = int | Sequence[int]

_ROWS_MOVED_AT_ONCE = 8192


def read_csv(
    files: PathLike | Iterable[PathLike],
    record_defaults: Sequence[Any],
    *,
    shuffle: bool = False,
    num_epochs: int | None = 1,
    num_readers: int = 1,
    seed: int = 0,
    header: bool | None = None,
    features: Group | None = None,
    labels: Group | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> "CsvRows":
    """Streams the rows of CSV files.

    Args:
        files: A path, a glob, a list of paths, or a `FIFOQueue` of paths. A queue decides the order
            of the files and the number of epochs itself.
        record_defaults: One entry for each column. A value, such as `0`, `[0.0]`, `""` or
            `np.float32(0)`, gives the column's type and fills its empty cells. A bare type, such as
            `int`, makes the cell required.
        shuffle: Whether the files have a new order in each epoch, and each block of 8,192 rows is
            shuffled within itself.
        num_epochs: The number of passes over the files, or None for no end.
        num_readers: The number of files that are read at once. It does not change the order.
        seed: It decides the order, if `shuffle` is set.
        header: Whether each file has a header. By default, a file has one if its numeric
            columns all start with words. A first row that may be either is refused.
        features, labels: Column numbers, counted from 0. With either, a row is `(features,
            labels)`, and the one that is left out takes the other columns. A list gives a vector,
            and a single number gives a single value.
        delimiter: The character between cells. By default it is detected.
        decimal: The decimal mark, "." or ",". By default it is detected.

    Returns:
        An iterator with one tuple for each row. Its threads start at the first row, and end with
            the data, on its `close()`, or when it is dropped.

    Raises:
        ConfigError: If an argument is wrong, or a listed file does not exist.
        DataError: While iterating, if a file cannot be read or a cell does not fit its column.
    """
    require(optional(positive), num_epochs=num_epochs)
    require(thread_count, num_readers=num_readers)
    if isinstance(record_defaults, str) or not len(record_defaults):
        raise ConfigError("record_defaults needs one entry for each column, such as [0.0, '']")
    if decimal not in (None, ".", ",") or (delimiter is not None and len(delimiter) != 1):
        raise ConfigError("delimiter must be one character, and decimal '.' or ','")
    columns = [Column.from_default(default) for default in record_defaults]
    groups = _choose_groups(len(columns), features, labels)
    form = CsvFormat(columns, header, delimiter, decimal)
    paths = [] if isinstance(files, FIFOQueue) else _list_files(files)

    def read_file(number: int, path: str) -> Iterator[Block]:
        parsed = map(tuple, parse_blocks(path, form))
        for part, block in enumerate(recut(parsed, _ROWS_MOVED_AT_ONCE, keep_rest=True)):
            if shuffle:
                order = epoch_order(
                    len(block[0]), shuffle=True, seed=seed + 7919 * part, epoch=number
                )
                block = tuple(column[order] for column in block)
            yield tuple(_gather(block, group) for group in groups) if groups else block

    def read_all() -> Generator[Block, None, None]:
        queue = string_input_producer(paths, shuffle, num_epochs, seed) if paths else files
        names = enumerate(map(os.fspath, queue))  # type: ignore[arg-type]
        readers = (Prefetcher[Block](read_file(*name), name="csv_reader") for name in names)
        running: deque[Prefetcher[Block]] = deque()
        any_rows = False
        try:
            for files_read in itertools.count():
                running.extend(itertools.islice(readers, num_readers - len(running)))
                if not running:
                    return
                if num_epochs is None and 0 < files_read == len(paths) and not any_rows:
                    raise DataError(f"there are no rows to repeat in {paths[0]} or the other files")
                for block in running[0]:
                    any_rows = True
                    yield block
                running.popleft()
        finally:
            for reader in running:
                reader.close()

    return CsvRows(read_all())


class CsvRows(BlockSource):
    """Threads start at the first row, and end with the data, or when this is closed or dropped."""

    def __init__(self, blocks: Generator[Block, None, None]) -> None:
        self._blocks = blocks
        self._block: Block = ()
        self._rows: deque[tuple[Any, ...]] = deque()  # What is left of that block.

    def __iter__(self) -> "CsvRows":
        return self

    def __next__(self) -> tuple[Any, ...]:
        if not self._rows:
            self._block = next(self._blocks)
            self._rows.extend(zip(*map(_values, self._block), strict=True))
        return self._rows.popleft()

    def blocks(self) -> Iterator[Block]:
        if left := len(self._rows):
            self._rows.clear()
            yield tuple(column[-left:] for column in self._block)
        with contextlib.closing(self._blocks):
            yield from self._blocks

    def close(self) -> None:
        self._rows.clear()
        self._blocks.close()


def _values(column: NDArray[Any]) -> Iterable[Any]:
    """Python's own numbers, unless that would lose a narrower type that was asked for."""
    plain = column.ndim == 1 and column.dtype in (np.int64, np.float64, object)
    return column.tolist() if plain else column


def _list_files(files: PathLike | Iterable[PathLike]) -> list[str]:
    if isinstance(files, str | os.PathLike):
        name = os.fspath(files)
        files = [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]
    paths = [os.fspath(file) for file in files]
    if not paths:
        raise ConfigError("files is empty; give at least one CSV file")
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise ConfigError(f"there is no file {missing[0]}. Check the path.")
    return paths


def _choose_groups(width: int, features: Group | None, labels: Group | None) -> list[Group]:
    given = [group for group in (features, labels) if group is not None]
    used = [int(place) for group in given for place in np.atleast_1d(group)]
    if wrong := [place for place in used if not -width <= place < width]:
        raise ConfigError(
            f"there is no column {wrong[0]}: record_defaults has {width}, counted from 0"
        )
    rest = sorted(set(range(width)) - {place % width for place in used})
    groups = [rest if group is None else group for group in (features, labels)] if given else []
    if any(not np.size(group) for group in groups):
        raise ConfigError("features and labels each need at least one column")
    return groups


def _gather(block: Block, group: Group) -> NDArray[Any]:
    if isinstance(group, int | np.integer):
        return block[group]
    return np.stack([block[place] for place in group], axis=1)
