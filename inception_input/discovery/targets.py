"""Finds the form, the width and the classes of targets other than one class."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from inception_input._native import MalformedExample, Record, RecordStatus
from inception_input.containers.example import parse_example
from inception_input.containers.shards import Shards
from inception_input.containers.targets import (
    SEPARATORS,
    Cell,
    Features,
    Targets,
    read_cell,
    read_numbers,
    split_cell,
)
from inception_input.containers.values import JSON
from inception_input.errors import ConfigError, DataError, some_of

_FIRST_RECORDS = 32
_USUAL_KEYS = ("targets", "target", "labels", "label", "image/class/label", "cls", "class", "tags")
_MOST_CLASSES = 2**24


def first_features(shards: Shards) -> list[Features]:
    """Those of the first sound records, by which columns without a stated type are judged."""
    records = itertools.chain.from_iterable(map(shards.records, range(len(shards))))
    return sound_features(itertools.islice(records, _FIRST_RECORDS))


def sound_features(records: Iterable[Record]) -> list[Features]:
    found: list[Features] = []
    for record in records:
        with suppress(MalformedExample):
            found += [parse_example(record.payload)] if record.status is RecordStatus.GOOD else []
    return found


def choose_keys(
    where: str, first: Sequence[Features], given: Sequence[str], setting: str
) -> tuple[str, ...]:
    """The `given` features, or else the only one with a usual name. Raises ConfigError."""
    present = sorted({key.removesuffix(JSON) for features in first for key in features})
    present = [key for key in present if "@" not in key]
    keys = tuple(given or (key for key in _USUAL_KEYS if key in present))
    if lacking := [key for key in keys if first and key not in present]:
        problem = f"{where} has no column or feature {lacking[0]!r}"
    elif not given and len(keys) != 1:
        problem = f"cannot tell which of the columns or features in {where} hold the targets"
    else:
        return keys
    raise ConfigError(f"{problem}. It has {some_of(present, 40) or 'none'}. Set {setting}.")


def find_numbers(where: str, keys: tuple[str, ...], first: Sequence[Features]) -> Targets:
    """Most of the first records tell how many there are. Raises DataError if none has any."""
    widths, problem = Counter[int](), "there are no sound records"
    for features in first:
        try:
            widths[sum(len(read_numbers(key, features)) for key in keys)] += 1
        except (KeyError, ValueError) as error:
            problem = f"in one, {error}"
    if not widths:
        raise DataError(
            f"none of the first records of {where} has numbers in {some_of(map(repr, keys))} "
            f"({problem}). Name other columns, or set label_type to class or multilabel."
        )
    return Targets(keys, "numbers", widths.most_common(1)[0][0])


def find_several_labels(
    where: str,
    keys: tuple[str, ...],
    first: Sequence[Features],
    classes: Sequence[str],
    num_classes: int | None,
    offset: int,
    all_cells: Callable[[], Collection[Cell]],
) -> Targets:
    """Finds how `multilabel` is stored.

    Args:
        where, keys, first: The data's name, the features with the labels, and its first records.
        classes: Their names, if labels_file or the data lists them.
        num_classes, offset: The settings `num_classes` and `label_offset`.
        all_cells: Reads the different values that the training records have under the keys.
    """
    cells = list(cells_of(keys, first))
    if _are_flags(keys, cells):
        width = find_numbers(where, keys, first).width
        names = keys if width == len(keys) else tuple(classes)
        if {len(names) or width, num_classes or width} != {width}:
            raise ConfigError(
                f"{where} has 0 or 1 for each of {width} classes, which num_classes or "
                "labels_file contradicts. Leave that out."
            )
        return Targets(keys, "flags", width, names)
    if classes or (num_classes and _are_ids(_names(cells))):
        return Targets(keys, "names", num_classes or len(classes), tuple(classes), offset)
    found = _names(all_cells())
    if not found:
        raise DataError(f"no record of {where} has a label in {keys[0]!r}. Name another column.")
    if not _are_ids(found):
        return Targets(keys, "names", num_classes or len(found), tuple(sorted(found)))
    if not 0 < (width := max(map(int, found)) + 1 - offset) <= _MOST_CLASSES:
        raise ConfigError(
            f"the ids in {where} would make {width:,} classes. List them in labels_file, or "
            "correct label_offset."
        )
    return Targets(keys, "names", width, (), offset)


def cells_of(keys: Sequence[str], records: Sequence[Features]) -> Iterator[Cell]:
    """It passes over what cannot be read, which is a bad record once it is used."""
    for features, key in itertools.product(records, keys):
        with suppress(KeyError, ValueError):
            if (cell := read_cell(key, features)) is not None:
                yield cell


def _are_flags(keys: Sequence[str], cells: Sequence[Cell]) -> bool:
    """Columns of 0 and 1, or lists of them that cannot be ids, since one repeats a value."""
    lists = [names for cell in cells if (names := split_cell(cell, at_spaces=True))]
    words = {word.lower() for names in lists for word in names}
    if not words or not all(re.fullmatch(r"[01](\.\d*)?|true|false", word) for word in words):
        return False
    repeats = any(len(set(names)) < len(names) for names in lists)
    is_even = len(set(map(len, lists))) == 1
    return len(keys) > 1 or repeats or (is_even and not words <= {"0", "1"})


def _names(cells: Collection[Cell]) -> set[str]:
    """Spaces separate names only in a column that has no other separator."""
    at_spaces = not any(len(cell) != 1 or SEPARATORS.search(cell[0]) for cell in cells)
    return {name for cell in cells for name in split_cell(cell, at_spaces)}


def _are_ids(names: Collection[str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", name) for name in names)
