"""Framing and Examples, against TensorFlow's."""

import random
import struct

import numpy as np
import pytest

from inception_input import _native
from inception_input.assembly import open_dataset
from inception_input.containers.example import (
    BYTES,
    FLOATS,
    INTS,
    Feature,
    encode_example,
    frame_record,
    parse_example,
)
from tests.support import config_for, write_shard


def test_the_published_frame_of_abc():
    assert frame_record(b"abc").hex() == "0300000000000000b099490e6162636e57f121"


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_what_tensorflow_writes(tf, tmp_path, compression):
    rng = random.Random(0)
    payloads = [rng.randbytes(size) for size in (0x9C78, 0, 1, 7, 3071, 3072, 3073, 3_000_000, 5)]
    with tf.io.TFRecordWriter(str(tmp_path / "train-a"), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    dataset = open_dataset(config_for(tmp_path), "train")
    assert [record.payload for record in dataset.shards.records(0)] == payloads
    assert sum(dataset.shards.counts()) == len(payloads)


def test_tensorflow_reads_what_we_write(tf, tmp_path):
    payloads = [random.Random(size).randbytes(size) for size in range(0, 9000, 331)]
    write_shard(tmp_path / "shard", payloads)
    assert list(tf.data.TFRecordDataset(str(tmp_path / "shard")).as_numpy_iterator()) == payloads


@pytest.mark.parametrize("seed", range(10))
def test_examples_agree_with_protobuf_both_ways(tf, seed):
    rng = random.Random(seed)
    makers = {
        BYTES: lambda: rng.randbytes(rng.choice([0, 5, 300])),
        FLOATS: lambda: float(np.float32(rng.gauss(0, 9))),
        INTS: lambda: rng.choice([0, -1, 300, 2**63 - 1, -(2**63)]),
    }
    features = {
        f"clé/{n}": Feature(kind, [makers[kind]() for _ in range(rng.randrange(4))])
        for n, kind in enumerate(rng.choices(list(makers), k=8))
    }
    theirs = tf.train.Example()
    for key, (kind, values) in features.items():
        holder = getattr(
            theirs.features.feature[key], ["bytes_list", "float_list", "int64_list"][kind - 1]
        )
        holder.SetInParent()
        holder.value.extend(values)
    assert parse_example(theirs.SerializeToString()) == features
    assert tf.train.Example.FromString(encode_example(features)) == theirs


def test_unusual_but_valid_encodings():
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    unpacked_ints = field(3, b"\x08\x05\x08\x07")
    unpacked_floats = field(2, b"\x0d" + struct.pack("<f", 0.5))
    value_first = field(1, field(2, unpacked_floats) + field(1, b"b"))
    first = field(1, field(1, field(1, b"a") + field(2, field(3, b"\x08\x01"))) + value_first)
    second = field(1, field(1, field(1, b"a") + field(2, unpacked_ints)))
    assert parse_example(first + b"\x10\x09" + second) == {
        "a": (INTS, [5, 7]),
        "b": (FLOATS, [0.5]),
    }
    with pytest.raises(_native.MalformedExample):
        parse_example(first[:-1])
