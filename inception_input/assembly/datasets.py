"""From a Source and the settings to the labels that a run delivers."""

import dataclasses
import functools
import posixpath

from inception_input.assembly.mixtures import open_mixture
from inception_input.config import Config
from inception_input.containers.folder import PARSER, FolderShards, Layout
from inception_input.containers.parsing import Parser
from inception_input.discovery.extras import files_beside, find_extras
from inception_input.discovery.names import FoundFile
from inception_input.discovery.site import Site
from inception_input.discovery.source import FOLDER, Source
from inception_input.discovery.survey import open_source
from inception_input.discovery.targets import with_targets
from inception_input.discovery.tree import split
from inception_input.errors import ConfigError


def open_dataset(config: Config, subset: str, all_features: bool = False) -> Source:
    """As `open_source`, and for a mixture too."""
    if config.mixture:
        return open_mixture(config, subset, lambda own, name: open_dataset(own, name, all_features))
    return open_source(config, subset, all_features)


def open_listed_files(config: Config, layout: Layout) -> Source:
    """Image files that someone else has listed and labelled. They are turned only if asked."""
    if config.label_type != "class":
        raise ConfigError("listed images bring their own targets. Leave label_type out.")
    site = Site(dataclasses.replace(config, data_dir=layout.root))
    if site.options.features and set(site.options.features) - {"filename"}:
        names = [posixpath.join(g.folder, name) for g in layout.groups for name in split(g.files)]
        site.listed = dict.fromkeys(names, 0)
        files = [FoundFile(layout.root, name) for name in names]
        layout = layout._replace(extras=find_extras(site, files, [], files_beside(site, names))[0])
    shards = site.watcher.run(functools.partial(FolderShards, layout, site.watcher, site.options))
    parser = dataclasses.replace(PARSER, label_keys=()) if config.unlabelled else PARSER
    source = Source(FOLDER, shards, parser, turns_photos=config.exif == "apply")
    return with_targets(site, source, lambda: None)


def make_parser(config: Config, source: Source) -> Parser:
    """Its `num_classes` is the setting or, failing that, what the data's class names imply."""
    num_classes, targets = config.num_classes, source.parser.targets
    if targets or source.parser.maps:
        known = len(source.classes) or None
        if targets and targets.form != "numbers":  # Its classes say nothing of those in a map.
            known = None if source.parser.maps else targets.width
        return dataclasses.replace(source.parser, num_classes=num_classes or known)
    if not num_classes and source.classes and source.classes_are_complete:
        num_classes = max(1, max(source.classes) + 1 - config.label_offset)
    return dataclasses.replace(
        source.parser, label_offset=config.label_offset, num_classes=num_classes
    )


def class_names(config: Config, source: Source) -> list[str] | None:
    """By delivered label. A label that no class has gets an empty name."""
    offset = 0 if source.parser.target_kinds else config.label_offset
    names = {label - offset: known.name for label, known in source.classes.items()}
    return [names.get(label, "") for label in range(max(names) + 1)] if names else None
