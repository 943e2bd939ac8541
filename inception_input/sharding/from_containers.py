"""Plans shards from WebDataset, Parquet, ArrayRecord or TFRecord files, with all their features."""

import functools
import glob
import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from inception_input._native import BadImage
from inception_input.assembly import find_shards, make_parser, open_dataset
from inception_input.config import Config
from inception_input.containers.example import (
    BYTES,
    INTS,
    SEEK_INDEX_KEY,
    Feature,
    encode_example,
    frame_record,
    parse_example,
    text_feature,
)
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.discovery.label_scan import all_labels
from inception_input.discovery.labels.classes import ClassName
from inception_input.discovery.labels.guards import check_classes
from inception_input.discovery.names import has_image_suffix
from inception_input.discovery.source import Dataset, numbered
from inception_input.errors import ConfigError, NoShardsError, some_of
from inception_input.sharding.conversion import Conversion
from inception_input.sharding.encoding import count_conversion, image_features
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.work import (
    Encoded,
    Rejection,
    ShardingJob,
    ShardPlan,
    fingerprint,
    in_pieces,
)

_Features = dict[str, Feature]


class _Item(NamedTuple):
    where: str
    image: bytes
    content: _Features | str  # Its other features, or why it is unusable.


def holds_container(options: ShardOptions) -> bool:
    """Images with a label table are not for this module, nor are TFRecords to be indexed."""
    path = options.train_directory or options.validation_directory or options.index_shards or ""
    config = Config(
        **_location(path, options.file_pattern),
        image_key=options.image_key,
        label_key=options.label_key,
        unlabelled=options.unlabelled,
    )
    if options.train_labels_file or options.validation_labels_file or options.bounding_box_file:
        return False
    for subset in ("train", "validation"):
        try:
            dataset = find_shards(config, subset)
        except NoShardsError:
            continue
        if dataset.kind == "tfrecord":  # Such a file may also just lie beside class folders.
            return not options.index_shards and not any(
                map(has_image_suffix, glob.iglob("*/*", root_dir=path))
            )
        if dataset.kind == "webdataset" and not (options.unlabelled or options.index_shards):
            # Class folders may have a caption beside each image, and may have been archived.
            return bool(options.label_key) or _has_labels(dataset)
        return True
    return False


def _has_labels(dataset: Dataset) -> bool:
    return any(map(dataset.parser.stored_label, itertools.islice(dataset.shards.records(0), 8)))


def plan_from_containers(options: ShardOptions) -> ShardingJob:
    """Each file becomes one shard. Labels are stored from 1, as in all of our shards."""
    if options.train_shards or options.validation_shards:
        logging.getLogger(__name__).warning(
            "each file becomes one shard, so the numbers of shards that were given have no effect"
        )
    datasets = dict(_open_subsets(options))
    config, first = next(iter(datasets.values()))
    classes = first.classes
    if not classes and first.parser.label_keys:
        found = [all_labels(d.shards, d.parser, None) for _, d in datasets.values()]
        check_classes(config.data_dir, Counter(map(str, found[0].tolist())), "train" in datasets)
        classes = numbered(list(map(str, range(max(f.max(initial=-1) for f in found) + 1))))
    shift = 1 - min(classes, default=0)
    encoder = _Encoder(Conversion.of(options, options.exif == "apply"), options.seek_index)
    plans = []
    for subset, (config, dataset) in datasets.items():
        parser = make_parser(config, dataset)
        labels = _labels_in_training(dataset, classes, bool(first.classes))
        settings = fingerprint(encoder, parser, classes, config.validation_fraction, config.seed)
        for number, file in enumerate(dataset.shards.files):
            name = f"{subset}-{number:05d}-of-{len(dataset.shards):05d}"
            source = fingerprint(settings, file.path, file.size, file.stamp)
            pieces = functools.partial(
                _read_pieces, dataset, parser, number, labels, classes, shift
            )
            plans.append(ShardPlan(name, subset, source, None, pieces))
    return ShardingJob(
        plans,
        {label + shift: name for label, name in classes.items()},
        list,
        encoder,
        has_side_files=False,
    )


def _labels_in_training(
    dataset: Dataset, classes: dict[int, ClassName], are_named: bool
) -> dict[int, int]:
    """A subset in a folder of its own numbers its class names by itself, so they are matched."""
    if not (are_named and dataset.classes) or dataset.classes == classes:
        return {}
    numbers = {known.name: label for label, known in classes.items()}
    if extra := [known.name for known in dataset.classes.values() if known.name not in numbers]:
        raise ConfigError(
            f"{dataset.shards.files[0].path} belongs to a subset with classes that training lacks: "
            f"{some_of(extra)}. List all classes in --labels_file."
        )
    return {label: numbers[known.name] for label, known in dataset.classes.items()}


def _location(path: str, file_pattern: str) -> dict[str, Any]:
    return {"data_dir": path} | ({} if file_pattern == "*" else {"file_pattern": file_pattern})


def _open_subsets(options: ShardOptions) -> Iterator[tuple[str, tuple[Config, Dataset]]]:
    shared = {
        name: getattr(options, name)
        for name in (
            "image_key",
            "label_key",
            "unlabelled",
            "labels_file",
            "class_order",
            "validation_fraction",
            "seed",
        )
    }
    if source := options.train_directory or options.index_shards:
        config = Config(**_location(source, options.file_pattern), **shared)
        yield "train", (config, open_dataset(config, "train", True))
    config = Config(data_dir=options.validation_directory or source, **shared)
    try:
        yield "validation", (config, open_dataset(config, "validation", True))
    except NoShardsError:
        if options.validation_directory:  # Files without a subset in their names count as train.
            yield "validation", (config, open_dataset(config, "train", True))


def _read_pieces(
    dataset: Dataset,
    parser: Parser,
    number: int,
    labels: dict[int, int],
    classes: dict[int, ClassName],
    shift: int,
) -> Iterable[list[_Item]]:
    def items() -> Iterator[_Item]:
        for record in dataset.shards.records(number):
            where = dataset.shards.locate(record.id, record.start, text_feature(record.payload))
            try:
                example, features = parser.parse(record), parse_example(record.payload)
            except (BadRecord, ValueError) as error:
                yield _Item(where, b"", str(error))
                continue
            image_key = next(key for key in parser.image_keys if key in features)
            others = {
                key: f
                for key, f in features.items()
                if key not in (image_key, SEEK_INDEX_KEY, "image/class/label")
            }
            label = labels.get(example.label, example.label)
            if known := classes.get(label):
                others |= {
                    "image/class/label": Feature(INTS, [label + shift]),
                    "image/class/synset": Feature(
                        BYTES, [known.name.encode(errors="surrogateescape")]
                    ),
                    "image/class/text": Feature(
                        BYTES, [known.text.encode(errors="surrogateescape")]
                    ),
                }
            yield _Item(where, example.image, others)

    return in_pieces(items(), lambda item: len(item.image))


@dataclass(frozen=True)
class _Encoder:
    conversion: Conversion
    seek_index: bool

    def __call__(self, piece: list[_Item]) -> Encoded:
        encoded = Encoded()
        for where, data, content in piece:
            try:
                if isinstance(content, str):
                    raise BadImage(content)
                image = self.conversion.convert(data)
            except BadImage as error:
                encoded.tally.rejections.append(Rejection(where, str(error)))
                continue
            count_conversion(image, encoded.tally)
            encoded.frames += frame_record(
                encode_example(content | image_features(image, self.seek_index))
            )
            encoded.tally.written += 1
        return encoded
