"""Which labels are classes, and in what order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from inception_input.containers.manifest import ClassName
from inception_input.discovery.labels.class_lists import ClassList
from inception_input.discovery.names import is_id, is_number, is_synset
from inception_input.errors import ConfigError, brief, did_you_mean, sentence, some_of

LONGEST_LABEL = 1000  # Characters.
_MISSING = {
    *("nan", "NaN", "NAN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "null", "NULL", "\\N"),
    *("#VALUE!", "#REF!", "#NAME?", "#DIV/0!"),
}
_PERHAPS_MISSING = {"NA", "None", "undefined", "Unlabeled", "unlabeled", "unlabelled", "?", "inf"}
_WHOLE_FLOAT = re.compile(r"(-?\d{1,99})[.,]0{1,2}")
_RESTYLED = re.compile(r"\d([.,]\d{1,99})?[eE]\+\d+|\d{1,3}([,\s']\d{3})+|[1-9]\.\d{3}")
_LIST_THEM = "If they are the classes, list all classes in labels_file"


def is_missing(label: str) -> bool:
    """Whether it is what a data frame, a database or a spreadsheet writes for no value."""
    return label in _MISSING


def order_classes(names: Iterable[str], class_order: str | None, in_table: bool) -> list[str]:
    """By default a table's numbers go by value, and all else as text, as in torchvision."""
    names = sorted(names)
    are_numbers = in_table and 2 * sum(map(is_number, names)) > len(names)
    if class_order == "numeric" or (not class_order and are_numbers):
        return sorted(names, key=_numeric_order)
    return names


def follow_list(listed: ClassList, found: Collection[str]) -> list[ClassName]:
    """A list may choose among the classes that were found, or have more. Both at once is a slip."""
    uses = Counter(listed.names)
    if twice := [name for name in uses if uses[name] > 1]:
        raise ConfigError(
            f"{listed.path}: the class {twice[0]!r} is listed twice. labels_file names each class "
            "once; a file with a label for each image goes in train_labels_file or "
            "validation_labels_file."
        )
    unlisted = sorted(set(found) - uses.keys() - _PERHAPS_MISSING)
    if unlisted and (unused := [name for name in uses if name not in found]):
        problem = f"{listed.path} lists {unused[0]!r}, which has no images"
        raise ConfigError(
            f"{sentence(problem + did_you_mean(unused[0], unlisted))} It lacks "
            f"{some_of(map(repr, unlisted), 3)}, for which there are images. Write one class a "
            "line, spelled as its folder or label is."
        )
    return list(listed.classes.values())


def clean_labels(where: str, labels: Collection[str], listed: Collection[str]) -> Mapping[str, str]:
    """The class that each label stands for. A missing value stands for none, and is left out.

    Labels that `listed` has are classes, whatever they look like.

    Raises:
        ConfigError: if a label could be read in two ways.
    """
    if long := [label for label in labels if len(label) > LONGEST_LABEL or "\0" in label]:
        raise ConfigError(
            f"{where} has labels that are binary or have over {LONGEST_LABEL:,} characters, such "
            f"as {brief(long[0][:30])}. Choose the classes with label_column or label_key."
        )
    names = {label: label for label in labels if label in listed or label not in _MISSING}
    floats = {
        x: match[1] for x in names if x not in listed and (match := _WHOLE_FLOAT.fullmatch(x))
    }
    if all(label in floats or label.lstrip("-").isdecimal() for label in names):
        names |= floats  # A data frame writes 1.0 once its column has a missing value.
    classes = set(names.values()) - set(listed)
    _refuse_twins(where, classes)
    if not listed:
        _refuse_doubtful(where, classes)
    return names


def _refuse_doubtful(where: str, classes: set[str]) -> None:
    marks = _PERHAPS_MISSING | ({"-1"} if "0" in classes and "-2" not in classes else set())
    if doubtful := sorted(classes & marks):
        raise ConfigError(
            f"{where}: {some_of(map(repr, doubtful))} may be a class or a missing value. Settle it "
            "with a list of all classes in labels_file, or empty those cells."
        )
    restyled = sorted(filter(_RESTYLED.fullmatch, classes))
    if restyled and all(map(is_id, classes - {*restyled})):
        raise ConfigError(
            f"{where}: labels such as {some_of(restyled, 3)} seem to be whole numbers that a "
            f"spreadsheet has restyled. Save them as plain whole numbers. {_LIST_THEM}."
        )
    parts = {name: set(re.split(r"[\s,;|]+", name)) for name in classes}
    uses = Counter(part for each in parts.values() for part in each)
    combined = [
        name
        for name, each in sorted(parts.items())
        if re.fullmatch(r"\[.*[,\s].*\]|\{.*\}", name)
        or (len(each) > 1 and (each <= classes or ("|" in name and max(uses[p] for p in each) > 1)))
    ]
    # Among many classes, "crab" and "apple" may well stand beside "crab apple".
    if 20 * len(combined) > len(classes):
        raise ConfigError(
            f"{where}: labels such as {some_of((repr(x[:80]) for x in combined), 3)} seem to have "
            "several values, but an image has one class. Set label_type to multilabel, or choose "
            f"another column with label_column. {_LIST_THEM}."
        )


def _refuse_twins(where: str, classes: Collection[str]) -> None:
    plain = {name: plain_form(name) for name in classes}
    spellings = Counter(plain.values())
    if twins := sorted(name for name in classes if spellings[plain[name]] > 1):
        raise ConfigError(
            f"{where}: these labels differ only in case or form: {some_of(twins)}. Spell each "
            f"class one way. {_LIST_THEM}."
        )


def plain_form(label: str) -> str:
    """The same for labels that differ only in case or form, such as Cat and cat, or 01 and 1."""
    visible = re.sub(r"\x1b\[[\d;]*m|[\0-\x1f]", "", label)
    plain = unicodedata.normalize("NFKC", visible).casefold().rstrip(".")
    whole = re.fullmatch(r"(\d+)(?:[.,]0)?", plain)
    return whole[1].lstrip("0") or "0" if whole else plain


def are_all_different(labels: Collection[str]) -> bool:
    """Whether nearly each image has its own, as with captions and ids but hardly with classes."""
    counts = Counter(labels)
    singles = sum(count == 1 and not is_synset(name) for name, count in counts.items())
    return singles >= max(4, 0.8 * len(counts))


def _numeric_order(name: str) -> list[tuple[str, float]]:
    """Numbers come first, and a number within a name counts as one: class2 before class10."""
    if is_number(name):
        return [("", float(name.replace(",", ".")))]
    return [(text, float(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]
