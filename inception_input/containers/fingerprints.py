"""Fingerprints of a few records, by which a resume notices shards that were written anew.

A fingerprint covers a record's file name and label or, if it has no name, all that it holds but a
seek index. So a copy that was compressed, indexed or encoded again has the same fingerprints.
"""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

from inception_input import _native
from inception_input._native import Record, RecordStatus
from inception_input.containers.example import (
    BYTES,
    FILENAME_KEYS,
    SEEK_INDEX_KEY,
    Feature,
    encode_example,
    parse_example,
)
from inception_input.containers.parsing import LABEL_KEYS
from inception_input.containers.shards import Stream, two_class_maps

# These limits keep the start of a run quick.
SAMPLED_BYTES = 256 << 10  # Of a shard; the record that crosses this line is the last.
_MOST_SHARDS, _MOST_REMOTE_SHARDS = 2048, 16
_RECORDS_IN_ALL, _MOST_RECORDS = 256, 16
_DAMAGED = "?"  # The fingerprint of a damaged record, which matches any.
OTHER_RECORDS = "holds other records than when the state was saved, or holds them in another order"


class Sample(NamedTuple):
    """What a shard's first records show about it."""

    fingerprints: str  # One word for each record.
    sizes: list[int]
    classes: frozenset[tuple[int, str]] = frozenset()  # Labels, with the names stored beside them.


def choose_sample(num_shards: int, remote: bool) -> tuple[range, int]:
    """Which shards to look into, and at how many of each one's first records."""
    most = _MOST_REMOTE_SHARDS if remote else _MOST_SHARDS
    numbers = range(0, num_shards, -(-num_shards // most))
    return numbers, min(_MOST_RECORDS, max(1, _RECORDS_IN_ALL // len(numbers)))


def take_sample(stream: Stream, count: int) -> Sample:
    """Reads up to `count` records, and fewer if they are large."""
    fingerprints, sizes, classes = list[str](), list[int](), set[tuple[int, str]]()
    while len(sizes) < count and sum(sizes) < SAMPLED_BYTES and (records := stream.read(1)):
        features = _features(records[0])
        fingerprints.append(_DAMAGED if features is None else _fingerprint(features))
        label, name = ((features or {}).get(f"image/class/{key}") for key in ("label", "synset"))
        if (
            label
            and name
            and len(label.values) == len(name.values) == 1
            and name.kind == BYTES
            and name.values[0]
        ):
            classes.add((label.values[0], name.values[0].decode(errors="replace")))
        sizes.append(records[0].stop - records[0].start)
    return Sample(" ".join(fingerprints), sizes, frozenset(classes))


def require_one_class_map(samples: Mapping[str, Sample]) -> None:
    """The samples are by their shards' paths. Raises ConfigError."""
    for sample in samples.values():
        if any(len(set(side)) < len(side) for side in zip(*sample.classes, strict=True)):
            return  # A shard that contradicts itself has made-up names.
    seen: dict[int | str, tuple[int, str, str]] = {}  # By label, and by name.
    for path, sample in samples.items():
        for label, name in sorted(sample.classes, key=repr):
            for key in (label, name):
                other_label, other_name, other_path = seen.setdefault(key, (label, name, path))
                if (other_label, other_name) != (label, name):
                    raise two_class_maps(
                        other_path,
                        path,
                        f"{other_name!r} is {other_label} in one, and {name!r} is {label} in the "
                        "other (if these names mean nothing, set label_key to image/class/label)",
                    )


def contradict(saved: str, found: str) -> bool:
    """Whether two samples' fingerprints differ in a record that is sound in both."""
    pairs = zip(saved.split(), found.split(), strict=False)
    return any(a != b and _DAMAGED not in (a, b) for a, b in pairs)


def fingerprint(record: Record) -> str:
    """A word that stands for the record in a resume state. docs/formats.md defines it."""
    features = _features(record)
    return _DAMAGED if features is None else _fingerprint(features)


def _features(record: Record) -> dict[str, Feature] | None:
    try:
        return parse_example(record.payload) if record.status is RecordStatus.GOOD else None
    except _native.MalformedExample:
        return None


def _fingerprint(features: dict[str, Feature]) -> str:
    if any(key in features and any(features[key].values) for key in FILENAME_KEYS):
        features = {key: features[key] for key in (*FILENAME_KEYS, *LABEL_KEYS) if key in features}
    features = {key: feature for key, feature in features.items() if key != SEEK_INDEX_KEY}
    return f"{zlib.crc32(encode_example(features)):08x}"
