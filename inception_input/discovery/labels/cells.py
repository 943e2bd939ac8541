"""A label table's other columns, as typed values for each image."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from inception_input.discovery.labels.image_labels import Labelling
from inception_input.discovery.names import FoundFile, is_id
from inception_input.errors import ConfigError, brief
from inception_input.files.delimited import column_key

_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_FLOAT = re.compile(r"(?i)[-+]?((0|[1-9]\d{0,17})(\.\d*)?(e[-+]?\d+)?|\.\d+|nan|inf)|n/?a|null")


def spare_titles(labelling: Labelling) -> list[str]:
    """Of the columns that give neither names, nor classes, nor subsets."""
    sheet = labelling.sheet
    return [_title(sheet.header, column) for column in sheet.spare] if sheet else []


def read_values(
    labelling: Labelling, names: Sequence[str], needed: Collection[str], lists: Collection[str]
) -> dict[FoundFile, dict[str, Any]]:
    """Those of the `names` that the table has a column for, by title or by number.

    Args:
        labelling: a table whose rows were kept.
        names: the columns to give.
        needed: those in which two rows for one image must agree. Others are then null.
        lists: those that list labels. They stay text, and an image's rows add up.
    """
    values: dict[FoundFile, dict[str, Any]] = {file: {} for file in labelling.rows}
    if not (sheet := labelling.sheet):
        return {}
    entries = [(file, entry) for file, some in labelling.rows.items() for entry in some]
    width = max((len(entry.cells) for _, entry in entries), default=0)
    for name in names:
        if (column := _find(sheet.header, width, name)) is None:
            continue
        cells: list[Any]
        if sheet.objects:
            cells = [sheet.objects[entry.line].get(sheet.header[column]) for _, entry in entries]
        else:
            cells = [e.cells[column] if column < len(e.cells) else "" for _, e in entries]
            cells = cells if name in lists else _typed(cells)
        if any(isinstance(cell, float) for cell in cells):
            cells = [math.nan if c is None else float(c) if type(c) is int else c for c in cells]
        for (file, entry), cell in zip(entries, cells, strict=True):
            earlier = values[file].setdefault(name, cell)
            if earlier is cell or repr(earlier) == repr(cell):
                continue
            if name in needed and name not in lists:
                raise ConfigError(
                    f"{labelling.path}, line {entry.line}: {entry.name} has {brief(cell)} for "
                    f"{name} here, but {brief(earlier)} earlier. Keep one row for each image."
                )
            values[file][name] = [*_listed(earlier), *_listed(cell)] if name in lists else None
    return values


def _title(header: Sequence[str], column: int) -> str:
    return header[column] if column < len(header) and header[column] else str(column + 1)


def _find(header: Sequence[str], width: int, name: str) -> int | None:
    if name in header:
        return header.index(name)
    if is_id(name):
        return int(name) - 1 if 1 <= int(name) <= width else None
    keys = list(map(column_key, header))
    return keys.index(key) if (key := column_key(name)) and key in keys else None


def _typed(cells: list[str]) -> list[Any]:
    """All cells decide together. A number with a leading zero is an id, and so text."""
    filled = set(cells) - {""}
    if all(map(_WHOLE.fullmatch, filled)):
        return [int(cell) if cell else None for cell in cells]
    if all(map(_FLOAT.fullmatch, filled)) and re.search(r"\d", "".join(filled)):
        return [math.nan if cell[:1] in "nN" else float(cell) for cell in cells]
    return [cell or None for cell in cells]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]
