"""Reads a label file into rows of cells: a CSV, a list with spaces, JSON or Parquet."""

import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from inception_input.containers.signatures import SNIFFED_BYTES, kind_by_start
from inception_input.discovery.labels import devkit
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.names import canonical, has_image_suffix, is_number
from inception_input.errors import ConfigError, how_to_install
from inception_input.files.delimited import Row, read_rows
from inception_input.files.text import decode_text, parse_json
from inception_input.storage.reads import Watcher
from inception_input.storage.small_files import read_small_bytes

_FIRST_EXTENSION = re.compile(r"\.\w+(?=\s)")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


class Table(NamedTuple):
    """A label file's rows, with any title and header among them.

    In the form "spaced", a row has two cells: the image's name, and all the rest of the line.
    In the form "json", which Parquet has too, the first row has the keys, and `objects` has each
    line's values in their own types.
    """

    path: str
    rows: list[Row]
    form: Literal["delimited", "spaced", "json", "lines"]
    objects: Mapping[int, Mapping[str, Any]] | None = None


def read_table(path: str, index: NameIndex, watcher: Watcher) -> Table:
    """`index` has the images, whose names tell where a line without delimiters is to be split.

    Raises:
        ConfigError: if the file cannot be read, or is malformed.
    """
    if devkit.is_devkit(path):
        text = devkit.read_ground_truth(path)
    elif kind_by_start((data := read_small_bytes(path, watcher))[:SNIFFED_BYTES]) == "parquet":
        return _of_objects(path, _read_parquet(data, path))
    else:
        text = decode_text(data, path)
    if _JSON_START.match(text):
        return _of_objects(path, _read_json(text, path))
    rows = list(read_rows(canonical(text), path))
    if rows and 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows):
        # Some lines of a CSV may have been typed with a space in place of the delimiter.
        return Table(path, [_split_after_extension(row) or row for row in rows], "delimited")
    lines = [row for row in rows if not row.cells[0].startswith("#") or _names_image(row, index)]
    spaced = [_split_line(row, index) for row in lines]
    if _has_columns([row for row in spaced if len(row.cells) > 1], len(lines), index):
        return Table(path, spaced, "spaced")
    return Table(path, rows, "lines")


def _names_image(row: Row, index: NameIndex) -> bool:
    return bool(index.find(_split_line(row, index).cells[0]))


def _split_after_extension(row: Row) -> Row | None:
    line = row.cells[0]
    for match in _FIRST_EXTENSION.finditer(line) if len(row.cells) == 1 else ():
        if has_image_suffix(match[0]):
            return Row(row.line, [line[: match.end()], line[match.end() :].strip()])
    return None


def _split_line(row: Row, index: NameIndex) -> Row:
    """Both a name and a label may have spaces in them."""
    line = row.cells[0]
    if len(row.cells) > 1 or len(words := line.split()) == 1:
        return row
    if split := _split_after_extension(row):
        return split
    if has_image_suffix(line):  # The name comes last, or is alone.
        if index.find(line) and (len(words) > 2 or not is_number(words[0])):
            return row
        return Row(row.line, line.rsplit(maxsplit=1)[::-1])
    for count in range(min(len(words), 8), 1, -1):
        if index.find(name := " ".join(words[:count])) and not index.find(words[0]):
            return Row(row.line, [name, " ".join(words[count:])][: 1 + (count < len(words))])
    return Row(row.line, line.split(maxsplit=1))


def _has_columns(split: list[Row], lines: int, index: NameIndex) -> bool:
    """The lines could also be one label each, such as "sea lion"."""
    if not split or 2 * len(split) < lines:
        return False
    names = [row.cells[0] for row in split]
    if any(map(has_image_suffix, names)):
        return True
    if 2 * len(set(names)) <= len(names):
        return False
    return any(map(index.find, names)) or 2 * sum(map(is_number, names)) > len(names)


def _read_json(text: str, path: str) -> dict[int, Any]:
    """Takes an object a line, a list of objects, or one object from file name to label."""
    try:
        whole = parse_json(text)
    except json.JSONDecodeError:
        lines = enumerate(text.split("\n"), 1)
        objects = {n: _parse_line(line, n, path) for n, line in lines if line.strip()}
    else:
        if isinstance(whole, dict) and all(map(has_image_suffix, whole)):
            whole = [{"filename": name, "label": label} for name, label in whole.items()]
        objects = dict(enumerate(whole if isinstance(whole, list) else [whole], 1))
    if not all(isinstance(entry, dict) for entry in objects.values()):
        raise ConfigError(f"{path} is JSON, but not one object for each image. Export it so.")
    return objects


def _of_objects(path: str, objects: dict[int, Any]) -> Table:
    keys = list(Counter(key for entry in objects.values() for key in entry))
    rows = [Row(line, [_cell(entry.get(key)) for key in keys]) for line, entry in objects.items()]
    return Table(path, [Row(0, keys), *rows], "json", objects)


def _read_parquet(data: bytes, path: str) -> dict[int, Any]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ConfigError(f"{path} is a Parquet file, so {how_to_install('parquet')}.") from None
    try:
        table = pyarrow.parquet.ParquetFile(io.BytesIO(data)).read()
    except (OSError, pyarrow.ArrowException) as error:
        raise ConfigError(f"{path} is damaged ({error}). Download it again.") from None
    return dict(enumerate(table.to_pylist(), 1))


def _parse_line(line: str, number: int, path: str) -> Any:
    try:
        return parse_json(line)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}, line {number}: malformed JSON: {error.msg}. Each line needs one whole "
            'object, such as {"file_name": "1.jpg", "label": "cat"}.'
        ) from None


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return canonical(text.strip().encode(errors="backslashreplace").decode())
