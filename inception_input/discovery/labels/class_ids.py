"""Finds the classes that a table's numbers stand for, and refuses numbers that could be two."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from inception_input.discovery.labels import devkit
from inception_input.discovery.labels.tables import Table
from inception_input.discovery.names import is_synset
from inception_input.errors import ConfigError, some_of
from inception_input.storage.reads import Watcher

_IMAGENET_CLASSES = 1000


class ClassIds(NamedTuple):
    """The class of each number, and a sentence on where that comes from."""

    names: dict[int, str]
    description: str


def by_mapping(table: Table, ids: Collection[int], mapping_file: str, watcher: Watcher) -> ClassIds:
    """Looks the ids up in `mapping_file`, which may be ImageNet's devkit.

    Raises:
        ConfigError: if the table is, or may be, Caffe's, whose numbers are not the devkit's.
    """
    mapping = devkit.read_mapping(mapping_file, watcher)
    if 0 not in mapping and all(map(is_synset, mapping.values())):
        caffe = (
            "Caffe's lists give places in the sorted synsets, from 0, and the devkit's mapping "
            "would make every label wrong. For such a list, leave out --label_mapping_file and "
            "give the sorted synsets as --labels_file."
        )
        if 0 in ids:
            raise ConfigError(f"{table.path} has the id 0, which {mapping_file} lacks. {caffe}")
        if table.form == "spaced" and min(max(mapping), _IMAGENET_CLASSES) not in ids:
            raise ConfigError(
                f"{table.path} has the form of Caffe's lists. {caffe} If these are the devkit's "
                "ids, put a comma between name and id."
            )
    return ClassIds(mapping, f"the numbers are ids in {mapping_file}")


def by_place(
    table: Table, ids: Collection[int], classes: Sequence[str], source: str, is_imagenet: bool
) -> ClassIds:
    """Takes the ids for places in `classes`, a list that `source` names for messages.

    They count from 0 if one of them is 0, and from 1 if one is the length of the list.

    Raises:
        ConfigError: if they show neither, or may be the ids of ImageNet's devkit.
    """
    advice = "Give --label_mapping_file, with an id and its class on each line"
    is_caffe = table.form == "spaced" and len(classes) not in ids
    is_caffe &= all(map(is_synset, classes))
    if is_imagenet and not (0 in ids or is_caffe):
        raise need_for_mapping(table)
    if is_imagenet and list(classes) != sorted(classes):
        raise ConfigError(
            f"{table.path} gives places in the sorted synsets, as Caffe's lists do, but {source} "
            f"is not sorted. Sort it. If the numbers are places in it as it is: {advice}."
        )
    first = 0 if 0 in ids or is_caffe else 1
    if first and max(ids) < len(classes):
        raise ConfigError(
            f"{table.path} has the ids {min(ids)} to {max(ids)}, and {source} has "
            f"{len(classes):,} classes, so the ids may count from 0 or from 1. {advice}."
        )
    if beyond := sorted(id for id in ids if id >= first + len(classes)):
        raise ConfigError(
            f"{table.path} has ids beyond the {len(classes):,} classes of {source}: "
            f"{some_of(beyond)}. Give the whole list of classes as --labels_file."
        )
    description = f"the numbers are places in {source}, counted from {first}"
    return ClassIds(dict(enumerate(classes, first)), description)


def need_for_mapping(table: Table) -> ConfigError:
    """The error for numbers on ImageNet's validation images that nothing explains."""
    caffe = (
        "If they count from 0 through the sorted synsets, as Caffe's do, give that list of "
        "synsets as --labels_file."
    )
    if table.form == "spaced":
        return ConfigError(f"{table.path} holds numeric ids. {caffe} {_DEVKIT_ADVICE}")
    return ConfigError(f"{table.path} holds numeric ids. {_DEVKIT_ADVICE} {caffe}")


_DEVKIT_ADVICE = (
    "The devkit's ids, which count from 1, are not in sorted-synset order, so they need their "
    "mapping: give --label_mapping_file (lines of id and synset, or meta.mat), or give the whole "
    "devkit archive in place of this file."
)
