"""Goes on with a job whose journal has version 1, which holds hashes of Python reprs."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from inception_input.containers.manifest import ClassName
from inception_input.discovery.names import is_synset
from inception_input.discovery.splits import TRAIN, VALIDATION
from inception_input.images.levels import Levels
from inception_input.queues.producers import epoch_order
from inception_input.sharding.conversion import MADE_BASELINE
from inception_input.sharding.encoding import Encoder, ItemReader
from inception_input.sharding.options import ShardOptions
from inception_input.sharding.work import LooseImage
from inception_input.storage.stored_file import StoredFile

_Images = dict[str, list[LooseImage]]


class _Written(NamedTuple):
    text: str

    def __repr__(self) -> str:
        return self.text


def regroup(options: ShardOptions, images: _Images) -> _Images:
    """It held out images at even steps from a list that is sorted by class, and seeded within."""
    if not (options.validation_fraction and images):
        return images
    whole = sorted([*images[TRAIN], *images[VALIDATION]])
    order = epoch_order(len(whole), shuffle=True, seed=options.seed, epoch=1)
    sides: _Images = {TRAIN: [], VALIDATION: []}
    for seen, image in enumerate(sorted((whole[n] for n in order), key=lambda i: i.label), 1):
        is_due = len(sides[VALIDATION]) < int(seen * options.validation_fraction + 0.5)
        sides[VALIDATION if is_due else TRAIN].append(image)
    return sides


def turns_photos(options: ShardOptions, classes: Mapping[int, ClassName], images: _Images) -> bool:
    is_imagenet = all(is_synset(known.name) for known in classes.values()) or any(
        some[0].name.startswith("ILSVRC") for some in images.values()
    )
    return options.exif == "apply" or (options.exif == "auto" and bool(images) and not is_imagenet)


def fingerprint_images(
    encoder: Encoder, images: list[LooseImage], classes: Mapping[int, ClassName]
) -> str:
    def boxes(image: LooseImage) -> tuple[_Written, ...]:
        return tuple(_Written(f"{repr(box).rpartition(', ')[0]})") for box in image.boxes)

    rows = [(i.name, i.size, i.modified, i.label + 1, classes[i.label], boxes(i)) for i in images]
    upright = f"boxes_upright={encoder.boxes_upright}"
    return _hash(_Written(f"ImageEncoder({_settings(encoder)}, {upright})"), rows)


def fingerprint_file(
    options: ShardOptions, encoder: Encoder, reader: ItemReader, file: StoredFile
) -> str:
    source, parser = reader.source, reader.source.parser
    count = max(source.classes) + 1 if source.classes and source.classes_are_complete else None
    written = _Written(
        f"Parser(image_keys={parser.image_keys}, label_keys={parser.label_keys}, label_offset=0, "
        f"num_classes={count}, text_labels={tuple(text for text, _ in parser.label_map)}, "
        f"allows_unlabelled={parser.allows_unlabelled})"
    )
    shared = (written, dict(reader.classes), options.validation_fraction, options.seed)
    settings = _hash(_Written(f"_Encoder({_settings(encoder)})"), *shared)
    return _hash(settings, file.path, file.size, file.stamp)


def fingerprint_copy(options: ShardOptions, file: StoredFile) -> str:
    fields = f"path={file.path!r}, name={file.name!r}, size={file.size}, stamp={file.stamp!r}"
    return _hash(_Written(f"Shard({fields})"), *[MADE_BASELINE] * options.baseline_jpeg)


def _settings(encoder: Encoder) -> str:
    conversion = encoder.conversion
    fields = [f"{name}={getattr(conversion, name)}" for name in _ALWAYS_SHOWN]
    fields += [f"levels={conversion.levels!r}"] * (conversion.levels != Levels())
    fields += ["baseline_jpeg=True"] * conversion.baseline_jpeg
    return f"conversion=Conversion({', '.join(fields)}), seek_index={encoder.seek_index}"


_ALWAYS_SHOWN = ("apply_exif", "max_side", "quality", "max_pixels")


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
