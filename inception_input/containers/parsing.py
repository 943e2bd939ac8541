"""Finds a record's image, label and boxes, and words what the kernel found wrong with it."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Flaw, FlawKind, Record, RecordStatus
from inception_input.containers.example import (
    BYTES,
    FILENAME_KEYS,
    FLOATS,
    SEEK_INDEX_KEY,
    Feature,
    parse_example,
    text_feature,
)
from inception_input.containers.targets import LabelMaps, Targets
from inception_input.containers.values import BINARY, JSON, SHAPE, from_features
from inception_input.errors import brief, some_of
from inception_input.images.formats import looks_like_image

IMAGE_KEYS = ("image/encoded", "image", "image_raw")
LABEL_KEYS = ("image/class/label", "label", "image/object/class/label")
_INT32 = 2**31
_FEWEST_PIXELS = 64
_LONGEST_LABEL_BYTES = 200
# The last words of features that say something about a record, but are no label.
_NO_LABELS = re.compile(
    r"(^|[/_.])(height|width|depth|channels|format|colorspace|(file_?)?name|path|url|key|sha256|json)$"
    r"|^(id|source_id|image/source_id|image_id|txt|image/seek_index)$|bbox|@"
)
_DAMAGE = {
    RecordStatus.BAD_LENGTH: "the record's length is damaged",
    RecordStatus.BAD_CHECKSUM: "the record's checksum (CRC) is wrong",
    RecordStatus.CUT_SHORT: "the shard is truncated here, or its compression is damaged",
    RecordStatus.TOO_LARGE: "the record is longer than max_record_bytes",
}


class ImageExample(NamedTuple):
    """What training needs of one record."""

    image: bytes
    label: int  # As stored.
    boxes: list[Sequence[float]]  # ymin, xmin, ymax, xmax; repaired where they needed it.
    seek_index: bytes
    boxes_repaired: int
    boxes_dropped: int


class BadRecord(ValueError):
    """A record is damaged, or lacks a usable image, label or feature."""


def describe_damage(record: Record) -> str | None:
    """What was found wrong when the record was read, if anything."""
    if record.status is RecordStatus.UNUSABLE:
        return text_feature(record.payload, ["problem"])
    return _DAMAGE.get(record.status)


@dataclasses.dataclass(frozen=True)
class Parser:
    """It is thread-safe, and can be sent to another process. The first key found serves."""

    image_keys: tuple[str, ...] = IMAGE_KEYS
    label_keys: tuple[str, ...] = LABEL_KEYS  # With none, every label arrives as -1.
    label_offset: int = 0
    num_classes: int | None = None
    label_map: tuple[tuple[str, int], ...] = ()  # The label that each stored value stands for.
    label_length: int = 0  # How many numbers a label has: more than 1 if one-hot, and 0 for any.
    allows_unlabelled: bool = False  # Whether a stored -1 arrives as -1.
    targets: Targets | None = None
    maps: LabelMaps | None = None
    column_types: tuple[tuple[str, type | None], ...] = ()  # As `values.column_type` gives them.

    @property
    def labels(self) -> range:
        """The stored labels that are allowed."""
        # With nothing to check them against, labels arrive as stored: -1 marks unlabelled data.
        lowest = 0 if self.num_classes or self.label_offset > 0 else -_INT32
        return range(lowest + self.label_offset, (self.num_classes or _INT32) + self.label_offset)

    @functools.cached_property
    def native(self) -> _native.ExampleParser:
        """The kernel's parser with the same settings."""
        lowest, highest = self.labels[0], self.labels[-1]
        return _native.ExampleParser(
            self.image_keys,
            self.label_keys,
            SEEK_INDEX_KEY,
            lowest,
            highest,
            self.label_offset,
            self.label_map,
            self.label_length,
            self.allows_unlabelled,
        )

    def parse(self, record: Record) -> ImageExample:
        """Checks all but the image. Raises BadRecord."""
        parsed = self.native.parse(record)
        if isinstance(parsed, Flaw):
            raise BadRecord(self.explain(parsed, record))
        return ImageExample(*parsed)

    def explain(self, flaw: Flaw, record: Record) -> str:
        """Words what the kernel found wrong with a record, and what to do about it."""
        match flaw.kind:
            case FlawKind.DAMAGED:
                return str(describe_damage(record))
            case FlawKind.NO_IMAGE:
                return _explain_missing(record, "image", self.image_keys)
            case FlawKind.NO_LABEL:
                return self._explain_no_label(record)
            case FlawKind.LABEL_OUT_OF_RANGE:
                return self._explain_label(int(flaw.detail))
        return flaw.detail

    def stored_label(self, record: Record) -> Feature | None:
        """The feature that holds the label, whatever is in it."""
        try:
            features = parse_example(record.payload)
        except _native.MalformedExample:
            return None
        return next(
            (features[k] for k in self.label_keys if k in features and features[k].kind), None
        )

    def read_features(self, record: Record, names: Sequence[str]) -> list[Any]:
        """`filename` and `boxes` work whatever the container calls them. Raises BadRecord."""
        with _reading(record, "features") as features:
            return [self._read_feature(record, features, name) for name in names]

    def read_targets(self, record: Record) -> NDArray[np.float32]:
        """Its numbers, or 0 or 1 for each class. Raises BadRecord."""
        assert self.targets
        with _reading(record, "label_key or label_column") as features:
            return self.targets.read(features)

    def read_map(self, record: Record, turns_photo: bool, max_pixels: int) -> NDArray[Any]:
        """Its whole label map, lying as its decoded image does. Raises BadRecord."""
        assert self.maps
        with _reading(record, "label_maps") as features:
            image = self.parse(record).image
            return self.maps.read(features, image, self.num_classes, turns_photo, max_pixels)

    def _read_feature(self, record: Record, features: dict[str, Feature], name: str) -> Any:
        if name == "filename":
            found = [
                f.values[0]
                for k in FILENAME_KEYS
                if (f := features.get(k)) and f.kind == BYTES and f.values
            ]
            return found[0].decode(errors="surrogateescape") if found else None
        if name == "boxes" and not features.keys() & {name, name + JSON}:
            return np.array(self.parse(record).boxes, np.float32).reshape(-1, 4)
        value = from_features(name, features, dict(self.column_types).get(name))
        is_scalar = (
            isinstance(value, np.ndarray) and value.shape == (1,) and name + SHAPE not in features
        )
        return value.reshape(()) if is_scalar else value

    def _explain_no_label(self, record: Record) -> str:
        found = self.stored_label(record)
        if not found or not found.values:
            return _explain_missing(record, "label", self.label_keys)
        text = brief(found.values[0])
        if self.label_map and len(found.values) == 1:
            return (
                f"its label {text} is none of the classes, such as {self.label_map[0][0]!r}. "
                "Correct it, or list all classes in labels_file"
            )
        if found.kind == BYTES and len(found.values) == 1:
            return (
                f"its label {text} is no whole number. Labels count as names only if those of the "
                "first records all are names, and in remote TFRecords only if label_key is set"
            )
        return (
            f"its label is {brief(list(found.values))}, which is neither one whole number "
            "nor one-hot like the first. For such targets, set label_type to numbers or multilabel"
        )

    def _explain_label(self, label: int) -> str:
        offset, classes = self.label_offset, self.num_classes
        known = (
            f"num_classes is {classes} and label_offset {offset}"
            if classes
            else f"label_offset is {offset}"
        )
        if label < self.labels[0]:
            cure = "Lower label_offset"
        elif label == self.labels[-1] + 1:
            cure = (
                f"If the labels count from {offset + 1}, set label_offset to {offset + 1}; or "
                "raise num_classes"
            )
        else:
            cure = "Raise num_classes, or check label_offset"
        allowed = f"{self.labels[0]} to {self.labels[-1]}"
        return f"label {label} is out of range: {known}, which allows {allowed}. {cure}"

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@contextlib.contextmanager
def _reading(record: Record, setting: str) -> Iterator[dict[str, Feature]]:
    """Gives the record's features, and makes a BadRecord of what is wrong with them."""
    try:
        yield (features := parse_example(record.payload))
    except KeyError as error:
        raise BadRecord(
            f"it has no feature {error}. The features present are: {_list(features)}. "
            f"Correct the setting {setting}"
        ) from None
    except (ValueError, TypeError, IndexError) as error:
        prefix = "" if str(error).startswith("it") else "its features cannot be read: "
        raise BadRecord(f"{prefix}{error}") from None


def _explain_missing(record: Record, role: str, tried: Sequence[str]) -> str:
    """It advises another key only where the record has a feature that could serve."""
    try:
        features = parse_example(record.payload)
    except _native.MalformedExample as error:  # In a feature that the kernel had no need to read.
        return str(error)
    if not features:
        return (
            f"no {role}: the record has no features. It is not a tf.Example, or it is a "
            "tf.SequenceExample with feature lists only. Write an Example for each image"
        )
    keys = " or ".join(map(repr, tried))
    cure = _image_cure(features) if role == "image" else _label_cure(features, tried)
    return (
        f"no {role}: there is no {'bytes ' * (role == 'image')}value under {keys}. The features "
        f"present are: {_list(features)}. {cure}"
    )


def _image_cure(features: dict[str, Feature]) -> str:
    blobs = {key: f.values[0] for key, f in features.items() if f.kind == BYTES and f.values}
    images = [key for key, data in blobs.items() if looks_like_image(data[:256])]
    if images := images or [key for key, data in blobs.items() if _is_binary(data)]:
        return f"Set image_key to {some_of(map(repr, images)).replace(', ', ' or ')}"
    for key, (kind, values) in features.items():
        if kind != BYTES and len(values) >= _FEWEST_PIXELS:
            return (
                f"{key!r} may hold raw pixels, as a list of {len(values):,} "
                f"{'floats' if kind == FLOATS else 'integers'}, and such lists are not read. Store "
                "each image as a PNG or JPEG, or as bytes with its height and width beside them"
            )
    return "None of them holds an image. Store each one's content in its record"


def _is_binary(data: bytes) -> bool:
    return len(data) >= _FEWEST_PIXELS and re.search(rb"[\0-\x08\xf8-\xff]", data) is not None


def _label_cure(features: dict[str, Feature], tried: Sequence[str]) -> str:
    def could_serve(key: str, feature: Feature) -> bool:
        kind, values = feature
        if not values or key in (*IMAGE_KEYS, *FILENAME_KEYS):
            return False
        if _NO_LABELS.search(key) and not re.search("class|label|categor", key.rpartition("/")[2]):
            return False
        if kind == BYTES:
            return len(values) == 1 and len(values[0]) <= _LONGEST_LABEL_BYTES
        is_one_hot = sorted(values) == [0] * (len(values) - 1) + [1]
        return is_one_hot or (len(values) == 1 and float(values[0]).is_integer())

    if any(key in features and "object" in key for key in tried):
        return "The image has no objects. Set unlabelled, or skip such records with max_bad_records"
    if keys := [repr(key) for key, f in sorted(features.items()) if could_serve(key, f)]:
        return f"Set label_key if the label is in {some_of(keys)}, or else set unlabelled"
    return "None of them looks like a label. To read the images without labels, set unlabelled"


def _list(features: dict[str, Feature]) -> str:
    present = [
        f"{key} "
        f"({('no', 'bytes', 'float', 'int64')[feature.kind]}{'' if feature.values else ', empty'})"
        for key, feature in sorted(features.items())
        if not key.endswith((SHAPE, BINARY))
    ]
    return some_of(present, 40) or "none"
