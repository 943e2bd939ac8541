"""tf.Example messages and TFRecord frames, read and written without TensorFlow."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inception_input import _native
from inception_input.config import Config
from inception_input.errors import some_of

SEEK_INDEX_KEY = "image/seek_index"
_IMAGE_KEYS = ("image/encoded", "image")
_LABEL_KEYS = ("image/class/label", "label", "image/object/class/label")
_FILENAME_KEYS = ("image/filename", "file_name")

# The kinds of feature, numbered as the fields of the Feature message.
BYTES, FLOATS, INTS = 1, 2, 3


class Feature(NamedTuple):
    kind: int
    values: Sequence[Any]


class ImageExample(NamedTuple):
    image: bytes
    label: int  # As stored.
    boxes: list[Sequence[float]]  # ymin, xmin, ymax, xmax; repaired where they needed it.
    seek_index: bytes
    boxes_repaired: int
    boxes_dropped: int


class MissingFeature(ValueError):
    pass


def feature_keys(config: Config) -> _native.Keys:
    return _native.Keys(
        [config.image_key] if config.image_key else _IMAGE_KEYS,
        [config.label_key] if config.label_key else _LABEL_KEYS,
        SEEK_INDEX_KEY,
    )


def parse_example(payload: bytes) -> dict[str, Feature]:
    """Raises _native.MalformedExample."""
    return {
        key.decode(errors="surrogateescape"): Feature(kind, values)
        for key, kind, values in _native.parse_example(payload)
    }


def parse_image_example(payload: bytes, keys: _native.Keys) -> ImageExample:
    """Raises _native.MalformedExample or MissingFeature."""
    image, label, *rest = _native.parse_image_example(payload, keys)
    if image is not None and label is not None:
        return ImageExample(image, label, *rest)  # type: ignore[arg-type]
    role, kind, tried = (
        ("image", "bytes", keys.image) if image is None else ("label", "int64", keys.label)
    )
    present = [
        f"{key} "
        f"({('no', 'bytes', 'float', 'int64')[feature.kind]}{'' if feature.values else ', empty'})"
        for key, feature in sorted(parse_example(payload).items())
    ]
    raise MissingFeature(
        f"no {role}: there is no {kind} value under {' or '.join(map(repr, tried))}. The features "
        f"present are: {some_of(present, 40) or 'none'}. Set {role}_key to the right one"
    )


def text_feature(payload: bytes, keys: Sequence[str] = _FILENAME_KEYS) -> str | None:
    """The first of these features that the record has; by default, the image's file name."""
    try:
        features = parse_example(payload)
    except _native.MalformedExample:
        return None
    for key in keys:
        if (feature := features.get(key)) and feature.kind == BYTES and feature.values:
            text = bytes(feature.values[0][:1024]).decode(errors="replace")
            return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return None


def encode_example(features: Mapping[str, Feature]) -> bytes:
    """The same features always give the same bytes."""
    entries = [
        _field(
            1, _field(1, key.encode(errors="surrogateescape")) + _field(2, _encode_feature(feature))
        )
        for key, feature in sorted(features.items())
    ]
    return _field(1, b"".join(entries))


def frame_record(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    checksums = [struct.pack("<I", _native.masked_crc32c(part)) for part in (length, payload)]
    return b"".join([length, checksums[0], payload, checksums[1]])


def _encode_feature(feature: Feature) -> bytes:
    kind, values = feature
    if not kind:
        return b""
    if kind == BYTES or not values:
        return _field(kind, b"".join(_field(1, value) for value in values))
    if kind == FLOATS:
        return _field(kind, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(kind, _field(1, b"".join(_varint(value % 2**64) for value in values)))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
