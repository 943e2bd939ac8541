"""From the data settings to a subset's records, their classes, and the parser for them."""

import dataclasses
import functools
import itertools
import logging

import numpy as np
from numpy.typing import NDArray

from inception_input.assembly.targets import open_with_targets, split_names
from inception_input.config import Config
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.example import BYTES
from inception_input.containers.folder import FolderShards
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import ReadOptions, Shards, two_class_maps
from inception_input.discovery import label_scan
from inception_input.discovery.folder_layout import LabelSettings, Layout
from inception_input.discovery.labels.classes import list_classes, order_classes
from inception_input.discovery.labels.guards import check_classes, check_names
from inception_input.discovery.listing import Selection
from inception_input.discovery.source import Dataset, find_dataset, numbered
from inception_input.errors import ConfigError, NoShardsError, some_of
from inception_input.machine import usable_memory
from inception_input.order import sampling
from inception_input.storage.reads import Watcher
from inception_input.storage.shard_cache import ShardCache
from inception_input.storage.stalls import RetryPolicy

_MOST_BUFFER_BYTES = 4 * 10**9


def buffer_bytes(config: Config) -> int:
    """The setting `max_buffer_bytes`, or its default on this machine."""
    return config.max_buffer_bytes or min(_MOST_BUFFER_BYTES, usable_memory() // 4)


def feature_names(config: Config) -> tuple[str, ...]:
    """The names in the setting `features`, each once."""
    return split_names(config.features)


def open_dataset(config: Config, subset: str, all_features: bool = False) -> Dataset:
    """Finds a subset in any container, with its classes and any held-out share.

    `all_features` has every column read, and not only those that the setting `features` names.

    Raises:
        NoShardsError: if there is no such subset.
        ConfigError: if its labels are ambiguous, or do not fit those of the training subset.
    """
    return open_with_targets(config, subset, all_features, _open)


def _open(config: Config, subset: str, all_features: bool) -> Dataset:
    training = "train" if config.subset == "validation" else config.subset
    if config.validation_fraction and subset in (training, "validation"):
        try:
            _find(config, "validation", all_features)
        except NoShardsError:
            whole = _with_classes(config, _find(config, training, all_features), None)
            return _split(whole, config.validation_fraction, config.seed, subset == "validation")
        logging.getLogger(__name__).warning(
            "validation_fraction has no effect, since %s has a validation subset", config.data_dir
        )
    return _with_classes(
        config, _find(config, subset, all_features), None if subset == training else training
    )


def find_shards(config: Config, subset: str) -> Dataset:
    """As `open_dataset`, but never a folder of images, and with no look at classes or splits."""
    return _find(config, subset, folders=False)


def open_listed_files(config: Config, layout: Layout) -> Dataset:
    """A data set of image files that someone else has listed and labelled."""
    watcher = make_watcher(config)
    shards = watcher.run(functools.partial(FolderShards, layout, watcher, _read_options(config)))
    return Dataset(
        "folder", shards, Parser(("image/encoded",), () if config.unlabelled else ("label",))
    )


def make_watcher(config: Config) -> Watcher:
    """It retries reads, and ends those that stall, as the settings say."""
    policy = RetryPolicy(config.read_retries, config.stall_warning_s, config.stall_timeout_s)
    budget = config.disk_cache_bytes
    return Watcher(policy, ShardCache(config.cache_dir, budget) if budget else None)


def make_parser(config: Config, dataset: Dataset) -> Parser:
    """Its `num_classes` is the setting or, failing that, what the data's class names imply."""
    num_classes, targets = config.num_classes, dataset.parser.targets
    if targets or dataset.parser.maps:
        is_multilabel = targets and targets.form != "numbers" and not dataset.parser.maps
        known = targets.width if targets and is_multilabel else len(dataset.classes) or None
        return dataclasses.replace(dataset.parser, num_classes=num_classes or known)
    if not num_classes and dataset.classes and dataset.classes_are_complete:
        num_classes = max(1, max(dataset.classes) + 1 - config.label_offset)
    return dataclasses.replace(
        dataset.parser, label_offset=config.label_offset, num_classes=num_classes
    )


def class_names(config: Config, dataset: Dataset) -> list[str] | None:
    """By delivered label. A label that no class has gets an empty name."""
    offset = 0 if config.other_targets else config.label_offset
    names = {label - offset: known.name for label, known in dataset.classes.items()}
    return [names.get(label, "") for label in range(max(names) + 1)] if names else None


def take_fraction(dataset: Dataset, fraction: float, seed: int) -> Dataset:
    """A seeded share of the records, above 0 and up to 1. Using an empty one is a ConfigError."""

    def choose(shards: Shards) -> NDArray[np.bool_]:
        flags = sampling.choose_share(_groups(shards), fraction, seed, sampling.FRACTION)
        if not flags.any():
            raise ConfigError(
                f"data_fraction={fraction} of {len(flags)} records leaves none. Raise it."
            )
        return flags

    return dataclasses.replace(dataset, shards=ChosenShards(dataset.shards, choose))


def _split(dataset: Dataset, fraction: float, seed: int, held_out: bool) -> Dataset:
    def choose(shards: Shards) -> NDArray[np.bool_]:
        flags = sampling.choose_share(_groups(shards), fraction, seed, sampling.VALIDATION)
        if flags.all() or not flags.any():
            raise ConfigError(
                f"validation_fraction={fraction} of {len(flags)} records leaves a subset "
                "empty. Change it."
            )
        return flags if held_out else ~flags

    return dataclasses.replace(dataset, shards=ChosenShards(dataset.shards, choose), is_split=True)


def _groups(shards: Shards) -> NDArray[np.int64]:
    """A share is taken from each class of a folder, and otherwise from each shard."""
    labels = shards.stored_labels() if shards.needs_global_shuffle else None
    return np.arange(len(shards)).repeat(shards.counts()) if labels is None else labels


def _read_options(config: Config, all_features: bool = False) -> ReadOptions:
    given = {name: getattr(config, name) for name in ReadOptions._fields}
    features = None if all_features else feature_names(config)
    given |= {"max_buffer_bytes": buffer_bytes(config), "features": features}
    return ReadOptions(**given)


def _find(config: Config, subset: str, all_features: bool = False, folders: bool = True) -> Dataset:
    selection = Selection(*(getattr(config, name) for name in Selection._fields))
    labels = LabelSettings(config.file_column, config.label_column, config.class_order)
    options, watcher = _read_options(config, all_features), make_watcher(config)
    dataset = find_dataset(selection, subset, options, watcher, labels if folders else None)
    parser = dataset.parser
    if dataset.kind != "folder":  # Its records have only our own features.
        parser = dataclasses.replace(
            parser,
            image_keys=(config.image_key,) if config.image_key else parser.image_keys,
            label_keys=(config.label_key,) if config.label_key else parser.label_keys,
        )
    return dataclasses.replace(
        dataset, parser=dataclasses.replace(parser, label_keys=()) if config.unlabelled else parser
    )


def _with_classes(config: Config, dataset: Dataset, training: str | None) -> Dataset:
    """Names the classes by labels_file or by labels that are text. `training` shares its map."""
    if dataset.kind == "folder" or config.unlabelled:
        return dataset
    if dataset.classes and not dataset.manifest and not config.labels_file:
        check_names(dataset.shards.files[0].path, [c.name for c in dataset.classes.values()])
    has_text = not dataset.classes and _has_text_labels(dataset)
    needs_training = training and (has_text or (dataset.kind == "parquet" and dataset.classes))
    try:
        trained_on = _find(config, training) if training and needs_training else dataset
    except NoShardsError:
        trained_on = dataset
    if trained_on.classes not in ({}, dataset.classes):
        listed = " and ".join(
            f"[{some_of(c.name for c in d.classes.values())}]" for d in (trained_on, dataset)
        )
        raise two_class_maps(
            trained_on.shards.files[0].path, dataset.shards.files[0].path, f"they list {listed}"
        )
    if config.labels_file:
        names = tuple(list_classes(config.labels_file))
    elif has_text:
        counts = label_scan.count_text_labels(trained_on.shards, dataset.parser, config.cache_dir)
        check_classes(config.data_dir or trained_on.shards.files[0].path, counts)
        names = tuple(order_classes(list(counts), config.class_order))
    else:
        return dataset
    label_map = tuple((name, label) for label, name in enumerate(names) if has_text)
    parser = dataclasses.replace(dataset.parser, label_map=label_map)
    return dataclasses.replace(
        dataset, parser=parser, classes=numbered(names), classes_are_complete=True
    )


def _has_text_labels(dataset: Dataset) -> bool:
    """Whether the first labels are words. A look at an empty or remote TFRecord file is spared."""
    file = dataset.shards.files[0]
    if not file.size or (
        dataset.kind == "tfrecord"
        and not file.local
        and dataset.parser.label_keys == Parser.label_keys
    ):
        return False
    labels = map(dataset.parser.stored_label, itertools.islice(dataset.shards.records(0), 8))
    texts = (
        label.kind == BYTES
        and len(label.values) == 1
        and not label.values[0].strip().lstrip(b"-").isdigit()
        for label in labels
        if label
    )
    # One word among numbers is a bad label, and no reason to number the classes anew.
    first = next(texts, False)
    return first and all(texts)
