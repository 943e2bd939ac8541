"""Settles filters and keep_keys before a run, as one bit for each record.

The columns come from a Parquet shard itself, from the table beside a tar, or else from one pass
over the records. The bits are kept in the cache, shard by shard.
"""

import dataclasses
import functools
import hashlib
import math
import operator
from collections.abc import Callable, Mapping, Sequence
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
from inception_input.containers.values import from_features
from inception_input.discovery.counts import read_side_table, side_tables
from inception_input.discovery.keys import Keys
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, brief, log, some_of, without_secrets
from inception_input.files.cache import cache_path, keep_arrays, load_arrays
from inception_input.files.progress import progress_bar
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

Columns = dict[str, Sequence[Any]]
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
        common = [_stamp(self._key_file), repr(self._groups), without_secrets(site.tree.root)]
        if isinstance(self._whole, FolderShards):  # Its columns lie in its side files.
            sides = site.tree.stored_files(sorted(site.account.side_files)).values()
            common += [self._whole.summaries[0], *map(_stamp, sides)]
        cache = cache_path(site.config.cache_dir, common, ".filter")
        keys = {f: _digest(_stamp(f), _stamp(self._tables.get(f)), str(counts[f])) for f in files}
        kept = {}
        if stored := load_arrays(cache):
            parts = np.split(stored["bits"], stored["stops"][:-1])
            kept = dict(zip(stored["keys"].tolist(), parts, strict=True))
        if new := [file for file in files if keys[file] not in kept]:
            flags = site.watcher.run(functools.partial(self._decide, new, counts))
            kept |= {keys[file]: bits for file, bits in flags.items()}
            arrays = {
                "keys": np.array(list(kept), np.uint64),
                "stops": np.cumsum(list(map(len, kept.values()))),
                "bits": np.concatenate(list(kept.values())),
            }
            keep_arrays(cache, "what the filters keep", **arrays)
        return [kept[keys[file]] for file in files]

    def _decide(
        self, files: list[StoredFile], counts: Mapping[StoredFile, int], reads: Reads
    ) -> dict[StoredFile, Bits]:
        self._keys = self._key_file and Keys(self._key_file, reads.uncached())
        wanted = list(dict.fromkeys([*self._columns, *(self._keys.columns if self._keys else ())]))
        numbers = {file: number for number, file in enumerate(self._whole.files)}
        threads = self._site.options.num_readers

        def from_table(file: StoredFile) -> Bits | None:
            flags = self._from_table(numbers[file], wanted, counts[file], reads.uncached())
            bar.update(flags is not None)
            return None if flags is None else np.packbits(flags)

        def from_records(file: StoredFile) -> Bits:
            flags = self._from_records(shards, numbers[file], wanted, counts[file])
            bar.update()
            return np.packbits(flags)

        with progress_bar("Filtering", "shards", len(files)) as bar:
            tabled = zip(files, read_each(files, from_table, threads), strict=True)
            found = {file: bits for file, bits in tabled if bits is not None}
            if left := [file for file in files if file not in found]:
                if (size := sum(f.size for f in left if not f.local)) > _LONG_PASS_BYTES:
                    log.warning(
                        "about to fetch %s MB to filter the records, once for this cache_dir. A "
                        "Parquet file with the columns beside each tar would spare that.",
                        f"{size // 10**6:,}",
                    )
                is_folder = isinstance(self._whole, FolderShards)
                shards = self._reopen(self._columns if is_folder else wanted)
                shards.stored_counts()  # The threads must find the side files read.
                found |= dict(zip(left, read_each(left, from_records, threads), strict=True))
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
        whole, rows = self._whole, None
        if isinstance(whole, FolderShards) and not self._columns:
            names = [name.decode(errors="surrogateescape") for name in whole.names()]
            return self._key_flags({"filename": names}, count)
        if isinstance(whole, ParquetShards):
            table = whole.tables[number].read(reads)
            try:
                file = table.open(reads)
                present = [*file.schema_arrow.names, *(c.path for c in file.schema)]
                self._seen.update(present)
                path = [f"{whole.columns.image}.path"] if self._keys else []
                rows = file.read([name for name in (*wanted, *path) if name in present]).flatten()
                rows = rows.rename_columns(
                    ["filename" if [n] == path else n for n in rows.column_names]
                )
            except damage_errors():
                return np.ones(count, bool)  # The run will report its records as bad.
            if not {*self._columns} <= {*rows.column_names}:
                return np.zeros(count, bool)
        elif side := self._tables.get(whole.files[number]):
            rows = read_side_table(side, wanted, reads)
            has_key = rows is not None and (
                not self._keys or {*self._keys.columns} & {*rows.column_names}
            )
            if not has_key or len(rows) != count or not {*self._columns} <= {*rows.column_names}:
                return None
        if rows is None:
            return None
        self._seen.update(rows.column_names)
        keys = {
            n: rows[n].to_pylist()
            for n in rows.column_names
            if self._keys and n in self._keys.columns
        }
        return self._table_flags(rows, count) & self._key_flags(keys, count)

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
        self, shards: Shards, number: int, wanted: list[str], count: int
    ) -> NDArray[np.bool_]:
        """A damaged or missing record is kept, so that the run reports it."""
        rows: dict[int, dict[str, Any]] = {}
        for place, record in zip(range(count), shards.records(number), strict=False):
            try:
                if record.status is RecordStatus.GOOD:
                    features = parse_example(payload := record.payload)
                    self._seen.update(key for key in features if "@" not in key)
                    row = {
                        name: from_features(name, features) for name in wanted if name in features
                    }
                    rows[place] = row | {"filename": text_feature(payload)}
            except MalformedExample:
                continue
        self._seen.add("filename")
        columns: Columns = {n: [_plain(row.get(n)) for row in rows.values()] for n in wanted}
        passed = np.zeros(len(rows), bool)
        for group in self._groups:
            tests = ([_passes(value, each) for value in columns[each[0]]] for each in group)
            passed |= np.all([np.ones(len(rows), bool), *tests], axis=0).astype(bool)
        flags = np.ones(count, bool)
        flags[list(rows)] = passed & self._key_flags(columns, len(rows))
        return flags


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
    value = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _passes(value: Any, condition: Filter) -> bool:
    """As in pyarrow, a null passes only `not in`. A record holds floats in single precision."""
    column, sign, given = condition
    if value is None:
        return sign == "not in"
    others = list(given) if sign.endswith("in") else [given]
    try:
        if isinstance(value, str) and others and not isinstance(others[0], str):
            value = float(value)  # A tar's .cls file is text.
        elif isinstance(value, float):
            with np.errstate(over="ignore"):
                others = [
                    other if isinstance(other, str) else float(np.float32(other))
                    for other in others
                ]
        if any(
            isinstance(other, str) != isinstance(value, str) for other in others[:1]
        ) or not isinstance(value, str | int | float):
            raise ValueError(value)
        if sign.endswith("in"):
            return (value in others) == (sign == "in")
        return bool(getattr(operator, _COMPARISONS[sign])(value, others[0]))
    except ValueError:
        raise ConfigError(
            f"filters: {column} has the value {brief(value)}, which cannot be compared with "
            f"{brief(given)}. Correct the filter."
        ) from None


def _stamp(file: StoredFile | None) -> str:
    return f"{without_secrets(file.path)}\0{file.size}\0{file.stamp}" if file else ""


def _digest(*texts: str) -> int:
    data = "\0".join(texts).encode(errors="surrogateescape")
    return int.from_bytes(hashlib.sha256(data).digest()[:8])
