"""Finds a record's image, label and boxes, and words what the kernel found wrong with it."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Flaw, FlawKind, Record, RecordStatus
from inception_input.containers.example import (
    BYTES,
    FILENAME_KEYS,
    SEEK_INDEX_KEY,
    Feature,
    parse_example,
    text_feature,
)
from inception_input.containers.targets import LabelMaps, Targets
from inception_input.containers.values import BINARY, JSON, SHAPE, from_features
from inception_input.errors import brief, some_of

IMAGE_KEYS = ("image/encoded", "image", "image_raw")
LABEL_KEYS = ("image/class/label", "label", "image/object/class/label")
_INT32 = 2**31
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

    @property
    def target_kinds(self) -> tuple[str, ...]:
        """What it reads in place of a class: label_maps, and numbers or multilabel."""
        form = self.targets and ("numbers" if self.targets.form == "numbers" else "multilabel")
        return tuple(kind for kind in (self.maps and "label_maps", form) if isinstance(kind, str))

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

    def describe_targets(self, record: Record) -> str:
        """For people, its numbers or labels, and the labels in its map. Raises BadRecord."""
        parts = [self.targets.describe(self.read_targets(record))] if self.targets else []
        if self.maps:
            labels = np.unique(self.read_map(record, True, 2**32)).tolist()
            parts.append(f"a map of {some_of(labels, 8)}")
        return ", with ".join(parts)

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
    try:
        features = parse_example(record.payload)
    except _native.MalformedExample as error:  # In a feature that the kernel had no need to read.
        return str(error)
    if not features:
        return (
            f"no {role}: the record has no features. It is not a tf.Example, or it is a "
            "tf.SequenceExample with feature lists only. Write an Example for each image"
        )
    cure = {
        "image": "Set image_key if one of them holds an image file or raw pixels, as bytes",
        "label": "Set label_key if one of them is the label, or else set unlabelled",
    }[role]
    return (
        f"no {role}: there is no {'bytes ' * (role == 'image')}value under "
        f"{' or '.join(map(repr, tried))}. The features present are: {_list(features)}. {cure}. "
        "inception-input describe shows how the data is read"
    )


def _list(features: dict[str, Feature]) -> str:
    present = [
        f"{key} "
        f"({('no', 'bytes', 'float', 'int64')[feature.kind]}{'' if feature.values else ', empty'})"
        for key, feature in sorted(features.items())
        if not key.endswith((SHAPE, BINARY))
    ]
    return some_of(present, 40) or "none"
