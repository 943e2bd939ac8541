"""Refuses shards whose own records say that they belong to several splits."""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from inception_input._native import Record
from inception_input.containers.example import text_feature
from inception_input.containers.parquet import ParquetShards
from inception_input.containers.parquet_table import Table, damage_errors
from inception_input.containers.webdataset import MOST_JSON_BYTES
from inception_input.discovery import kinds
from inception_input.discovery.label_scan import sound_features, split_folders
from inception_input.discovery.opening import first_records
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source
from inception_input.discovery.splits import TRAIN, is_plain_split, split_of
from inception_input.errors import ConfigError, as_flag, some_of
from inception_input.files.text import parse_json
from inception_input.storage.reads import Reads

Marks = dict[str, set[Any]]  # Some of the values in each column.
_SAMPLED_FILES = 8


def require_one_split(site: Site, source: Source, subset: str) -> None:
    """It goes by a few Parquet files from first to last, or by the JSON of the first samples."""
    config, shards = site.config, source.shards
    if site.is_old or config.split_column == "none":
        return
    if isinstance(shards, ParquetShards):
        marks = site.watcher.run(functools.partial(_in_columns, shards, config.split_column))
    elif source.kind == kinds.WEBDATASET and not split_of(shards.files[0].name):
        first = first_records(source)
        _require_one_folder(site, source, subset, first)
        marks = _in_json(first)
    else:
        return
    settled = {*source.parser.label_keys, *_filtered(site)}
    for column, values in marks.items():
        splits = {value: _split_in(column, value) for value in sorted(values, key=str)}
        is_divided = len(values) > 1 and {*splits.values()} - {None, split_of(subset)}
        is_meant = config.split_column == column or _may_divide(column, values)
        if is_divided and is_meant and settled.isdisjoint((column, f"json.{column}")):
            own = max(splits, key=lambda value: splits[value] == split_of(subset))
            flag = as_flag("filters", json.dumps([[column, "==", own]]))
            raise ConfigError(
                f"the column {column!r} of the shards in {site.tree.root} divides their records "
                f"into {some_of(map(str, splits))}. Choose some with {flag}, or set split_column "
                "to none to read them all."
            )


def _filtered(site: Site) -> set[str]:
    return {column for group in site.config.filters or () for column, *_ in group}


def _require_one_folder(site: Site, source: Source, subset: str, first: list[Record]) -> None:
    """A tar of a whole data set has the folders train and test, one after the other.

    If the first samples lie in such a folder, the first and the last tar are read. Of a remote set
    that would cost too much.
    """
    files, names = source.shards.files, (text_feature(record.payload) for record in first)
    tops = {_split_folder(name) for name in names if name}
    if not tops or "" in tops or "filename" in _filtered(site):
        return
    if files[0].local or len(files) == 1:
        ends = sorted({0, len(files) - 1})
        tops |= {*split_folders(source.shards, ends, _split_folder, site.config.cache_dir)}
    if "" not in tops and len(set(map(split_of, tops))) > 1:
        own = max(sorted(tops), key=lambda top: split_of(top) == split_of(subset))
        between = [["filename", ">", f"{own}/"], ["filename", "<", f"{own}0"]]  # 0 follows /.
        raise ConfigError(
            f"the tars in {site.tree.root} hold the folders {some_of(sorted(tops))}, which divide "
            f"their records. Choose one with {as_flag('filters', json.dumps(between))}, or set "
            "split_column to none to read them all."
        )


def _split_folder(filename: str) -> str:
    """The path up to the first folder that is named for a split, if one is."""
    parts = filename.split("/")[:-1]
    return next(("/".join(parts[: n + 1]) for n, p in enumerate(parts) if is_plain_split(p)), "")


def _may_divide(column: str, values: Collection[Any]) -> bool:
    if column.startswith("is") and split_of(column) and {*values} <= {0, 1}:
        return True
    are_words = values and all(isinstance(each, str) and is_plain_split(each) for each in values)
    return column == "split" or bool(are_words)


def _split_in(column: str, value: Any) -> str | None:
    if isinstance(value, str):
        return split_of(value)
    return split_of(column) if value else TRAIN if split_of(column) != TRAIN else "other"


def _in_columns(shards: ParquetShards, given: str | None, reads: Reads) -> Marks:
    """The footers' least and greatest values tell which columns are worth reading."""
    last = len(shards.tables) - 1
    numbers = sorted({n * last // (_SAMPLED_FILES - 1) for n in range(_SAMPLED_FILES)})
    marks: Marks = defaultdict(set)
    with contextlib.suppress(*damage_errors()):  # The run reports damage.
        first = _extremes(shards.tables[0].read(reads))
        columns = [name for name, ends in first if name == given or _may_divide(name, ends)]
        for number in numbers if columns else ():
            rows = shards.tables[number].read(reads).open(reads).read(columns)
            for name in rows.column_names:
                marks[name].update(rows[name].drop_null().unique().to_pylist())
    return marks


def _extremes(table: Table) -> Iterator[tuple[str, list[Any]]]:
    """Each flat column, with its least and greatest text in the first row group, if known."""
    metadata: Any = table.metadata
    for number in range(metadata.num_columns if metadata and metadata.num_row_groups else 0):
        column = metadata.row_group(0).column(number)
        known = column.statistics
        is_known = known and known.has_min_max and known.logical_type.type == "STRING"
        if "." not in column.path_in_schema:
            yield column.path_in_schema, [known.min, known.max] if is_known else []


def _in_json(first: list[Record]) -> Marks:
    marks: Marks = defaultdict(set)
    for features in sound_features(first):
        with contextlib.suppress(KeyError, IndexError, ValueError, AttributeError):
            for name, value in parse_json(features["json"].values[0][:MOST_JSON_BYTES]).items():
                marks[name] |= {value} if isinstance(value, str | int) else set()
    return marks
