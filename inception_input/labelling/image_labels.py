"""The class of each image in a flat folder."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from inception_input.errors import ConfigError, some_of
from inception_input.files.delimited import Row, column_key, read_rows
from inception_input.files.text import read_text
from inception_input.labelling import devkit
from inception_input.labelling.classes import LABEL_TITLES
from inception_input.labelling.finding import FoundFile
from inception_input.labelling.matching import NameIndex
from inception_input.labelling.names import (
    NAME_TITLES,
    canonical,
    has_image_suffix,
    is_synset,
    stem,
)

_log = logging.getLogger(__name__)

_IMAGENET_VALIDATION = re.compile(r"ILSVRC\d+_val_(\d+)")


class Labelling(NamedTuple):
    by_file: dict[FoundFile, str]
    classes: set[str]  # Also those of ImageNet images that are not at hand, to keep labels true.


def is_imagenet_validation(file: FoundFile) -> bool:
    return _IMAGENET_VALIDATION.match(file.filename) is not None


def names_images(path: str, files: Sequence[FoundFile]) -> bool:
    """Whether a file labels images one by one, as opposed to listing classes."""
    rows = _read(path)
    index = NameIndex(files)
    repeats = len({row.cells[0] for row in rows}) < len(rows)
    return repeats or any(len(row.cells) > 1 and any(map(index.find, row.cells)) for row in rows)


def read_image_labels(path: str, files: Sequence[FoundFile], mapping_file: str | None) -> Labelling:
    rows = _read(path)
    if not rows:
        raise ConfigError(f"{path} is empty. It needs a label for each image.")
    if 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows):
        by_file, listed = _by_name(path, rows, files)
    else:
        by_file, listed = _by_position(path, rows, files)
    if not by_file:
        raise ConfigError(f"{path} gives no image a label. Fill in its second column.")
    numeric = all(label.isdecimal() for label in by_file.values())
    if numeric and (mapping_file or any(map(is_imagenet_validation, files))):
        mapping = _mapping(path, mapping_file)
        if unknown := sorted({int(label) for label in by_file.values()} - mapping.keys()):
            raise ConfigError(
                f"{path} has ids that the mapping lacks: {some_of(unknown)}. Check "
                "--label_mapping_file."
            )
        by_file = {file: mapping[int(label)] for file, label in by_file.items()}
        listed = [mapping.get(int(label), "") for label in listed if label.isdecimal()]
    return Labelling(by_file, {*by_file.values(), *filter(is_synset, listed)})


def _read(path: str) -> list[Row]:
    text = devkit.read_ground_truth(path) if devkit.is_devkit(path) else read_text(path)
    rows = list(read_rows(canonical(text), path))
    # Lines such as "1.jpg cat" have no other delimiter than a space.
    spaced = [
        re.fullmatch(r"(.+?\.\w+)\s+(.+)", row.cells[0]) if len(row.cells) == 1 else None
        for row in rows
    ]
    return [
        Row(row.line, list(match.groups())) if match and has_image_suffix(match[1]) else row
        for row, match in zip(rows, spaced, strict=True)
    ]


def _mapping(path: str, mapping_file: str | None) -> dict[int, str]:
    if not mapping_file and not devkit.is_devkit(path):
        raise ConfigError(
            f"{path} holds numeric ids. The devkit's ids are not in sorted-synset order, so they "
            "need their mapping: give --label_mapping_file (lines of id and synset, or meta.mat), "
            "or give the whole devkit archive in place of this file."
        )
    return devkit.read_mapping(mapping_file or path)


def _by_position(
    path: str, rows: list[Row], files: Sequence[FoundFile]
) -> tuple[dict[FoundFile, str], list[str]]:
    """Line N labels image N."""
    if has_image_suffix(rows[-1].cells[0]):
        raise ConfigError(f"{path} has file names but no labels. Add the label as a second column.")
    for kind in (is_synset, str.isdecimal):
        if 2 * sum(kind(row.cells[0]) for row in rows) > len(rows):
            past_header = next(n for n, row in enumerate(rows) if kind(row.cells[0]))
            rows = rows[past_header:]
            if odd := next((row for row in rows if not kind(row.cells[0])), None):
                raise ConfigError(
                    f"{path}, line {odd.line}: {odd.cells[0]!r} is not like the other "
                    "labels. Correct it."
                )
    if column_key(rows[0].cells[0]) in LABEL_TITLES:
        rows = rows[1:]
    labels = [row.cells[0] for row in rows]
    numbered = {
        file: int(m[1]) for file in files if (m := _IMAGENET_VALIDATION.match(file.filename))
    }
    if not numbered:
        images = sorted((file for file in files if file.is_image()), key=_natural_order)
        numbered = {file: number for number, file in enumerate(images, 1)}
        if len(images) != len(labels):
            raise ConfigError(
                f"{path} has {len(labels)} labels for {len(images)} images, so they cannot be "
                "paired by order. Give a CSV of file name and label."
            )
        as_text = sorted(images, key=lambda file: file.name)
        if any(
            labels[numbered[file] - 1] != label for file, label in zip(as_text, labels, strict=True)
        ):
            raise ConfigError(
                f"{path} has one label a line, but the images' order is unclear: does 10 come "
                "before 2, or after? Give a CSV of file name and label."
            )
    elif len(labels) == len(set(labels)) >= 1000:
        raise ConfigError(
            f"{path} lists classes, not the label of each image. Give it as --labels_file."
        )
    if beyond := [
        file.filename for file, number in numbered.items() if not 1 <= number <= len(labels)
    ]:
        raise ConfigError(
            f"{path} has only {len(labels)} labels, and none for {some_of(beyond, 3)}. Give "
            "the whole file."
        )
    return {file: labels[number - 1] for file, number in numbered.items()}, labels


def _natural_order(file: FoundFile) -> list[tuple[str, int]]:
    return [
        (text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", stem(file.name))
    ]


def _by_name(
    path: str, rows: list[Row], files: Sequence[FoundFile]
) -> tuple[dict[FoundFile, str], list[str]]:
    index = NameIndex(files)
    name_column, label_column, rows = _choose_columns(path, rows, index, files)
    by_file: dict[FoundFile, str] = {}
    listed, unmatched = [], []
    for row in rows:
        name, label = (
            row.cells[n] if n < len(row.cells) else "" for n in (name_column, label_column)
        )
        # Kaggle's cell has a synset and its box, once for each object.
        if re.match(r"n\d{8} +-?\d", label):
            label = label.split()[0]
        listed.append(label)
        found = index.find(name)
        if not found:
            unmatched.append(name)
        elif len(found) > 1:
            raise ConfigError(
                f"{path}, line {row.line}: {name!r} could be {some_of(f.name for f in found)}. "
                "Give its folder and extension too."
            )
        elif label and by_file.setdefault(found[0], label) != label:
            raise ConfigError(
                f"{path}, line {row.line}: {name} is {label!r} here, but {by_file[found[0]]!r} "
                "earlier. An image has one class: remove one row."
            )
    if unmatched:
        _log.warning(
            "%s: %d rows name images that were not found: %s",
            path,
            len(unmatched),
            some_of(unmatched, 3),
        )
    _refuse_twins(path, set(by_file.values()))
    return by_file, listed


def _refuse_twins(path: str, classes: set[str]) -> None:
    plain = {name: unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in classes}
    spellings = Counter(plain.values())
    if twins := sorted(name for name in classes if spellings[plain[name]] > 1):
        raise ConfigError(
            f"{path}: these labels differ only in case or form: {some_of(twins)}. Spell each "
            "class one way."
        )


def _choose_columns(
    path: str, rows: list[Row], index: NameIndex, files: Sequence[FoundFile]
) -> tuple[int, int, list[Row]]:
    """The columns of names and of labels, and the rows below any title and header."""
    named = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if found := index.find(cell):
                named[column].add(found[0])
    if not named:
        raise ConfigError(
            f"{path} names none of the images: it has rows such as {rows[-1].cells}, and the files "
            f"are such as {files[0].filename}. Give a CSV of file name and label."
        )

    # Row numbers and labels such as 1 and 2 also fit 1.jpg and 2.jpg.
    def evidence(column: int) -> tuple[bool, bool, bool, int]:
        cells = [row.cells[column] for row in rows if column < len(row.cells)]
        titles = {column_key(cell) for cell in cells[:10]}
        has_suffixes = any(map(has_image_suffix, cells))
        return (
            has_suffixes,
            bool(titles & {*NAME_TITLES}),
            not titles & LABEL_TITLES,
            len(named[column]),
        )

    name_column, *rivals = sorted(named, key=evidence, reverse=True)
    if rivals and evidence(rivals[0]) == evidence(name_column):
        raise ConfigError(
            f"{path}: cannot tell which column names the images. Add a header with the titles "
            "'filename' and 'label'."
        )
    first = next(
        n for n, row in enumerate(rows) if any(map(index.find, row.cells[name_column:][:1]))
    )
    for n, row in reversed(list(enumerate(rows[:first]))):
        titled = [
            c
            for c, title in enumerate(row.cells)
            if column_key(title) in LABEL_TITLES and c != name_column
        ]
        if len(titled) == 1 and len(row.cells) > 1:
            return name_column, titled[0], rows[n + 1 :]
    others = {c for row in rows[first:] for c, cell in enumerate(row.cells) if cell} - {name_column}
    if len(others) != 1:
        raise ConfigError(
            f"{path}, line {rows[first].line}: cannot tell which column is the label. Keep two "
            "columns, file name and label, or add a header that titles one column 'label'."
        )
    return name_column, others.pop(), rows
