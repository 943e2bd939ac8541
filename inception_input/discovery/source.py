"""The plain value between guessing and running."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from inception_input.containers.chosen import ChosenShards
from inception_input.containers.folder import FolderShards
from inception_input.containers.manifest import ClassName, Manifest
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import Shards
from inception_input.discovery.labels.class_ids import ClassIds

FOLDER, MIXTURE = "folder", "mixture"


@dataclasses.dataclass(frozen=True)
class Source:
    """One subset of a data set, about which nothing is left to guess."""

    kind: str  # FOLDER, MIXTURE, or one of `kinds.CONTAINERS`.
    shards: Shards
    parser: Parser  # How a record's fields are named and typed.
    classes: Mapping[int, ClassName] = dataclasses.field(default_factory=dict)  # By parsed label.
    classes_are_complete: bool = True  # Whether they tell how many there are.
    turns_photos: bool = False  # Whether EXIF orientation applies.
    is_split: bool = False  # Whether it is one side of what validation_fraction has divided.
    manifest: Manifest | None = None
    # The shards that max_bad_records has allowed to be missing, with their counts if known.
    missing: Mapping[str, int | None] = dataclasses.field(default_factory=dict)
    report: str = ""  # For the user: where the labels come from.
    members: "tuple[Member, ...]" = ()  # Of a mixture, whose `parser` is that of the first.
    columns: tuple[str, ...] = ()  # Those of a table that give neither images nor classes.

    @property
    def folder(self) -> FolderShards:
        """For the kind FOLDER: all its files, with any that are held out."""
        shards = self.shards
        while isinstance(shards, ChosenShards):
            shards = shards.whole
        assert isinstance(shards, FolderShards)
        return shards

    def images(self) -> list[tuple[str, int, int]]:
        """For the kind FOLDER: each image's name, id and label, sorted by name."""
        records = self.shards.unread_records(range(self.shards.counts()[0]), 0)
        entries = ((record.id, *self.folder.entry(record.id)) for record in records)
        return sorted((os.fsdecode(name), id, label) for id, name, label in entries)

    def class_text(self, label: int) -> str | None:
        """The readable name of a label as the parser gives it, if the data has one."""
        known = self.classes.get(label)
        return known.text if known else None


class Member(NamedTuple):
    """One source of a mixture."""

    name: str
    weight: float
    source: Source


class Trained(NamedTuple):
    """What the other subsets have to follow of the training one."""

    classes: Mapping[int, ClassName]
    ids: ClassIds | None = None  # What the numbers in its label table stand for.


def numbered(names: Sequence[str]) -> dict[int, ClassName]:
    """Classes with these names, and labels from 0."""
    return {label: ClassName(name, name) for label, name in enumerate(names)}
