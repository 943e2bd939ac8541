import gzip
import os

import pytest

import inception_input as ii
from inception_input.assembly import open_dataset
from inception_input.containers.framed import record_table as table
from tests.support import config_for, example, labels_of, run, write_shard, write_shards


def names(folder, subset="train", **settings):
    return [
        shard.name for shard in open_dataset(config_for(folder, **settings), subset).shards.files
    ]


def test_patterns_lists_and_subfolders(tmp_path):
    folder = tmp_path / "data [v2]*"  # Never a pattern.
    for name in ("train-a", "x/train-b", "x/y/train-c", "other"):
        write_shard(folder / name, [example(0)])
    assert names(folder) == ["train-a"]
    assert len(names(folder, file_pattern=["train-*", "x/../train-*"])) == 1
    with pytest.raises(ii.ConfigError, match="no shards match 'typo'"):
        names(folder, file_pattern=["train-*", "typo"])
    assert names(folder, file_pattern=["x/{subset}-*", "oth*", "other"]) == ["other", "x/train-b"]
    assert names(folder, file_pattern="**/train-*") == ["train-a", "x/train-b", "x/y/train-c"]


def test_side_files_are_left_out_without_a_word(tmp_path, caplog):
    (shard,) = write_shards(tmp_path, [2])
    (tmp_path / f"{shard.name}.idx").write_text("0 120\n120 130\n")
    (tmp_path / f"{shard.name}.index").write_bytes(bytes(range(40)))
    (tmp_path / "train-notes").write_text("made on a Tuesday")
    assert names(tmp_path) == [shard.name]
    assert not caplog.text


def test_text_under_a_shards_name_is_damage_not_a_side_file(tmp_path):
    write_shards(tmp_path, [2, 2])[1].write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ii.DataError, match="train-00001-of-00002"):
        run(tmp_path)


def test_a_gap_in_the_numbers_is_refused_unless_its_records_may_be_lost(tmp_path):
    write_shards(tmp_path, [3, 3, 3])[1].unlink()
    with pytest.raises(ii.ConfigError, match=r"train-00001-of-00003.*--max_bad_records=3"):
        names(tmp_path, max_bad_records=2)
    assert len(names(tmp_path, max_bad_records=3)) == 2
    assert len(names(tmp_path, file_pattern="train-0000[02]-*")) == 2


@pytest.mark.parametrize(
    "name", ["flowers_train_00000-of-00001.tfrecord", "train/train-00000-of-00001", "box.tfrecord"]
)
def test_other_tools_names_need_no_pattern(tmp_path, name):
    write_shard(tmp_path / name, [example(0)])
    (tmp_path / "labels.txt").write_text("0:daisy")
    assert names(tmp_path) == [name]


def test_validation_never_reads_training_files(tmp_path):
    write_shards(tmp_path, [1])
    write_shards(tmp_path, [1], "held")
    with pytest.raises(ii.ConfigError, match="validation_file_pattern"):
        names(tmp_path, "validation", file_pattern="train-*")
    assert names(tmp_path, "validation", validation_file_pattern="held-*") == [
        "held-00000-of-00001"
    ]


def test_a_scan_is_made_only_on_need_and_kept_outside_the_data(tmp_path, monkeypatch):
    paths = write_shards(tmp_path / "data", [5, 6])
    settings = {"cache_dir": tmp_path / "cache"}
    assert run(tmp_path / "data", **settings)[0].state["position"] == 4
    assert not (tmp_path / "cache").exists()
    config = config_for(tmp_path / "data", **settings)
    assert len(ii.Pipeline(config)) == 3
    assert sorted((tmp_path / "data").iterdir()) == paths
    with monkeypatch.context() as patch:
        patch.setattr(table, "scan_shard", None)
        assert ii.Pipeline(config).num_records == 11
    write_shard(paths[0], map(example, range(2)))
    assert ii.Pipeline(config).num_records == 8
    next((tmp_path / "cache").iterdir()).write_bytes(b"damaged")
    assert ii.Pipeline(config).num_records == 8


def test_an_unwritable_cache_is_only_a_warning(tmp_path, caplog):
    write_shards(tmp_path, [5])
    assert len(ii.Pipeline(config_for(tmp_path, cache_dir=f"{os.devnull}/cache"))) == 2
    assert "cache_dir" in caplog.text


def test_several_gzip_members_are_all_read_and_global_is_refused(tmp_path):
    first, second = write_shards(tmp_path / "plain", [3, 4])
    (tmp_path / "train-a").write_bytes(
        gzip.compress(first.read_bytes()) + gzip.compress(second.read_bytes())
    )
    assert labels_of(run(tmp_path, shuffle="none")) == list(range(7))
    with pytest.raises(ii.ConfigError, match=r"seekable.*train-a"):
        run(tmp_path, shuffle="global")


@pytest.mark.parametrize(
    ("folder", "pattern", "count"),
    [
        ("inception-build-image-data", "train-*", 50),
        ("tf-cnn-benchmarks", "*", 128),
        ("slim-flowers", "*", 70),
        ("tfds-mnist", "*", 10_000),
        ("roboflow", "*", 100),
    ],
)
def test_other_producers_shards(real_data, tf, folder, pattern, count):
    folder = real_data / "tfrecords" / folder
    expected = []
    settings = {"file_pattern": pattern, "max_bad_records": 1000}  # Only some shards are at hand.
    for name in names(folder, **settings):
        for record in tf.data.TFRecordDataset(str(folder / name)).as_numpy_iterator():
            features = tf.train.Example.FromString(record).features.feature
            key = next(
                k
                for k in ("image/class/label", "label", "image/object/class/label")
                if k in features
            )
            expected.append(features[key].int64_list.value[0])
    assert len(expected) == count
    assert labels_of(run(folder, shuffle="none", batch_size=64, **settings)) == expected
