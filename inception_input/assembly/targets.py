"""From the settings to a data set with typed features, and with targets other than one class."""

import dataclasses
import functools
from collections.abc import Callable

from inception_input.config import Config
from inception_input.containers.targets import Features, LabelMaps, Targets
from inception_input.containers.values import column_type
from inception_input.discovery import targets as finding
from inception_input.discovery.label_scan import all_cells
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.site import split_names
from inception_input.discovery.source import Dataset, numbered
from inception_input.errors import ConfigError, NoShardsError, log
from inception_input.transforms.composition import Views, walk
from inception_input.transforms.functions import InPython, Map

Opener = Callable[[Config, str, bool], Dataset]


def open_with_targets(config: Config, subset: str, all_features: bool, open: Opener) -> Dataset:
    """Other targets than a class are read as the features of an unlabelled data set."""
    features = split_names(config.features)
    if not config.other_targets:
        dataset = open(config, subset, all_features)
        is_plain = set(features) <= {"filename", "boxes"}
        return _typed(dataset, features, [] if is_plain else finding.first_features(dataset.shards))

    def open_with(keys: tuple[str, ...], subset: str) -> Dataset:
        plain = dataclasses.replace(
            config,
            label_key=None,
            label_column=None,
            label_maps=None,
            labels_file=None,
            label_type="class",
            unlabelled=True,
            features=(*features, *maps, *keys) or None,
        )
        return open(plain, subset, all_features or (config.label_type != "class" and not keys))

    maps = (config.label_maps,) if config.label_maps else ()
    keys = split_names(config.label_key or config.label_column)
    dataset = open_with(keys, subset)
    where, first = str(config.data_dir), finding.first_features(dataset.shards)
    classes = tuple(read_class_list(config.labels_file).names) if config.labels_file else ()
    parser = dataclasses.replace(dataset.parser, label_keys=())
    if maps:
        (key,) = finding.choose_keys(where, first, maps, "label_maps")
        parser = dataclasses.replace(
            parser,
            image_keys=tuple(name for name in parser.image_keys if name != key),
            maps=LabelMaps(key, config.ignore_label, config.label_maps_upright),
        )
    if config.label_type != "class":
        if not keys:
            dataset = open_with(keys := finding.choose_keys(where, first, (), "label_key"), subset)
        finding.choose_keys(where, first, keys, "label_key")
        training = "train" if config.subset == "validation" else config.subset
        try:
            trained_on = dataset if subset == training else open_with(keys, training)
        except NoShardsError:
            trained_on = dataset
        targets = _find_targets(config, keys, trained_on, classes)
        parser, classes = dataclasses.replace(parser, targets=targets), targets.classes or classes
    dataset = dataclasses.replace(dataset, parser=parser, classes=numbered(classes))
    return _typed(dataset, features, first)


def check_settings(config: Config, training: bool, num_classes: int | None) -> None:
    """Raises ConfigError for a setting or a step that the targets cannot follow."""
    needs_class = ("class_balance", "mixup_alpha", "cutmix_alpha") if training else ()
    cause = config.other_targets or ("unlabelled" if config.unlabelled else None)
    if cause and (name := next((name for name in needs_class if getattr(config, name)), None)):
        raise ConfigError(
            f"class_balance, mixup_alpha and cutmix_alpha need labels, with one class for each "
            f"image. Turn {name} off, or leave out {cause}."
        )
    if config.label_offset and config.other_targets and config.label_type != "multilabel":
        raise ConfigError(f"with {cause}, values arrive as they are stored. Unset label_offset.")
    transform = config.transform if training else config.eval_transform
    if not (config.label_maps and transform):
        return
    for step in walk([transform]):
        if isinstance(step, Map | InPython) or (isinstance(step, Views) and step.transforms[1:]):
            raise step.refusal(
                "a label map cannot follow it, since it may move pixels in ways that we do not "
                "see. With label_maps, use native steps and one view"
            )
        if step.map_fill not in (None, config.ignore_label, [config.ignore_label]):
            raise step.refusal(
                f"it fills masks with {step.map_fill}, but a label map is filled with "
                f"ignore_label, which is {config.ignore_label}. Make the two alike"
            )
    if config.ignore_label == 255 < (num_classes or 0):
        log.warning(
            "padding in label maps gets ignore_label, 255, which is one of the %d classes. Set "
            "ignore_label to -1 or to %d.",
            *[num_classes] * 2,
        )


def _find_targets(
    config: Config, keys: tuple[str, ...], dataset: Dataset, classes: tuple[str, ...]
) -> Targets:
    where, first = str(config.data_dir), finding.first_features(dataset.shards)
    if config.label_type == "numbers":
        return finding.find_numbers(where, keys, first)
    scan = functools.partial(all_cells, dataset.shards, keys, config.cache_dir)
    return finding.find_several_labels(
        where, keys, first, classes, config.num_classes, config.label_offset, scan
    )


def _typed(dataset: Dataset, names: tuple[str, ...], first: list[Features]) -> Dataset:
    types = tuple((name, column_type(name, first)) for name in names)
    return dataclasses.replace(
        dataset, parser=dataclasses.replace(dataset.parser, column_types=types)
    )
