"""A Source becomes shards. Loose images are shuffled and dealt out, and a container's are not."""

import contextlib
import dataclasses
import functools
import math
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from inception_input._native import Record
from inception_input.containers.manifest import ClassName
from inception_input.containers.parsing import Parser
from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.discovery.boxes import attach_boxes
from inception_input.discovery.description import HIDDEN, find_left_out
from inception_input.discovery.kinds import TFRECORD
from inception_input.discovery.label_scan import all_labels
from inception_input.discovery.labels.class_lists import read_descriptions
from inception_input.discovery.names import FoundFile, has_foreign_image_suffix, is_synset
from inception_input.discovery.site import OUTPUT, Sharding
from inception_input.discovery.source import FOLDER, Source, numbered
from inception_input.discovery.splits import TRAIN, VALIDATION
from inception_input.discovery.survey import Survey
from inception_input.discovery.tree import LINKED
from inception_input.errors import ConfigError, some_of
from inception_input.queues.producers import epoch_order
from inception_input.sharding import version_1
from inception_input.sharding.conversion import Conversion
from inception_input.sharding.encoding import Encoder, ItemReader
from inception_input.sharding.indexing import plan_indexing
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.work import (
    ImageCounts,
    LooseImage,
    Rejection,
    ShardingJob,
    ShardPlan,
    fingerprint,
    in_pieces,
)
from inception_input.storage import backends
from inception_input.storage.reads import Reads

_SHARD_BYTES = 150 << 20  # With counts that are powers of two, ImageNet gets the customary 1,024.
_LARGEST_FILE = 2**31 - 4096  # One read, and one Example, can hold no more.
_MOST_UNUSED_LABELS = 100_000


def plan(
    options: ShardOptions, scratch: Callable[[], Path], say: Callable[[str], None]
) -> ShardingJob:
    """Raises ConfigError if the images, labels or boxes cannot be made sense of.

    Args:
        options: the flags.
        scratch: gives a new folder for what must be unpacked, which lasts as long as the job.
        say: is told where the labels come from.
    """
    surveys = _survey(options, scratch)
    first = next(iter(surveys.values()))
    if options.index_shards and first.finder.kind == TFRECORD:
        return plan_indexing(options)
    sources = {subset: survey.open(subset) for subset, survey in surveys.items()}
    for report in dict.fromkeys(source.report for source in sources.values()):
        say(report)
    left_out = _left_out(surveys)
    classes = _classes(options, sources)
    images = {name: _images(source) for name, source in sources.items() if source.kind == FOLDER}
    if options.defaults_version == 1:
        images = version_1.regroup(options, images)
    boxes = _boxes(options, sources, images, left_out.notes)
    targets = next(iter(sources.values())).parser.target_kinds
    shift, plans = 0 if targets else 1 - min(classes, default=0), list[ShardPlan]()
    for subset, source in sources.items():
        turns = source.turns_photos
        turns = (
            version_1.turns_photos(options, classes, images)
            if options.defaults_version == 1
            else turns
        )
        encoder = Encoder(Conversion.of(options, turns), options.seek_index, options.boxes_upright)
        show = functools.partial(_show, surveys[subset], source)
        reader = ItemReader(source, classes, shift, show, encoder.conversion)
        count = options.train_shards if subset == TRAIN else options.validation_shards
        if source.kind == FOLDER:
            own = [
                _with_boxes(i, boxes.get((subset, i.id), []), classes, left_out.notes)
                for i in images[subset]
            ]
            plans += _deal(options, subset, own, count, reader, encoder)
        elif count or options.bounding_box_file:
            raise ConfigError(
                f"each {source.kind} file becomes one shard with the same features, so leave out "
                "--train_shards, --validation_shards and --bounding_box_file."
            )
        else:
            plans += _one_for_each_file(options, subset, reader, encoder)
    return ShardingJob(plans, {n + shift: known for n, known in classes.items()}, left_out, targets)


def _describe_targets(parser: Parser) -> list[Any]:
    """For a fingerprint, to which one class for each image adds nothing."""
    return [dataclasses.astuple(each) for each in (parser.maps, parser.targets) if each]


def _survey(options: ShardOptions, scratch: Callable[[], Path]) -> dict[str, Survey]:
    """The one that has each subset, training first."""
    output = backends.normalise(options.output_directory or "")
    box_files = [
        backends.normalise(p.strip()) for p in (options.bounding_box_file or "").split(",") if p
    ]

    def look(path: str, subset: str, training: Survey | None = None, **changes: Any) -> Survey:
        if os.path.realpath(backends.normalise(path)) == os.path.realpath(output):
            raise ConfigError(f"{output} holds the data. Give another --output_directory.")
        config = options.as_config(data_dir=path, max_record_bytes=_LARGEST_FILE, **changes)
        return Survey(config, True, Sharding(subset, output, box_files, scratch), training)

    train, validation = (
        options.train_directory or options.index_shards,
        options.validation_directory,
    )
    if not train:
        return {VALIDATION: look(validation or "", VALIDATION)}
    if validation and os.path.realpath(validation) != os.path.realpath(train):
        first = look(train, TRAIN, validation_labels_file=None)
        return {TRAIN: first, VALIDATION: look(validation, VALIDATION, first)}
    both = look(train, TRAIN)
    if options.index_shards and both.finder.kind == TFRECORD:
        return {TRAIN: both}
    has_two = validation or options.validation_fraction or both.has(VALIDATION)
    return {TRAIN: both, VALIDATION: both} if has_two else {TRAIN: both}


def _show(survey: Survey, source: Source, name: str) -> str:
    folder = source.folder.files[0].path.removeprefix(survey.site.tree.root).lstrip("/")
    return survey.site.shown_path(posixpath.join(folder, name))


def _left_out(surveys: dict[str, Survey]) -> ImageCounts:
    counts = ImageCounts()
    for survey in dict.fromkeys(surveys.values()):
        site, subsets = survey.site, [name for name in surveys if surveys[name] is survey]
        site.account.warn()
        if survey.finder.kind != FOLDER:
            unwritten = _other_subsets(survey, list(surveys))
            counts.rejections += (
                Rejection(site.shown_path(n), why) for n, why in unwritten.items()
            )
            continue
        read = (name for subset in subsets for name in survey.names(subset))
        others = [each.site.tree.root for each in surveys.values() if each is not survey]
        for name, reason in find_left_out(site, read).items():
            is_other = any(f"{site.tree.path(name)}/".startswith(f"{root}/") for root in others)
            if reason not in (HIDDEN, OUTPUT, LINKED) and not is_other:
                counts.rejections.append(Rejection(site.shown_path(name), reason))
                counts.lost += has_foreign_image_suffix(name) and name in site.account.left_out
    return counts


def _other_subsets(survey: Survey, written: list[str]) -> dict[str, str]:
    """The shards of a subset such as test, each with the reason that it is not written."""
    found: dict[str, str] = {}
    for subset in (name for name in survey.finder.subsets() if name not in written):
        with contextlib.suppress(ConfigError):
            reason = f"it belongs to the subset {subset}, which is not converted"
            found |= dict.fromkeys(survey.finder.names(subset), reason)
    return found


def _classes(options: ShardOptions, sources: dict[str, Source]) -> dict[int, ClassName]:
    """By the label that the sources' parsers give."""
    first = next(iter(sources.values()))
    classes = dict(first.classes)
    if not classes and first.parser.label_keys:
        found = [all_labels(each.shards, each.parser, None) for each in sources.values()]
        if (count := max(each.max(initial=-1) for each in found) + 1) > (
            _MOST_UNUSED_LABELS + sum(map(len, found))
        ):
            raise ConfigError(
                f"the labels go up to {count - 1:,}, so they seem to be ids and not classes. "
                "Choose others with --label_key, or list those that occur in --labels_file."
            )
        classes = numbered(list(map(str, range(count))))
    if path := options.imagenet_metadata_file:
        texts = read_descriptions(path, first.shards.watcher)
        if texts.keys().isdisjoint(names := [known.name for known in classes.values()]):
            raise ConfigError(
                f"{path} describes none of the classes, such as {some_of(names, 3)}. Write a "
                "class, a tab and its readable name on each line."
            )
        return {n: ClassName(name, texts.get(name) or text) for n, (name, text) in classes.items()}
    return classes


def _images(source: Source) -> list[LooseImage]:
    folder, entries = source.folder, source.images()

    def describe(reads: Reads) -> list[LooseImage]:
        def stamp(name: str) -> tuple[int, int]:
            return reads(name, functools.partial(folder.stamp, name))

        def mark(id: int) -> str:
            files, values = folder.extras(id) or ({}, {})
            stamps = {key: stamp(path) for key, path in files.items()}
            return fingerprint(stamps, repr(values)) if files or values else ""

        return [LooseImage(name, id, n, *stamp(name), extras=mark(id)) for name, id, n in entries]

    return folder.watcher.run(describe)


def _boxes(
    options: ShardOptions,
    sources: dict[str, Source],
    images: dict[str, list[LooseImage]],
    counts: Counter[str],
) -> dict[tuple[str, int], list[RawBox]]:
    """By subset and id."""
    if not options.bounding_box_file or not images:
        return {}
    places, readers = {}, dict[FoundFile, Callable[[], object]]()
    for subset, some in images.items():
        folder = sources[subset].folder
        for image in some:
            places[file := FoundFile(folder.files[0].path, image.name)] = (subset, image.id)
            readers[file] = functools.partial(folder.read, image.name)
    attached = attach_boxes(options.bounding_box_file, readers, counts)
    return {places[file]: boxes for file, boxes in attached.items()}


def _with_boxes(
    image: LooseImage, boxes: list[RawBox], classes: Mapping[int, ClassName], counts: Counter[str]
) -> LooseImage:
    """ImageNet's files also box objects of other classes. Any other name means the image's own."""
    if not boxes:
        return image
    own = classes[image.label].name if image.label in classes else None
    others = {b.name for b in boxes if b.name != own and is_synset(b.name)}
    others = others and others.intersection(known.name for known in classes.values())
    kept = tuple(box for box in boxes if box.name not in others)
    counts["boxes dropped: of another class"] += len(boxes) - len(kept)
    return image._replace(boxes=kept)


def _deal(
    options: ShardOptions,
    subset: str,
    images: list[LooseImage],
    count: int | None,
    reader: ItemReader,
    encoder: Encoder,
) -> Iterable[ShardPlan]:
    images = [images[n] for n in epoch_order(len(images), shuffle=True, seed=options.seed, epoch=0)]
    if count is None:
        size = sum(image.size for image in images)
        count = min(len(images), 2 ** math.ceil(math.log2(max(1, size / _SHARD_BYTES))))
    for number in range(count):
        share = images[len(images) * number // count : len(images) * (number + 1) // count]
        if options.defaults_version == 1:
            mark = version_1.fingerprint_images(encoder, share, reader.classes)
        else:
            rows = [
                (i.name, i.size, i.modified, i.label, reader.classes.get(i.label), i.boxes)
                for i in share
            ]
            extras = [image.extras for image in share if image.extras]
            targets = _describe_targets(reader.source.parser)
            mark = fingerprint(encoder.describe(), rows, *extras, *targets)
        pieces = functools.partial(in_pieces, share, lambda image: image.size)
        name = f"{subset}-{number:05d}-of-{count:05d}"
        yield ShardPlan(name, subset, mark, len(share), pieces, reader.read_loose, encoder)


def _one_for_each_file(
    options: ShardOptions, subset: str, reader: ItemReader, encoder: Encoder
) -> Iterable[ShardPlan]:
    shards, parser = reader.source.shards, reader.source.parser
    fields = [parser.image_keys, parser.label_keys, parser.label_map, options.validation_fraction]
    fields += _describe_targets(parser)
    settings = fingerprint(encoder.describe(), *fields, sorted(reader.classes.items()))

    def pieces(number: int) -> Iterable[Sequence[Record]]:
        return in_pieces(shards.records(number), lambda record: len(record.payload))

    for number, file in enumerate(shards.files):
        mark = fingerprint(settings, file.path, file.size, file.stamp)
        if options.defaults_version == 1:
            mark = version_1.fingerprint_file(options, encoder, reader, file)
        name = f"{subset}-{number:05d}-of-{len(shards):05d}"
        yield ShardPlan(
            name, subset, mark, None, functools.partial(pieces, number), reader.parse, encoder
        )
