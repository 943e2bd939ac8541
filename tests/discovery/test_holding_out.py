"""An image is held out by its own name."""

import numpy as np
import pytest

import inception_input as ii
from inception_input.discovery.holding_out import held_out
from tests.discovery.support import in_sequence, sharded, stored, write_images
from tests.discovery.test_describe import read, shard
from tests.support import config_for

NAMES = [f"{'ab'[n % 2]}/{n}.jpg" for n in range(60)]


def validated(root, **settings):
    found = read(root, "validation", validation_fraction=0.3, **settings)
    return {name.rpartition("/")[2] for name, _ in found}


def test_no_seed_and_no_new_file_moves_an_image(tmp_path):
    before = validated(write_images(tmp_path, NAMES))
    write_images(tmp_path, ["a/00.jpg", "0/new.jpg"])
    assert validated(tmp_path, seed=7) - {"00.jpg", "new.jpg"} == before


@pytest.mark.parametrize("subset", ["validation", "val", "dev"])
def test_no_spelling_of_validation_gets_training_images(tmp_path, subset):
    shard(tmp_path / "a-0.tar", [0] * 30)
    held = shard(tmp_path / "b-0.tar")
    patterns = {"file_pattern": "a-*", "validation_file_pattern": "b-*"}
    assert [name for name, _ in read(tmp_path, subset, **patterns)] == held
    with pytest.raises(ii.ConfigError, match="test would read the training files"):
        read(tmp_path, "test", **patterns)
    training = ii.Pipeline(config_for(tmp_path, file_pattern="a-*", validation_fraction=0.1))
    with training, pytest.raises(ii.ConfigError, match="has seen some"):
        read(tmp_path, subset, file_pattern="a-*", validation_fraction=0.4)


def test_no_new_shard_moves_a_record(tmp_path):
    first = set(shard(tmp_path / "1.tar", [0] * 30))
    before = validated(tmp_path)
    shard(tmp_path / "0.tar", [0] * 30)
    assert validated(tmp_path, seed=7) & first == before


def test_a_folder_its_shards_and_a_sequence_hold_out_the_same_images(tmp_path):
    expected = validated(root := write_images(tmp_path / "set", NAMES))
    sharded(root, validation_fraction=0.3)
    assert set(stored(tmp_path / "out", "validation")) == expected
    assert set(in_sequence(root, split="test", test_ratio=0.3)[0]) == expected


@pytest.mark.parametrize("form", ["{}.jpg", "IMG_{:06d}.JPG", "n01440764_{}.JPEG"])
def test_names_that_count_up_are_held_out_as_if_at_random(form):
    count = 100_000
    for flags in (held_out(map(form.format, range(count)), 0.1), held_out([form], 0.1, [count])):
        assert abs(flags.mean() - 0.1) < 0.004
        assert abs(np.corrcoef(flags[1:], flags[:-1])[0, 1]) < 0.015


def test_the_hash_is_a_stored_format():
    assert np.flatnonzero(held_out(NAMES, 0.1)).tolist() == [2, 15, 18, 21, 47, 48, 50, 53, 54]
    assert np.flatnonzero(held_out(["a/0.tar", "1.tar"], 0.1, [30, 30])).tolist() == [
        4,
        9,
        19,
        25,
        38,
        55,
        58,
    ]
