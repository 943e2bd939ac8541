"""Plans shards from images: labels them, splits, shuffles and deals them out."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.discovery.boxes import attach_boxes
from inception_input.discovery.labels.classes import ClassName
from inception_input.discovery.labels.finding import FoundFile
from inception_input.discovery.labels.guards import warn_of_lost_classes
from inception_input.discovery.labels.line_order import is_imagenet_validation
from inception_input.discovery.names import has_image_suffix, is_synset
from inception_input.errors import ConfigError, some_of
from inception_input.queues.producers import epoch_order
from inception_input.sharding.conversion import Conversion
from inception_input.sharding.encoding import IMAGES_WITHOUT_LABEL, ImageEncoder, Item, read_items
from inception_input.sharding.image_sources import Source, find_sources, share_classes
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.work import (
    ImageCounts,
    Rejection,
    ShardingJob,
    ShardPlan,
    fingerprint,
    in_pieces,
)

_IN_NEITHER_LIST = "images are in neither list"
_SHARD_BYTES = 150 << 20  # With counts that are powers of two, ImageNet gets the customary 1,024.


def plan_from_images(
    options: ShardOptions, output: Path, scratch: Callable[[], Path], say: Callable[[str], None]
) -> ShardingJob:
    """Raises ConfigError if the images, labels or boxes cannot be made sense of.

    Args:
        options: the flags.
        output: the folder for the shards, which is not searched for images.
        scratch: gives a folder for what must be unpacked, which lasts as long as the job.
        say: is told how each label table was read.
    """
    sources = find_sources(options, output, scratch, say)
    classes = share_classes(options, sources)
    left_out = ImageCounts()
    boxes = {}
    if options.bounding_box_file:
        files = [file for source in sources.values() for file in source.labelling.by_file]
        boxes = attach_boxes(options.bounding_box_file, files, left_out.notes)
    subsets = {
        name: _make_items(source, classes, boxes, left_out) for name, source in sources.items()
    }
    first = next(iter(subsets))
    had_images = {item.class_name.name for item in subsets[first]}
    if options.validation_fraction:
        subsets["train"], subsets["validation"] = _split(subsets["train"], options)

    def review(rejections: list[Rejection]) -> None:
        rejected = {rejection.file for rejection in rejections}
        kept = (item.class_name.name for item in subsets[first] if item.shown not in rejected)
        warn_of_lost_classes(sources[first].root, had_images, kept)

    imagenet = all(is_synset(c.name) for c in classes.values()) or any(
        is_imagenet_validation(source.files[0]) for source in sources.values()
    )
    apply_exif = options.exif == "apply" or (options.exif == "auto" and not imagenet)
    conversion = Conversion.of(options, apply_exif)
    encoder = ImageEncoder(conversion, options.seek_index, options.boxes_upright)
    counts = {"train": options.train_shards, "validation": options.validation_shards}
    shards = [
        shard
        for subset, items in subsets.items()
        for shard in _deal(subset, _shuffled(items, options.seed, 0), counts[subset], encoder)
    ]
    return ShardingJob(shards, classes, read_items, encoder, left_out, review)


def _make_items(
    source: Source,
    classes: dict[int, ClassName],
    boxes: dict[FoundFile, list[RawBox]],
    left_out: ImageCounts,
) -> list[Item]:
    labels = {class_name.name: label for label, class_name in classes.items()}
    items = []
    for file in source.files:
        name = source.labelling.by_file.get(file)
        if name not in labels:
            if name is not None:
                reason = f"its class {name} is not in the labels file"
            elif source.tables:
                reason = f"it has no label in {' or '.join(source.tables)}"
                # Beside a list for each subset, the rest are usually test images.
                note = IMAGES_WITHOUT_LABEL if len(source.tables) == 1 else _IN_NEITHER_LIST
                left_out.notes[note] += has_image_suffix(file.name)
            else:
                reason = "it is not in a class folder with images"
            left_out.rejections.append(Rejection(f"{source.root}/{file.name}", reason))
            continue
        given = boxes.get(file, [])
        # ImageNet's files also box objects of other classes. Any other name means this one.
        own = tuple(
            b for b in given if b.name == name or not (is_synset(b.name) and b.name in labels)
        )
        left_out.notes["boxes dropped: of another class"] += len(given) - len(own)
        items.append(Item(str(source.root), file, labels[name], classes[labels[name]], own))
    if not items:
        raise ConfigError(
            f"no image in {source.root} has one of the classes {some_of(labels)}. Check the "
            "label files."
        )
    return items


def _shuffled(items: list[Item], seed: int, purpose: int) -> list[Item]:
    return [
        items[place] for place in epoch_order(len(items), shuffle=True, seed=seed, epoch=purpose)
    ]


def _split(items: list[Item], options: ShardOptions) -> tuple[list[Item], list[Item]]:
    """Takes images at even steps from a list that is sorted by class, and random within each."""
    fraction = options.validation_fraction
    train: list[Item] = []
    validation: list[Item] = []
    by_class = sorted(_shuffled(items, options.seed, 1), key=lambda item: item.label)
    for seen, item in enumerate(by_class, 1):
        (validation if len(validation) < int(seen * fraction + 0.5) else train).append(item)
    if not train or not validation:
        raise ConfigError(
            f"--validation_fraction={fraction} of {len(items)} images leaves a subset empty. "
            "Change it, or add images."
        )
    return train, validation


def _deal(
    subset: str, items: list[Item], count: int | None, encoder: ImageEncoder
) -> list[ShardPlan]:
    if count is None:
        size = sum(item.file.size for item in items)
        count = min(len(items), 2 ** math.ceil(math.log2(max(1, size / _SHARD_BYTES))))
    shards = []
    for number in range(count):
        share = items[len(items) * number // count : len(items) * (number + 1) // count]
        contents = [
            (i.file.name, i.file.size, i.file.modified, i.label, i.class_name, i.boxes)
            for i in share
        ]
        pieces = functools.partial(in_pieces, share, lambda item: item.file.size)
        name = f"{subset}-{number:05d}-of-{count:05d}"
        shards.append(ShardPlan(name, subset, fingerprint(encoder, contents), len(share), pieces))
    return shards
