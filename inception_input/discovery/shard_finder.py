"""Finds the subsets of shards, and refuses a set that is not whole."""

import dataclasses
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

from inception_input.discovery import kinds
from inception_input.discovery.opening import estimate_records, open_shards
from inception_input.discovery.patterns import NameFilter, match_files
from inception_input.discovery.shard_classes import with_classes
from inception_input.discovery.shard_sets import ShardSet, group_alike
from inception_input.discovery.site import Site
from inception_input.discovery.source import Source, Trained
from inception_input.discovery.split_marks import require_one_split
from inception_input.discovery.splits import (
    TEST,
    TRAIN,
    VALIDATION,
    is_validation,
    name_subsets,
    split_of,
    subset_key,
)
from inception_input.errors import ConfigError, NoShardsError, as_flag, some_of

_OLD_SPLIT = re.compile(r"(?<![a-z])(train|validation|valid|val|test)(?![a-z])")


class ShardFinder:
    """The shards of one container.

    Args:
        site: the data.
        kind: the container.
        scouted: gives all its shards, for the subsets that the user has given no pattern for.
        trained: tells what another subset has to follow, if there is a training subset.
    """

    def __init__(
        self,
        site: Site,
        kind: str,
        scouted: Callable[[], list[str]],
        trained: Callable[[], Trained | None],
    ) -> None:
        self._site, self.kind, self._scouted, self._trained = site, kind, scouted, trained
        self._chosen = functools.cache(self._choose)

    def subsets(self) -> list[str]:
        site = self._site
        if site.patterns(site.training):
            return [site.training, VALIDATION]
        return list(dict.fromkeys([*self._sets, *[VALIDATION] * bool(site.patterns(VALIDATION))]))

    def names(self, subset: str) -> list[str]:
        """A subset's shards, from the root of the data and sorted."""
        names = self._chosen(subset)[0]
        self._require_apart(subset, names)
        return names

    def training(self) -> Trained:
        """The training shards need not be whole for this."""
        try:
            names = self._chosen(self._site.training)[0]
        except ConfigError as error:
            raise NoShardsError(str(error)) from None
        source = open_shards(self._site, self.kind, names[:1])
        source = source if source.classes else open_shards(self._site, self.kind, names)
        return Trained(with_classes(self._site, source, lambda: None).classes)

    def open(self, subset: str) -> Source:
        """Raises NoShardsError if there is no such subset, and ConfigError if it is ambiguous."""
        source = open_shards(self._site, self.kind, self.names(subset))
        source = self._with_missing(subset, source)
        require_one_split(self._site, source, subset)
        is_training = self._site.is_training(subset)
        return with_classes(self._site, source, (lambda: None) if is_training else self._trained)

    def _choose(self, subset: str) -> tuple[list[str], list[ShardSet]]:
        site = self._site
        if patterns := site.patterns(subset):
            names = self._match(patterns)
        elif site.is_old and (names := self._as_released(subset)):
            return names, []
        else:
            names = self._named(subset).names
        real = {site.tree.real_path(name): name for name in reversed(names)}
        doubles = set(names) - set(real.values())
        site.account.leave_out(doubles, "it is a link to a shard that is read by another name")
        return sorted(real.values(), key=site.tree.path), group_alike(names)

    def _match(self, patterns: list[str]) -> list[str]:
        site = self._site
        matched = match_files(site.tree, patterns)
        found = site.classify([name for names in matched.values() for name in names])
        # When in doubt a file is a shard, and then its damage is reported.
        shards = {name for name, kind in found.items() if kind in (self.kind, kinds.UNKNOWN)}
        if self.kind != kinds.TFRECORD:
            shards = {name for name in shards if found[name] == self.kind}
        note_strays(site, {name: kind for name, kind in found.items() if name not in shards})
        if empty := [pattern for pattern, names in matched.items() if shards.isdisjoint(names)]:
            where = f" in {site.tree.root}" if site.tree.root else ""
            raise (ConfigError if shards else NoShardsError)(
                f"no shards match {some_of(map(repr, empty), 3)}{where}. Correct the pattern, or "
                "leave it out. The command inception-input describe shows what is there."
            )
        return sorted(shards)

    def _as_released(self, subset: str) -> list[str]:
        """What releases before 0.3.0 read, and their stored runs therefore go on reading."""
        if self.kind == kinds.TFRECORD:
            return [name for name in self._scouted() if re.match(_default(subset), name)]
        words = {name: _OLD_SPLIT.findall(name.lower()) for name in self._scouted()}
        if subset == TRAIN and not any(words.values()):
            return [name for name in words if posixpath.dirname(name) in ("", "data")]
        return [name for name, w in words.items() if w and subset_key(w[-1]) == subset_key(subset)]

    @functools.cached_property
    def _sets(self) -> dict[str, list[ShardSet]]:
        """By subset. Several sets under one name are a matter for the user."""
        site, names = self._site, self._scouted()
        if site.patterns(VALIDATION) and site.config.validation_file_pattern:
            held_out = set(self._chosen(VALIDATION)[0])
            names = [name for name in names if name not in held_out]
        sets = group_alike(names)
        titles = {each.title for each in sets}
        subsets = name_subsets(titles) | name_subsets(title for title in titles if "/" not in title)
        has_training = any(split_of(title) == TRAIN for title in subsets)
        found = defaultdict(list)
        for each in sets:
            own = subset_key(posixpath.basename(each.title)) if has_training else site.unnamed
            found[subsets.get(each.title) or own or "other"].append(each)
        for subset, alike in found.items():
            if split_of(subset) in (TRAIN, None) and subset not in (site.training, site.unnamed):
                strays = [
                    n for each in alike if split_of(subset) or not each.total for n in each.names
                ]
                reason = f"it is named unlike the training shards, as the subset {subset}"
                site.account.leave_out(strays, reason, stray=site.training in found)
        return dict(found)

    def _named(self, subset: str) -> ShardSet:
        root, key = self._site.tree.root, subset_key(subset)
        sets = self._sets.get(subset) or self._sets.get(key, [])
        setting = "validation_file_pattern" if is_validation(subset) else "file_pattern"
        if not sets and len(self._sets) == 1 and subset == self._site.unnamed == VALIDATION:
            sets = next(iter(self._sets.values()))
        if self.kind == kinds.TFRECORD:  # All these match the default of file_pattern.
            every = (each for some in self._sets.values() for each in some if each not in sets)
            sets = sets + [each for each in every if re.match(_default(subset), each.names[0])]
        rivals = sets or [s for n, some in self._sets.items() if split_of(n) == key for s in some]
        if not rivals:
            cure = "set validation_fraction to hold out some" if is_validation(subset) else ""
            raise NoShardsError(
                f"no shard in {root} is named for the subset {subset!r}; there are the subsets "
                f"{some_of(self._sets)}. Set {setting}, or {cure or 'check subset'}."
            )
        if len(sets) != 1:
            choices = (as_flag(setting, each.pattern) for each in rivals)
            raise ConfigError(
                f"cannot tell which shards in {root} are the subset {subset}, since only like "
                f"names are read together. Choose {some_of(choices, 8)}, or several of these "
                "patterns with commas between them."
            )
        if doubles := sets[0].doubles():
            raise ConfigError(
                f"{root} has the same shard twice: {some_of(doubles, 4)}. Remove the copies, or "
                f"choose the right files with {setting}."
            )
        return sets[0]

    def _require_apart(self, subset: str, names: list[str]) -> None:
        site = self._site
        is_training = subset == site.training
        if site.training == VALIDATION or not (
            is_training or split_of(subset) in (VALIDATION, TEST)
        ):
            return
        other = VALIDATION if is_training else site.training
        if site.patterns(other) == site.patterns(subset) != []:
            # Otherwise the one pattern may have been given for this very subset.
            is_trainings = site.config.validation_file_pattern or split_of(names[0]) == TRAIN
            if subset == VALIDATION or (is_trainings and not is_training and not site.is_old):
                raise NoShardsError(
                    f"the subset {subset} would read the training files. Set "
                    "validation_file_pattern to other files, put {subset} in file_pattern, or set "
                    "validation_fraction. To evaluate on these very files, ask for the subset "
                    f"{site.training!r}."
                )
            return
        try:
            others = set(map(site.tree.real_path, self._chosen(other)[0]))
        except ConfigError:
            return  # It is refused when it is asked for.
        shared = [name for name in names if site.tree.real_path(name) in others]
        if shared and not site.is_old:
            raise ConfigError(
                f"{some_of(shared, 3)} in {site.tree.root} would be in both {subset} and "
                f"{other}. Set file_pattern and validation_file_pattern to different files."
            )

    def _with_missing(self, subset: str, source: Source) -> Source:
        """A pattern may choose a part of a set, but must not match a shard that is not there."""
        site, (names, sets) = self._site, self._chosen(subset)
        folder = posixpath.dirname(names[0])
        listed = source.manifest.subsets.values() if source.manifest else ()
        own = [shards for shards in listed if posixpath.basename(names[0]) in shards]
        counts = {posixpath.join(folder, n): count for shards in own for n, count in shards.items()}
        wanted = {name for each in sets for name in each.missing()} | counts.keys() - set(names)
        if patterns := site.patterns(subset):
            wanted = set(filter(NameFilter(patterns), wanted))
        missing = sorted(wanted - site.tree.stored_files(sorted(wanted)).keys())
        if not missing or site.is_old:
            return source
        mean = 0 if counts.keys() >= {*missing} else estimate_records(source) / len(source.shards)
        lost = round(sum(counts.get(name, max(1, mean)) for name in missing))
        if lost > site.config.max_bad_records:
            raise ConfigError(
                f"shards of the subset {subset} are missing from {site.tree.root}: "
                f"{some_of(missing, 3)}. Complete the copy, or give "
                f"{as_flag('max_bad_records', lost)} to go on without their records."
            )
        site.account.note(f"{site.tree.root}: going on without the shards {some_of(missing, 3)}")
        return dataclasses.replace(source, missing={name: counts.get(name) for name in missing})


def _default(subset: str) -> str:
    return f"{re.escape(subset)}-[^/]*$"


def note_strays(site: Site, found: dict[str, str]) -> None:
    """Leaves out files with data of another kind than the one that is read."""
    # img2dataset leaves a table beside each tar.
    stems = {
        name.rpartition(".")[0] for name, kind in site.kinds.items() if kind == kinds.WEBDATASET
    }
    for name, kind in found.items():
        if kind == kinds.UNFINISHED:
            site.account.leave_out([name], "it is an unfinished download")
        elif kind in kinds.CONTAINERS and not (kind == kinds.PARQUET and name[:-8] in stems):
            site.account.leave_out([name], f"it is a {kind} file beside other data")
