"""Opens shards as their container has it, with what the files beside them say."""

import dataclasses
import functools
import itertools
import posixpath
import re

from inception_input._native import Record
from inception_input.containers import manifest, parquet, webdataset
from inception_input.containers.array_record import ArrayRecordShards
from inception_input.containers.example import FILENAME_KEYS
from inception_input.containers.framed import record_table
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import two_class_maps
from inception_input.containers.signatures import SNIFFED_BYTES, why_no_shard
from inception_input.containers.tfrecord import TFRecordShards
from inception_input.discovery import kinds
from inception_input.discovery.counts import SideCounts
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source, numbered
from inception_input.errors import ConfigError, DataError
from inception_input.files.text import MOST_TEXT_BYTES, decode_text
from inception_input.storage.stored_file import StoredFile

_POINTER_BYTES = range(1, 200)
_FIRST_RECORDS = 32


def open_shards(site: Site, kind: str, names: list[str]) -> Source:
    """Their classes are only those that are stored. Raises ConfigError and DataError."""
    stored = site.tree.stored_files(names)
    _require_content(site, names, stored)
    source = _open(site, kind, names, [stored[name] for name in names])
    config, parser = site.config, source.parser
    label_keys = (config.label_key,) if config.label_key else parser.label_keys
    image_keys = (config.image_key,) if config.image_key else parser.image_keys
    label_keys = () if config.unlabelled else label_keys
    parser = dataclasses.replace(parser, image_keys=image_keys, label_keys=label_keys)
    return dataclasses.replace(source, parser=parser)


def first_records(source: Source, most: int = _FIRST_RECORDS) -> list[Record]:
    """A few from the first shard that is not empty."""
    first = next((n for n, file in enumerate(source.shards.files) if file.size), None)
    return [] if first is None else list(itertools.islice(source.shards.records(first), most))


def estimate_records(source: Source) -> float:
    """About how many all the shards hold, going by the first few."""
    some, files = first_records(source), source.shards.files
    if len(some) < _FIRST_RECORDS:
        return len(some) * len(files)
    read = sum(max(record.stop - record.start, len(record.payload)) for record in some)
    return len(some) * max(len(files), sum(file.size for file in files) / max(1, read))


def _require_content(site: Site, names: list[str], stored: dict[str, StoredFile]) -> None:
    if gone := [name for name in names if name not in stored]:
        raise DataError(
            f"{site.tree.path(gone[0])} is a broken link, or has gone. Restore it, or leave it out "
            "with file_pattern."
        )
    for name in [name for name in names if stored[name].size in _POINTER_BYTES][:1]:
        if why := why_no_shard(site.tree.read(name, SNIFFED_BYTES)):
            raise DataError(f"{stored[name].path}: {why}.", shard=stored[name].path)


def _open(site: Site, kind: str, names: list[str], files: list[StoredFile]) -> Source:
    arguments = (files, site.watcher, site.options)
    # A stored run of an earlier release goes on with the counts that a scan gave it.
    sides = SideCounts(site, {} if site.is_old else dict(zip(names, files, strict=True)))
    if kind == kinds.WEBDATASET:
        parser = Parser(webdataset.IMAGE_KEYS, webdataset.LABEL_KEYS)
        (tars := webdataset.WebDatasetShards(*arguments)).promises = sides
        return Source(kind, tars, parser, turns_photos=True)
    if kind == kinds.PARQUET:
        open_files = functools.partial(parquet.ParquetShards, *arguments, counted=sides.indexed)
        shards = site.watcher.run(open_files)
        image, label, others, classes, _ = shards.columns
        partition = re.search(r"(?<![^/])[^/=]+=[^/]*(?=/)", names[0])
        if partition and not label and not site.config.unlabelled:
            raise ConfigError(
                f"{files[0].path} has no label column, and its partition {partition[0]} is not "
                "read as one. Write the files again without partitions, or set unlabelled."
            )
        parser = Parser((image,), (label or "label",), allows_unlabelled=True)
        spare = tuple(name for name in others if name not in (image, label, *FILENAME_KEYS))
        return Source(kind, shards, parser, numbered(classes), turns_photos=True, columns=spare)
    if kind == kinds.ARRAY_RECORD:
        records = site.watcher.run(functools.partial(ArrayRecordShards, *arguments))
        return Source(kind, records, Parser(allows_unlabelled=True), _tfds_classes(site, names[0]))
    return _open_tfrecords(site, names, files, sides)


def _open_tfrecords(
    site: Site, names: list[str], files: list[StoredFile], sides: SideCounts
) -> Source:
    firsts = {posixpath.dirname(name): name for name in reversed(names)}
    manifests = {folder: found for folder, n in firsts.items() if (found := _manifest(site, n))}
    seen: dict[int, tuple[str, str]] = {}
    for folder, found in manifests.items():
        for label, (name, _) in found.classes.items():
            other, other_folder = seen.setdefault(label, (name, folder))
            if other != name:
                first, second = map(site.tree.path, (other_folder, folder))
                raise two_class_maps(first, second, f"the label {label} is {other!r} and {name!r}")
    filenames = set(map(posixpath.basename, names))
    own = manifests.get(posixpath.dirname(names[0]))
    subsets = (
        [shards for shards in own.subsets.values() if filenames & shards.keys()] if own else []
    )
    counts = {name: count for shards in subsets for name, count in shards.items()}
    tables = [
        t for name in firsts.values() if (t := site.tree.beside(name, record_table.FILE_NAME))
    ]
    site.account.use(tables)
    stored = list(site.tree.stored_files(tables).values())
    listed = counts if len(firsts) == 1 else {}
    shards = TFRecordShards(files, site.watcher, site.options, stored, listed)
    shards.promises = sides
    if own and filenames <= counts.keys() and site.config.label_key in (None, Parser.label_keys[0]):
        return Source(kinds.TFRECORD, shards, Parser(), own.classes, manifest=own)
    classes = _tfds_classes(site, names[0])
    return Source(kinds.TFRECORD, shards, Parser(), classes, classes_are_complete=False)


def _manifest(site: Site, shard: str) -> manifest.Manifest | None:
    name = site.tree.beside(shard, manifest.FILE_NAME)
    data = site.tree.read(name, MOST_TEXT_BYTES) if name else b""
    found = manifest.decode_manifest(data, site.tree.path(name or ""))
    site.account.use([name] if found else [])
    return found


def stored_classes(site: Site, source: Source, key: str) -> list[str]:
    """The names that the data lists for the ids in this feature, if it does."""
    if isinstance(source.shards, parquet.ParquetShards):
        return list(source.shards.columns.listed_names.get(key, ()))
    is_tfds = source.kind in (kinds.TFRECORD, kinds.ARRAY_RECORD)
    found = _tfds_classes(site, source.shards.files[0].name, key) if is_tfds else {}
    return [known.name for known in found.values()]


def _tfds_classes(site: Site, shard: str, key: str | None = None) -> dict[int, manifest.ClassName]:
    """TensorFlow Datasets lists the classes of each feature in a file of their own."""
    feature = (key or site.config.label_key or "label").replace("/", "-")
    if not (name := site.tree.beside(shard, f"{feature}.labels.txt")):
        return {}
    site.account.use([name])
    text = decode_text(site.tree.read(name, MOST_TEXT_BYTES), site.tree.path(name))
    return numbered(text.splitlines())
