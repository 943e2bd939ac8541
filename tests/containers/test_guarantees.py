"""Every container keeps every guarantee."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.commands import check, preview
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.containers.writers import CLASSES, WRITERS, make_items, write_container
from tests.support import assert_same_batches, config_for, flip_byte, labels_of, run
from tests.transforms.support import apply

ITEMS = make_items()
NAMES = [item.name for item in ITEMS]
CROP = T.Resize((9, 9))


@pytest.fixture(params=WRITERS)
def kind(request):
    return request.param


@pytest.fixture
def data(kind, tmp_path):
    return write_container(kind, tmp_path / "data", ITEMS)


def names_of(batches):
    return [
        Path(name).name
        for b in batches
        for name, good in zip(b.features["filename"], b.mask, strict=True)
        if good
    ]


def modes(kind):
    return ["queue", "none"] + ["global"] * (kind != "tar.gz")


def assert_holds(folder, items, offset=0):
    batches = run(folder, training=False, eval_transform=CROP, dtype="uint8", features="filename")
    rows = zip(
        names_of(batches),
        labels_of(batches),
        (image for b in batches for image in b.images[b.mask]),
        strict=True,
    )
    found = {name: (label - offset, image.tobytes()) for name, label, image in rows}
    assert found == {item.name: (item.label, apply(CROP, item.image).tobytes()) for item in items}


def test_the_pixels_labels_and_names_are_those_that_were_written(kind, data, caplog):
    assert_holds(data, ITEMS)
    pipeline = ii.Pipeline(config_for(data))
    assert (len(pipeline), pipeline.num_records) == (9, 33)
    assert pipeline.class_names == (None if kind.startswith(("tar", "tfrecord")) else CLASSES)
    assert not caplog.text


def test_each_example_comes_once_whatever_the_threads_memory_or_resume(kind, data):
    for shuffle in modes(kind):
        settings = {"shuffle": shuffle, "num_epochs": 2, "features": ["filename"], "batch_size": 6}
        batches = run(data, num_readers=1, num_preprocess_threads=1, **settings)
        names = names_of(batches)
        assert sorted(names[:33]) == sorted(names[33:]) == NAMES
        assert (names[:33] == names[33:]) == (shuffle == "none")
        limit = {} if shuffle == "global" else {"max_buffer_bytes": 9000}
        assert_same_batches(
            run(data, num_readers=5, num_preprocess_threads=3, **settings, **limit), batches
        )
        for step in (1, 4, 7):
            state = json.loads(json.dumps(batches[step].state))
            assert_same_batches(run(data, state=state, **settings), batches[step + 1 :])


def test_ranks_share_the_data_and_take_equal_steps(kind, data):
    for shuffle in modes(kind):
        ranks = [
            run(data, shuffle=shuffle, rank=r, world_size=4, batch_size=8, features="filename")
            for r in range(4)
        ]
        assert [len(batches) for batches in ranks] == [5] * 4
        assert sorted(name for batches in ranks for name in names_of(batches)) == NAMES


def test_a_state_follows_a_copy_but_not_other_records(kind, data, tmp_path):
    batches = run(data)
    assert_same_batches(
        run(shutil.copytree(data, tmp_path / "copy"), state=batches[2].state), batches[3:]
    )
    other = write_container(kind, tmp_path / "other", make_items(first=1))
    with pytest.raises(ii.ConfigError, match="cannot resume"):
        run(other, state=batches[2].state)


def test_a_bad_image_is_named_or_masked(kind, tmp_path):
    items = [
        item._replace(image=b"no image") if item.name == "0007.jpg" else item for item in ITEMS
    ]
    data = write_container(kind, tmp_path, items)
    with pytest.raises(ii.DataError, match=rf"^{tmp_path}.*0007\.jpg.*cannot be decoded"):
        run(data)
    assert set(NAMES) - set(names_of(run(data, max_bad_records=1, features="filename"))) == {
        "0007.jpg"
    }
    assert check.main([f"--data_dir={data}"]) == 1


@pytest.mark.parametrize("harm", ["cut", "zeroed"])
def test_a_damaged_file_is_named_and_costs_no_other_file_its_records(kind, data, harm):
    path = max((p for p in data.rglob("*") if p.is_file() and p.suffix != ".txt"), key=str)
    size = path.stat().st_size
    if harm == "cut":
        os.truncate(path, size // 3)
    else:
        start = {"folder": 0, "array_record": 9000}.get(kind, size // 8)
        with path.open("r+b") as file:
            file.seek(start)
            file.write(bytes(min(size // 2, 6000)))
    if (kind, harm) == ("parquet", "zeroed"):
        flip_byte(path, 5)  # Without checksums, only a page's header is sure to show damage.
    with pytest.raises(ii.DataError, match=path.name):
        run(data)
    batches = run(data, max_bad_records=99, features="filename")
    assert {item.name for item in ITEMS[:32:2]} <= set(names_of(batches)) < set(NAMES)
    assert_same_batches(
        run(data, max_bad_records=99, features="filename", state=batches[1].state), batches[2:]
    )


def test_validation_is_its_own_subset_or_a_held_out_share_and_never_the_training_data(kind, data):
    def names(**settings):
        config = config_for(data, features="filename", **settings)
        return [
            names_of(list(ii.Pipeline(config, training=training))) for training in (True, False)
        ]

    with pytest.raises(ii.ConfigError, match="validation"):
        names()
    train, held_out = names(validation_fraction=0.3)
    assert 4 <= len(held_out) <= 16
    assert sorted(train + held_out) == NAMES
    assert names(validation_fraction=0.3, seed=1)[1] == held_out
    write_container(kind, data, others := make_items((2, 0, 3), 100), "validation")
    assert sorted(names(validation_fraction=0.3)[1]) == [item.name for item in others]
    assert Counter(labels_of(ii.Pipeline(config_for(data), training=False))) == {0: 2, 2: 3}


@pytest.mark.parametrize(
    "sampling",
    [
        {"data_fraction": 0.5, "validation_fraction": 0.1},
        {"class_balance": 1},
        {"repeats": 3, "data_fraction": 0.9},
    ],
    ids=str,
)
def test_sampling_has_an_exact_length_resumes_and_is_shared_among_ranks(kind, data, sampling):
    if kind == "tar.gz" and "validation_fraction" not in sampling:
        with pytest.raises(ii.ConfigError, match=r"needs seekable shards.*make_shards"):
            run(data, **sampling)
        return
    settings = {"batch_size": 6, "num_epochs": 2, **sampling}
    batches, pipeline = run(data, **settings), ii.Pipeline(config_for(data, **settings))
    assert len(labels_of(batches)) == 2 * pipeline.num_records
    assert len(pipeline) == len(run(data, **settings | {"num_epochs": 1}))
    assert_same_batches(run(data, state=batches[1].state, num_readers=3, **settings), batches[2:])
    ranks = [batch for rank in range(3) for batch in run(data, rank=rank, world_size=3, **settings)]
    assert len(ranks) == 3 * len(batches)
    whole, shared = (
        Counter(int(i) for b in some for i in b.ids[b.mask]) for some in (batches, ranks)
    )
    assert whole == shared
    with pytest.raises(ii.ConfigError, match="cannot resume"):
        run(data, state=batches[1].state, batch_size=6)


def test_without_labels_every_row_has_minus_one(data):
    assert labels_of(run(data, unlabelled=True, label_offset=1, num_classes=1)) == [-1] * 33


def test_remote_files_give_the_local_batches(tf, kind, data):
    remote = f"ram://{kind.replace(' ', '_')}"
    for path in (path for path in data.rglob("*") if path.is_file()):
        tf.io.gfile.makedirs(os.path.dirname(name := f"{remote}/{path.relative_to(data)}"))
        with tf.io.gfile.GFile(name, "wb") as file:
            file.write(path.read_bytes())
    for shuffle in modes(kind):
        batches = run(remote, shuffle=shuffle)
        assert_same_batches(batches, run(data, shuffle=shuffle))
        assert_same_batches(run(remote, shuffle=shuffle, state=batches[2].state), batches[3:])


def test_the_tools_read_it_and_make_shards_converts_it(kind, data, tmp_path, capsys):
    assert check.main([f"--data_dir={data}", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)["subsets"]["train"]
    assert [entry["records"] for entry in report["classes"]] == [20, 9, 4]
    preview.main([f"--data_dir={data}", f"--output={tmp_path / 'sheet.png'}", "--count=2"])
    source, output = data / "train" if kind == "folder" else data, tmp_path / "shards"
    make_shards(
        ShardOptions(train_directory=source, output_directory=output, validation_fraction=0.2)
    )
    config = config_for(output, features="filename")
    held_out = set(names_of(ii.Pipeline(config, training=False)))
    assert 2 <= len(held_out) <= 12
    assert_holds(output, [item for item in ITEMS if item.name not in held_out], offset=1)
    assert ii.Pipeline(config).class_names[1:] == (
        ["0", "1", "2"] if kind.startswith(("tar", "tfrecord")) else CLASSES
    )


@pytest.mark.parametrize("balance", [0.5, 1])
def test_balance_gives_each_class_its_share_and_each_copy_its_own_pixels(tmp_path, balance):
    batches = run(write_container("tar", tmp_path, ITEMS), class_balance=balance, num_epochs=20)
    shares = np.array([20, 9, 4]) ** (1 - balance)
    for epoch in np.reshape(labels_of(batches), (20, 33)):
        assert np.abs(np.bincount(epoch) - 33 * shares / shares.sum()).max() <= 1
    assert len({int(i) for batch in batches for i in batch.ids}) == 33
    assert len({image.tobytes() for batch in batches for image in batch.images}) == 660


def test_repeats_are_neighbours_go_to_different_ranks_and_a_fraction_is_the_same_each_epoch(
    tmp_path,
):
    data = write_container("folder", tmp_path, ITEMS)
    (batch,) = run(data, repeats=3, batch_size=33)
    assert (batch.ids[::3] == batch.ids.reshape(11, 3).T).all()
    assert (len(set(batch.ids)), len({image.tobytes() for image in batch.images})) == (11, 33)
    assert (
        run(data, repeats=3, batch_size=33, world_size=3, rank=1)[0].ids.tolist()
        == batch.ids[::3].tolist()
    )
    first, second = run(data, data_fraction=1 / 3, batch_size=11, num_epochs=2)
    assert set(first.ids) == set(second.ids)
    assert np.bincount(first.labels).tolist() == [7, 3, 1]
    assert len(labels_of(run(data, training=False, data_fraction=0.1, repeats=3))) == 33
