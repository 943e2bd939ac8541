"""The class of each image, from a label table."""

import re
from collections.abc import Collection
from typing import NamedTuple

from inception_input.discovery.labels import class_ids, devkit
from inception_input.discovery.labels.class_lists import ClassList
from inception_input.discovery.labels.classes import are_all_different, clean_labels
from inception_input.discovery.labels.columns import (
    ColumnRules,
    Columns,
    Entry,
    NoLabels,
    Sheet,
    read_columns,
)
from inception_input.discovery.labels.line_order import pair_by_order
from inception_input.discovery.labels.matching import NameIndex, path_parts
from inception_input.discovery.labels.tables import Table
from inception_input.discovery.names import (
    FoundFile,
    has_image_suffix,
    is_id,
    is_imagenet_validation,
    is_number,
    is_synset,
)
from inception_input.errors import ConfigError, some_of
from inception_input.storage.reads import Watcher


class TableRules(NamedTuple):
    """What is known before a table is read."""

    columns: ColumnRules
    watcher: Watcher  # It reads the mapping.
    mapping_file: str | None = None
    listed: ClassList | None = None  # The setting labels_file.
    training: "Labelling | None" = None  # Numbers in another subset's table follow it.
    subset: str = ""  # Of the images' folder. A row for it outranks others with the same name.
    is_verbatim: bool = False  # Whether every label is a class just as it is written.


class Labelling(NamedTuple):
    """What one table, or several that agree, say about the images."""

    path: str
    labels: dict[FoundFile, str]  # It is empty for an image whose row has no label.
    classes: set[str]  # Also those of ImageNet images that are not at hand, to keep labels true.
    subsets: dict[FoundFile, str] = {}  # noqa: RUF012 - It is never changed.
    report: str = ""  # For the user: how the table was read.
    ids: class_ids.ClassIds | None = None  # If its numbers stand for classes.
    missing: Collection[str] = ()  # The names that fit no image.
    rows: dict[FoundFile, list[Entry]] = {}  # noqa: RUF012 - Only if the rules keep them.
    sheet: Sheet | None = None


def names_images(table: Table, index: NameIndex) -> bool:
    """Whether it has rows for images, as opposed to listing classes or other things."""
    if table.form == "lines":
        return _lists_paths(table, index)
    named = {cell for row in table.rows for cell in row.cells if index.find(cell)}
    # The ids in a list of classes also fit 0.jpg and 1.jpg.
    return not all(map(is_number, named)) or 2 * len(named) > len(index.files)


def read_labelling(table: Table, index: NameIndex, rules: TableRules) -> Labelling:
    """Reads a table in any of the forms that docs/labels.md lists, or ImageNet's devkit.

    Raises:
        NoLabels: if its labels seem to be captions or ids.
        ConfigError: if it is malformed or ambiguous.
    """
    path = table.path
    if not table.rows:
        raise ConfigError(f"{path} is empty. It needs a label for each image.")
    rows, sheet = dict[FoundFile, list[Entry]](), None
    if columns := _read_entries(table, index, rules.columns):
        labels, subsets, missing = _pair_by_name(path, columns.entries, index, rules.subset)
        written, description = {_label_of(entry) for entry in columns.entries}, columns.description
        for entry in columns.entries if rules.columns.keeps_rows else ():
            for file in index.find(entry.name):
                if subsets.get(file, "") == entry.subset:
                    rows.setdefault(file, []).append(entry)
        sheet = columns.sheet
    else:
        (labels, lines), subsets, missing = pair_by_order(table, index), {}, []
        written, description = set(lines), "one label a line, in the order of the images"
    if rules.columns.unlabelled:
        return Labelling(
            path, dict.fromkeys(labels, ""), set(), subsets, "", None, missing, rows, sheet
        )
    used = [label for label in labels.values() if label]
    is_guess = columns and columns.is_guess and not rules.is_verbatim
    if is_guess and are_all_different(used) and not all(map(is_id, used)):
        raise NoLabels(
            f"{path}: nearly every image has a label of its own, such as {used[0][:60]!r}, with "
            f"{description}. If these are classes, name their column in label_column. Otherwise "
            "set unlabelled."
        )
    listed = used if rules.is_verbatim else rules.listed.names if rules.listed else ()
    names = clean_labels(path, set(used), set(listed))
    ids = None
    if names and all(map(is_id, names.values())):
        numbers = {int(label) for label in {*written, *names.values()} if is_id(label)}
        if ids := _explain_numbers(table, numbers, index, rules):
            if unknown := sorted(set(map(int, names.values())) - ids.names.keys()):
                raise ConfigError(
                    f"{path} has ids without a class: {some_of(unknown)}, where {ids.description}. "
                    "Add them there, or correct them."
                )
            names = {label: ids.names[int(name)] for label, name in names.items()}
            written = {ids.names.get(number, "") for number in numbers}
            description += f"; {ids.description}"
    labels = {file: names.get(label, "") for file, label in labels.items()}
    classes = {*names.values(), *filter(is_synset, written)}
    return Labelling(
        path, labels, classes, subsets, f"{path}: {description}.", ids, missing, rows, sheet
    )


def _read_entries(table: Table, index: NameIndex, rules: ColumnRules) -> Columns | None:
    """None if the table has one label a line."""
    if table.form == "lines":
        last = table.rows[-1].cells[0]
        is_list = has_image_suffix(last) or (rules.unlabelled and index.find(last))
        if is_list or _lists_paths(table, index):
            return _read_paths(table, index)
        return None
    if columns := read_columns(table, index, rules):
        return columns
    where = f" in --file_column={rules.file_column}" if rules.file_column else ""
    raise ConfigError(
        f"{table.path} names none of the images{where}: it has rows such as "
        f"{[cell[:80] for cell in table.rows[-1].cells[:10]]}, and the files are such as "
        f"{index.files[0].filename}. Give a table with each image's file name and its label."
    )


def _lists_paths(table: Table, index: NameIndex) -> bool:
    """Whether it has just a name a line. Bare words and numbers are more likely to be labels."""
    lines = [row.cells[0] for row in table.rows] if table.form == "lines" else []
    if len(set(lines)) * 2 <= len(lines):
        return False
    return any(
        (found := index.find(line))
        and (
            len(path_parts(line)) > 1
            or has_image_suffix(line)
            or (found[0].folder and not is_number(line))
        )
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
    if len(different) < 2:
        return Columns([Entry(row.line, row.cells[0], "") for row in rows], "only file names")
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


def _label_of(entry: Entry) -> str:
    """Kaggle's table for ImageNet has a synset and a box for each object."""
    return entry.label[:9] if re.match(r"n\d{8} +-?\d", entry.label) else entry.label


def _pair_by_name(
    path: str, entries: list[Entry], index: NameIndex, own_subset: str
) -> tuple[dict[FoundFile, str], dict[FoundFile, str], list[str]]:
    """Each image's label and subset, and the names that fit no image."""
    labels, subsets, missing = dict[FoundFile, str](), dict[FoundFile, str](), []
    has_subsets = any(entry.subset for entry in entries)
    for entry in sorted(entries, key=lambda entry: entry.subset != own_subset):
        where, label = f"{path}, line {entry.line}", _label_of(entry)
        if not (found := index.find(entry.name)):
            missing += [entry.name] * (entry.subset in ("", own_subset) or not own_subset)
            continue
        if len(found) > 1:
            raise ConfigError(
                f"{where}: {entry.name!r} could be {some_of(f.name for f in found)}. Give its "
                "folder and extension too."
            )
        (file,) = found
        if has_subsets and subsets.setdefault(file, entry.subset) != entry.subset:
            if subsets[file] == own_subset:
                continue  # The row is for a namesake in another folder.
            raise ConfigError(
                f"{where}: {entry.name} is in both {subsets[file]} and {entry.subset}. Remove one "
                "of its rows."
            )
        if label and labels.get(file) not in (None, "", label):
            raise ConfigError(
                f"{where}: {entry.name} is {label[:80]!r} here, but {labels[file][:80]!r} earlier. "
                "An image has one class: remove one row."
            )
        labels[file] = label or labels.get(file, "")
    return labels, subsets, missing


def _explain_numbers(
    table: Table, numbers: set[int], index: NameIndex, rules: TableRules
) -> class_ids.ClassIds | None:
    """None if the numbers are themselves the classes' names."""
    if rules.mapping_file or devkit.is_devkit(table.path):
        return class_ids.by_mapping(table, numbers, rules.mapping_file or table.path, rules.watcher)
    is_imagenet = any(map(is_imagenet_validation, index.files))
    listed, training = rules.listed, rules.training
    if training and training.ids and (not is_imagenet or 0 in numbers):
        return training.ids
    if listed and set(map(str, numbers)).isdisjoint(listed.names):
        if listed.has_ids:
            names = {id: known.name for id, known in listed.classes.items()}
            return class_ids.ClassIds(names, f"the numbers are ids in {listed.path}")
        if not all(map(is_number, listed.names)):
            return class_ids.by_place(table, numbers, listed.names, listed.path, is_imagenet)
    if not is_imagenet:
        return None
    if training and 0 in numbers and len(training.classes) == max(numbers) + 1:
        classes = sorted(training.classes)
        if all(map(is_synset, classes)):
            return class_ids.by_place(table, numbers, classes, "the training classes", True)
    raise class_ids.need_for_mapping(table)
