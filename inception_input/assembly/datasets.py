"""From a Source and the settings to the labels that a run delivers."""

import dataclasses
import functools

from inception_input.assembly.mixtures import open_mixture
from inception_input.assembly.targets import open_with_targets
from inception_input.config import Config
from inception_input.containers.folder import FolderShards, Layout
from inception_input.containers.parsing import Parser
from inception_input.discovery.site import make_watcher, read_options
from inception_input.discovery.source import FOLDER, Source
from inception_input.discovery.survey import open_source


def open_dataset(config: Config, subset: str, all_features: bool = False) -> Source:
    """As `open_source`, with any other targets than a class, and for a mixture too."""
    if config.mixture:
        return open_mixture(config, subset, lambda own, name: open_dataset(own, name, all_features))
    return open_with_targets(config, subset, all_features, open_source)


def open_listed_files(config: Config, layout: Layout) -> Source:
    """Image files that someone else has listed and labelled. They are turned only if asked."""
    watcher = make_watcher(config)
    shards = watcher.run(functools.partial(FolderShards, layout, watcher, read_options(config)))
    parser = Parser(("image/encoded",), () if config.unlabelled else ("label",))
    return Source(FOLDER, shards, parser, turns_photos=config.exif == "apply")


def make_parser(config: Config, source: Source) -> Parser:
    """Its `num_classes` is the setting or, failing that, what the data's class names imply."""
    num_classes, targets = config.num_classes, source.parser.targets
    if targets or source.parser.maps:
        is_multilabel = targets and targets.form != "numbers" and not source.parser.maps
        known = targets.width if targets and is_multilabel else len(source.classes) or None
        return dataclasses.replace(source.parser, num_classes=num_classes or known)
    if not num_classes and source.classes and source.classes_are_complete:
        num_classes = max(1, max(source.classes) + 1 - config.label_offset)
    return dataclasses.replace(
        source.parser, label_offset=config.label_offset, num_classes=num_classes
    )


def class_names(config: Config, source: Source) -> list[str] | None:
    """By delivered label. A label that no class has gets an empty name."""
    offset = 0 if config.other_targets else config.label_offset
    names = {label - offset: known.name for label, known in source.classes.items()}
    return [names.get(label, "") for label in range(max(names) + 1)] if names else None
