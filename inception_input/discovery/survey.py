"""Decides what a data folder holds, and opens its subsets."""

import dataclasses
import functools
import itertools
import os
import posixpath
import re
from collections import defaultdict

from inception_input import _native
from inception_input.config import Config
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.parquet_table import has_images
from inception_input.containers.shards import Shards
from inception_input.containers.signatures import SNIFFED_BYTES, why_no_shard
from inception_input.discovery import holding_out, kinds
from inception_input.discovery.filters import with_filters
from inception_input.discovery.folder_finder import FolderFinder
from inception_input.discovery.image_folders import count_images
from inception_input.discovery.names import has_foreign_image_suffix
from inception_input.discovery.opening import estimate_records, first_records, open_shards
from inception_input.discovery.patterns import match_files
from inception_input.discovery.shard_finder import ShardFinder, note_strays
from inception_input.discovery.shard_sets import NUMBERED, group_alike
from inception_input.discovery.site import Sharding, Site
from inception_input.discovery.source import FOLDER, Source, Trained
from inception_input.discovery.splits import VALIDATION, is_validation, split_of, subset_key
from inception_input.discovery.targets import with_targets
from inception_input.discovery.tree import split
from inception_input.errors import ConfigError, InputError, NoShardsError, some_of
from inception_input.storage import backends


def open_source(config: Config, subset: str, all_features: bool = False) -> Source:
    """Finds a subset in any container, with its classes and any held-out share.

    `all_features` has every column read, and not only those that the setting `features` names.

    Raises:
        NoShardsError: if there is no such subset.
        ConfigError: if the data is ambiguous or incomplete.
    """
    survey = Survey(config, all_features)
    source = survey.open(subset)
    survey.site.account.warn()
    return source


class Survey:
    """One look at a data folder. `training` is the survey of another whose classes it follows."""

    def __init__(
        self,
        config: Config,
        all_features: bool = False,
        sharding: Sharding | None = None,
        training: "Survey | None" = None,
    ) -> None:
        self.site, self._training = Site(config, all_features, sharding), training
        self._plain = functools.cache(lambda subset: self.finder.open(subset))
        self._whole = functools.cache(self._open_whole)
        self._trained = functools.cache(self._find_trained)
        self._shards: dict[str, list[str]] | None = None

    @functools.cached_property
    def finder(self) -> FolderFinder | ShardFinder:
        """Raises NoShardsError if there are neither images nor shards."""
        if (kind := self._choose_kind()) == FOLDER:
            return FolderFinder(self.site, self._trained)
        return ShardFinder(self.site, kind, lambda: self._scout().get(kind, []), self._trained)

    def open(self, subset: str) -> Source:
        """As `open_source`, without warning of stray files."""
        divided = self._divided(subset)
        source = self._whole(divided or subset)
        if divided:
            source = holding_out.divide(source, self.site.config, subset != divided)

        def reopen(features: list[str]) -> Shards:
            config = dataclasses.replace(self.site.wanted, features=tuple(features) or None)
            return Survey(config)._whole(divided or subset).shards

        return with_filters(self.site, source, subset, reopen)

    def names(self, subset: str) -> list[str]:
        """The files that `open` reads, from the root of the data."""
        names = self.finder.names(self._divided(subset) or subset)
        shards = self.open(subset).shards
        if self.finder.kind == FOLDER and isinstance(shards, ChosenShards):
            return list(itertools.compress(names, shards.flags()))
        return names

    def has(self, subset: str) -> bool:
        try:
            return bool(
                self._plain(subset) if self.finder.kind == FOLDER else self.finder.names(subset)
            )
        except NoShardsError:
            return False

    def _divided(self, subset: str) -> str | None:
        """The subset of which validation_fraction makes this one a part."""
        site, config = self.site, self.site.config
        whole = site.training if is_validation(config.subset) else config.subset
        if not config.validation_fraction or subset_key(subset) not in (
            subset_key(whole),
            VALIDATION,
        ):
            return None
        if self.has(VALIDATION):
            site.account.note(
                f"validation_fraction is not needed: {site.tree.root} has that subset"
            )
            return None
        return whole if is_validation(subset) else subset

    def _open_whole(self, subset: str) -> Source:
        source, exif = (
            with_targets(self.site, self._plain(subset), self._first),
            self.site.config.exif,
        )
        return (
            source if exif == "auto" else dataclasses.replace(source, turns_photos=exif == "apply")
        )

    def _first(self) -> Source | None:
        """The training subset, whose targets tell the width and the classes of all others."""
        survey = self._training or self
        try:
            return survey._plain(survey.site.training)
        except NoShardsError:
            return None

    def _find_trained(self) -> Trained | None:
        survey = self._training or (self if self.site.training != VALIDATION else None)
        try:
            return survey.finder.training() if survey else None
        except NoShardsError:
            return None

    def _choose_kind(self) -> str:
        """The user's patterns settle it. Otherwise the kind with the most examples counts."""
        site = self.site
        if site.table:
            return FOLDER
        patterns = site.patterns("*") or ([] if site.tree.root else site.patterns(VALIDATION))
        if not patterns and not site.tree.root:
            raise ConfigError("data_dir is not set. Give the folder of the data with --data_dir.")
        matched = [name for names in match_files(site.tree, patterns).values() for name in names]
        shards = self._by_kind(site.classify(matched)) if patterns else self._scout()
        if site.sharding and self._are_archives(shards):
            site.open_archives()
            self._shards = None
            shards = {k: names for k, names in self._scout().items() if k != kinds.WEBDATASET}
            patterns = site.patterns("*")
        if patterns and (shards or not self._has_images()):
            self._refuse_unread([] if shards else matched)
            return next(iter(shards), kinds.TFRECORD)
        if patterns:
            return FOLDER
        scan = site.scan(site.base)
        sizes: dict[str, float] = (
            {FOLDER: count_images(scan.images.values())} if scan.images else {}
        )
        has_rivals = len(sizes) + len(shards) > 1
        sizes = {
            k: self._weigh(k, names) if has_rivals else 1 for k, names in shards.items()
        } | sizes
        if not sizes:
            self._refuse_nothing(scan.others)
        kind = max(sizes, key=sizes.__getitem__)
        self._leave_out_others(kind, shards)
        return kind

    def _leave_out_others(self, kind: str, shards: dict[str, list[str]]) -> None:
        site, scan = self.site, self.site.scan(self.site.base)
        found = site.classify(scan.others)
        note_strays(site, {n: each for n, each in found.items() if each == kinds.UNFINISHED})
        note_strays(
            site, {n: each for each, names in shards.items() if each != kind for n in names}
        )
        if kind != FOLDER:
            images = (
                posixpath.join(f, n) for f, files in scan.images.items() for n in split(files)
            )
            site.account.leave_out(images, "it is a loose image beside shards")
            tables = (n for n in scan.others if re.search(r"(?<!rejected)\.([ct]sv|jsonl)$", n))
            site.account.leave_out(tables, "shards hold their own labels")

    def _has_images(self) -> bool:
        site = self.site
        return bool(site.tree.root and not site.is_one_file and site.scan(site.base).images)

    def _scout(self) -> dict[str, list[str]]:
        site = self.site
        if self._shards is None:
            found = site.classify(site.scan(site.base).others) if site.tree.root else {}
            # A TFRecord file whose start is damaged is still a shard, and is then reported.
            if not {*found.values()} & {kinds.WEBDATASET, kinds.PARQUET, kinds.ARRAY_RECORD}:
                unknown = (name for name, kind in found.items() if kind == kinds.UNKNOWN)
                named = (n for n in unknown if re.fullmatch(r"(train|validation|test)-[^/.]*", n))
                found |= dict.fromkeys(named, kinds.TFRECORD)
            self._shards = self._by_kind(found)
        return self._shards

    def _by_kind(self, found: dict[str, str]) -> dict[str, list[str]]:
        """Parquet files without images are tables, unless there is nothing else."""
        names = defaultdict(list)
        for name, kind in found.items():
            names[kind].append(name)
        shards = {kind: names[kind] for kind in kinds.CONTAINERS if kind in names}
        if tables := shards.get(kinds.PARQUET):
            stems = {name.rpartition(".")[0] for name in names[kinds.WEBDATASET]}
            sets = group_alike(name for name in tables if name.rpartition(".")[0] not in stems)
            is_alone = len(shards) == 1 and (self.site.patterns("*") or not self._has_images())
            if not (is_alone and len(sets) == 1):
                data = [
                    name
                    for each in sets
                    if self._holds_images(each.names[0])
                    for name in each.names
                ]
                shards[kinds.PARQUET] = data or (tables if is_alone else [])
        return {kind: some for kind, some in shards.items() if some}

    def _holds_images(self, name: str) -> bool:
        file = self.site.tree.stored_files([name]).get(name)
        try:
            return file is None or self.site.watcher.run(functools.partial(has_images, file))
        except ConfigError:  # pyarrow is missing, which matters only if there is no other data.
            return False

    def _weigh(self, kind: str, names: list[str]) -> float:
        """Shards in a subfolder may be made of the images, and those come from a bare tar."""
        try:
            source = open_shards(
                self.site.with_settings(unlabelled=True, features=None), kind, names
            )
            is_bare = kind == kinds.WEBDATASET and not _is_annotated(source)
            listed = source.manifest.subsets.values() if source.manifest else ()
            count = sum(sum(shards.values()) for shards in listed) or estimate_records(source)
        except InputError:
            return len(names)
        folders = posixpath.dirname(min(names, key=len)).split("/")
        is_near = all(name in ("", "data", "default") or split_of(name) for name in folders)
        near_weight = 2 if NUMBERED.search(names[0]) else 1.1
        return count * (0.5 if is_bare else near_weight if is_near else 0.9)

    def _are_archives(self, shards: dict[str, list[str]]) -> bool:
        """Whether make_shards takes tars for folders. Those may have captions, but no labels."""
        site, config, tars = self.site, self.site.config, shards.get(kinds.WEBDATASET)
        if not backends.is_local(site.tree.root) or config.label_key or config.image_key:
            return False
        if not tars:
            return site.is_one_file and not shards and os.path.isfile(config.data_dir or "")
        tables = config.train_labels_file or config.validation_labels_file
        if tables or (site.sharding and site.sharding.box_files):
            return True
        source = open_shards(site.with_settings(unlabelled=False), kinds.WEBDATASET, tars[:1])
        if site.wanted.other_targets:
            return False
        if config.unlabelled:
            return not _is_annotated(source)
        return not any(map(source.parser.stored_label, first_records(source, 8)))

    def _refuse_unread(self, names: list[str]) -> None:
        tree, found = self.site.tree, self.site.classify(names)
        for name in [name for name, kind in found.items() if kind == kinds.UNREAD][:1]:
            why = why_no_shard(tree.read(name, SNIFFED_BYTES))
            raise ConfigError(f"{tree.path(name)}: {why}, or give it to make_shards.")

    def _refuse_nothing(self, others: list[str]) -> None:
        root = self.site.tree.root
        self.site.require_listed("")
        self._refuse_unread(others)
        if foreign := list(filter(has_foreign_image_suffix, others)):
            raise ConfigError(
                f"{root} holds only images of a kind that is not read: {some_of(foreign, 3)}. "
                "Convert them to JPEG or PNG."
            )
        if others:
            problem = f"{root} holds no images or shards, only {some_of(others)}"
        else:
            problem = f"{root} does not exist, or holds no images or shards"
            problem += ". A pattern belongs in file_pattern" * bool(re.search(r"[*?\[]", root))
        raise NoShardsError(
            f"{problem}. Give a folder with shards, or with one folder for each class."
        )


def _is_annotated(source: Source) -> bool:
    fields = (_native.feature_names(record) for record in first_records(source, 4))
    return any(not {b"cls", b"json", b"txt"}.isdisjoint(each) for each in fields)
