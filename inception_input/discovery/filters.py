"""Settles filters and keep_keys before a run, as one bit for each record.

The columns come from a Parquet shard itself, from the table beside a tar, or else from one pass
over the records. The bits of shards are kept in the cache, so a new shard costs only its own.
"""

import contextlib
import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input._native import MalformedExample, RecordStatus
from inception_input.config.sources import Filter
from inception_input.containers.chosen import Bits, ChosenShards
from inception_input.containers.example import parse_example, text_feature
from inception_input.containers.folder import FolderShards
from inception_input.containers.indexed import read_each
from inception_input.containers.parquet import ParquetShards
from inception_input.containers.parquet_table import damage_errors
from inception_input.containers.shards import Shards
from inception_input.containers.targets import Features
from inception_input.containers.values import from_features, to_features
from inception_input.discovery.counts import fingerprint, read_side_table, side_tables
from inception_input.discovery.keys import Keys
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, DataError, brief, log, some_of, without_secrets
from inception_input.files.cache import cache_path, keep_arrays, load_arrays
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

Columns = Mapping[str, Sequence[Any]]
_COMPARISONS = {"=": "eq", "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_LONG_PASS_BYTES = 10**8


def with_filters(
    site: Site, source: Source, subset: str, reopen: Callable[[list[str]], Shards]
) -> Source:
    """`reopen` gives the whole subset again, with these features. It reads nothing yet."""
    if not (site.config.filters or site.config.keep_keys):
        return source
    earlier = source.shards if isinstance(source.shards, ChosenShards) else None
    whole = earlier.whole if earlier else source.shards
    choice = _Choice(site, whole, reopen)

    def choose(_: Shards) -> list[Bits]:
        bits = choice.bits()
        if not (any(map(np.any, bits)) or site.is_training(subset)) and site.config.keep_keys:
            # A list of training samples says nothing about another subset.
            bits = _Choice(site.with_settings(keep_keys=None), whole, reopen).bits()
        bits = list(map(np.bitwise_and, bits, earlier.bits)) if earlier else bits
        if not any(each.any() for each in bits):
            given = " and ".join(
                name for name in ("filters", "keep_keys") if getattr(site.config, name)
            )
            raise ConfigError(
                f"{given}: none of the {sum(whole.counts()):,} records of the subset {subset} in "
                f"{site.tree.root} is left. Check the values and the keys."
            )
        return bits

    return dataclasses.replace(source, shards=ChosenShards(whole, choose))


class _Choice:
    def __init__(self, site: Site, whole: Shards, reopen: Callable[[list[str]], Shards]) -> None:
        self._site, self._whole, self._reopen = site, whole, reopen
        self._groups = site.config.filters or ((),)
        self._columns = list(
            dict.fromkeys(column for group in self._groups for column, *_ in group)
        )
        self._tables = side_tables(site, whole.files)
        site.account.use(table.path for table in self._tables.values())
        self._keys: Keys | None = None
        self._key_file = None
        if path := site.locate(site.config.keep_keys):
            self._key_file = site.tree.stored_files([path]).get(path)
            if not self._key_file:
                raise ConfigError(f"keep_keys: there is no file {path}. Check the path.")
            site.account.use([path])
        self._seen: set[str] = set()  # The columns that some record has.

    def bits(self) -> list[Bits]:
        site, files = self._site, self._whole.files
        counts = dict(zip(files, self._whole.counts(), strict=True))
        if not (self._columns or self._key_file):
            return [np.packbits(np.ones(count, bool)) for count in counts.values()]
        if isinstance(self._whole, FolderShards):  # Its columns lie in side files, and cost little.
            return list(site.watcher.run(functools.partial(self._decide, files, counts)).values())
        common = [
            without_secrets(site.tree.root),
            repr(self._groups),
            str(fingerprint(self._key_file)),
        ]
        cache = cache_path(site.config.cache_dir, common, ".filter")
        keys = {file: fingerprint(file, self._tables.get(file)) ^ counts[file] for file in files}
        kept = {}
        if stored := load_arrays(cache):
            parts = np.split(stored["bits"], stored["stops"][:-1])
            kept = dict(zip(stored["keys"].tolist(), parts, strict=True))
        if new := [file for file in files if keys[file] not in kept]:
            flags = site.watcher.run(functools.partial(self._decide, new, counts))
            kept |= {keys[file]: bits for file, bits in flags.items()}
            bits, stops = np.concatenate([*kept.values()]), np.cumsum([*map(len, kept.values())])
            numbers = np.array([*kept], np.uint64)
            keep_arrays(cache, "what the filters keep", keys=numbers, stops=stops, bits=bits)
        return [kept[keys[file]] for file in files]

    def _decide(
        self, files: Sequence[StoredFile], counts: Mapping[StoredFile, int], reads: Reads
    ) -> dict[StoredFile, Bits]:
        self._keys = Keys(self._key_file, reads.uncached()) if self._key_file else None
        wanted = list(dict.fromkeys([*self._columns, *(self._keys.columns if self._keys else ())]))
        numbers = {file: number for number, file in enumerate(self._whole.files)}
        threads = self._site.options.num_readers

        def from_table(file: StoredFile) -> Bits | None:
            flags = self._from_table(numbers[file], wanted, counts[file], reads.uncached())
            return None if flags is None else np.packbits(flags)

        def from_records(file: StoredFile) -> Bits:
            features = _features(shards, numbers[file], reads)
            return np.packbits(self._from_records(features, wanted, counts[file]))

        tabled = zip(files, read_each(files, from_table, threads, "Filtering"), strict=True)
        found = {file: bits for file, bits in tabled if bits is not None}
        if left := [file for file in files if file not in found]:
            is_folder = isinstance(self._whole, FolderShards)
            size = sum(file.size for file in left if not file.local and not is_folder)
            if size > _LONG_PASS_BYTES:
                log.warning(
                    "about to fetch %s MB to filter the records, once for this cache_dir. A "
                    "Parquet file with the columns beside each tar would spare that.",
                    f"{size // 10**6:,}",
                )
            # Any image has a file name, but an array of uids fits nothing else.
            needed = wanted if self._keys and self._keys.columns == ["uid"] else self._columns
            further = [name for name in needed if name not in ("filename", "label")]
            shards = self._reopen(further if is_folder else wanted)
            shards.stored_counts()  # The threads must find the side files read.
            if is_folder and shards.summaries != self._whole.summaries:
                raise DataError(
                    f"{self._site.tree.root} changed while it was being filtered. Try again."
                )
            found |= zip(left, read_each(left, from_records, threads, "Filtering"), strict=True)
        if missing := [column for column in self._columns if column not in self._seen]:
            raise ConfigError(
                f"filters: no record in {files[0].path} has {some_of(missing)}. They have "
                f"{some_of(sorted(self._seen), 30)}. Correct the column's name."
            )
        return found

    def _from_table(
        self, number: int, wanted: list[str], count: int, reads: Reads
    ) -> NDArray[np.bool_] | None:
        """None if no table has all that is needed."""
        whole, keys = self._whole, {*self._keys.columns} if self._keys else set()
        if isinstance(whole, ParquetShards):
            try:
                rows = self._read_columns(whole, number, wanted, reads)
            except damage_errors():
                return np.ones(count, bool)  # The run will report its records as bad.
            if not {*self._columns} <= {*rows.column_names}:
                return np.zeros(count, bool)
        else:
            side = self._tables.get(whole.files[number])
            rows = read_side_table(side, wanted, reads) if side else None
            if rows is None:
                return None
            names = {*rows.column_names}
            if len(rows) != count or not {*self._columns} <= names or (keys and not keys & names):
                return None
        self._seen.update(rows.column_names)
        listed = {name: rows[name].to_pylist() for name in keys & {*rows.column_names}}
        return self._table_flags(rows, count) & self._key_flags(listed, count)

    def _read_columns(
        self, shards: ParquetShards, number: int, wanted: list[str], reads: Reads
    ) -> Any:
        """The path that Hugging Face stores with an image comes as the column filename."""
        file, path = shards.tables[number].read(reads).open(reads), f"{shards.columns.image}.path"
        present = {*file.schema_arrow.names, *(column.path for column in file.schema)}
        self._seen |= present
        asked = [*wanted, *[path] * ("filename" in wanted and "filename" not in present)]
        rows = file.read([name for name in asked if name in present]).flatten()
        return rows.rename_columns(["filename" if n == path else n for n in rows.column_names])

    def _table_flags(self, rows: Any, count: int) -> NDArray[np.bool_]:
        import pyarrow.parquet

        if not self._columns:
            return np.ones(count, bool)
        numbered = rows.select(self._columns).append_column("\0", pyarrow.array(np.arange(count)))
        try:
            passed = numbered.filter(pyarrow.parquet.filters_to_expression(list(self._groups)))
        except (pyarrow.ArrowException, TypeError, OverflowError) as error:
            types = some_of(f"{name} is {rows[name].type}" for name in self._columns)
            raise ConfigError(
                f"filters: a value does not fit its column ({error}), since {types}. Correct it."
            ) from None
        return np.isin(np.arange(count), passed["\0"].to_numpy())

    def _key_flags(self, columns: Columns, count: int) -> NDArray[np.bool_]:
        return self._keys.flags(columns, count) if self._keys else np.ones(count, bool)

    def _from_records(
        self, found: Iterable[Features | None], wanted: list[str], count: int
    ) -> NDArray[np.bool_]:
        """A damaged or missing record is kept, so that the run reports it."""
        places, columns = [], {name: list[Any]() for name in wanted}
        for place, features in zip(range(count), found, strict=False):
            if features is not None:
                places.append(place)
                self._seen.update(key for key in features if "@" not in key)
                for name, values in columns.items():
                    values.append(
                        _plain(from_features(name, features)) if name in features else None
                    )
        passed = [
            any(
                all(_passes(columns[each[0]][row], each) for each in group)
                for group in self._groups
            )
            for row in range(len(places))
        ]
        flags = np.ones(count, bool)
        flags[places] = np.array(passed, bool) & self._key_flags(columns, len(places))
        return flags


def _features(shards: Shards, number: int, reads: Reads) -> Iterator[Features | None]:
    """Of each record, with its `filename`. A folder's images are not read for this."""
    if isinstance(shards, FolderShards):
        for id in range(shards.counts()[0]):
            name, label = shards.entry(id)
            further = shards.further_features(id, reads) if shards.extras(id) else {}
            yield to_features("filename", name) | to_features("label", label) | further
        return
    for record in shards.records(number):
        try:
            features = parse_example(payload := record.payload)
        except MalformedExample:
            yield None
        else:
            is_good = record.status is RecordStatus.GOOD
            yield features | to_features("filename", text_feature(payload)) if is_good else None


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    value = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _passes(value: Any, condition: Filter) -> bool:
    """As in pyarrow, a null passes only `not in`. A record holds floats in single precision."""
    column, sign, given = condition
    if value is None:
        return sign == "not in"
    others = given if sign.endswith("in") else (given,)
    is_text = isinstance(others[0] if others else value, str)
    if isinstance(value, float) and not is_text:
        others = _in_single_precision(others)
    elif isinstance(value, str) and not is_text:  # A tar's .cls file is text.
        with contextlib.suppress(ValueError):
            value = float(value)
    if not isinstance(value, str if is_text else int | float):
        raise ConfigError(
            f"filters: {column} has the value {brief(value)}, which cannot be compared with "
            f"{brief(given)}. Correct the filter."
        )
    if sign.endswith("in"):
        return (value in others) == (sign == "in")
    return bool(getattr(operator, _COMPARISONS[sign])(value, others[0]))


@functools.cache
def _in_single_precision(numbers: tuple[float, ...]) -> list[float]:
    with np.errstate(over="ignore"):
        return list(np.array(numbers, np.float32).tolist())
