"""From a record of any Source to an Example with Inception's features."""

import functools
import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from inception_input._native import BadImage, Record
from inception_input.config.settings import DEFAULT_MAX_RECORD_BYTES
from inception_input.containers.example import (
    BYTES,
    FLOATS,
    INTS,
    SEEK_INDEX_KEY,
    Feature,
    encode_example,
    frame_record,
    parse_example,
    text_feature,
)
from inception_input.containers.manifest import ClassName
from inception_input.containers.targets import MAP_KEY, NAME, TARGETS_KEY
from inception_input.containers.values import BINARY, SHAPE
from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.discovery.boxes import resolve_box
from inception_input.discovery.source import FOLDER, Source
from inception_input.sharding.conversion import Conversion, Converted
from inception_input.sharding.label_maps import encode_map
from inception_input.sharding.work import Encoded, ImageCounts, LooseImage, Rejection

IMAGES_WITH_BOXES = "images have boxes"
_LABEL = "image/class/label"


class Item(NamedTuple):
    """One record to write."""

    where: str
    image: bytes
    features: dict[str, Feature] | str  # All its others, or why it is unusable.
    boxes: tuple[RawBox, ...] | None = None  # Of a loose image, as their file gave them.
    label_map: NDArray[Any] | None = None


@dataclass(frozen=True)
class ItemReader:
    """`classes` go by the labels that the source gives, and `shift` makes those count from 1."""

    source: Source
    classes: Mapping[int, ClassName]
    shift: int
    show: Callable[[str], str]  # Gives the path of a loose image for the user, from its name.
    conversion: Conversion

    def read_loose(self, images: Sequence[LooseImage]) -> list[Item]:
        folder = self.source.folder
        records = folder.unread_records([image.id for image in images], 0)
        folder.watcher.run(functools.partial(folder.loader([0]).load, records))
        items = zip(self.parse(records), images, strict=True)
        return [item._replace(where=self.show(each.name), boxes=each.boxes) for item, each in items]

    def parse(self, records: Sequence[Record]) -> list[Item]:
        return list(map(self._parse, records))

    def _parse(self, record: Record) -> Item:
        parser, payload = self.source.parser, record.payload
        where = self.source.shards.locate(record.id, record.start, text_feature(payload))
        try:
            example, features = parser.parse(record), parse_example(payload)
            limits = self.conversion.apply_exif, self.conversion.max_pixels
            labels = parser.read_map(record, *limits) if parser.maps else None
            if parser.targets:
                features[TARGETS_KEY] = Feature(FLOATS, parser.read_targets(record).tolist())
        except ValueError as error:
            return Item(where, b"", str(error))
        for key in (
            next(key for key in parser.image_keys if key in features),
            SEEK_INDEX_KEY,
            _LABEL,
            *((parser.maps.key + end for end in ("", BINARY, SHAPE)) if parser.maps else ()),
        ):
            features.pop(key, None)
        if self.source.kind == FOLDER:
            for key in features.keys() & {"image/filename", MAP_KEY + NAME}:
                features[key] = Feature(BYTES, [posixpath.basename(features[key].values[0])])
        if known := self.classes.get(example.label):
            features[_LABEL] = Feature(INTS, [example.label + self.shift])
            features |= {
                "image/class/synset": _text(known.name),
                "image/class/text": _text(known.text),
            }
        return Item(where, example.image, features, label_map=labels)


@dataclass(frozen=True)
class Encoder:
    """Turns items into framed records. It rejects what it cannot decode, or we could not read."""

    conversion: Conversion
    seek_index: bool
    boxes_upright: bool

    def describe(self) -> dict[str, Any]:
        """What decides the bytes, for a fingerprint. Unset and false values are left out."""
        conversion = self.conversion
        values = {
            "apply_exif": conversion.apply_exif,
            "max_side": conversion.max_side,
            "quality": conversion.quality,
            "max_image_pixels": conversion.max_pixels,
            "pixel_range": conversion.levels.pixel_range,
            "background_color": conversion.levels.background_color,
            "baseline_jpeg": conversion.baseline_jpeg,
            "seek_index": self.seek_index,
            "boxes_upright": self.boxes_upright,
        }
        return {name: value for name, value in values.items() if value}

    def __call__(self, piece: list[Item]) -> Encoded:
        encoded = Encoded()
        for item in piece:
            try:
                if isinstance(item.features, str):
                    raise BadImage(item.features)
                tally = ImageCounts(written=1)
                payload = self._encode(item, item.features, tally)
                if len(payload) > DEFAULT_MAX_RECORD_BYTES:
                    raise BadImage(
                        "its record would be longer than max_record_bytes; set --quality"
                    )
                encoded.frames += frame_record(payload)
                encoded.tally.add(tally)
            except BadImage as error:
                encoded.tally.rejections.append(Rejection(item.where, str(error)))
        return encoded

    def _encode(self, item: Item, features: dict[str, Feature], tally: ImageCounts) -> bytes:
        image = self.conversion.convert(item.image)
        tally.notes[f"images {image.change}"] += bool(image.change)
        if item.boxes is not None:
            features = features | self._box_features(item.boxes, image, features, tally)
        if item.label_map is not None:
            stored = encode_map(item.label_map, image.jpeg)
            features = features | {MAP_KEY: Feature(BYTES, [stored])}
        return encode_example(features | _image_features(image, self.seek_index))

    def _box_features(
        self, raw: Sequence[RawBox], image: Converted, own: dict[str, Feature], tally: ImageCounts
    ) -> dict[str, Feature]:
        resolve = functools.partial(
            resolve_box, turned=self.conversion.apply_exif, counts=tally.notes
        )
        resolved = (
            resolve(
                b,
                image.original_size,
                image.orientation,
                drawn_upright=self.boxes_upright or b.is_upright,
            )
            for b in raw
        )
        boxes = [box for box in resolved if box]
        tally.notes[IMAGES_WITH_BOXES] += bool(boxes)
        tally.notes["boxes written"] += len(boxes)
        labels = list(own[_LABEL].values) if _LABEL in own else []
        features = {"image/object/bbox/label": Feature(INTS, labels * len(boxes))}
        for place, edge in enumerate(("xmin", "ymin", "xmax", "ymax")):
            features[f"image/object/bbox/{edge}"] = Feature(FLOATS, [box[place] for box in boxes])
        return features


def _image_features(image: Converted, with_index: bool) -> dict[str, Feature]:
    """The features that describe the JPEG itself, with its seek index if that is wanted."""
    features = {
        "image/encoded": Feature(BYTES, [image.jpeg]),
        "image/format": _text("JPEG"),
        "image/colorspace": _text("RGB"),
        "image/channels": Feature(INTS, [3]),
        "image/width": Feature(INTS, [image.size[0]]),
        "image/height": Feature(INTS, [image.size[1]]),
    }
    if with_index and image.seek_index:
        features[SEEK_INDEX_KEY] = Feature(BYTES, [image.seek_index])
    return features


def _text(value: str) -> Feature:
    return Feature(BYTES, [value.encode(errors="surrogateescape")])
