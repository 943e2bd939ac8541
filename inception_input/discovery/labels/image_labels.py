"""The class of each image, from a label table."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from inception_input.discovery.labels import class_ids, devkit
from inception_input.discovery.labels.classes import list_classes
from inception_input.discovery.labels.columns import Columns, Entry, read_columns
from inception_input.discovery.labels.finding import FoundFile
from inception_input.discovery.labels.line_order import is_imagenet_validation, pair_by_order
from inception_input.discovery.labels.matching import NameIndex, path_parts
from inception_input.discovery.labels.tables import Table, read_table
from inception_input.discovery.names import canonical, has_image_suffix, is_number, is_synset
from inception_input.errors import ConfigError, some_of

_log = logging.getLogger(__name__)

_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl)$|(label|annotation).*\.txt$", re.IGNORECASE)
_EXAMPLES = 3


class TableRules(NamedTuple):
    """What the user has said about label tables. These are the settings of the same names."""

    file_column: str | None = None
    label_column: str | None = None
    label_mapping_file: str | None = None
    labels_file: str | None = None


class Labelling(NamedTuple):
    """The class of each image that has one."""

    by_file: dict[FoundFile, str]
    classes: set[str]  # Also those of ImageNet images that are not at hand, to keep labels true.
    report: str = ""  # For the user: how the table was read.
    ids: class_ids.ClassIds | None = None  # If its numbers were places in the list of classes.


def may_be_table(filename: str) -> bool:
    """Whether a file beside the images is named as label tables are."""
    return _TABLE_NAME.search(filename) is not None


def names_images(path: str, files: Sequence[FoundFile]) -> bool:
    """Whether a file labels images one by one, as opposed to listing classes."""
    index = NameIndex(files)
    table = read_table(path, index)
    rows = table.rows
    repeats = len({row.cells[0] for row in rows if row.cells}) < len(rows)
    names = any(len(row.cells) > 1 and any(map(index.find, row.cells)) for row in rows)
    return repeats or names or _lists_paths(table, index)


def read_image_labels(
    path: str, files: Sequence[FoundFile], rules: TableRules, training: Labelling | None = None
) -> Labelling:
    """Reads a table in any of the forms that docs/labels.md lists.

    Args:
        path: the table, or ImageNet's devkit.
        files: the images. Those that the table does not label are left out of the result.
        rules: the user's settings.
        training: the training images' labelling, which numbers in another subset's table follow.

    Raises:
        ConfigError: if the table is malformed or ambiguous, or labels no image.
    """
    index = NameIndex(files)
    table = read_table(path, index)
    if not table.rows:
        raise ConfigError(f"{path} is empty. It needs a label for each image.")
    columns = _read_entries(table, index, files, rules)
    if columns:
        by_file, listed, missing = _pair_by_name(path, columns.entries, index)
        description = columns.description
    else:
        (by_file, listed), missing = pair_by_order(table, files, index), []
        description = "one label a line, in the order of the images"
    if not by_file:
        raise ConfigError(
            f"{path} gives no image a label, with {description}. Fill the labels in, or choose "
            "their column with --label_column."
        )
    _refuse_odd_labels(path, set(by_file.values()))
    ids = None
    if all(label.isdecimal() and len(label) < 10 for label in by_file.values()):
        numbers = {int(label) for label in listed if label.isdecimal() and len(label) < 10}
        ids = _explain_numbers(table, numbers, by_file, rules, training)
    if ids:
        if unknown := sorted({int(label) for label in by_file.values()} - ids.names.keys()):
            raise ConfigError(
                f"{path} has ids without a class: {some_of(unknown)}, where {ids.description}. "
                "Add them there, or correct them."
            )
        by_file = {file: ids.names[int(label)] for file, label in by_file.items()}
        listed = [ids.names.get(number, "") for number in numbers]
        description += f"; {ids.description}"
    classes = {*by_file.values(), *filter(is_synset, listed)}
    _warn_of_missing(path, missing, set(listed) - classes - {""})
    return Labelling(by_file, classes, _report(path, description, by_file), ids)


def _read_entries(
    table: Table, index: NameIndex, files: Sequence[FoundFile], rules: TableRules
) -> Columns | None:
    """None if the table has one label a line."""
    if table.form == "lines":
        if _lists_paths(table, index) or has_image_suffix(table.rows[-1].cells[0]):
            return _read_paths(table, index)
        return None
    if columns := read_columns(table, index, rules.file_column, rules.label_column):
        return columns
    where = f" in --file_column={rules.file_column}" if rules.file_column else ""
    raise ConfigError(
        f"{table.path} names none of the images{where}: it has rows such as "
        f"{[cell[:80] for cell in table.rows[-1].cells[:10]]}, and the files are such as "
        f"{files[0].filename}. Give a table with each image's file name and its label."
    )


def _lists_paths(table: Table, index: NameIndex) -> bool:
    """Whether it has just a name a line. Bare words and numbers are more likely to be labels."""
    lines = [row.cells[0] for row in table.rows] if table.form == "lines" else []
    if len(set(lines)) * 2 <= len(lines):
        return False
    return any(
        (found := index.find(line))
        and (len(path_parts(line)) > 1 or (found[0].folder and not is_number(line)))
        for line in lines
    )


def _read_paths(table: Table, index: NameIndex) -> Columns:
    """A list of `class/name`, or of the names of images that lie in class folders."""
    rows = [row for row in table.rows if not row.cells[0].startswith("#")]
    first = next((n for n, row in enumerate(rows) if index.find(row.cells[0])), 0)
    rows = [r for r in rows[:first] if len(path_parts(r.cells[0])) > 1] + rows[first:]
    folders = []
    for row in rows:
        found, parts = index.find(row.cells[0]), path_parts(row.cells[0])
        folders.append(parts[:-1] or (path_parts(found[0].name)[:-1] if found else []))
    different = {tuple(parts) for parts in folders if parts}
    if not different:
        raise ConfigError(
            f"{table.path} has file names but no labels. Add the label as a second column."
        )
    # What all the paths start or end with, such as images/, is no part of a class's name.
    shortest = min(map(len, different))
    is_boxed = all(parts[-1] == "images" for parts in different) and shortest > 1
    last = shortest - 1 - is_boxed
    start = next((n for n in range(last) if len({parts[n] for parts in different}) > 1), last)
    entries = [
        Entry(row.line, row.cells[0], "/".join(parts[start : len(parts) - is_boxed]))
        for row, parts in zip(rows, folders, strict=True)
    ]
    return Columns(entries, "one image a line, labelled by its folder")


def _pair_by_name(
    path: str, entries: list[Entry], index: NameIndex
) -> tuple[dict[FoundFile, str], list[str], list[str]]:
    """Each image's label, the labels of all rows, and the names that fit no image."""
    by_file: dict[FoundFile, str] = {}
    listed, missing = [], []
    for line, name, label in entries:
        if re.match(r"n\d{8} +-?\d", label):  # Kaggle's has a synset and a box for each object.
            label = label.split()[0]
        listed.append(label)
        found = index.find(name)
        if not found:
            missing.append(name)
        elif len(found) > 1:
            raise ConfigError(
                f"{path}, line {line}: {name!r} could be {some_of(f.name for f in found)}. "
                "Give its folder and extension too."
            )
        elif label and by_file.setdefault(found[0], label) != label:
            raise ConfigError(
                f"{path}, line {line}: {name} is {label!r} here, but {by_file[found[0]]!r} "
                "earlier. An image has one class: remove one row."
            )
    return by_file, listed, missing


def _explain_numbers(
    table: Table,
    numbers: set[int],
    by_file: dict[FoundFile, str],
    rules: TableRules,
    training: Labelling | None,
) -> class_ids.ClassIds | None:
    """None if the numbers are themselves the classes' names."""
    if rules.label_mapping_file or devkit.is_devkit(table.path):
        return class_ids.by_mapping(table, numbers, rules.label_mapping_file or table.path)
    is_imagenet = any(map(is_imagenet_validation, by_file))
    if training and training.ids and (not is_imagenet or 0 in numbers):
        return training.ids
    if rules.labels_file and rules.labels_file != table.path:
        classes = list_classes(rules.labels_file)
        if set(classes).isdisjoint(by_file.values()) and not all(map(is_number, classes)):
            return class_ids.by_place(table, numbers, classes, rules.labels_file, is_imagenet)
    if not is_imagenet:
        return None
    if training and 0 in numbers and len(training.classes) == max(numbers) + 1:
        classes = sorted(training.classes)
        if all(map(is_synset, classes)):
            return class_ids.by_place(table, numbers, classes, "the training classes", True)
    raise class_ids.need_for_mapping(table)


def _refuse_odd_labels(path: str, classes: Collection[str]) -> None:
    if lists := sorted(name for name in classes if re.fullmatch(r"\[.*[,\s].*\]|\{.*\}", name)):
        raise ConfigError(
            f"{path} has labels of several values, such as {lists[0][:80]}, but an image has one "
            "class. Keep one value, or choose another column with --label_column."
        )
    plain = {name: _plain_form(name) for name in classes}
    spellings = Counter(plain.values())
    if twins := sorted(name for name in classes if spellings[plain[name]] > 1):
        raise ConfigError(
            f"{path}: these labels differ only in case or form: {some_of(twins)}. Spell each "
            "class one way."
        )


def _plain_form(label: str) -> str:
    """A data frame turns 1 into 1.0, and a spreadsheet 01 into 1."""
    visible = re.sub(r"\x1b\[[\d;]*m|[\0-\x1f]", "", label)
    plain = unicodedata.normalize("NFKC", visible).casefold().rstrip(".")
    whole = re.fullmatch(r"(\d+)(?:[.,]0)?", plain)
    return whole[1].lstrip("0") or "0" if whole else plain


def _warn_of_missing(path: str, names: list[str], lost_classes: set[str]) -> None:
    if names:
        lost = f". So these classes have no images: {some_of(sorted(lost_classes))}"
        _log.warning(
            "%s: %d rows name images that were not found: %s%s",
            path,
            len(names),
            some_of(names, 3),
            lost if lost_classes else "",
        )


def _report(path: str, description: str, by_file: dict[FoundFile, str]) -> str:
    firsts: dict[str, FoundFile] = {}
    for file, label in by_file.items():
        firsts.setdefault(label, file)
    shown = list(firsts.items())[:_EXAMPLES]
    examples = ", ".join(f"{canonical(file.name)} is {label!r}" for label, file in shown)
    return (
        f"Read {path}: {description}.\n"
        f"It gives {len(by_file):,} images {len(firsts):,} classes. For example, {examples}."
    )
