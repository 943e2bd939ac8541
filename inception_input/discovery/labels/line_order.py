"""Pairs a file of one label a line with the images, by their order."""

import re

from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import Table
from inception_input.discovery.names import (
    IMAGENET_VALIDATION,
    LABEL_TITLES,
    FoundFile,
    is_number,
    is_synset,
    stem,
)
from inception_input.errors import ConfigError, some_of
from inception_input.files.delimited import column_key


def pair_by_order(table: Table, index: NameIndex) -> tuple[dict[FoundFile, str], list[str]]:
    """Line N labels image N. Returns each image's label, and the labels of all lines.

    Raises:
        ConfigError: if the lines are no labels, or the images' order or number leaves a doubt.
    """
    path, rows, files = table.path, table.rows, index.files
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
    _refuse_names(path, labels, index)
    numbered = {
        file: int(m[1]) for file in files if (m := IMAGENET_VALIDATION.match(file.filename))
    }
    if not numbered:
        images = sorted(files, key=_natural_order)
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
            f"{path} lists classes, not the label of each image. Give it as --labels_file, and "
            "the labels as --validation_labels_file."
        )
    if beyond := [
        file.filename for file, number in numbered.items() if not 1 <= number <= len(labels)
    ]:
        raise ConfigError(
            f"{path} has only {len(labels)} labels, and none for {some_of(beyond, 3)}. Give "
            "the whole file."
        )
    return {file: labels[number - 1] for file, number in numbered.items()}, labels


def _refuse_names(path: str, labels: list[str], index: NameIndex) -> None:
    """Lines that have the images' names in them would make a class of each image."""

    def has_name(label: str) -> bool:
        words = [label, *re.split(r"[\s:=>]+", label)]
        return any(index.find(word) and not is_number(label) for word in words if word)

    is_named = len(set(labels)) == len(labels) > 3 and 2 * sum(map(has_name, labels)) > len(labels)
    if is_named:
        raise ConfigError(
            f"{path} has lines such as {labels[0]!r}, which name the images but give no labels "
            "that can be told apart from the names. Write the name, a comma and the label."
        )


def _natural_order(file: FoundFile) -> list[tuple[str, int]]:
    return [
        (text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", stem(file.name))
    ]
