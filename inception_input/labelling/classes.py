"""The list of classes, which train and validation share."""

import logging
import re
from collections.abc import Collection
from typing import NamedTuple

from inception_input.errors import ConfigError, did_you_mean, sentence, some_of
from inception_input.files.delimited import column_key
from inception_input.files.text import read_text
from inception_input.labelling.names import canonical, is_synset

_log = logging.getLogger(__name__)

LABEL_TITLES = {
    *("label", "labels", "class", "classes", "classname", "category", "synset", "wnid"),
    *("target", "predictionstring"),
}


class ClassName(NamedTuple):
    name: str  # The folder or synset.
    text: str  # For people.


def choose_classes(
    found: Collection[str], labels_file: str | None, metadata_file: str | None
) -> dict[int, ClassName]:
    """Numbers the classes from 1: in the order of `labels_file`, or else sorted."""
    texts = (
        _read_class_list(labels_file, found)
        if labels_file
        else {name: name for name in sorted(found)}
    )
    if metadata_file:
        described = dict(_split_description(line) for _, line in _lines(metadata_file))
        if not described.keys() & texts.keys():
            _log.warning(
                "%s describes none of the classes, such as %s", metadata_file, next(iter(texts))
            )
        texts = {name: described.get(name) or text for name, text in texts.items()}
    return {label: ClassName(*entry) for label, entry in enumerate(texts.items(), 1)}


def _lines(path: str) -> list[tuple[int, str]]:
    lines = enumerate(canonical(read_text(path)).split("\n"), 1)
    stripped = [(number, line.strip().strip("\u200b\ufeff")) for number, line in lines]
    return [
        (number, line)
        for number, line in stripped
        if line.strip(',;"') and not line.startswith("# ")
    ]


def _split_description(line: str) -> tuple[str, str]:
    if match := re.fullmatch(r'"?(n\d{8})"?[\s,;]+(.*)|([^\t]*)\t(.*)', line):
        name, text = (part.strip().strip('"') for part in match.groups() if part is not None)
        return name, text
    return line, ""


def _read_class_list(path: str, found: Collection[str]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for place, (number, line) in enumerate(_lines(path)):
        name, text = line, ""
        if name not in found:
            name, text = _split_description(line.rstrip(",;"))
            name = re.sub(r"^\d+:", "", name.strip('"')).strip()  # TF-Slim writes 0:daisy.
        if place == 0 and name not in found and column_key(name) in {*LABEL_TITLES, "name", "sep"}:
            continue
        if name in texts:
            raise ConfigError(
                f"{path}, line {number}: the class {name!r} is listed twice. --labels_file names "
                "each class once; a file with a label for each image goes in --train_labels_file "
                "or --validation_labels_file."
            )
        texts[name] = text or name
    _compare(path, list(texts), found)
    return texts


def _compare(path: str, listed: list[str], found: Collection[str]) -> None:
    """A list may choose among the folders, or cover more than they do. Both at once is a slip."""
    if not listed:
        raise ConfigError(f"{path} names no classes. Write one class a line.")
    unlisted, unused = sorted(set(found) - set(listed)), [n for n in listed if n not in found]
    if unlisted and unused:
        problem = f"{path} lists {unused[0]!r}, which has no images"
        raise ConfigError(
            f"{sentence(problem + did_you_mean(unused[0], unlisted))} It lacks "
            f"{some_of(map(repr, unlisted), 3)}, for which there are images. Write one class a "
            "line, spelled as its folder or label is."
        )
    # A stray line shifts every label after it. Unused synsets, though, are common.
    if found and unused and not all(map(is_synset, unused)):
        _log.warning(
            "%s: these classes have no images, but keep their labels: %s", path, some_of(unused)
        )
    if unlisted:
        _log.warning(
            "%s leaves out these classes, whose images are rejected: %s", path, some_of(unlisted)
        )
