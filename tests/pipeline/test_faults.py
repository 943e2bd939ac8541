import gzip
import struct
import threading

import numpy as np
import pytest

import inception_input as ii
from inception_input import _native
from inception_input.assembly import open_dataset
from inception_input.containers.example import BYTES, INTS, Feature, encode_example
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import (
    assert_same_batches,
    class_folders,
    config_for,
    encode,
    example,
    flip_byte,
    labels_of,
    photo,
    run,
    small_jpeg,
    write_shard,
    write_shards,
)

REPLACEMENTS = {
    "proto": (b"\x0a\xff\xff", "not a valid tf.Example", None),
    "image": (example(5, b"not an image"), "cannot be decoded", "photo5.jpg"),
    "cut image": (example(5, small_jpeg()[:-60]), "truncated", "photo5.jpg"),
    "pixels": (example(5, encode(photo(200, 200) * 0)), "max_image_pixels", "photo5.jpg"),
    "size": (example(5, filler=bytes(9000)), "max_record_bytes", None),
    "label": (example(99), "label 99 is out of range", "photo99.jpg"),
}
FLIPS = {
    "length": (2, "length is damaged"),
    "length checksum": (9, "length is damaged"),
    "payload": (50, "checksum"),
    "checksum": (-1, "checksum"),
}
LIMITS = {"max_image_pixels": 10_000, "max_record_bytes": 8000, "num_classes": 12}


def damaged_shard(folder, kind):
    """Twelve records, of which number 5 is bad. Returns its offset, problem and file name."""
    payloads = [example(label) for label in range(12)]
    payloads[5], problem, filename = REPLACEMENTS.get(kind, (payloads[5], None, None))
    offsets = write_shard(folder / "train-a", payloads)
    if kind in FLIPS:
        place, problem = FLIPS[kind]
        flip_byte(folder / "train-a", offsets[5 + (place < 0)] + place)
    return offsets[5], problem, filename


@pytest.mark.parametrize("kind", [*REPLACEMENTS, *FLIPS])
@pytest.mark.parametrize("shuffle", ["queue", "global"])
def test_a_bad_record_is_named_or_skipped_and_the_order_holds(tmp_path, caplog, kind, shuffle):
    offset, problem, filename = damaged_shard(tmp_path / "bad", kind)
    settings = {"shuffle": shuffle, "num_epochs": 2, **LIMITS}
    with pytest.raises(
        ii.DataError, match=f"train-a, record 5 at byte {offset}.*{problem}.*max_bad_records"
    ) as caught:
        run(tmp_path / "bad", **settings)
    assert (caught.value.record, caught.value.offset, caught.value.filename) == (
        5,
        offset,
        filename,
    )

    write_shard(tmp_path / "good" / "train-a", map(example, range(12)))
    batches = run(tmp_path / "bad", max_bad_records=1, **settings)
    assert caplog.text.count("skipped") == 2
    for found, expected in zip(batches, run(tmp_path / "good", **settings), strict=True):
        assert (found.mask == (expected.labels != 5)).all()
        np.testing.assert_array_equal(found.images[found.mask], expected.images[found.mask])
        assert set(found.labels) == set(found.labels[found.mask])
    for step, batch in enumerate(batches):
        assert_same_batches(
            run(tmp_path / "bad", max_bad_records=1, state=batch.state, **settings),
            batches[step + 1 :],
        )


def test_a_shard_cut_anywhere_inside_a_record_is_an_error(tmp_path):
    offsets = write_shard(tmp_path / "train-a", map(example, range(3)))
    data = (tmp_path / "train-a").read_bytes()
    for size in [*range(offsets[2] + 1, offsets[2] + 20), *range(offsets[3] - 6, offsets[3])]:
        (tmp_path / "train-a").write_bytes(data[:size])
        with pytest.raises(
            ii.DataError, match=f"record 2 at byte {offsets[2]}: the shard is truncated"
        ):
            run(tmp_path)
        assert labels_of(run(tmp_path, max_bad_records=1, training=False)) == [0, 1]


def test_a_cut_or_damaged_gzip_stream_is_an_error_and_keeps_what_precedes(tmp_path):
    write_shard(tmp_path / "plain", map(example, range(40)))
    data = gzip.compress((tmp_path / "plain").read_bytes(), 0)
    for content, least in [
        (data[:-4], 40),
        (data[: len(data) // 2], 19),
        (data[:-8] + bytes(8), 40),
        (data + b"junk", 40),
    ]:
        (tmp_path / "train-a").write_bytes(content)
        with pytest.raises(ii.DataError, match="compression is damaged"):
            run(tmp_path)
        found = labels_of(run(tmp_path, max_bad_records=1, training=False))
        assert found == list(range(len(found)))
        assert len(found) >= least


def test_a_huge_length_with_a_right_checksum_allocates_nothing_and_hides_nothing(tmp_path):
    write_shard(tmp_path / "plain", map(example, range(3)))
    length = struct.pack("<Q", 2**60)
    (tmp_path / "train-a").write_bytes(
        length
        + struct.pack("<I", _native.masked_crc32c(length))
        + (tmp_path / "plain").read_bytes()
    )
    assert labels_of(run(tmp_path, max_bad_records=1, training=False)) == [0, 1, 2]


def test_with_a_stored_table_a_span_counts_as_the_records_that_were_there(tmp_path, caplog):
    make_shards(
        ShardOptions(train_directory=class_folders(tmp_path / "photos"), output_directory=tmp_path)
    )
    path, offsets = (
        tmp_path / "train-00000-of-00001",
        open_dataset(config_for(tmp_path), "train").shards.layouts()[0].offsets,
    )
    data = bytearray(path.read_bytes())
    data[offsets[2] : offsets[5]] = bytes(offsets[5] - offsets[2])
    path.write_bytes(data[: offsets[16]])  # At a record's end, which only the table can tell.
    masks = np.concatenate(
        [batch.mask for batch in run(tmp_path, training=False, max_bad_records=5, batch_size=6)]
    )
    assert np.flatnonzero(~masks).tolist() == [2, 3, 4, 16, 17]
    write_shard(path, map(example, [1, 2]))
    assert labels_of(run(tmp_path, training=False, max_bad_records=16)) == [1, 2]
    assert "have changed since their record table" in caplog.text


def test_the_allowance_is_for_each_epoch_and_survives_a_resume(tmp_path):
    write_shard(tmp_path / "train-a", [example(n, b"" if n in (1, 9) else None) for n in range(12)])
    with ii.Pipeline(
        config_for(tmp_path, max_bad_records=2, num_epochs=3, shuffle="none")
    ) as pipeline:
        state = next(pipeline).state
        assert len(list(pipeline)) == 8
        assert pipeline.stats().bad_records == 6
    with pytest.raises(ii.DataError, match=r"record 9.*has had 2"):
        run(tmp_path, state=state, max_bad_records=1, shuffle="none")


def test_a_batch_with_no_good_row_repeats_the_first_good_record(tmp_path):
    write_shard(tmp_path / "train-a", [example(n, None if n in (2, 3) else b"") for n in range(8)])
    last = run(tmp_path, max_bad_records=9, training=False)[1]
    assert (last.labels.tolist(), last.ids.tolist(), last.mask.any()) == ([2] * 4, [2] * 4, False)
    write_shard(tmp_path / "train-a", [example(0, b"")])
    with pytest.raises(ii.DataError, match=r"no record .* is good"):
        run(tmp_path, max_bad_records=9, num_epochs=None)


@pytest.mark.parametrize("shuffle", ["queue", "global"])
def test_empty_shards_are_an_error_not_a_hang(tmp_path, shuffle):
    write_shards(tmp_path, [0, 0])
    with pytest.raises(ii.DataError, match="no records"):
        run(tmp_path, num_epochs=None, shuffle=shuffle, max_bad_records=2)


@pytest.mark.parametrize("shuffle", ["queue", "global", "none"])
def test_an_empty_shard_needs_max_bad_records(tmp_path, shuffle):
    write_shards(tmp_path, [3, 0, 2])
    with pytest.raises(ii.DataError, match=r"00001-of-00003 is empty"):
        run(tmp_path, shuffle=shuffle)
    found = labels_of(run(tmp_path, shuffle=shuffle, max_bad_records=1, num_epochs=2))
    assert sorted(found) == sorted(2 * list(range(5)))


def test_missing_features_are_listed_and_keys_can_be_set(tmp_path):
    write_shard(
        tmp_path / "train-a",
        [encode_example({"jpg": Feature(BYTES, [small_jpeg()]), "cls": Feature(INTS, [3])})],
    )
    with pytest.raises(
        ii.DataError, match=r"present are: cls \(int64\), jpg \(bytes\). Set image_key"
    ):
        run(tmp_path)
    with pytest.raises(ii.DataError, match="Set label_key"):
        run(tmp_path, image_key="jpg")
    with pytest.raises(ii.DataError, match="set label_offset to 1"):
        run(tmp_path, image_key="jpg", label_key="cls", num_classes=3)
    assert labels_of(
        run(tmp_path, image_key="jpg", label_key="cls", num_classes=3, label_offset=1)
    ) == [2]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_crops_follow_boxes_and_bad_boxes_are_repaired_or_dropped(tmp_path, format):
    pixels = np.zeros((100, 100, 3), np.uint8)
    pixels[:16, 84:] = 255
    boxes = [(0.16, 1.2, -0.1, 0.84), (0.5, 0.5, 0.5, 0.9), (float("nan"), 0, 1, 1)]
    write_shard(tmp_path / "train-a", [example(0, encode(pixels, format), boxes)] * 20)
    config = config_for(
        tmp_path, min_object_covered=0.5, color_distortion="none", image_size=32, batch_size=20
    )
    with ii.Pipeline(config) as pipeline:
        assert (next(pipeline).images.max(axis=(1, 2, 3)) > 0.8).all()
        assert (pipeline.stats().boxes_repaired, pipeline.stats().boxes_dropped) == (20, 40)


@pytest.mark.parametrize("shuffle", ["queue", "global"])
def test_a_passing_read_error_is_retried(tmp_path, shuffle, caplog):
    path = write_shards(tmp_path, [9, 9])[1]
    expected = run(tmp_path, shuffle=shuffle)
    patient, hasty = (
        ii.Pipeline(config_for(tmp_path, shuffle=shuffle, read_retries=n)) for n in (8, 0)
    )
    assert len(patient) == len(hasty)
    path.rename(tmp_path / "away")
    with pytest.raises(ii.DataError, match=f"cannot read {path}"):
        list(hasty)
    threading.Timer(0.3, (tmp_path / "away").rename, [path]).start()
    assert_same_batches(list(patient), expected)
    assert "trying again" in caplog.text
