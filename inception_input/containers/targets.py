"""What a record has in place of one class: numbers, several labels, or a label map."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from inception_input.containers.example import Feature
from inception_input.containers.values import from_features
from inception_input.errors import brief, some_of
from inception_input.files import npy
from inception_input.images.label_maps import check_labels, fit_map, read_header

MAP_KEY = "label_map"  # In a folder's records, and in the shards of make_shards.
TARGETS_KEY = "image/targets"  # In those shards, for the row that was read.
NAME = "/filename"  # After a map's key, for the name of its file.
SEPARATORS = re.compile(r"[,;|]")
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}

Features = Mapping[str, Feature]
Cell = tuple[str, ...]  # A value's items as text.


def read_cell(name: str, features: Features) -> Cell | None:
    """None stands for a null. Raises KeyError and ValueError."""
    value = _read_value(name, features)
    if value is None:
        return None
    if not isinstance(value, np.ndarray | list):
        return (_as_text(value),)
    items = value if isinstance(value, list) else value.ravel().tolist()
    return (*map(_as_text, items), "")  # So that a list of one name is never split.


def split_cell(cell: Cell, at_spaces: bool) -> list[str]:
    """The names in it. One text may list several, also as Python prints a list."""
    if len(cell) == 1:
        text = cell[0].strip()
        is_list = text.startswith("[") and text.endswith("]")
        if is_list and (quoted := re.findall(r"""(['"])(.*?)\1""", text)):
            return [name for _, name in quoted]
        text = text[1:-1] if is_list else text
        cell = tuple(text.split() if at_spaces and not SEPARATORS.search(text) else _split(text))
    return [name.strip() for name in cell if name.strip()]


def read_numbers(name: str, features: Features) -> NDArray[np.float32]:
    """Flat and finite. Raises KeyError and ValueError."""
    value = _read_value(name, features)
    try:
        if not isinstance(value, np.ndarray):
            words = split_cell(read_cell(name, features) or (), at_spaces=True)
            value = np.array([_TRUTH.get(word.lower(), word) for word in words], float)
    except ValueError:
        raise ValueError(f"its {name!r} is {brief(value)}, which is not numbers") from None
    with np.errstate(over="ignore"):
        numbers: NDArray[np.float32] = value.astype(np.float32).ravel()
    if not numbers.size or not np.isfinite(numbers).all():
        raise ValueError(f"its {name!r} is missing, or is not finite")
    return numbers


@dataclasses.dataclass(frozen=True)
class Targets:
    """A row of `width` floats for each record, from the features `keys`.

    The forms are `numbers` as they are, `flags` of 0 and 1 for each class, and `names`, which lists
    the classes that apply by the `classes`' names or by their ids, less `offset`.
    """

    keys: tuple[str, ...]
    form: Literal["numbers", "flags", "names"]
    width: int
    classes: tuple[str, ...] = ()
    offset: int = 0

    def read(self, features: Features) -> NDArray[np.float32]:
        """Raises KeyError and ValueError."""
        if self.form == "names":
            return self._mark(features)
        row = np.concatenate([read_numbers(key, features) for key in self.keys])
        if len(row) != self.width:
            raise ValueError(
                f"it has {len(row)} numbers in {some_of(map(repr, self.keys))}, but the first "
                f"records have {self.width}"
            )
        if self.form == "flags" and not ((row >= 0) & (row <= 1)).all():
            raise ValueError(
                f"its labels are {brief(row.tolist())}, but must be 0 or 1. For other values, set "
                "label_type to numbers"
            )
        return row

    def describe(self, row: NDArray[np.float32]) -> str:
        if self.form == "numbers":
            return f"({some_of((f'{number:g}' for number in row), 6)})"
        names = (self.classes[n] if n < len(self.classes) else n for n in np.flatnonzero(row))
        return " + ".join(map(str, list(names)[:8])) or "of no class"

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def _mark(self, features: Features) -> NDArray[np.float32]:
        row = np.zeros(self.width, np.float32)
        for key in self.keys:
            if (cell := read_cell(key, features)) is None:
                raise ValueError(f"its {key!r} is null. For no labels, store an empty list")
            is_one = len(cell) == 1 and cell[0].strip() in self._numbers
            for name in [cell[0].strip()] if is_one else split_cell(cell, at_spaces=True):
                row[self._number(name)] = 1
        return row

    def _number(self, name: str) -> int:
        is_id = name not in self._numbers and re.fullmatch(r"-?[0-9]{1,18}", name)
        number = int(name) - self.offset if is_id else self._numbers.get(name, -1)
        if not 0 <= number < self.width:
            raise ValueError(
                f"its label {brief(name)} is none of the {self.width} classes. Correct it, or "
                + ("set num_classes and label_offset" if is_id else "list all in labels_file")
            )
        return number


@dataclasses.dataclass(frozen=True)
class LabelMaps:
    """The feature `key` holds each record's map. The rest are settings."""

    key: str
    ignore_label: int | None = 255
    upright: bool | None = None

    @property
    def fill(self) -> int:
        """The label of padding."""
        return 255 if self.ignore_label is None else self.ignore_label

    def read(
        self,
        features: Features,
        image: bytes,
        num_classes: int | None,
        turns_photo: bool,
        max_pixels: int,
    ) -> NDArray[Any]:
        """The labels, lying as the decoded image does. Raises KeyError and ValueError."""
        stored = from_features(self.key, features, bytes) if self.key in features else None
        has_name = self.key + NAME in features
        name = from_features(self.key + NAME, features, str) if has_name else repr(self.key)
        try:
            if not isinstance(stored, bytes | np.ndarray):
                raise ValueError("is missing" if stored is None else "is no file and no array")
            labels = fit_map(stored, read_header(image, max_pixels), turns_photo, self.upright)
            if num_classes:
                check_labels(labels, num_classes, self.ignore_label)
        except ValueError as error:
            raise ValueError(f"its label map {name} {error}") from None
        return labels


def _read_value(name: str, features: Features) -> Any:
    value = from_features(name, features, bytes)
    is_array = isinstance(value, bytes) and value.startswith(npy.MAGIC)
    return npy.read_npy(value) if is_array else value


def _split(text: str) -> list[str]:
    """At the rarest separator that it has, since a name between bars may hold a comma."""
    return text.split(next((mark for mark in "|;" if mark in text), ","))


def _as_text(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode("utf-8-sig", errors="replace")
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)
