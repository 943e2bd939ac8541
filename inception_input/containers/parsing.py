"""Finds a record's image, label and boxes, and words what the kernel found wrong with it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from inception_input import _native
from inception_input._native import Flaw, FlawKind, Record, RecordStatus
from inception_input.containers.example import SEEK_INDEX_KEY, parse_example
from inception_input.errors import some_of

IMAGE_KEYS = ("image/encoded", "image")
LABEL_KEYS = ("image/class/label", "label", "image/object/class/label")
_INT32 = 2**31
_DAMAGE = {
    RecordStatus.BAD_LENGTH: "the record's length is damaged",
    RecordStatus.BAD_CHECKSUM: "the record's checksum (CRC) is wrong",
    RecordStatus.CUT_SHORT: "the shard is truncated here, or its compression is damaged",
    RecordStatus.TOO_LARGE: "the record is longer than max_record_bytes",
}


class ImageExample(NamedTuple):
    image: bytes
    label: int  # As stored.
    boxes: list[Sequence[float]]  # ymin, xmin, ymax, xmax; repaired where they needed it.
    seek_index: bytes
    boxes_repaired: int
    boxes_dropped: int


class BadRecord(ValueError):
    pass


def describe_damage(record: Record) -> str | None:
    return _DAMAGE.get(record.status)


@dataclasses.dataclass(frozen=True)
class Parser:
    """It is thread-safe, and can be sent to another process. A key of None tries the usual ones."""

    image_key: str | None = None
    label_key: str | None = None
    label_offset: int = 0
    num_classes: int | None = None

    @property
    def image_keys(self) -> Sequence[str]:
        return [self.image_key] if self.image_key else IMAGE_KEYS

    @property
    def label_keys(self) -> Sequence[str]:
        return [self.label_key] if self.label_key else LABEL_KEYS

    @property
    def labels(self) -> range:
        """The stored labels that are allowed."""
        # With nothing to check them against, labels arrive as stored: -1 marks unlabelled data.
        lowest = 0 if self.num_classes or self.label_offset > 0 else -_INT32
        return range(lowest + self.label_offset, (self.num_classes or _INT32) + self.label_offset)

    @functools.cached_property
    def native(self) -> _native.ExampleParser:
        lowest, highest = self.labels[0], self.labels[-1]
        return _native.ExampleParser(
            self.image_keys, self.label_keys, SEEK_INDEX_KEY, lowest, highest, self.label_offset
        )

    def parse(self, record: Record) -> ImageExample:
        """Checks all but the image. Raises BadRecord."""
        parsed = self.native.parse(record)
        if isinstance(parsed, Flaw):
            raise BadRecord(self.explain(parsed, record))
        return ImageExample(*parsed)

    def explain(self, flaw: Flaw, record: Record) -> str:
        match flaw.kind:
            case FlawKind.DAMAGED:
                return _DAMAGE[record.status]
            case FlawKind.NO_IMAGE:
                return _explain_missing(record, "image", "bytes", self.image_keys)
            case FlawKind.NO_LABEL:
                return _explain_missing(record, "label", "int64", self.label_keys)
            case FlawKind.LABEL_OUT_OF_RANGE:
                return self._explain_label(int(flaw.detail))
        return flaw.detail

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
        return dataclasses.asdict(self)


def _explain_missing(record: Record, role: str, kind: str, tried: Sequence[str]) -> str:
    try:
        features = parse_example(record.payload)
    except _native.MalformedExample as error:  # In a feature that the kernel had no need to read.
        return str(error)
    present = [
        f"{key} "
        f"({('no', 'bytes', 'float', 'int64')[feature.kind]}{'' if feature.values else ', empty'})"
        for key, feature in sorted(features.items())
    ]
    return (
        f"no {role}: there is no {kind} value under {' or '.join(map(repr, tried))}. The features "
        f"present are: {some_of(present, 40) or 'none'}. Set {role}_key to the right one"
    )
