"""The account of a data folder: what would be read, what labels it, and what is left out."""

import dataclasses
import functools
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from inception_input._native import Record
from inception_input.config import Config
from inception_input.config.fronts import Front
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import BadRecord
from inception_input.discovery.opening import first_records
from inception_input.discovery.site import Site, without_labels
from inception_input.discovery.source import FOLDER, Source
from inception_input.discovery.splits import VALIDATION
from inception_input.discovery.survey import Survey
from inception_input.discovery.tree import split
from inception_input.errors import InputError, NoShardsError, printable, some_of

HIDDEN = "it is hidden, or a system's own"
FRONT = Front("describe", ("data", "faults"))
_MOST_LINES, _MOST_SUBSETS, _MOST_REASONS, _LONGEST_LINE = 40, 8, 8, 600
_EXAMPLES = 3


@dataclasses.dataclass
class Description:
    """What a run would read. Each file is in exactly one of the first three attributes.

    Printing it gives a summary of at most 40 lines.

    Attributes:
        subsets: The shards or images of each subset, relative to `data_dir`.
        side_files: The files that gave labels, names, maps, features or counts.
        left_out: The reason for each other file. A folder stands for all that is under it.
        refusals: For each subset that a run would refuse, the message that it would give.
    """

    subsets: dict[str, list[str]]
    side_files: list[str]
    left_out: dict[str, str]
    refusals: dict[str, str]
    _lines: list[str] = dataclasses.field(repr=False)

    def __str__(self) -> str:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        ending = [f"Side files: {some_of(self.side_files, 4)}"] * bool(self.side_files)
        reasons = sorted(by_reason, key=lambda reason: reason == HIDDEN)
        ending += [f"Left out: {some_of(by_reason[r], 3)} ({r})" for r in reasons[:_MOST_REASONS]]
        ending += [f"Refused, {subset}: {why}" for subset, why in self.refusals.items()][:4]
        lines = [*self._lines[: _MOST_LINES - len(ending)], *ending]
        return "\n".join(
            printable(line)[: _LONGEST_LINE * (1 + line.startswith("Ref"))] for line in lines
        )


def describe(
    data_dir: str | os.PathLike[str] | Config | None = None, **settings: Any
) -> Description:
    """Tells what a run would read, where each label comes from, and what is left out and why.

    It reads only listings, tables and a few records. Data that a run would refuse is described
    too, with the refusal.

    Args:
        data_dir: The folder of the data, or a whole `Config`.
        **settings: The settings for data and faults, as in `load_config`.

    Raises:
        ConfigError: If a setting is wrong.
    """
    if isinstance(data_dir, Config):
        FRONT.check(settings)
        config = dataclasses.replace(data_dir, **settings)
    else:
        config = FRONT.load_config(**({"data_dir": data_dir} if data_dir else {}), **settings)
    return _describe_mixture(config) if config.mixture else _describe(config)


def _describe_mixture(config: Config) -> Description:
    """A file goes by its source's name, and then by its own."""
    found, weights = (
        Description({}, [], {}, {}, []),
        [s["weight"] for s in (config.mixture or {}).values()],
    )
    for (source, own), weight in zip(config.sources().items(), weights, strict=True):
        part = _describe(own)
        for subset, names in part.subsets.items():
            found.subsets.setdefault(subset, []).extend(f"{source}/{name}" for name in names)
        found.side_files += (f"{source}/{name}" for name in part.side_files)
        found.left_out |= {f"{source}/{name}": reason for name, reason in part.left_out.items()}
        found.refusals |= {f"{source}/{subset}": why for subset, why in part.refusals.items()}
        lines = [f"Source {source}, with a share of {weight / sum(weights):.4g}:"]
        lines += (f"  {line}" for line in part._lines)
        found._lines += lines[: max(1, (_MOST_LINES - _MOST_REASONS) // len(weights))]
    return found


def _describe(config: Config) -> Description:
    survey = Survey(config)
    site, found = survey.site, Description({}, [], {}, {}, [])
    subsets = [site.training]
    try:
        found._lines.append(
            f"{site.tree.root or config.file_pattern}: {_KINDS[survey.finder.kind]}"
        )
        subsets = sorted(survey.finder.subsets(), key=lambda name: name != site.training)
    except InputError as error:
        found.refusals[site.training] = str(error)
    extra = [site.training, *[VALIDATION] * bool(config.validation_fraction)]
    for subset in dict.fromkeys([*subsets, *extra]):
        _describe_subset(survey, subset, found)
    read = {name for names in found.subsets.values() for name in names}
    found.side_files = sorted(site.account.side_files - read)
    found.left_out = find_left_out(site, read, refused=site.training in found.refusals)
    found._lines += [f"Note: {note}" for note in site.account.notes]
    return found


_KINDS = {
    FOLDER: "image files",
    "tfrecord": "TFRecord shards",
    "webdataset": "WebDataset tars",
    "parquet": "Parquet files",
    "array_record": "ArrayRecord files",
}


def _describe_subset(survey: Survey, subset: str, found: Description) -> None:
    config, is_training = survey.site.wanted, subset == survey.site.training
    try:
        source = survey.open(subset)
        names = survey.names(subset)
        for number in [n for n, file in enumerate(source.shards.files) if not file.size]:
            next(source.shards.records(number), None)  # An empty shard is refused as it is read.
        counts = source.shards.stored_counts()  # This reads the side files, and settles filters.
        details = list(_details(config, source)) if is_training or len(found.subsets) < 3 else []
    except InputError as error:
        if is_training or not isinstance(error, NoShardsError):
            found.refusals.setdefault(subset, str(error))
        if is_training or isinstance(error, NoShardsError) or config.unlabelled:
            return
        try:  # A test set often has no labels.
            bare = Survey(dataclasses.replace(without_labels(config), features=None))
            source, names, details, counts = bare.open(subset), bare.names(subset), [], None
        except InputError:
            return
    taken = {name for each in found.subsets.values() for name in each}
    found.subsets[subset] = [name for name in names if name not in taken]
    size = (
        f"{len(names):,} {'image' if source.kind == FOLDER else 'shard'}{'s' * (len(names) != 1)}"
    )
    share = ", divided by validation_fraction" * source.is_split
    share += ", after the filters" * bool(config.filters or config.keep_keys)
    size += f" with {sum(counts):,} records" if counts and source.kind != FOLDER else ""
    if len(found.subsets) <= _MOST_SUBSETS:
        found._lines += [f"{subset}: {size}{share}: {some_of(names, 2)}", *details]


def _details(config: Config, source: Source) -> Iterator[str]:
    if source.classes:
        named = (f"{c.name} ({label - config.label_offset})" for label, c in source.classes.items())
        yield f"  {len(source.classes):,} classes: {some_of(named, 6)}"
    yield from (f"  {line}" for line in source.report.splitlines())
    yield from ["  photos are turned upright by their EXIF data."] * source.turns_photos
    examples: dict[str, str] = {}
    for record in _some_records(source):
        name = text_feature(record.payload) or "a record"
        try:
            label = source.parser.parse(record).label
            targets = source.parser.describe_targets(record)
        except BadRecord as error:
            yield f"  bad record: {source.shards.locate(record.id, record.start, name)}: {error}."
            return
        text = targets or ("unlabelled" if label < 0 else source.class_text(label) or str(label))
        examples.setdefault(text, f"{name} is {text}")
    yield f"  for example, {'; '.join(list(examples.values())[:_EXAMPLES])}."


def _some_records(source: Source) -> list[Record]:
    """A folder's are sorted by class, so they are taken from all over it."""
    if source.kind != FOLDER:
        return first_records(source, 8)
    shards, (count,) = source.shards, source.shards.counts()
    records = shards.unread_records(range(0, count, -(-count // _EXAMPLES)), 0)
    shards.watcher.run(functools.partial(shards.loader([0]).load, records))
    return records


def find_left_out(site: Site, read: Iterable[str], refused: bool = False) -> dict[str, str]:
    """All that is neither read nor a side file. It enters no folder that has only such files."""
    account, tree, left_out = site.account, site.tree, dict[str, str]()
    used = {*read, *account.side_files}
    entered, has_reasons = _folders_above(used), _folders_above(account.left_out)
    unused = "it belongs to no subset that is read" if refused else "it is no part of the data"
    if site.patterns(site.training) and not refused:
        unused = "the pattern does not choose it"
    todo = [""] if tree.root else []
    for folder in todo:
        try:
            listing = tree.listing(folder)
        except InputError:
            continue
        left_out |= {posixpath.join(folder, name): HIDDEN for name in split(listing.hidden)}
        for name in (posixpath.join(folder, each) for each in split(listing.files)):
            left_out[name] = account.left_out.get(name, unused)
        for name in (posixpath.join(folder, each) for each in split(listing.folders)):
            if name in entered or name in has_reasons:
                todo.append(name)
            else:
                left_out[name] = tree.passed_over.get(name, unused)
    return {name: left_out[name] for name in sorted(left_out.keys() - used)}


def _folders_above(names: Iterable[str]) -> set[str]:
    found, level = set[str](), {posixpath.dirname(name) for name in names}
    while level := level - found:
        found |= level
        level = set(map(posixpath.dirname, level))
    return found
