"""Labels and flags never pass silently from one subset or source to another."""

import pytest

import inception_input as ii
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.containers.writers import write_tar
from tests.support import class_folders, config_for, run, small_jpeg, write_shards


def write_named(folder, names):
    folder.mkdir()
    fields = [(("cls", name.encode()), ("jpg", small_jpeg())) for name in names]
    members = [(f"{n}.{field}", data) for n, each in enumerate(fields) for field, data in each]
    write_tar(folder / "part-0.tar", members)
    return folder


def test_a_validation_folder_with_fewer_classes_gets_trainings_labels(tmp_path):
    def shard(names, output):
        validation = write_named(tmp_path / f"{output}-source", names)
        folders = {"train_directory": train, "validation_directory": validation}
        make_shards(ShardOptions(**folders, output_directory=tmp_path / output))

    train = write_named(tmp_path / "a", ["ant", "bee", "cat"] * 3)
    shard(["bee", "cat", "cat", "bee"], "out")
    pipeline = ii.Pipeline(config_for(tmp_path / "out"), training=False)
    (batch,) = pipeline
    assert [pipeline.class_names[label] for label in batch.labels] == ["bee", "cat", "cat", "bee"]
    with pytest.raises(ii.ConfigError, match="training subset lacks: dog"):
        shard(["bee", "dog"] * 2, "other")


def test_a_table_that_is_named_for_training_labels_no_other_subset(tmp_path):
    for subset in ("train", "val"):
        (tmp_path / subset).mkdir()
        for number in range(4):
            (tmp_path / subset / f"{number}.jpg").write_bytes(small_jpeg())
    (tmp_path / "train.csv").write_text("file,label\n0.jpg,a\n1.jpg,a\n2.jpg,b\n3.jpg,b\n")
    assert ii.Pipeline(config_for(tmp_path)).class_names == ["a", "b"]
    with pytest.raises(ii.ConfigError, match="validation_labels_file"):
        ii.Pipeline(config_for(tmp_path), training=False)


def test_a_state_is_refused_once_a_folders_labels_have_changed(tmp_path):
    class_folders(tmp_path, 3, ("1", "2", "10"))
    state = run(tmp_path, class_order="text")[0].state
    with pytest.raises(ii.ConfigError, match="class_order"):
        run(tmp_path, class_order="numeric", state=state)


def test_index_shards_refuses_the_flags_that_it_would_ignore(tmp_path):
    write_shards(tmp_path / "old", [3])
    flags = {"index_shards": tmp_path / "old", "output_directory": tmp_path / "new"}
    with pytest.raises(ii.ConfigError, match="cannot follow --max_side"):
        make_shards(ShardOptions(**flags, max_side=8))
