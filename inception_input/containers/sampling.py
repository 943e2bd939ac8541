"""Fingerprints of a few records, by which a resume notices shards that were written anew.

A fingerprint covers a record's file name and label or, if it has no name, all that it holds but a
seek index. So a copy that was compressed, indexed or encoded again has the same fingerprints.
"""

import zlib
from typing import NamedTuple

from inception_input import _native
from inception_input._native import Record, RecordStatus
from inception_input.containers.example import (
    FILENAME_KEYS,
    SEEK_INDEX_KEY,
    encode_example,
    parse_example,
)
from inception_input.containers.parsing import LABEL_KEYS
from inception_input.containers.shards import Stream

# These limits keep the start of a run quick.
SAMPLED_BYTES = 256 << 10  # Of a shard; the record that crosses this line is the last.
_MOST_SHARDS, _MOST_REMOTE_SHARDS = 2048, 16
_RECORDS_IN_ALL, _MOST_RECORDS = 256, 16
_DAMAGED = "?"  # The fingerprint of a damaged record, which matches any.


class Sample(NamedTuple):
    fingerprints: str  # One word for each record.
    sizes: list[int]


def choose_sample(num_shards: int, remote: bool) -> tuple[range, int]:
    """Which shards to look into, and at how many of each one's first records."""
    most = _MOST_REMOTE_SHARDS if remote else _MOST_SHARDS
    numbers = range(0, num_shards, -(-num_shards // most))
    return numbers, min(_MOST_RECORDS, max(1, _RECORDS_IN_ALL // len(numbers)))


def take_sample(stream: Stream, count: int) -> Sample:
    fingerprints, sizes = list[str](), list[int]()
    while len(sizes) < count and sum(sizes) < SAMPLED_BYTES and (records := stream.read(1)):
        fingerprints.append(_fingerprint(records[0]))
        sizes.append(records[0].stop - records[0].start)
    return Sample(" ".join(fingerprints), sizes)


def contradict(saved: str, found: str) -> bool:
    pairs = zip(saved.split(), found.split(), strict=False)
    return any(a != b and _DAMAGED not in (a, b) for a, b in pairs)


def _fingerprint(record: Record) -> str:
    if record.status is not RecordStatus.GOOD:
        return _DAMAGED
    try:
        features = parse_example(record.payload)
    except _native.MalformedExample:
        return _DAMAGED
    if any(key in features and any(features[key].values) for key in FILENAME_KEYS):
        features = {key: features[key] for key in (*FILENAME_KEYS, *LABEL_KEYS) if key in features}
    features.pop(SEEK_INDEX_KEY, None)
    return f"{zlib.crc32(encode_example(features)):08x}"
