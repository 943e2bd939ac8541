"""Refuses shards whose own records say that they belong to several splits."""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from inception_input.containers.parquet import ParquetShards
from inception_input.containers.parquet_table import Table, damage_errors
from inception_input.containers.webdataset import MOST_JSON_BYTES
from inception_input.discovery import kinds
from inception_input.discovery.label_scan import sound_features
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
        marks = _in_json(source)
    else:
        return
    settled = {*source.parser.label_keys, *(f[0] for group in config.filters or () for f in group)}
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


def _in_json(source: Source) -> Marks:
    marks: Marks = defaultdict(set)
    for features in sound_features(first_records(source)):
        with contextlib.suppress(KeyError, IndexError, ValueError, AttributeError):
            for name, value in parse_json(features["json"].values[0][:MOST_JSON_BYTES]).items():
                marks[name] |= {value} if isinstance(value, str | int) else set()
    return marks
