"""Warns of classes that are probably not what the user means, wherever they come from."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from inception_input.discovery.names import (
    has_foreign_image_suffix,
    has_image_suffix,
    is_number,
    is_split_name,
    is_synset,
)
from inception_input.errors import some_of

_log = logging.getLogger(__name__)

_FEWEST_TO_JUDGE = 4
_MOST_SINGLE_SHARE = 0.8
_MISSING_VALUES = {
    *("nan", "NaN", "NAN", "NaT", "NA", "<NA>", "N/A", "n/a", "#N/A", "None", "null", "NULL"),
    *("\\N", "undefined", "Unlabeled", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"),
}
_RESTYLED_NUMBER = re.compile(
    r"-?\d+[.,]0+|\d([.,]\d+)?[eE]\+\d+|\d{1,3}([,\s']\d{3})+|[1-9]\.\d{3}"
)
_ARCHIVE_NAME = re.compile(
    r".*\.(tar|tgz|zip|gz|7z|rar)"
    r"|(.*[-_ .])?(part|shard|chunk|batch|archive|images|data|dataset|fold|vol)[-_ ]?\d+"
    r"|.*\d+-of-\d+",
    re.IGNORECASE,
)
# Folders beside the classes that nobody takes for one.
_NO_CLASSES = re.compile(
    r".*(annot|label|box|xml|json|meta|imageset|split|script|shard|tfrecord|checkpoint).*"
    r"|docs?|lists?|logs?|cache|out(put)?",
    re.IGNORECASE,
)


def check_classes(where: object, counts: Mapping[str, int], is_training: bool = True) -> None:
    """Logs a warning for each sign that the labels have been misread.

    Args:
        where: the folder, table or argument that the labels come from.
        counts: each class's number of images.
        is_training: other subsets may well have one image of each class.
    """
    names = list(counts)
    singles = [name for name in names if counts[name] == 1 and not is_synset(name)]
    if is_training and len(singles) >= max(_FEWEST_TO_JUDGE, _MOST_SINGLE_SHARE * len(names)):
        _log.warning(
            "%s: %s of the %s classes have only one image, such as %s. Check that these are "
            "classes, and not names, ids or captions. In a table, --label_column chooses the "
            "column; in records, --label_key chooses the feature.",
            where,
            f"{len(singles):,}",
            f"{len(names):,}",
            some_of((repr(name[:60]) for name in singles), 3),
        )
    check_names(where, names)


def check_names(where: object, names: list[str]) -> None:
    """The part of `check_classes` that needs only the classes' names."""
    splits = list(filter(is_split_name, names))
    if len(splits) > 1 or splits == names != []:
        _log.warning(
            "%s: these classes have the names of splits: %s. If they are none, take the folders "
            "one level further down, or the labels from another column.",
            where,
            some_of(sorted(splits)),
        )
    archives = list(filter(is_archive_name, names))
    if 2 * len(archives) > len(names):
        warn_of_archives(where, archives)
    _check_leftovers(where, names)
    _check_combinations(where, names)


def is_archive_name(name: str) -> bool:
    """Whether it is a name such as images_01, part-0003 or photos.zip."""
    return _ARCHIVE_NAME.fullmatch(name) is not None


def warn_of_archives(where: object, names: Iterable[str]) -> None:
    """Says that the classes are named as the parts of a download are."""
    _log.warning(
        "%s: the classes have the names of archives or their parts: %s. If they are no classes, "
        "give a table of each image's class with --train_labels_file or --validation_labels_file.",
        where,
        some_of(sorted(names)),
    )


def warn_of_empty_folders(where: object, folders: Iterable[str], keep_labels: bool) -> None:
    """`folders` lie beside the class folders, and have no images."""
    if keep_labels and (names := sorted(folders)):
        _log.warning(
            "%s: these folders have no images, but keep their labels: %s", where, some_of(names)
        )
    elif names := sorted(name for name in folders if not _NO_CLASSES.fullmatch(name)):
        _log.warning(
            "%s: these folders have no images that can be read, so they are no classes, and the "
            "labels after them move up: %s. Add their images, or remove them.",
            where,
            some_of(names),
        )


def warn_of_lost_classes(where: object, before: Iterable[str], after: Iterable[str]) -> None:
    """Names the classes that had images before some were rejected or held out, and not after."""
    if lost := sorted(set(before) - set(after)):
        _log.warning(
            "%s: no image is left of these classes, which keep their labels: %s. Their images "
            "were all rejected or held out.",
            where,
            some_of(lost),
        )


def warn_of_foreign_images(where: object, files: Iterable[str]) -> None:
    """Names the images among `files` that a folder's reader passes over for their extension."""
    names = list(files)
    if not (foreign := list(filter(has_foreign_image_suffix, names))):
        return
    # A camera's raw file beside its JPEG is no loss.
    stems = {name.rpartition(".")[0] for name in names if has_image_suffix(name)}
    if left_out := [name for name in foreign if name.rpartition(".")[0] not in stems]:
        _log.warning(
            "left out %d images in %s whose kind is not read from folders: %s. Convert them to "
            "JPEG or PNG.",
            len(left_out),
            where,
            some_of(left_out, 3),
        )


def warn_of_unlabelled(table: str, names: Collection[str]) -> None:
    """`names` are those of the images that are left out because the table lacks them."""
    if names:
        _log.warning(
            "left out %d images that have no label in %s: %s", len(names), table, some_of(names, 3)
        )


def warn_of_overlap(names: Collection[str]) -> None:
    """`names` are those of the images that two subsets share."""
    if names:
        _log.warning(
            "%s images are in both training and validation, so evaluation will look better than "
            "it is: %s. List each image for one of them only.",
            f"{len(names):,}",
            some_of(sorted(names), 3),
        )


def _check_leftovers(where: object, names: list[str]) -> None:
    """What a data frame makes of missing values, and of whole numbers beside them."""
    if missing := sorted(_MISSING_VALUES.intersection(names)):
        _log.warning(
            "%s: these look like missing values, but count as classes: %s. If they are missing "
            "values, remove those rows or images.",
            where,
            some_of(map(repr, missing)),
        )
    restyled = set(filter(_RESTYLED_NUMBER.fullmatch, names))
    others = (name for name in names if is_number(name) and name not in restyled)
    if restyled and all(name.lstrip("-").isdecimal() for name in others):
        _log.warning(
            "%s: labels such as %s are whole numbers that were saved as floats or with thousands "
            "separators, as data frames and spreadsheets do. They are taken as names, so 1.0 is "
            "not the class 1. Save them as plain whole numbers.",
            where,
            some_of(sorted(restyled), 3),
        )


def _check_combinations(where: object, names: list[str]) -> None:
    """A cell such as "cat dog" gives an image two classes, and would become a third."""
    parts = {name: set(re.split(r"[\s,;|]+", name)) for name in names}
    known, uses = set(names), Counter(part for each in parts.values() for part in each)
    combined = [
        name
        for name, each in parts.items()
        if len(each) > 1
        and (each <= known or ("|" in name and max(map(uses.__getitem__, each)) > 1))
    ]
    # Among many classes, "crab" and "apple" may well stand beside "crab apple".
    if 20 * len(combined) > len(names):
        _log.warning(
            "%s: labels such as %s seem to list several classes, but each counts as a class of "
            "its own. An image has one label, so keep one if that is not meant.",
            where,
            some_of(map(repr, sorted(combined)), 3),
        )
