"""The counts of shards that an index gives, or the files that other tools leave beside them."""

import functools
import hashlib
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import yaml

from inception_input.containers import index
from inception_input.containers.index import Index, Promises
from inception_input.containers.indexed import read_each
from inception_input.containers.parquet_table import Table, damage_errors
from inception_input.discovery.shard_sets import NUMBERED
from inception_input.discovery.site import Site
from inception_input.discovery.tree import split
from inception_input.errors import ConfigError, log, without_secrets
from inception_input.files.cache import cache_path, keep_arrays, load_arrays
from inception_input.files.text import MOST_TEXT_BYTES, parse_json
from inception_input.storage import backends
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError, yaml.YAMLError)
_LISTS = ("sizes.json", "_info.json", "info.json", "dataset_info.json")
_ENERGON = (".nv-meta/.info.json", ".nv-meta/.info.yaml")
_MOST_OTHER_LISTS = 8  # An index of wids can have any name.
_SMALL_BYTES = 1 << 20
_TAR = re.compile(r"\.(tar(\.gz)?|tgz)$")


class SideCounts(Promises):
    """Nothing is read before it is asked for. `shards` go by their names from the root."""

    def __init__(self, site: Site, shards: Mapping[str, StoredFile]) -> None:
        self._site, self._shards = site, shards

    @functools.cached_property
    def index(self) -> Index | None:
        site, tree = self._site, self._site.tree
        given = site.locate(site.config.index_file)
        name = given or (tree.root and tree.beside("", index.FILE_NAME))
        if not name:
            return None
        if not (file := tree.stored_files([name]).get(name)):
            raise ConfigError(
                f"there is no index_file {name}. Write it with inception-input index, or leave the "
                "setting out."
            )
        site.account.use([name])
        return site.watcher.run(functools.partial(Index, file))

    @functools.cached_property
    def indexed(self) -> dict[StoredFile, int]:
        if not (found := self.index):
            return {}
        entries = ((file, found.entry(file)) for file in self._shards.values())
        return {file: entry.records for file, entry in entries if entry}

    @functools.cached_property
    def counts(self) -> dict[StoredFile, int]:
        """The index comes first, then the lists of many shards, and then each shard's own file."""
        return self.indexed | self.from_other_tools(set(self.indexed))

    def from_other_tools(self, known: set[StoredFile]) -> dict[StoredFile, int]:
        left = {name: file for name, file in self._shards.items() if file not in known}
        counts: dict[StoredFile, int] = {}
        for name in self._lists() if left else ():
            listed = {n: count for n, count in self._read_list(name).items() if n in left}
            self._site.account.use([name] if listed else [])
            counts |= {left.pop(shard): count for shard, count in listed.items()}
            if not left:
                break
        return counts | self._gather(left)

    @functools.cached_property
    def _files(self) -> set[str]:
        """All that lie beside the shards, or in the folders above them."""
        tree = self._site.tree
        return {
            posixpath.join(folder, name)
            for folder in self._folders
            for name in split(tree.listing(folder).files)
        }

    @functools.cached_property
    def _folders(self) -> list[str]:
        found = set(map(posixpath.dirname, self._shards))
        inner = [name for name in found if backends.is_local(name) and not name.startswith("/")]
        parts = (name.split("/") for name in inner)
        return sorted(found | {"/".join(p[:n]) for p in parts for n in range(len(p))}, reverse=True)

    def _lists(self) -> Iterator[str]:
        tree = self._site.tree
        for folder in self._folders:
            listing = tree.listing(folder)
            names = list(_LISTS) + list(_ENERGON) * (".nv-meta" in split(listing.hidden))
            others = (n for n in split(listing.files) if n.endswith(".json") and n not in _LISTS)
            names += [n for n in others if not n.endswith("_stats.json")][:_MOST_OTHER_LISTS]
            paths = [posixpath.join(folder, name) for name in names]
            # A web server need not list its folders.
            there = [p for p in paths if p in self._files or ".nv-meta" in p or not listing.files]
            yield from tree.stored_files(there)

    def _read_list(self, name: str) -> dict[str, int]:
        tree, filename = self._site.tree, posixpath.basename(name)
        folder = posixpath.dirname(name.replace(".nv-meta/", ""))
        is_known = filename in _LISTS or ".nv-meta" in name
        if not is_known and not re.search(rb"wids|shardlist", tree.read(name, 4096)):
            return {}
        try:
            data = tree.read(name, MOST_TEXT_BYTES)
            content = yaml.safe_load(data) if name.endswith(".yaml") else parse_json(data)
            pairs = content.items() if filename == "sizes.json" else self._entries(content, folder)
            return {posixpath.normpath(posixpath.join(folder, n)): _count(c) for n, c in pairs}
        except _MALFORMED as error:
            log.warning("ignoring the counts in %s, which costs a scan: %r", tree.path(name), error)
            return {}

    def _entries(self, content: Any, folder: str) -> Iterator[tuple[str, Any]]:
        """Each shard's name from the folder, with its count."""
        yield from content.get("shard_counts", {}).items()  # Energon
        for shard in content.get("shardlist", ()):  # wids
            name = shard["url"] if backends.is_local(shard["url"]) else shard["url"].split("/")[-1]
            file = self._shards.get(posixpath.normpath(posixpath.join(folder, name)))
            if file and shard.get("filesize", file.size) == file.size:
                yield name, shard["nsamples"]
        splits = content.get("splits", ())
        for each in splits.values() if isinstance(splits, dict) else splits:
            if "filenames" in each and "shard_lengths" in each:  # timm
                total = sum(map(_count, each["shard_lengths"]))
                if total != int(each.get("num_samples", total)):
                    raise ValueError("shard_lengths do not add up to num_samples")
                yield from zip(each["filenames"], each["shard_lengths"], strict=True)
            elif lengths := each.get("shardLengths"):  # TensorFlow Datasets
                for name in self._shards:
                    place = NUMBERED.search(filename := posixpath.basename(name))
                    is_its = f"-{each['name']}." in filename and posixpath.dirname(name) == folder
                    if place and is_its and int(place[1]) < int(place[2]) == len(lengths):
                        yield filename, lengths[int(place[1])]

    def _gather(self, shards: Mapping[str, StoredFile]) -> dict[StoredFile, int]:
        """Reads the file that each tar has of its own, and keeps the result in the cache."""
        site, owners = self._site, {}
        for name in filter(_TAR.search, shards):
            stem = _TAR.sub("", name)
            sides = (f"{name}.idx", f"{stem}.idx", f"{stem}_stats.json", f"{stem}.parquet")
            if side := next((side for side in sides if side in self._files), None):
                owners[side] = shards[name]
        if not (files := site.tree.stored_files(list(owners))):
            return {}
        cache = cache_path(site.config.cache_dir, [without_secrets(site.tree.root)], ".counts")
        stored = load_arrays(cache)
        kept = dict(stored["counts"].tolist()) if stored else {}
        keys = {file: fingerprint(file) for file in files.values()}
        if new := [file for file, key in keys.items() if key not in kept]:
            counts = site.watcher.run(functools.partial(_read_all, new, site.options.num_readers))
            kept |= {keys[file]: n for file, n in zip(new, counts, strict=True) if n}
            keep_arrays(cache, "the shards' counts", counts=np.array([*kept.items()], np.uint64))
        known = {name: kept[keys[file]] for name, file in files.items() if keys[file] in kept}
        site.account.use(known)
        return {owners[name]: count for name, count in known.items()}


def _read_all(files: list[StoredFile], threads: int, reads: Reads) -> list[int]:
    """0 stands for a file that gives no count."""
    reads = reads.uncached()
    first = next((file for file in files if file.name.endswith(".idx")), None)
    is_dali = bool(first and first.read(0, 3, reads) == b"v1.")
    readers: dict[str, Callable[[StoredFile], Any]] = {
        "idx": lambda f: f.read(0, 64, reads).split()[1] if is_dali else f.size // 8 - 1,
        "json": lambda file: parse_json(file.read(0, _SMALL_BYTES, reads))["successes"],
        "parquet": lambda file: len(read_side_table(file, ["status"], reads) or ()),
    }

    def read(file: StoredFile) -> int:
        try:
            return _count(readers[file.name.rpartition(".")[2]](file))
        except _MALFORMED:
            return 0

    return read_each(files, read, threads, "Counting")


def fingerprint(*files: StoredFile | None) -> int:
    """A number that changes with any of these files, for keys in the cache."""
    text = ascii([file and (file.name, file.size, file.stamp) for file in files])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def side_tables(site: Site, shards: Sequence[StoredFile]) -> dict[StoredFile, StoredFile]:
    """For the tars that have one, the Parquet file in which img2dataset lists their samples."""
    tars = {f"{_TAR.sub('', file.name)}.parquet": file for file in shards if _TAR.search(file.name)}
    found = site.tree.stored_files([name for name in tars if site.kinds.get(name)])
    return {tars[name]: table for name, table in found.items()}


def read_side_table(file: StoredFile, columns: list[str], reads: Reads) -> Any:
    """Those of the columns that it has, for the samples that are in the tar. None if unreadable."""
    try:
        table = Table(file, reads).open(reads)
        present = table.schema_arrow.names
        rows = table.read([name for name in {*columns, "status"} if name in present])
    except ConfigError:  # pyarrow is missing.
        return None
    except damage_errors():
        return None
    if "status" not in present:
        return rows
    return rows.filter([status == "success" for status in rows["status"].to_pylist()] or None)


def _count(value: Any) -> int:
    if isinstance(value, bool | float) or not 0 <= (count := int(value)) < 2**32:
        raise ValueError(f"{value!r} is no count")
    return count
