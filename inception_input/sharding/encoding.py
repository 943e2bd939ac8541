"""One labelled image as an Example with Inception's features."""

from dataclasses import dataclass
from typing import NamedTuple

from inception_input._native import BadImage
from inception_input.config.settings import DEFAULT_MAX_RECORD_BYTES
from inception_input.containers.example import (
    BYTES,
    FLOATS,
    INTS,
    SEEK_INDEX_KEY,
    Feature,
    encode_example,
    frame_record,
)
from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.discovery.boxes import resolve_box
from inception_input.discovery.labels.classes import ClassName
from inception_input.discovery.labels.finding import FoundFile
from inception_input.sharding.conversion import Conversion, Converted
from inception_input.sharding.work import UNREADABLE, Encoded, ImageCounts, Rejection

IMAGES_WITH_BOXES = "images have boxes"
IMAGES_WITHOUT_LABEL = "images have no label"
_LARGEST_FILE = 2**31 - 4096  # One read, and one Example, can hold no more.


class Item(NamedTuple):
    """One image to write, with its label from 1 and its boxes as their file gave them."""

    root: str
    file: FoundFile
    label: int
    class_name: ClassName
    boxes: tuple[RawBox, ...]

    @property
    def shown(self) -> str:
        return f"{self.root}/{self.file.name}"


def read_items(items: list[Item]) -> list[tuple[Item, bytes | str]]:
    """Each item with its bytes, or with the reason that there are none."""

    def read(file: FoundFile) -> bytes | str:
        try:
            if file.size > DEFAULT_MAX_RECORD_BYTES and (
                file.size > _LARGEST_FILE or not file.is_image()
            ):
                return f"it has {file.size:,} bytes and is no usable image"
            return file.read()
        except OSError as error:
            return f"{UNREADABLE}: {error.strerror}"

    return [(item, read(item.file)) for item in items]


@dataclass(frozen=True)
class ImageEncoder:
    """Turns what `read_items` gives into framed records, and rejects what it cannot decode.

    Journals hold a hash of its repr, so its name and fields are a stored format.
    """

    conversion: Conversion
    seek_index: bool
    boxes_upright: bool

    def __call__(self, piece: list[tuple[Item, bytes | str]]) -> Encoded:
        encoded = Encoded()
        for item, data in piece:
            try:
                if isinstance(data, str):
                    raise BadImage(data)
                encoded.frames += frame_record(self._encode(item, data, encoded.tally))
                encoded.tally.written += 1
            except BadImage as error:
                encoded.tally.rejections.append(Rejection(item.shown, str(error)))
        return encoded

    def _encode(self, item: Item, data: bytes, tally: ImageCounts) -> bytes:
        image, notes = self.conversion.convert(data), tally.notes
        count_conversion(image, tally)
        resolved = [
            resolve_box(
                box,
                image.original_size,
                image.orientation,
                turned=self.conversion.apply_exif,
                drawn_upright=self.boxes_upright,
                counts=notes,
            )
            for box in item.boxes
        ]
        boxes = [box for box in resolved if box]
        notes[IMAGES_WITH_BOXES] += bool(boxes)
        notes["boxes written"] += len(boxes)

        features = {
            "image/filename": _text(item.file.filename),
            "image/class/label": Feature(INTS, [item.label]),
            "image/class/synset": _text(item.class_name.name),
            "image/class/text": _text(item.class_name.text),
            "image/object/bbox/label": Feature(INTS, [item.label] * len(boxes)),
        }
        for place, edge in enumerate(("xmin", "ymin", "xmax", "ymax")):
            features[f"image/object/bbox/{edge}"] = Feature(FLOATS, [box[place] for box in boxes])
        return encode_example(features | image_features(image, self.seek_index))


def count_conversion(image: Converted, tally: ImageCounts) -> None:
    """Notes in `tally` how the image was changed."""
    tally.notes[f"images {image.change}"] += bool(image.change)


def image_features(image: Converted, with_index: bool) -> dict[str, Feature]:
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
