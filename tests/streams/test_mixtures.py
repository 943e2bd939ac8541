import json
import pickle
from collections import Counter

import pytest

import inception_input as ii
from tests.containers.writers import columns_of, make_items, write_parquet
from tests.streams.support import remote, write_tars
from tests.support import assert_same_batches, class_folders, flip_byte, labels_of, write_shards


def config_of(mixture, **settings):
    usual = {"shuffle": "streams", "batch_size": 12, "image_size": 8, "num_epochs": 1}
    return ii.load_config(mixture=mixture, **usual | {"features": ["source"]} | settings)


def batches(mixture, state=None, **settings):
    return list(ii.Pipeline(config_of(mixture, **settings), state=state))


def pairs(some):
    rows = (zip(b.features["source"], b.labels.tolist(), b.mask, strict=True) for b in some)
    return [(name, label) for each in rows for name, label, is_good in each if is_good]


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """Remote tars, local TFRecords and local tars, whose labels tell their records apart."""
    root = tmp_path_factory.mktemp("sources")
    write_shards(root / "b", [20, 11])
    return {
        "a": {"data_dir": remote(write_tars(root / "a", [70, 50])), "weight": 3},
        "b": {"data_dir": root / "b", "weight": 1},
        "c": {
            "data_dir": write_tars(root / "c", [90]),
            "weight": 2,
            "filters": [["tag", "=", "a"]],
        },
    }


@pytest.fixture
def named(tmp_path):
    class_folders(tmp_path / "photos/train", classes=("dog", "fox"))
    class_folders(tmp_path / "photos/val", 2, classes=("dog", "fox"))
    write_parquet(tmp_path / "table/train-0.parquet", columns_of(make_items((3, 2, 1))))
    return {name: {"data_dir": tmp_path / name, "weight": 1} for name in ("photos", "table")}


def test_each_source_has_its_share_and_its_own_epochs(numbered):
    seen = Counter(pairs(batches({name: numbered[name] for name in "ab"}, epoch_size=480)))
    assert [seen["a", n] for n in range(120)] == [3] * 120
    assert Counter(seen["b", n] for n in range(31)) == {4: 27, 3: 4}


def test_an_epoch_is_as_long_as_all_sources(numbered):
    assert ii.Pipeline(config_of(numbered)).num_records == 120 + 31 + 45


def test_a_mixture_resumes_exactly_whatever_the_memory(numbered):
    whole = batches(numbered, num_epochs=2)
    state = json.loads(json.dumps(whole[9].state))
    assert_same_batches(whole[10:], batches(numbered, state, num_epochs=2, max_buffer_bytes=9000))


def test_a_resumed_run_can_add_a_source_and_change_weights(numbered):
    first = batches({"a": numbered["a"], "b": numbered["b"]})[:4]
    changed = numbered | {"b": numbered["b"] | {"weight": 0}}
    each = [batches(changed, first[-1].state, epoch_size=144, rank=r, world_size=2) for r in (0, 1)]
    later = pairs(each[0] + each[1])
    assert Counter(name for name, _ in later) == pytest.approx({"a": 58, "c": 38}, abs=12)
    times = Counter(pairs(first) + later)
    assert {count for (name, _), count in times.items() if name == "a"} == {1}
    again = batches(changed, each[0][2].state, epoch_size=144, rank=1, world_size=2)
    assert_same_batches(each[1][3:], again)


def test_classes_are_merged_by_name(named):
    pipeline = ii.Pipeline(config_of(named, features=["source", "filename"], epoch_size=48))
    assert pipeline.class_names == ["dog", "fox", "cat", "eel"]
    expected = {f"{n:04d}.jpg": name for n, name in enumerate(["cat"] * 3 + ["dog"] * 2 + ["eel"])}
    for batch in pipeline:
        for file, label in zip(batch.features["filename"], batch.labels, strict=True):
            assert pipeline.class_names[label] == expected.get(file, file[:3])


def test_evaluation_reads_the_sources_that_have_the_subset(named):
    pipeline = ii.Pipeline(config_of(dict(reversed(named.items()))), training=False)
    assert [pipeline.class_names[label] for label in labels_of(pipeline)] == ["dog"] * 2 + [
        "fox"
    ] * 2


def test_a_source_that_trains_on_its_validation_subset_is_not_evaluated(named):
    mixture = {"more": named["photos"] | {"subset": "validation"}}
    assert len(pairs(batches(mixture))) == 4
    with pytest.raises(ii.ConfigError, match="every source trains on its subset validation"):
        ii.Pipeline(config_of(mixture), training=False)


def test_a_state_refuses_sources_whose_labels_have_moved(named):
    with pytest.raises(ii.ConfigError, match="class map"):
        batches(dict(reversed(named.items())), batches(named)[0].state)


def test_a_bad_record_is_named_in_its_own_source(numbered, tmp_path):
    flip_byte(path := write_shards(tmp_path, [9])[0], 100)
    with pytest.raises(ii.DataError, match=f"{path}, record 0"):
        batches(numbered | {"d": {"data_dir": tmp_path, "weight": 5}})


def test_a_mixture_can_be_sent_to_workers(named, monkeypatch):
    class Worker:
        def __init__(self, *_):
            self.cpus = lambda: 1

        def call(self, function, *arguments, cancelled):
            return function(*pickle.loads(pickle.dumps(arguments)))

    monkeypatch.setattr("inception_input.engine.ray.workers.Cluster", Worker)
    assert_same_batches(batches(named), batches(named, ray_address="local"))


def test_describe_shows_each_source(numbered):
    found = ii.describe(mixture=numbered)
    assert found.subsets["train"][-1] == "c/00000.tar"
    assert "Source b, with a share of 0.1667" in str(found)
    assert "45 records, after the filters" in str(found)


def test_numbers_are_not_mixed_with_names(numbered, named):
    with pytest.raises(ii.ConfigError, match="Give a a labels_file"):
        batches(named | numbered)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ({}, {"shuffle": "queue"}, "needs shuffle: streams"),
        ({"weight": -1}, {}, "needs a weight"),
        ({"weight": 0}, {}, "all weights are 0"),
        ({"datadir": "x"}, {}, "did you mean 'data_dir'"),
        ({"data_dir": "/nowhere"}, {}, "in the source b: /nowhere"),
    ],
)
def test_a_wrong_mixture_is_refused(numbered, source, settings, message):
    with pytest.raises(ii.ConfigError, match=message):
        batches({"b": numbered["b"] | source}, **settings)
