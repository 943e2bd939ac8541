"""Plans shards from images: labels them, splits, shuffles and deals them out."""

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from inception_input.errors import ConfigError, nearest, some_of
from inception_input.ingest.archives import is_compressed_archive, repack
from inception_input.ingest.box_files import RawBox
from inception_input.ingest.boxes import attach_boxes
from inception_input.ingest.conversion import Conversion
from inception_input.ingest.encoding import IMAGES_WITHOUT_LABEL, ImageEncoder, Item, read_items
from inception_input.ingest.options import ShardOptions
from inception_input.ingest.work import Job, Rejection, ShardPlan, Tally, fingerprint, in_pieces
from inception_input.labelling.classes import ClassName, choose_classes
from inception_input.labelling.finding import FoundFile, class_folders, find_images
from inception_input.labelling.image_labels import (
    Labelling,
    is_imagenet_validation,
    names_images,
    read_image_labels,
)
from inception_input.labelling.names import canonical, has_image_suffix, is_synset
from inception_input.queues.producers import epoch_order

_log = logging.getLogger(__name__)

_SHARD_BYTES = 150 << 20  # With counts that are powers of two, ImageNet gets the customary 1,024.


@dataclass(frozen=True)
class _Source:
    root: Path
    files: list[FoundFile]
    labelling: Labelling
    labels_file: str | None  # That which labels its images one by one.


def plan_from_images(options: ShardOptions, output: Path, scratch: Callable[[], Path]) -> Job:
    """`scratch` gives a folder for what must be unpacked, which lasts as long as the job."""
    given = {
        "train": (options.train_directory, options.train_labels_file),
        "validation": (options.validation_directory, options.validation_labels_file),
    }
    sources = {
        subset: _find_source(options, subset, Path(root).expanduser(), labels_file, output, scratch)
        for subset, (root, labels_file) in given.items()
        if root
    }
    classes = _share_classes(options, sources)
    left_out = Tally()
    boxes = {}
    if options.bounding_box_file:
        files = [file for source in sources.values() for file in source.labelling.by_file]
        boxes = attach_boxes(options.bounding_box_file, files, left_out.notes)
    subsets = {
        name: _make_items(source, classes, boxes, left_out) for name, source in sources.items()
    }
    if options.validation_fraction:
        subsets["train"], subsets["validation"] = _split(subsets["train"], options)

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
    return Job(shards, classes, read_items, encoder, left_out)


def _find_source(
    options: ShardOptions,
    subset: str,
    root: Path,
    labels_file: str | None,
    output: Path,
    scratch: Callable[[], Path],
) -> _Source:
    if root.resolve() == output.resolve():
        raise ConfigError(f"{output} holds the images. Give another --output_directory.")
    files = find_images(
        repack(root, scratch() / subset) if is_compressed_archive(root) else root, output
    )
    folders = set() if labels_file else class_folders(root, files)
    if (
        not folders
        and not labels_file
        and options.labels_file
        and names_images(options.labels_file, files)
    ):
        labels_file = options.labels_file
    if labels_file:
        # A sidecar such as 1.xml must not compete with 1.jpg for its label.
        images = [file for file in files if has_image_suffix(file.name) or file.is_image()]
        return _Source(
            root,
            files,
            read_image_labels(labels_file, images, options.label_mapping_file),
            labels_file,
        )
    if not folders:
        raise ConfigError(
            f"the images in {root} are in no class folders. Expected one folder for each class, as "
            f"in {root}/cat/1.jpg; or give each image's class with --{subset}_labels_file."
        )
    if len(folders) == 1 and subset == "train":
        _log.warning("%s has one class only, %s. Is it one level too high?", root, *folders)
    by_file = {
        file: canonical(file.folder) for file in files if file.folder and file.folder in folders
    }
    return _Source(root, files, Labelling(by_file, set(map(canonical, folders))), None)


def _share_classes(options: ShardOptions, sources: dict[str, _Source]) -> dict[int, ClassName]:
    class_list = options.labels_file
    if any(source.labels_file == class_list for source in sources.values()):
        class_list = None
    found = next(iter(sources.values())).labelling.classes
    if len(sources) == 2:
        validated = set(sources["validation"].labelling.by_file.values())
        if (extra := sorted(validated - found)) and not class_list:
            close = nearest(extra[0], found)
            guess = f" Is {extra[0]!r} meant to be {close!r}?" if close else ""
            raise ConfigError(
                f"validation has classes that training lacks: {some_of(extra)}.{guess} To keep "
                "them, or to choose among the classes, list them in --labels_file."
            )
        found = found | validated
    return choose_classes(found, class_list, options.imagenet_metadata_file)


def _make_items(
    source: _Source,
    classes: dict[int, ClassName],
    boxes: dict[FoundFile, list[RawBox]],
    left_out: Tally,
) -> list[Item]:
    labels = {class_name.name: label for label, class_name in classes.items()}
    items = []
    for file in source.files:
        name = source.labelling.by_file.get(file)
        if name not in labels:
            if name is not None:
                reason = f"its class {name} is not in the labels file"
            elif source.labels_file:
                reason = f"it has no label in {source.labels_file}"
                left_out.notes[IMAGES_WITHOUT_LABEL] += has_image_suffix(file.name)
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
