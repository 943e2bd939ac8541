"""The list of classes, which train and validation share."""

import itertools
import logging
import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from inception_input.discovery.names import LABEL_TITLES, canonical, is_number, is_synset
from inception_input.errors import ConfigError, did_you_mean, sentence, some_of
from inception_input.files.delimited import column_key
from inception_input.files.text import read_text

_log = logging.getLogger(__name__)

ClassOrder = Literal["text", "numeric"]


class ClassName(NamedTuple):
    """A class."""

    name: str  # The folder or synset.
    text: str  # For people.


def order_classes(names: Sequence[str], class_order: ClassOrder | None) -> list[str]:
    """Puts `names`, which are sorted as text, in the order that the setting asks for.

    If it is not set, they stay as they are, with a warning if they are numbers out of order.
    """
    if class_order == "numeric":
        return sorted(names, key=_numeric_order)
    if class_order is None and all(map(is_number, names)):
        pairs = itertools.pairwise(names)
        if odd := next((p for p in pairs if _numeric_order(p[0]) > _numeric_order(p[1])), None):
            _log.warning(
                "the classes are numbers, but are sorted as text, as torchvision sorts them: %s "
                "gets its label before %s. To follow the numbers, give --class_order=numeric. To "
                "keep this order without the warning, give --class_order=text.",
                *odd,
            )
    return list(names)


def list_classes(labels_file: str) -> list[str]:
    """The names in a file of one class a line, in its order. Raises ConfigError."""
    return list(_read_class_list(labels_file, ()))


def choose_classes(
    found: Collection[str],
    labels_file: str | None,
    metadata_file: str | None,
    class_order: ClassOrder | None = None,
) -> dict[int, ClassName]:
    """Numbers the classes from 1.

    Args:
        found: the classes that have images.
        labels_file: lists the classes in their order. Without it, those found are sorted.
        metadata_file: has lines of class, tab and readable name.
        class_order: how to sort, as for `order_classes`.

    Raises:
        ConfigError: if the list has a class twice, or misspells one.
    """
    texts = (
        _read_class_list(labels_file, set(found))
        if labels_file
        else {name: name for name in order_classes(sorted(found), class_order)}
    )
    if metadata_file:
        described = dict(_split_description(line) for _, line in _lines(metadata_file))
        if not described.keys() & texts.keys():
            _log.warning(
                "%s describes none of the classes, such as %s", metadata_file, next(iter(texts))
            )
        texts = {name: described.get(name) or text for name, text in texts.items()}
    return {label: ClassName(*entry) for label, entry in enumerate(texts.items(), 1)}


def _numeric_order(name: str) -> list[tuple[str, float]]:
    """Numbers come first, and a number within a name counts as one: class2 before class10."""
    if is_number(name):
        return [("", float(name.replace(",", ".")))]
    return [(text, float(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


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
