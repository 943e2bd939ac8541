"""The images that predict is given: in files, in folders, and in containers of every kind."""

import dataclasses
import functools
import glob
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from inception_input._native import Record
from inception_input.assembly import find_shards, make_watcher, open_dataset
from inception_input.config import Config
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord
from inception_input.containers.signatures import SNIFFED_BYTES, kind_by_start
from inception_input.discovery.listing import NUMBERED, UNFINISHED_SUFFIX
from inception_input.discovery.names import has_image_suffix
from inception_input.discovery.source import Dataset
from inception_input.discovery.tree import list_tree
from inception_input.errors import DataError, InputError
from inception_input.images.formats import looks_like_image
from inception_input.order.ids import split_id
from inception_input.storage import backends
from inception_input.storage.stored_file import StoredFile

_CONTAINER_SUFFIX = re.compile(r"\.(tfrec\w*|tar|parquet|array_record)\b")


class FoundImage(NamedTuple):
    """An image, or something that should have been one."""

    name: str  # For the results.
    where: str  # For a message.
    read: Callable[[], bytes]  # Gives the encoded image. It raises InputError, which says where.


class ImageFinder:
    """Finds images without needing their labels. Nothing that is wrong with a path ends the search.

    Args:
        config: The run's settings.
        image_key: The feature with the image, if the user has named it.
    """

    def __init__(self, config: Config, image_key: str | None) -> None:
        self._config, self._image_key = config, image_key
        self._watched = make_watcher(config).run
        self._entries = functools.lru_cache(16)(self._list)

    def in_paths(self, paths: Sequence[str]) -> Iterator[FoundImage]:
        """The images of files, containers and whole trees of folders, in the order given."""
        # Neighbouring shards are opened together, so their folder is examined only once.
        files = itertools.chain.from_iterable(map(self._classify_path, paths))
        for key, group in itertools.groupby(files, _container_key):
            if key is None:
                yield from (found for found in group if isinstance(found, FoundImage))
            else:
                yield from self._in_shards([s.path for s in group if isinstance(s, _Shard)])

    def in_subset(self, data_dir: str, subset: str) -> Iterator[FoundImage]:
        """The images of one subset, as evaluation would find it with the run's settings."""
        config = dataclasses.replace(self._config, data_dir=data_dir)
        try:
            dataset = open_dataset(config, subset)
        except InputError as error:
            yield _failure(data_dir, error)
        else:
            yield from _in_dataset(dataset, ())

    def _classify_path(self, given: str) -> Iterator["FoundImage | _Shard"]:
        try:
            path = backends.normalise(given)
            if not self._is_folder(path):
                yield self._classify(given, path) or self._image_file(given, path)
                return
            is_empty = True
            for folder, listing in self._watched(functools.partial(list_tree, path)).items():
                for name in listing.file_names():
                    inner = posixpath.join(folder, name)
                    found = self._classify(backends.join(given, inner), backends.join(path, inner))
                    if found and not UNFINISHED_SUFFIX.search(name):
                        is_empty = False
                        yield found
            if is_empty:
                raise DataError(f"{given}: there are no images or shards there. Check the path.")
        except InputError as error:
            yield _failure(given, error)

    def _classify(self, name: str, path: str) -> "FoundImage | _Shard | None":
        """None for a file that holds no images, such as a table of labels."""
        if has_image_suffix(path):
            return self._image_file(name, path)
        try:
            start = self._watched(functools.partial(self._open(name, path).read, 0, SNIFFED_BYTES))
        except InputError as error:
            return _failure(name, error)
        if looks_like_image(start):
            return self._image_file(name, path)
        base = posixpath.basename(path)
        if kind := kind_by_start(start) or (NUMBERED.fullmatch(base) and "tfrecord"):
            return _Shard(path, kind)
        # A damaged one is opened alone, which will tell what is wrong with it.
        return _Shard(path, path) if _CONTAINER_SUFFIX.search(base) and b"\0" in start else None

    def _image_file(self, name: str, path: str) -> FoundImage:
        def read() -> bytes:
            if (file := self._open(name, path)).size > self._config.max_record_bytes:
                raise DataError(f"{name}: the file is longer than max_record_bytes.")
            return self._watched(functools.partial(file.read, 0, file.size))

        return FoundImage(name, name, read)

    def _in_shards(self, paths: list[str]) -> Iterator[FoundImage]:
        # Brackets take the special meaning from a pattern's characters.
        names = [re.sub("[{ ]", r"[\g<0>]", glob.escape(posixpath.basename(p))) for p in paths]
        config = dataclasses.replace(
            self._config,
            data_dir=posixpath.dirname(paths[0]),
            file_pattern=tuple(names),
            image_key=self._image_key,
            label_key=None,
            unlabelled=True,
            features="filename",
        )
        try:
            dataset = find_shards(config, "train")
        except InputError as error:
            if len(paths) == 1:
                yield _failure(paths[0], DataError(f"{paths[0]} cannot be opened: {error}"))
            for path in paths if len(paths) > 1 else ():
                yield from self._in_shards([path])
        else:
            yield from _in_dataset(dataset, [key] if (key := self._config.image_key) else ())

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(path) if backends.is_local(path) else bool(self._entries(path))

    def _open(self, name: str, path: str) -> StoredFile:
        if backends.is_local(path):
            size = os.path.getsize(path) if os.path.isfile(path) else None
        else:
            folder, base = posixpath.split(path)
            size = getattr(self._entries(folder).get(base), "size", None)
        if size is None:
            raise DataError(f"{name}: there is no such file or folder. Check the path.")
        return StoredFile(path, name, size)

    def _list(self, folder: str) -> dict[str, backends.Entry]:
        return self._watched(lambda reads: reads(folder, lambda: backends.list_folder(folder)))


class _Shard(NamedTuple):
    path: str
    kind: str


def _container_key(found: FoundImage | _Shard) -> tuple[str, str] | None:
    return (posixpath.dirname(found.path), found.kind) if isinstance(found, _Shard) else None


def _failure(name: str, error: InputError) -> FoundImage:
    def fail() -> bytes:
        raise error

    return FoundImage(name, name, fail)


def _in_dataset(dataset: Dataset, image_keys: Iterable[str]) -> Iterator[FoundImage]:
    shards, keys = dataset.shards, (*image_keys, *dataset.parser.image_keys)
    parser = dataclasses.replace(dataset.parser, image_keys=keys, label_keys=())

    def read(record: Record, where: str) -> bytes:
        try:
            return parser.parse(record).image
        except BadRecord as error:
            raise DataError(f"{where}: {error}.") from None

    for number, file in enumerate(shards.files):
        try:
            for record in shards.records(number):
                stored = text_feature(record.payload)
                where = shards.locate(record.id, record.start, stored)
                name = stored or f"{file.name}:{split_id(record.id)[1]}"
                name = where if dataset.kind == "folder" else name
                yield FoundImage(name, where, functools.partial(read, record, where))
        except InputError as error:
            yield _failure(file.path, error)
