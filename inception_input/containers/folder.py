"""Loose image files, as one shard numbered as torchvision's ImageFolder numbers them."""

import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.example import BYTES, Feature, encode_example
from inception_input.containers.indexed import mark_unusable
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import NO_LIMIT, Loader, ReadOptions, Shards
from inception_input.containers.targets import MAP_KEY, NAME
from inception_input.containers.values import to_features
from inception_input.containers.webdataset import MOST_JSON_BYTES
from inception_input.files.text import parse_json
from inception_input.storage import backends
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.small_files import read_loose_file
from inception_input.storage.stored_file import StoredFile

PARSER = Parser(("image/encoded",), ("image/class/label",))
_MEASURED_FILES = 16
_OTHER_LABELS = (
    "has other labels than when the state was saved, so a label table, labels_file or class_order "
    "has changed"
)


class FileGroup(NamedTuple):
    """Files of one folder that have one class."""

    folder: str  # From the layout's root.
    files: str  # Joined by slashes.
    class_name: str | None


class Member(NamedTuple):
    """A file that lies in a plain local tar."""

    archive: str
    offset: int
    size: int  # -1 for what is no regular file.
    modified: int

    def read(self, most: int) -> bytes:
        with open(self.archive, "rb", buffering=0) as file:
            return os.pread(file.fileno(), max(0, min(most, self.size)), self.offset)


class Extras(NamedTuple):
    """An image's further features, by name."""

    files: dict[str, str]  # Whole paths. The fields of the file "json" are features too.
    values: dict[str, Any]


class Layout(NamedTuple):
    """The images of one subset, in the order of their ids."""

    root: str
    groups: list[FileGroup]
    classes: list[str]  # By label.
    members: Mapping[str, Member] | None = None  # Those that lie in archives, from the root.
    extras: Sequence[Extras] = ()  # For each image, if there are any.


class FolderShards(Shards):
    """The files of a layout, in its order. A record's id is its place there, from 0.

    Args:
        layout: at least one file. A group whose class is not among the classes gets the label -1.
        watcher: limits the time that later reads may take.
        options: `max_record_bytes` applies.
        reads: for the few files that are read at once, to estimate the mean size.
    """

    needs_global_shuffle = True

    def __init__(
        self, layout: Layout, watcher: Watcher, options: ReadOptions, reads: Reads
    ) -> None:
        numbers = {name: number for number, name in enumerate(layout.classes)}
        labels = np.array(
            [numbers.get(group.class_name or "", -1) for group in layout.groups], np.int64
        )
        self._labels = labels.repeat([group.files.count("/") + 1 for group in layout.groups])
        # All names lie in one string, each with a zero after it.
        self._names = b"".join(
            os.fsencode(prefix + group.files.replace("/", f"\0{prefix}") + "\0")
            for group in layout.groups
            for prefix in [group.folder and f"{group.folder}/"]
        )
        self._stops = np.flatnonzero(np.frombuffer(self._names, np.uint8) == 0)
        self._files = _Files(layout.root, options.max_record_bytes, layout.members or {})
        self._extras, self._mean_bytes = layout.extras, 0
        count = len(self._labels)
        some = self.unread_records(range(0, count, -(-count // _MEASURED_FILES)), 0)
        self.loader([0]).load(some, reads)
        self._mean_bytes = _native.count_loaded_bytes(some) // len(some)
        super().__init__([StoredFile(layout.root, "images", count * self._mean_bytes)], watcher)

    def counts(self) -> list[int]:
        return [len(self._labels)]

    def unread_records(self, ids: Iterable[int], epoch: int) -> list[Record]:
        return [Record(id, epoch, 0, self._mean_bytes) for id in ids]

    def loader(self, numbers: Iterable[int]) -> Loader:
        return _Loader(self._files, self._whole_entry)

    def portable_loader(self, records: Sequence[Record]) -> Loader:
        entries = {record.id: self._whole_entry(record.id) for record in records}
        return _Loader(self._files, entries.__getitem__)

    def extras(self, id: int) -> Extras | None:
        return self._extras[id] if self._extras else None

    def further_features(self, id: int, reads: Reads) -> dict[str, Feature]:
        """A record's features that do not take reading its image or its label map."""
        files, values = self._extras[id]
        wanted = Extras({key: path for key, path in files.items() if key != MAP_KEY}, values)
        found = self._files.read_extras(wanted, reads)
        return {} if isinstance(found, str) else found

    def _whole_entry(self, id: int) -> tuple[bytes, int, Extras | None]:
        return *self.entry(id), self.extras(id)

    def entry(self, id: int) -> tuple[bytes, int]:
        """A file's path from the root, and its label."""
        return self._names[
            self._stops.item(id - 1) + 1 if id else 0 : self._stops.item(id)
        ], self._labels.item(id)

    def names(self) -> list[bytes]:
        """Each file's path from the root."""
        return self._names.split(b"\0")[:-1]

    def read(self, name: str) -> bytes | str:
        """A file's bytes, or what is wrong with it."""
        return self._files.read(name)

    def stamp(self, name: str) -> tuple[int, int]:
        """A file's size, and a number that changes with it. The size is -1 if it is no file."""
        if member := self._files.members.get(name):
            return member.size, member.modified
        entry = backends.describe(self._files.path(name))
        if entry is None or entry.is_folder:
            return -1, 0
        modified = entry.stamp.partition("/")[0]
        return entry.size, int(modified) if modified.isdecimal() else zlib.crc32(
            entry.stamp.encode()
        )

    def stored_labels(self) -> NDArray[np.int64]:
        return self._labels

    def identify(self, counted: bool) -> list[dict[str, Any]]:
        checksums = {"names": zlib.crc32(self._names), "labels": zlib.crc32(self._labels.data)}
        return [{"name": "images", "records": len(self._labels), **checksums}]

    def explain_change(self, number: int, saved: Mapping[str, Any]) -> str | None:
        (now,) = self.identify(True)
        if (saved["records"], saved["names"]) == (now["records"], now["names"]):
            is_alike = saved.get("labels", now["labels"]) == now["labels"]
            return None if is_alike else f"in {self._files.root} {_OTHER_LABELS}"
        return (
            f"in {self._files.root} has other files than when the state was saved "
            f"({now['records']} now, {saved['records']} then; a random Subset needs a seed)"
        )

    def locate(self, id: int, offset: int, filename: str | None = None) -> str:
        return backends.join(self._files.root, os.fsdecode(self.entry(id)[0]))


@dataclass(frozen=True)
class _Files:
    root: str
    max_bytes: int
    members: Mapping[str, Member]

    def path(self, name: str) -> str:
        is_whole = name.startswith("/") or not backends.is_local(name)
        return name if is_whole else backends.join(self.root, name)

    def read_extras(self, extras: Extras, reads: Reads) -> dict[str, Feature] | str:
        """The features, or what is wrong with one of the files."""
        values, found = extras.values, dict[str, Feature]()
        for key, path in extras.files.items():
            data = reads(path, functools.partial(self.read, path))
            if isinstance(data, str):
                return f"{path}, which belongs to it, is unusable: {data}"
            found[key] = Feature(BYTES, [data])
            if key == MAP_KEY:
                values = values | {MAP_KEY + NAME: path}
            elif key == "json":
                values = _json_fields(data) | values
        for name, value in values.items():
            found = to_features(name, value) | found
        return found

    def read(self, name: str) -> bytes | str:
        """The bytes, or what is wrong with this very file."""
        if (member := self.members.get(name)) is None:
            return read_loose_file(self.path(name), self.max_bytes)
        if member.size > self.max_bytes:
            return "the file is longer than max_record_bytes"
        return member.read(member.size) if member.size >= 0 else "it is a link or a sparse file"


def _json_fields(data: bytes) -> dict[str, Any]:
    """A malformed file has none, so its record is bad only if one is asked for."""
    with contextlib.suppress(ValueError):
        if isinstance(fields := len(data) <= MOST_JSON_BYTES and parse_json(data), dict):
            return fields | {f"json.{name}": value for name, value in fields.items()}
    return {}


@dataclass(frozen=True)
class _Loader:
    files: _Files
    entry: Callable[[int], tuple[bytes, int, Extras | None]]

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        for record in _native.unread_records(list(records)):
            if record.stop > allowance:
                return
            name, label, extras = self.entry(record.id)
            path = backends.join(self.files.root, os.fsdecode(name))
            data = reads(path, functools.partial(self.files.read, os.fsdecode(name)))
            more = self.files.read_extras(extras, reads) if extras else {}
            if isinstance(data, str) or isinstance(more, str):
                mark_unusable(
                    record, data if isinstance(data, str) else str(more), os.fsdecode(name)
                )
                continue
            own = [("image/encoded", data), ("image/filename", name)]
            own += [("image/class/label", b"%d" % label)] * (label >= 0)
            rest = encode_example(more) if more else b""
            if (size := len(data) + len(rest)) <= allowance:
                allowance -= size
                record.fill(own, rest)
