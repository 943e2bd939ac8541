"""tf.Example messages and TFRecord frames, read and written without TensorFlow."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inception_input import _native

SEEK_INDEX_KEY = "image/seek_index"
FILENAME_KEYS = ("image/filename", "file_name", "filename")

# The kinds of feature, numbered as the fields of the Feature message.
BYTES, FLOATS, INTS = 1, 2, 3


class Feature(NamedTuple):
    """A list of bytes, floats or integers, as `kind` says. A kind of 0 has no list."""

    kind: int
    values: Sequence[Any]


def parse_example(payload: bytes) -> dict[str, Feature]:
    """Raises _native.MalformedExample."""
    return {
        key.decode(errors="surrogateescape"): Feature(kind, values)
        for key, kind, values in _native.parse_example(payload)
    }


def text_feature(payload: bytes, keys: Sequence[str] = FILENAME_KEYS) -> str | None:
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
    """The payload as a TFRecord file holds it, with its length and both checksums."""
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
