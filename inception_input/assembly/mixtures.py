"""Opens the sources of a mixture, and joins them as one whose classes are merged by name."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence

from inception_input.config import Config
from inception_input.containers.mixed import MixedShards
from inception_input.discovery.shard_classes import follow_classes
from inception_input.discovery.source import MIXTURE, Member, Source
from inception_input.discovery.splits import TRAIN, is_validation
from inception_input.errors import ConfigError, InputError, NoShardsError, some_of


def open_mixture(config: Config, subset: str, open: Callable[[Config, str], Source]) -> Source:
    """Every source must have its training subset. Another has those that have it to spare."""
    configs, is_training = config.sources(), subset == config.subset and not is_validation(subset)
    trained = {
        name: TRAIN if own.subset == config.subset and is_validation(own.subset) else own.subset
        for name, own in configs.items()
    }
    opened = {name: _open(name, own, trained[name], open) for name, own in configs.items()}
    follow = _merge_classes(config, configs, opened)
    if not is_training:
        opened, missing = {}, NoShardsError(f"every source trains on its subset {subset}.")
        for name in configs:
            if is_validation(subset) and is_validation(trained[name]):
                continue
            try:
                opened[name] = _open(name, configs[name], subset, open)
            except NoShardsError as error:
                missing = error
        if not opened:
            raise missing
    weights = config.mixture or {}
    return join([Member(n, weights[n]["weight"], follow(n, each)) for n, each in opened.items()])


def join(members: Sequence[Member]) -> Source:
    """A resumed run must give each source's classes the labels that they had."""
    sources = [member.source for member in members]
    labels = (ascii(sorted(each.parser.label_map)).encode() for each in sources)
    notes = [f" and the class map {zlib.crc32(each):08x}" for each in labels]
    return dataclasses.replace(
        sources[0],
        kind=MIXTURE,
        shards=MixedShards([source.shards for source in sources], notes),
        classes_are_complete=all(source.classes_are_complete for source in sources),
        is_split=any(source.is_split for source in sources),
        members=tuple(members),
    )


def _open(name: str, config: Config, subset: str, open: Callable[[Config, str], Source]) -> Source:
    try:
        return open(config, subset)
    except ConfigError as error:
        kind: type[InputError] = NoShardsError if isinstance(error, NoShardsError) else ConfigError
        raise kind(f"in the source {name}: {error}") from None


def _merge_classes(
    config: Config, configs: dict[str, Config], sources: dict[str, Source]
) -> Callable[[str, Source], Source]:
    """The first source's classes come first, so a source that is added at the end moves none."""
    named = [name for name, source in sources.items() if source.classes]
    parsers = [source.parser for source in sources.values()]
    if len({(each.targets and each.targets.width, bool(each.maps)) for each in parsers}) > 1:
        raise ConfigError(
            "the sources' targets differ in shape. Give them the same label settings."
        )
    if unnamed := [n for n in sources if named and n not in named and not configs[n].unlabelled]:
        raise ConfigError(
            f"classes are merged by name, but the source {unnamed[0]} has only numbers, whereas "
            f"{named[0]} has names. Give {unnamed[0]} a labels_file."
        )
    merged = dict(sources[named[0]].classes) if named else {}
    if named and configs[named[0]].label_offset != config.label_offset:
        shift = config.label_offset - configs[named[0]].label_offset
        merged = {label + shift: known for label, known in merged.items()}
    for name in named[1:]:
        names = {known.name for known in merged.values()}
        new = [known for known in sources[name].classes.values() if known.name not in names]
        if config.other_targets and sources[name].classes != merged:
            raise ConfigError(
                f"with {config.other_targets}, all sources need the same classes, but {name} has "
                f"[{some_of(k.name for k in sources[name].classes.values())}]. Set labels_file."
            )
        merged |= enumerate(new, max(merged) + 1)

    def follow(name: str, source: Source) -> Source:
        if source.classes and not config.other_targets:
            return follow_classes(source, merged, "the mixture")
        # Its parser keeps only the part of label_offset that is its own.
        offset = configs[name].label_offset - config.label_offset
        parser = dataclasses.replace(source.parser, label_offset=offset)
        return dataclasses.replace(source, parser=parser, classes=merged)

    return follow
