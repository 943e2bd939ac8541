"""Reads a list of classes: one a line, as JSON, or as a table with their ids."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import yaml

from inception_input.containers.manifest import ClassName
from inception_input.discovery.names import LABEL_TITLES, canonical, is_id, is_synset
from inception_input.errors import ConfigError, some_of
from inception_input.files.delimited import column_key, read_rows
from inception_input.files.text import parse_json
from inception_input.storage.reads import Watcher
from inception_input.storage.small_files import read_small_text

_TITLES = {*LABEL_TITLES, "name", "names", "sep"}
_LIST_KEYS = ("id2label", "classes", "names", "labels", "categories", "class_names")
_NO_CONTENT = re.compile(r"^(```\w*|// .*)$", re.MULTILINE)  # As in a list that was pasted.
_LONGEST_LITERAL = 1 << 20


class ClassList(NamedTuple):
    """The classes of a file, in the order of their numbers."""

    path: str
    classes: dict[int, ClassName]
    has_ids: bool  # Whether the file states the numbers. Otherwise they are places, from 0.

    @property
    def names(self) -> list[str]:
        return [known.name for known in self.classes.values()]


def read_class_list(path: str, watcher: Watcher, found: Collection[str] = ()) -> ClassList:
    """`found` are the classes of the data, if it names any. Raises ConfigError."""
    text = _NO_CONTENT.sub("", canonical(read_small_text(path, watcher)))
    lines = _lines(text)
    rows: list[tuple[Any, ClassName]] | None = None
    if not any(line in found for line in lines):
        is_json = re.match(r"""\s*(\[\s*["'\[{\d]|\{)""", text)
        rows = _from_json(text, path) if is_json else _from_table(text, path, found)
    rows = _from_lines(lines, found) if rows is None else rows
    if not rows:
        raise ConfigError(f"{path} names no classes. Write one class a line.")
    has_ids = all(is_id(str(id)) for id, _ in rows)
    if has_ids and found and not any(known.name in found for _, known in rows):
        spelled = {int(name): name for name in found if is_id(name)}  # Folders named by ids.
        rows = [(id, ClassName(spelled.get(int(id), name), text)) for id, (name, text) in rows]
    classes = {int(id) if has_ids else place: known for place, (id, known) in enumerate(rows)}
    if len(classes) < len(rows):
        raise ConfigError(
            f"{path} gives several classes one id. List each class once; a file with a label for "
            "each image goes in train_labels_file or validation_labels_file."
        )
    return ClassList(path, dict(sorted(classes.items())), has_ids)


def read_descriptions(path: str, watcher: Watcher) -> dict[str, str]:
    """The readable name of each class, from lines of class, tab and name."""
    return dict(map(_split_description, _lines(canonical(read_small_text(path, watcher)))))


def _lines(text: str) -> list[str]:
    lines = (line.strip().strip("\u200b\ufeff") for line in text.split("\n"))
    return [line for line in lines if line.strip(',;"') and not line.startswith("# ")]


def _split_description(line: str) -> tuple[str, str]:
    if match := re.fullmatch(r'"?(n\d{8})"?[\s,;]+(.*)|([^\t]*)\t(.*)', line):
        name, text = (part.strip().strip('"') for part in match.groups() if part is not None)
        return name, text
    return line, ""


def _from_lines(lines: list[str], found: Collection[str]) -> list[tuple[Any, ClassName]]:
    if lines and lines[0] not in found and column_key(lines[0]) in _TITLES:
        lines = lines[1:]
    if len(lines) == 1 and lines[0] not in found and not is_synset(lines[0][:9]):
        lines = [name.strip() for name in re.split("[,;]", lines[0]) if name.strip()]
    # TF-Slim writes 0:daisy. Lines such as "1 euro" and "2 euro" are names.
    matches = [m for line in lines if (m := re.fullmatch(r"(\d{1,9})(?:: *| +)(\S.*)", line))]
    ids: list[str | None] = [None] * len(lines)
    if len(matches) == len(lines) and not any(line in found for line in lines):
        numbers = sorted(int(match[1]) for match in matches)
        is_count = numbers in (list(range(len(lines))), list(range(1, len(lines) + 1)))
        if ":" in "".join(lines[:1]) or (
            is_count and 2 * len({m[2] for m in matches}) > len(lines)
        ):
            ids, lines = [match[1] for match in matches], [match[2] for match in matches]
    pairs = (
        (x, "") if x in found else _split_description(x.rstrip(",;").strip('"')) for x in lines
    )
    return [
        (id, ClassName(name, text or name)) for id, (name, text) in zip(ids, pairs, strict=True)
    ]


def _from_table(text: str, path: str, found: Collection[str]) -> list[tuple[Any, ClassName]] | None:
    """None unless a header, a column of ids or one of known classes shows that it is a table."""
    rows = [row.cells for row in read_rows(text, path)]
    first = next((n for n, row in enumerate(rows) if row[1:] and any(map(is_id, row))), 0)
    rows = rows[first - (first > 0 and len(rows[first - 1]) > 1) :]  # Without any title.
    if len(rows) < max(2, first) or min(map(len, rows)) < 2:
        return None
    keys = list(map(column_key, rows[0]))
    columns = list(zip(*rows, strict=False))
    has_header = not any(map(is_id, rows[0])) and (
        any(key in _TITLES for key in keys) or any(all(map(is_id, c[1:])) for c in columns)
    )
    columns = [column[has_header:] for column in columns]
    numbers = [n for n, column in enumerate(columns) if all(map(is_id, column))]
    words = [n for n in range(len(columns)) if n not in numbers]
    known = [n for n in words if any(cell in found for cell in columns[n])]
    if not words or not (has_header or numbers or known):
        return None
    titled = [n for n in words if has_header and re.search("name|label|class", keys[n])]
    name = (known or titled or words)[0]
    other = next((n for n in words if n != name and is_synset(columns[name][0])), name)
    if has_header:  # A column such as count holds no ids.
        numbers = [n for n in numbers if re.search("^$|id|index|label|class|num|target", keys[n])]
    ids = columns[numbers[0]] if numbers else [None] * len(columns[name])
    return list(zip(ids, map(ClassName, columns[name], columns[other]), strict=True))


def _from_json(text: str, path: str) -> list[tuple[Any, ClassName]]:
    try:
        is_literal = "'" in text[:40] and len(text) < _LONGEST_LITERAL  # As Python prints a dict.
        content = yaml.load(text, yaml.BaseLoader) if is_literal else parse_json(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise ConfigError(f"{path} is malformed JSON: {error}. Correct it.") from None
    if isinstance(content, dict):
        inner = (content[key] for key in _LIST_KEYS if isinstance(content.get(key), list | dict))
        content = next(inner, content)
    pairs = content.items() if isinstance(content, dict) else ((None, each) for each in content)
    rows = [_json_entry(key, value) for key, value in pairs]
    if odd := [value for _, known in rows for value in known if not isinstance(value, str)]:
        raise ConfigError(
            f"{path} is JSON, but has {some_of(map(type, odd), 1)} where a class's name should be. "
            'Write a list such as ["cat", "dog"], or an object such as {"0": "cat", "1": "dog"}.'
        )
    return [(id, ClassName(*map(canonical, known))) for id, known in rows]


def _json_entry(key: Any, value: Any) -> tuple[Any, Any]:
    if isinstance(value, dict):
        key, value = value.get("id", key), value.get("name", value)
    if key is not None and not is_id(str(key)):  # The keys are the classes.
        return (value, (key, key)) if is_id(str(value)) else (None, (key, value))
    if isinstance(value, list) and len(value) == 2:  # Keras has a synset and a name.
        return key, value
    return key, [str(value) if isinstance(value, int) else value] * 2
