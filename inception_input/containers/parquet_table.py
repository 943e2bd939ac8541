"""One Parquet file: its columns, its rows, and a row as a record."""

import bisect
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from inception_input._native import Record
from inception_input.containers.example import encode_example
from inception_input.containers.indexed import (
    mark_unusable,
    missing_extra,
)
from inception_input.containers.shards import ReadOptions
from inception_input.containers.values import to_features
from inception_input.errors import ConfigError, some_of
from inception_input.files.text import parse_json
from inception_input.storage.reads import Reads
from inception_input.storage.store import SeekableFile
from inception_input.storage.stored_file import StoredFile

_NAME_COLUMNS = ("file_name", "filename")
ROWS_AT_ONCE = 16
_ROWS_IN_A_PAGE = 1024  # pyarrow looks at a page's size only after so many.

Row = dict[str, Any] | str  # Its columns, or what is wrong with it.


class Columns(NamedTuple):
    """The columns to read, and the classes' names if the file's metadata has them."""

    image: str
    label: str | None
    others: tuple[str, ...]
    class_names: tuple[str, ...]
    listed_names: dict[str, list[str]]  # The same for each column with lists of ids.


class Table:
    """One file. It is thread-safe, and can be sent to another process."""

    def __init__(self, file: StoredFile, reads: Reads) -> None:
        self.file, self.problem, self.metadata = file, "", None
        try:
            self.metadata = self.open(reads).metadata
            sizes = [
                self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)
            ]
        except MemoryError:
            raise
        except damage_errors() as error:
            self.problem = f"the file's footer is damaged, or the file is truncated ({error})"
            sizes = [1]
        self.starts = [0, *itertools.accumulate(sizes)]  # Of each row group, and the end.

    def open(self, reads: Reads) -> Any:
        try:
            from pyarrow import parquet
        except ImportError:
            raise missing_extra(f"{self.file.path} is a Parquet file, which", "parquet") from None
        # With a buffer it reads page by page, and holds no whole row group.
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        read = functools.partial(self.file.read, reads=reads)
        source = SeekableFile(read, self.file.size, self.file.name)
        return parquet.ParquetFile(source, metadata=self.metadata, **options)

    def group_of(self, row: int) -> int:
        return bisect.bisect_right(self.starts, row) - 1

    def first_byte(self, group: int) -> int:
        metadata: Any = self.metadata
        column = metadata.row_group(group).column(0)
        return int(column.dictionary_page_offset or column.data_page_offset)

    def batches(self, group: int, columns: Sequence[str], reads: Reads) -> Iterator[Any]:
        """ROWS_AT_ONCE rows at a time. Raises one of `damage_errors()`."""
        file = self.open(reads)
        yield from file.iter_batches(ROWS_AT_ONCE, [group], list(columns), use_threads=False)

    def content_bytes(self, group: int) -> int:
        """The size of a row group, once it is decompressed."""
        return int(self.metadata.row_group(group).total_byte_size) if self.metadata else 0

    def page_bytes(self, group: int) -> int:
        """About the size of a group's largest page. A dictionary is written as the first one."""
        metadata: Any = self.metadata
        about = metadata.row_group(group)
        columns = map(about.column, range(about.num_columns))
        column = max(columns, key=lambda column: column.total_uncompressed_size)
        share = _ROWS_IN_A_PAGE / max(1, about.num_rows)
        if column.has_dictionary_page:
            stored = column.data_page_offset - column.dictionary_page_offset
            share = stored / max(1, column.total_compressed_size)
        return int(column.total_uncompressed_size * min(1, max(0, share)))


def damage_errors() -> tuple[type[Exception], ...]:
    """What pyarrow raises for a bad file. A read that fails comes through as our own DataError."""
    arrow = sys.modules.get("pyarrow")
    return (OSError, UnicodeDecodeError, arrow.ArrowException) if arrow else ()


def wanted_columns(columns: Columns) -> list[str]:
    """The names of the columns to read, each once."""
    return list(dict.fromkeys(filter(None, (columns.image, columns.label, *columns.others))))


def _image_of(row: dict[str, Any], columns: Columns) -> tuple[Any, str]:
    image = row.get(columns.image)
    return (image.get("bytes"), image.get("path") or "") if isinstance(image, dict) else (image, "")


def row_bytes(row: Row, columns: Columns) -> int:
    """The size of a row's image, or 0 if the row is damaged."""
    return 0 if isinstance(row, str) else len(_image_of(row, columns)[0] or b"")


def fill_record(record: Record, row: Row, columns: Columns, max_bytes: int) -> None:
    """Gives the record the row's content, or marks it as unusable with the reason."""
    if isinstance(row, str):
        return mark_unusable(record, row)
    data, path = _image_of(row, columns)
    if not isinstance(data, bytes):
        cure = (
            "Save the data set with its images embedded, or leave failed downloads out by filters"
        )
        return mark_unusable(record, f"the row holds no image bytes. {cure}", path)
    if len(data) > max_bytes:
        return mark_unusable(record, "the record is longer than max_record_bytes", path)
    features = to_features("image/filename", path or None)
    for name, value in row.items():
        if name != columns.image:
            features |= to_features(
                name, value["bytes"] if isinstance(value, dict) and "bytes" in value else value
            )
    return record.fill([(columns.image, data)], encode_example(features))


def choose_columns(table: Table, options: ReadOptions) -> Columns:
    """Finds the image, the label and the features. Raises ConfigError if one is unclear."""
    metadata: Any = table.metadata
    schema = metadata.schema.to_arrow_schema()
    try:
        described = dict(parse_json((metadata.metadata or {})[b"huggingface"])["info"]["features"])
    except (KeyError, ValueError, TypeError):
        described = {}
    kinds = {
        name: about.get("_type") for name, about in described.items() if isinstance(about, dict)
    }
    types = {column.name: str(column.type) for column in schema}

    def choose(
        role: str, given: str | None, usual: Sequence[str], fitting: list[str]
    ) -> str | None:
        found = [given] if given else [name for name in usual if name in fitting][:1] or fitting
        if len(found) > 1 or (given and given not in types) or (role == "image" and not found):
            listed = some_of((f"{name} ({kind})" for name, kind in types.items()), 40)
            raise ConfigError(
                f"{table.file.path}: cannot tell which column holds the {role}. The "
                f"columns are: {listed}. Set {role}_key."
            )
        return found[0] if found else None

    with_bytes = [name for name, kind in types.items() if "binary" in kind and "list" not in kind]
    with_bytes = [name for name in with_bytes if name not in (options.features or ())] or with_bytes
    image = choose("image", options.image_key, ["image", "img"], with_bytes) or ""
    classes = [name for name, kind in kinds.items() if kind == "ClassLabel" and name in types]
    plain = [name for name in ("label", "labels", "cls", "class") if name in types]
    fitting = ["label"] if "label" in types and options.defaults_version > 1 else classes or plain
    label = (
        None
        if options.unlabelled
        else choose("label", options.label_key, ["label", "fine_label"], fitting)
    )
    others = types if options.features is None else [*options.features, *_NAME_COLUMNS]
    if unknown := [
        name for name in options.features or () if name not in {*types, "filename", "boxes"}
    ]:
        raise ConfigError(
            f"{table.file.path} has no column {unknown[0]!r}, but {some_of(types, 40)}. "
            "Correct features, or the setting that names it."
        )
    names = described[label].get("names") or () if label in classes else ()
    read = tuple(name for name in others if name in types)
    listed = {name: _listed_names(about) for name, about in described.items()}
    return Columns(image, label, read, tuple(map(str, names)), listed)


def _listed_names(about: Any) -> list[str]:
    inner = about[0] if isinstance(about, list) and about else about
    inner = inner.get("feature", inner) if isinstance(inner, dict) else {}
    names = inner.get("names") if isinstance(inner, dict) else None
    return list(map(str, names)) if isinstance(names, list) else []


def has_images(file: StoredFile, reads: Reads) -> bool:
    """A file that is too damaged to tell counts as having them."""
    metadata = Table(file, reads).metadata
    return not metadata or any("binary" in str(c.type) for c in metadata.schema.to_arrow_schema())
