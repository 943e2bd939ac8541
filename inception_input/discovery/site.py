"""The place where data is looked for: its settings, its files, and the account of them."""

import copy
import dataclasses
import functools
import itertools
import os
import posixpath
from collections.abc import Callable, Collection
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from inception_input.config import Config
from inception_input.containers.shards import ReadOptions
from inception_input.discovery import archives, kinds
from inception_input.discovery.account import Account
from inception_input.discovery.listed_images import is_table, list_images
from inception_input.discovery.map_pairing import without_maps
from inception_input.discovery.patterns import BRACES, escape, given_patterns, refuse_command
from inception_input.discovery.shard_sets import NUMBERED
from inception_input.discovery.splits import TRAIN, VALIDATION, split_of, subset_key
from inception_input.discovery.tree import UNLISTED, Tree, divide_images, split
from inception_input.errors import ConfigError, DataError
from inception_input.machine import usable_memory
from inception_input.storage import backends
from inception_input.storage.reads import Watcher
from inception_input.storage.shard_cache import ShardCache
from inception_input.storage.stalls import RetryPolicy

KAGGLE = ("ILSVRC", "Data", "CLS-LOC")  # Where Kaggle's edition of ImageNet has its images.
OUTPUT, MAPS = "it is the output", "it is the folder of label maps"
_MANY_FOLDERS = 100
_MOST_BUFFER_BYTES = 4 * 10**9


class Sharding(NamedTuple):
    """How make_shards differs from a run."""

    unnamed: str  # The subset of data that is named for none.
    output: str
    box_files: Collection[str]
    scratch: Callable[[], Path]  # Gives an empty folder for the plain copy of an archive.


class Scan(NamedTuple):
    """The files at and below a folder, by their names from the root."""

    images: dict[str, str]  # Joined by slashes, for each folder in torchvision's order.
    others: list[str]


class Site:
    """It is not thread-safe.

    Attributes:
        wanted: the settings as they were given.
        config: the same, but other targets than a class are features of unlabelled data.
        table: the label table that was given as data_dir, if one was.
        listed: the images that it lists, in its order, unless they have to be searched for.
        base: the folder in which the data starts.
        kinds: what the files that were scanned hold, unless they are named as images are.
        tables_as_lists: labels_file, if it has turned out to label the images one by one.
        is_old: whether the rules of releases before 0.3.0 apply, which keep a stored run's order.
    """

    def __init__(
        self, config: Config, all_features: bool = False, sharding: Sharding | None = None
    ) -> None:
        self.wanted, self.target_keys = config, tuple[str, ...]()
        if config.label_type != "class":
            self.target_keys = split_names(config.label_key or config.label_column)
            all_features = all_features or not self.target_keys
        if config.other_targets:
            maps = [config.label_maps] if config.label_maps else []
            features = (*split_names(config.features), *self.target_keys, *maps)
            config = dataclasses.replace(without_labels(config), features=features or None)
        self.sharding, self.watcher = sharding, make_watcher(config)
        self.options = read_options(config, all_features)
        self.is_old = config.defaults_version == 1
        self.unnamed = sharding.unnamed if sharding else TRAIN
        self.kinds: dict[str, str | None] = {}
        self._scans: dict[str, Scan] = {}
        self._patterns: dict[str, list[str]] = {}
        self.tables_as_lists: set[str] = set()
        self.config, self._only_file = config, ""
        self.table, self.listed = "", dict[str, int]()
        self._enter(refuse_command(config.data_dir or ""))

    @property
    def training(self) -> str:
        """The subset whose classes the others follow."""
        subset = self.config.subset
        is_own = split_of(subset) in (TRAIN, None) and subset_key(subset) != TRAIN
        return subset if is_own else self.unnamed

    @property
    def is_one_file(self) -> bool:
        """Whether data_dir names a file, or several by braces."""
        return bool(self._only_file)

    def is_training(self, subset: str) -> bool:
        return subset != VALIDATION and (subset == self.training or subset_key(subset) == TRAIN)

    def shown_path(self, name: str) -> str:
        """From data_dir as the user gave it, even if that is an archive of which we read a copy."""
        return backends.join(self.config.data_dir or "", name)

    def with_settings(self, **changes: Any) -> "Site":
        """The same files, for a look that leaves no trace in the account."""
        other = copy.copy(self)
        other.config, other.account = dataclasses.replace(self.config, **changes), Account("")
        other.options = read_options(other.config)
        return other

    def patterns(self, subset: str) -> list[str]:
        """Those that the user has given for a subset. One file stands for the training subset."""
        if subset not in self._patterns:
            only = {"file_pattern": (self._only_file,)} if self._only_file else dict[str, Any]()
            self._patterns[subset] = given_patterns(
                dataclasses.replace(self.config, **only), subset
            )
        return self._patterns[subset]

    def require_listed(self, folder: str, apart: tuple[str, ...] = ()) -> None:
        """Refuses a folder of images below which something could not be listed, `apart` aside."""
        for name, reason in self.tree.passed_over.items():
            is_below = name.startswith(posixpath.join(folder, "")) and not name.startswith(apart)
            if reason == UNLISTED and is_below:
                raise DataError(
                    f"{self.tree.path(name)} may hold images, but {reason}. Mend its permissions, "
                    "or choose the other folders with file_pattern."
                )

    def locate(self, given: str | None) -> str | None:
        """The path of a table or a list. A relative one may start from the data folder too."""
        if not given or not backends.is_local(given) or os.path.exists(given):
            return given and backends.normalise(given)
        is_beside = self.tree.root and self.tree.stored_files([given])
        return self.tree.path(given) if is_beside else given

    def open_archives(self) -> None:
        """From now on, tars of loose files count as folders."""
        assert self.sharding
        path = backends.normalise(self.config.data_dir or "")
        self._use_root(path)
        if archives.is_compressed_archive(path):
            self.tree.root = str(archives.repack(Path(path), self.sharding.scratch()))
        self._only_file, self._scans, self._patterns = "", {}, {}
        self.__dict__.pop("_given_maps", None)
        self.__dict__.pop("base", None)
        archives.open_tars(self.tree)

    def classify(self, names: Collection[str]) -> dict[str, str]:
        """The kind of each of these files that may hold data."""
        new = [name for name in names if name not in self.kinds]
        self.kinds |= dict.fromkeys(new) | kinds.classify(self.tree, new)
        return {name: kind for name in names if (kind := self.kinds[name])}

    def scan(self, start: str) -> Scan:
        """Images are told by their extension or, failing that, by their content."""
        if start not in self._scans and self.listed:
            inside = sorted(posixpath.split(n) for n in self.listed if n.startswith(start))
            groups = itertools.groupby(inside, itemgetter(0))
            images = {folder: "/".join(name for _, name in names) for folder, names in groups}
            self._scans[start] = Scan(images, [])
        elif start not in self._scans:
            found = Scan({}, [])
            walked = self.tree.walk(start, self._passes_over, lenient=True)
            for folder, listing in walked.items():
                found.images[folder], others = divide_images(listing)
                if self.wanted.label_maps and self._holds_maps_too():
                    found.images[folder] = "/".join(without_maps(split(found.images[folder])))
                found.others.extend(posixpath.join(folder, name) for name in others)
            others = [name for name in found.others if not self._is_own(name)]
            sniffed = self._unnamed_images(others, found.images)
            for folder, names in itertools.groupby(
                sorted(map(posixpath.split, sniffed)), itemgetter(0)
            ):
                added = (filename for _, filename in names)
                found.images[folder] = "/".join(sorted([*split(found.images[folder]), *added]))
            images = {folder: files for folder, files in found.images.items() if files}
            self._scans[start] = Scan(images, [name for name in others if name not in sniffed])
        return self._scans[start]

    def _unnamed_images(self, names: list[str], images: dict[str, str]) -> set[str]:
        found = self.classify(names)
        if self.is_old:
            # Those releases sharded every file in a class folder, and read none of these in place.
            in_classes = (n for n in names if images[posixpath.dirname(n)] and "/" in n)
            return set(in_classes if self.sharding and not self.config.train_labels_file else ())
        named = functools.cache(lambda folder: set(split(images[folder])))
        return {
            name
            for name, kind in found.items()
            for folder, filename in [posixpath.split(name)]
            # A file such as 1.jpg.bak or 1.jpg~ is a copy.
            if kind == kinds.IMAGE
            and named(folder).isdisjoint([filename[:-1], filename.rpartition(".")[0]])
        }

    @functools.cached_property
    def map_folders(self) -> list[str]:
        """The paths of what `label_maps` names: a folder, or each of that name in the data."""
        if self._given_maps or not self.wanted.label_maps:
            return [self._given_maps] if self._given_maps else []
        self.scan(self.base)
        passed = self.tree.passed_over.items()
        return sorted(self.tree.path(f) for f, why in passed if why == MAPS)

    @functools.cached_property
    def _given_maps(self) -> str:
        if not (given := self.wanted.label_maps):
            return ""
        if not backends.is_local(given):
            return backends.normalise(given)
        listing = self.tree.listing(posixpath.normpath(given))
        is_in_data = self.tree.root and (listing.files or listing.folders)
        paths = [given] * os.path.isdir(os.path.expanduser(given))
        paths = list(map(backends.normalise, paths + [self.tree.path(given)] * bool(is_in_data)))
        if len(set(map(os.path.realpath, paths))) > 1:
            raise ConfigError(f"label_maps could be {' or '.join(paths)}. Give the whole path.")
        return paths[0] if paths else ""

    def _holds_maps_too(self) -> bool:
        return bool(self._given_maps) and f"{self.tree.root}/".startswith(f"{self._given_maps}/")

    def tree_of(self, path: str) -> tuple[Tree, str]:
        """A tree that holds this folder, and the folder's name in it."""
        if f"{path}/".startswith(f"{self.tree.root}/"):
            return self.tree, path[len(self.tree.root) + 1 :]
        return Tree(path, self.watcher, self.config.cache_dir), ""

    def _is_own(self, name: str) -> bool:
        return bool(self.sharding and self.tree.path(name) in self.sharding.box_files)

    @functools.cached_property
    def _outputs(self) -> set[str]:
        """The folders that we write, which may lie among the data."""
        config = self.config
        paths = [config.train_dir, config.cache_dir, config.decoded_cache_dir]
        paths += [self.sharding.output] if self.sharding else []
        # A run that went before may have had its own folder beside this one's.
        paths += ["runs"] * config.train_dir.startswith("runs/") * os.path.isdir(config.train_dir)
        return {backends.normalise(path) for path in paths if path}

    def _passes_over(self, folder: str) -> str:
        if self.tree.path(folder) in self._outputs:
            return OUTPUT
        is_named = not self._given_maps and posixpath.basename(folder) == self.wanted.label_maps
        if is_named or self.tree.path(folder) == self._given_maps:
            return MAPS
        # Beside numbered shards there may lie the million images that they were made of.
        above = folder.split("/")[:-1]
        is_large = self.tree.listing("/".join(above)).folders.count("/") >= _MANY_FOLDERS
        is_beside = is_large and any(
            self._has_shards("/".join(above[:n])) for n in range(len(above))
        )
        return "it lies beside numbered shards" if is_beside else ""

    def _has_shards(self, folder: str) -> bool:
        files = self.tree.listing(folder).files
        return "-of-" in files and any(
            NUMBERED.search(name) and kinds.kind_by_name(name) for name in split(files)[:1000]
        )

    def _enter(self, path: str) -> None:
        root = path and backends.normalise(path)
        folder, name = posixpath.split(root)
        self._use_root(folder)
        if is_table(self.tree, name):
            return self._enter_table(root)
        braces = BRACES.search(root) if not os.path.exists(root) else None
        if braces:
            folder = root[: braces.start()].rpartition("/")[0]
            root, self._only_file = folder, root[len(folder) + 1 :]
        elif os.path.isfile(root) or (root and self._is_remote_shard(root)):
            root, name = posixpath.split(root)
            self._only_file = escape(name)
        return self._use_root(root)

    def _enter_table(self, path: str) -> None:
        config, self.table = self.config, path
        if config.train_labels_file:
            raise ConfigError(
                f"data_dir is the label table {path}, so leave out train_labels_file."
            )
        setting = "validation" if self.unnamed == VALIDATION else "train"
        changes: dict[str, Any] = {f"{setting}_labels_file": path}
        self.config = config = dataclasses.replace(config, **changes)
        tables = dict.fromkeys(filter(None, (path, self.locate(config.validation_labels_file))))
        columns = config.file_column, self.wanted.label_maps
        lists = [list_images(self.tree, table, columns) for table in tables]
        if all(lists):
            self.listed = {name: n for n, name in enumerate(itertools.chain(*lists))}

    def _is_remote_shard(self, path: str) -> bool:
        if backends.is_local(path) or not kinds.kind_by_name(path):
            return False
        entry = self.watcher.run(lambda reads: reads(path, lambda: backends.describe(path)))
        return entry is not None and not entry.is_folder

    def _use_root(self, root: str) -> None:
        self.tree, self.account = Tree(root, self.watcher, self.config.cache_dir), Account(root)

    @functools.cached_property
    def base(self) -> str:
        for start in range(0 if self.table else len(KAGGLE)):
            path = KAGGLE[start:]
            listings = (self.tree.listing("/".join(path[:n])) for n in range(len(path)))
            if all(name in split(seen.folders) for name, seen in zip(path, listings, strict=True)):
                return "/".join(path)
        return ""


def without_labels(config: Config) -> Config:
    """The settings that read the same images, and no class or other target."""
    return dataclasses.replace(
        config,
        unlabelled=True,
        label_type="class",
        label_key=None,
        label_column=None,
        label_maps=None,
        labels_file=None,
    )


def make_watcher(config: Config) -> Watcher:
    """It retries reads, and ends those that stall, as the settings say."""
    policy = RetryPolicy(config.read_retries, config.stall_warning_s, config.stall_timeout_s)
    budget = config.disk_cache_bytes
    return Watcher(policy, ShardCache(config.cache_dir, budget) if budget else None)


def buffer_bytes(config: Config) -> int:
    """The setting `max_buffer_bytes`, or its default on this machine."""
    return config.max_buffer_bytes or min(_MOST_BUFFER_BYTES, usable_memory() // 4)


def split_names(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """The names in a setting that lists some, each once."""
    names = given.split(",") if isinstance(given, str) else given or ()
    return tuple(dict.fromkeys(name.strip() for name in names))


def read_options(config: Config, all_features: bool = False) -> ReadOptions:
    """`all_features` has every column read, and not only those that `features` names."""
    given = {name: getattr(config, name) for name in ReadOptions._fields}
    features = None if all_features else split_names(config.features)
    return ReadOptions(**given)._replace(max_buffer_bytes=buffer_bytes(config), features=features)
