"""The images that predict is given: in files, in folders, and in containers of every kind."""

import dataclasses
import functools
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from inception_input._native import Record
from inception_input.assembly import make_watcher, open_dataset
from inception_input.config import Config
from inception_input.config.fronts import SOURCE_SETTINGS
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord
from inception_input.discovery.kinds import CONTAINERS
from inception_input.discovery.names import has_image_suffix, is_imagenets
from inception_input.discovery.opening import open_shards
from inception_input.discovery.patterns import match_files
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source
from inception_input.discovery.splits import TRAIN
from inception_input.discovery.tree import split
from inception_input.errors import DataError, InputError
from inception_input.order.ids import split_id
from inception_input.storage import backends
from inception_input.storage.small_files import read_loose_file


class FoundImage(NamedTuple):
    """An image, or something that should have been one."""

    name: str  # For the results.
    where: str  # For a message.
    read: Callable[[], bytes]  # Gives the encoded image. It raises InputError, which says where.
    turns: bool = True  # Whether `exif: auto` turns it upright.


class ImageFinder:
    """Finds images without needing their labels. Nothing that is wrong with a path ends the search.

    Args:
        config: The run's settings.
        image_key: The feature with the image, if the user has named it.
    """

    def __init__(self, config: Config, image_key: str | None) -> None:
        unset: dict[str, Any] = dict.fromkeys(SOURCE_SETTINGS)
        self._config = dataclasses.replace(config, **unset)
        self._image_key = image_key

    def in_paths(self, paths: Sequence[str]) -> Iterator[FoundImage]:
        """The images of files, containers and whole trees of folders, in the order given."""
        for given in paths:
            try:
                yield from self._in_path(given)
            except InputError as error:
                yield _failure(given, error)

    def in_subset(self, data_dir: str, subset: str) -> Iterator[FoundImage]:
        """The images of one subset, as evaluation would find it with the run's settings."""
        config = dataclasses.replace(self._config, data_dir=data_dir)
        try:
            dataset = open_dataset(config, subset)
        except InputError as error:
            yield _failure(data_dir, error)
        else:
            yield from _in_dataset(dataset, ())

    def _in_path(self, given: str) -> Iterator[FoundImage]:
        path = backends.normalise(given)
        if has_image_suffix(path) and not os.path.isdir(path):
            yield self._image_file(given, path)
            return
        settings = {"image_key": self._image_key, "label_key": None, "features": "filename"}
        config = dataclasses.replace(self._config, data_dir=path, unlabelled=True, **settings)  # type: ignore[arg-type]
        site = Site(dataclasses.replace(config, defaults_version=2))
        if site.is_one_file:
            names = [
                n for some in match_files(site.tree, site.patterns(TRAIN)).values() for n in some
            ]
            images = [name for name, kind in site.classify(names).items() if kind not in CONTAINERS]
            images += [name for name in names if not site.kinds[name]]
        else:
            scan = site.scan("")
            names = scan.others
            images = [
                posixpath.join(f, n) for f, files in scan.images.items() for n in split(files)
            ]
        shards = {name: kind for name, kind in site.classify(names).items() if kind in CONTAINERS}
        if not images and not shards:
            raise DataError(f"{given}: there is no image, shard or folder of them. Check the path.")
        for name in images:
            shown = given if site.is_one_file else backends.join(given, name)
            yield self._image_file(shown, site.tree.path(name))
        for name, kind in shards.items():
            try:
                source = open_shards(site, kind, [name])
            except InputError as error:
                yield _failure(site.tree.path(name), error)
            else:
                yield from _in_dataset(source, [key] if (key := self._config.image_key) else ())

    def _image_file(self, name: str, path: str) -> FoundImage:
        def read() -> bytes:
            load = functools.partial(read_loose_file, path, self._config.max_record_bytes)
            data = make_watcher(self._config).run(lambda reads: reads(path, load))
            if isinstance(data, str):
                raise DataError(f"{name}: {data}. Check the path.")
            return data

        return FoundImage(name, name, read, not is_imagenets(path))


def _failure(name: str, error: InputError) -> FoundImage:
    def fail() -> bytes:
        raise error

    return FoundImage(name, name, fail)


def _in_dataset(dataset: Source, image_keys: Iterable[str]) -> Iterator[FoundImage]:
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
                yield FoundImage(
                    name, where, functools.partial(read, record, where), dataset.turns_photos
                )
        except InputError as error:
            yield _failure(file.path, error)
