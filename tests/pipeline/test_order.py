import gzip
import itertools
import json
import random
import shutil
from collections import Counter

import numpy as np
import pytest

import inception_input as ii
from inception_input import _native
from inception_input.containers.framed.reading import FramedLoader
from inception_input.engine.processor import Processor
from tests.support import (
    assert_same_batches,
    config_for,
    example,
    labels_of,
    python,
    run,
    write_shard,
    write_shards,
)

each_mode = pytest.mark.parametrize("shuffle", ["queue", "global", "none"])
COUNTS = [70, 2, 3, 130, 1, 64, 17]
TOTAL = sum(COUNTS)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), COUNTS)[0].parent


@each_mode
def test_threads_change_no_bit(shards, shuffle):
    settings = {"shuffle": shuffle, "num_epochs": 2, "batch_size": 50, "interleave_width": 3}
    first = run(shards, num_readers=1, num_preprocess_threads=1, **settings)
    for readers, threads in [(2, 3), (9, 1), (3, 17)]:
        assert_same_batches(
            first, run(shards, num_readers=readers, num_preprocess_threads=threads, **settings)
        )


def test_a_batch_split_among_threads_is_the_same_batch(shards):
    settings = {
        "image_size": 299,
        "batch_size": 40,
        "shuffle": "none",
    }  # Many chunks for 12 threads, one for 1.
    pipelines = [
        ii.Pipeline(config_for(shards, num_preprocess_threads=n, **settings)) for n in (1, 12)
    ]
    assert_same_batches(*(list(itertools.islice(pipeline, 2)) for pipeline in pipelines))


@each_mode
@pytest.mark.parametrize("floor", [0, 20, 16384])
def test_every_record_comes_once_an_epoch_and_epochs_do_not_mix(shards, shuffle, floor):
    batches = run(
        shards, shuffle=shuffle, num_epochs=3, min_after_dequeue=floor, batch_size=16, num_readers=1
    )
    epochs = np.reshape(labels_of(batches), (3, TOTAL))
    assert (np.sort(epochs) == np.arange(TOTAL)).all()
    assert (
        (epochs[0] == epochs[1]).all()
        == (epochs[0] == np.arange(TOTAL)).all()
        == (shuffle == "none")
    )
    assert all(batch.mask.all() for batch in batches[:-1])
    assert (
        len(
            {
                (int(i), int(label))
                for b in batches
                for i, label in zip(b.ids, b.labels, strict=True)
            }
        )
        == TOTAL
    )


def test_another_seed_epoch_or_record_gives_another_augmentation(tmp_path):
    write_shard(tmp_path / "train-a", [example(0)] * 4)
    batches = [*run(tmp_path, num_epochs=2), *run(tmp_path, seed=1)]
    assert len({image.tobytes() for batch in batches for image in batch.images}) == 12


def test_a_batchs_types_padding_and_length(tmp_path):
    write_shards(tmp_path, [10])
    *_, last = run(tmp_path, shuffle="none", label_offset=-1)
    assert (last.labels.tolist(), last.mask.tolist()) == (
        [9, 10, 9, 10],
        [True, True, False, False],
    )
    np.testing.assert_array_equal(last.images[:2], last.images[2:])
    assert [a.dtype.name for a in (last.images, last.labels, last.ids, last.mask)] == [
        "float32",
        "int32",
        "int64",
        "bool",
    ]
    for drop, expected in [(False, 3), (True, 2)]:
        assert (
            len(ii.Pipeline(config_for(tmp_path, drop_remainder=drop)))
            == len(run(tmp_path, drop_remainder=drop))
            == expected
        )
    assert labels_of(run(tmp_path, training=False, drop_remainder=True, num_epochs=None)) == list(
        range(10)
    )


def test_sorted_shards_get_one_warning_and_global_cures_them(tmp_path, caplog):
    for label in range(20):
        write_shard(tmp_path / f"train-{label}", [example(label)] * 100)
    mixed = run(tmp_path, shuffle="global", batch_size=32)
    run(tmp_path, min_after_dequeue=2000, batch_size=32)
    assert not caplog.text
    assert np.mean([len(set(batch.labels)) for batch in mixed[:-1]]) == pytest.approx(
        20 * (1 - 0.95**32), abs=0.6
    )
    run(tmp_path, batch_size=32)
    assert caplog.text.count("far less varied") == caplog.text.count("shuffle: global") == 1


@each_mode
@pytest.mark.parametrize("ranks", [{}, {"rank": 2, "world_size": 3}])
def test_resume_from_any_batch(shards, shuffle, ranks):
    settings = {
        "shuffle": shuffle,
        "num_epochs": 3,
        "batch_size": 21,
        "interleave_width": 2,
        **ranks,
    }
    batches = run(shards, **settings)
    for step, batch in enumerate(batches):
        state = json.loads(json.dumps(batch.state))
        rest = run(shards, state=state, num_readers=1 + step % 3, **settings)
        assert_same_batches(rest, batches[step + 1 :])
        assert [b.state for b in rest[:1]] == [b.state for b in batches[step + 1 : step + 2]]


def test_resume_of_evaluation_and_of_compressed_shards(shards, tmp_path):
    for path in shards.iterdir():
        (tmp_path / path.name).write_bytes(gzip.compress(path.read_bytes()))
    for training in (True, False):
        batches = run(tmp_path, training=training, batch_size=32)
        assert_same_batches(batches, run(shards, training=training, batch_size=32))
        for step in (0, 4, 7):
            assert_same_batches(
                run(tmp_path, training=training, batch_size=32, state=batches[step].state),
                batches[step + 1 :],
            )


def test_resume_in_a_new_process_and_folder_with_other_image_settings(shards, tmp_path):
    batches = run(shards, num_epochs=2)
    shutil.copytree(shards, tmp_path / "moved")
    code = (
        "import json, sys; from tests.support import *\n"
        "print(labels_of(run(sys.argv[1], state=json.loads(sys.argv[2]), num_epochs=2, "
        "image_size=5, dtype='uint8', max_bad_records=3)))"
    )
    assert json.loads(python(code, tmp_path / "moved", json.dumps(batches[30].state))) == labels_of(
        batches[31:]
    )


@each_mode
def test_a_finished_run_can_be_extended(shards, shuffle):
    first = run(shards, shuffle=shuffle)
    assert not first[-1].mask.all()
    rest = run(shards, shuffle=shuffle, num_epochs=2, state=first[-1].state)
    assert labels_of(first + rest) == labels_of(run(shards, shuffle=shuffle, num_epochs=2))


@each_mode
def test_resume_reads_and_decodes_nothing_that_it_skips(shards, shuffle, monkeypatch):
    state = run(shards, shuffle=shuffle)[59].state
    counts = Counter()

    def counting(name, function):
        def wrapper(first, records, *rest):
            counts[name] += len(records)
            return function(first, records, *rest)

        return wrapper

    monkeypatch.setattr(Processor, "process", counting("decoded", Processor.process))
    pipeline = ii.Pipeline(
        config_for(shards, shuffle=shuffle, num_readers=1, num_preprocess_threads=1), state=state
    )
    monkeypatch.setattr(_native, "load_records", counting("read", _native.load_records))
    list(pipeline)
    assert counts == {"read": TOTAL - 240, "decoded": TOTAL - 240}


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"shuffle": "global"},
        {"batch_size": 8},
        {"min_after_dequeue": 11},
        {"interleave_width": 2},
        {"world_size": 2},
        {"training": False},
    ],
)
def test_a_state_is_refused_for_another_order(shards, change):
    with pytest.raises(ii.ConfigError, match=f"cannot resume: {next(iter(change))} is"):
        run(shards, state=run(shards)[0].state, **change)


@each_mode
def test_a_state_is_refused_for_other_shards(tmp_path, shuffle):
    paths = write_shards(tmp_path, [5, 5])
    state = run(tmp_path, shuffle=shuffle)[0].state
    for broken, expected in [
        ({}, "not one that batch.state gave"),
        (state | {"version": 3}, "version 3"),
        (state | {"position": -1}, "not one"),
    ]:
        with pytest.raises(ii.ConfigError, match=expected):
            run(tmp_path, shuffle=shuffle, state=broken)
    write_shard(paths[1], map(example, range(4)))
    with pytest.raises(ii.ConfigError, match=r"train-00001-of-00002 has .* count"):
        run(tmp_path, shuffle=shuffle, state=state)
    paths[1].unlink()
    with pytest.raises(ii.ConfigError, match="missing: train-00001-of-00002"):
        run(tmp_path, shuffle=shuffle, state=state, max_bad_records=99)


@each_mode
@pytest.mark.parametrize("seed", range(12))
def test_ranks_are_disjoint_cover_all_and_take_equal_steps(tmp_path, shuffle, seed):
    rng = random.Random(seed)
    counts = [rng.choice([1, 2, 9, 70]) for _ in range(rng.randint(1, 4))]
    world, epochs, total = rng.randint(2, 5), rng.randint(1, 3), sum(counts)
    write_shards(tmp_path, counts)
    settings = {
        "shuffle": shuffle,
        "world_size": world,
        "batch_size": world * rng.randint(1, 4),
        "num_epochs": epochs,
    }
    for training, drop in [(True, False), (True, True), (False, False)]:
        ranks = [
            run(tmp_path, rank=rank, training=training, drop_remainder=drop, **settings)
            for rank in range(world)
        ]
        passes = epochs if training else 1
        steps = (
            passes * total // settings["batch_size"]
            if drop
            else -(-passes * total // settings["batch_size"])
        )
        assert [len(batches) for batches in ranks] == [steps] * world
        seen = Counter(label for batches in ranks for label in labels_of(batches))
        if drop:
            assert seen.total() == steps * settings["batch_size"]
        else:
            assert seen == dict.fromkeys(range(total), passes)


def test_a_rank_reads_only_its_own_share(shards, monkeypatch):
    read, load = [], FramedLoader.load
    monkeypatch.setattr(
        FramedLoader,
        "load",
        lambda self, records, *rest: (read.extend(records), load(self, records, *rest)),
    )
    assert len(labels_of(run(shards, rank=1, world_size=4))) == len(read) == TOTAL // 4 + 1


def test_global_ranks_make_up_the_single_batch_and_resume_at_another_size(shards):
    settings = {"shuffle": "global", "batch_size": 12, "num_epochs": 2}
    whole = run(shards, **settings)
    state = run(shards, rank=1, world_size=2, **settings)[20].state
    parts = [run(shards, rank=rank, world_size=3, state=state, **settings) for rank in range(3)]
    for expected, *pieces in zip(whole[21:], *parts, strict=True):
        np.testing.assert_array_equal(
            np.concatenate([piece.images[piece.mask] for piece in pieces]),
            expected.images[expected.mask],
        )
