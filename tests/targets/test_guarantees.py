"""Label maps, numbers and several labels keep every guarantee, in every container."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inception_input as ii
from inception_input import transforms as T
from tests.support import assert_same_batches, config_for, run
from tests.targets.support import (
    COLORS,
    KINDS,
    blocks,
    gathered,
    maps_setting,
    painted,
    write_rows,
)

COUNT = 21
STEPS = [T.RandomResizedCrop(12, interpolation="nearest"), T.RandomHorizontalFlip()]
ROWS = [
    painted(blocks(n)) | {"number": n, "age": n + 0.5, "tags": f"a{n % 3}|b{n % 2}"}
    for n in range(COUNT)
]
SPOILED = {"maps": {"seg": painted(blocks(0, 16))["seg"]}, "numbers": {"age": None}}
SPOILED["multilabel"] = {"tags": None}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(params=SPOILED)
def target(request):
    return request.param


@pytest.fixture
def data(kind, tmp_path):
    return write_rows(kind, tmp_path / "data", ROWS, shards=2)


@pytest.fixture
def settings(kind, target, tmp_path):
    chosen = {"label_type": target, "label_key": "age" if target == "numbers" else "tags"}
    if target == "maps":
        chosen = {"label_maps": maps_setting(kind, tmp_path / "data")}
    return chosen | {"features": "number", "transform": STEPS, "dtype": "uint8", "batch_size": 6}


def sound_numbers(batches):
    """Each row's target must be its own image's, also in a row that is masked."""
    for batch in batches:
        numbers = batch.features["number"]
        if batch.label_maps is not None:
            assert_array_equal(batch.images, COLORS[batch.label_maps])
        elif batch.targets.shape[1] == 1:
            assert_array_equal(batch.targets[:, 0], numbers + 0.5)
        else:
            hot = np.hstack([np.eye(3)[numbers % 3], np.eye(2)[numbers % 2]])
            assert_array_equal(batch.targets, hot)
    return sorted(int(n) for batch in batches for n in batch.features["number"][batch.mask])


@pytest.mark.parametrize("shuffle", ["queue", "global"])
def test_threads_change_no_batch(data, settings, shuffle):
    settings |= {"shuffle": shuffle, "num_epochs": 2}
    batches = run(data, num_readers=1, num_preprocess_threads=1, **settings)
    assert sound_numbers(batches) == sorted([*range(COUNT)] * 2)
    assert_same_batches(run(data, num_readers=4, num_preprocess_threads=3, **settings), batches)


def test_a_run_resumes_exactly(data, settings):
    batches = run(data, num_epochs=2, **settings)
    for step in (1, 4):
        state = json.loads(json.dumps(batches[step].state))
        assert_same_batches(run(data, state=state, num_epochs=2, **settings), batches[step + 1 :])


def test_ranks_share_the_examples(data, settings):
    ranks = [run(data, rank=rank, world_size=3, **settings) for rank in range(3)]
    assert [len(batches) for batches in ranks] == [4] * 3
    assert sound_numbers([batch for batches in ranks for batch in batches]) == list(range(COUNT))


def test_a_held_out_share_has_the_targets_of_the_rest(data, settings):
    config = config_for(data, validation_fraction=0.3, eval_transform=STEPS, **settings)
    parts = [sound_numbers(list(ii.Pipeline(config, training=t))) for t in (True, False)]
    assert sorted(parts[0] + parts[1]) == list(range(COUNT))


def test_a_bad_target_is_named_or_masked(kind, target, settings, tmp_path):
    rows = [row | (SPOILED[target] if row["number"] == 7 else {}) for row in ROWS]
    data = write_rows(kind, tmp_path / "data", rows, shards=2)
    with pytest.raises(ii.DataError, match=r"007\.jpg.*max_bad_records"):
        run(data, **settings)
    batches = run(data, max_bad_records=1, **settings)
    assert sound_numbers(batches) == [n for n in range(COUNT) if n != 7]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tar"])
def test_keras_gets_the_targets_in_place_of_the_labels(tf, data, settings, target):
    expected = gathered(run(data, **settings), "label_maps" if target == "maps" else "targets")
    config = config_for(data, **settings)
    for batches in (ii.Pipeline(config).as_tf_dataset(), ii.Pipeline(config).as_keras()):
        found = np.concatenate([labels for _, labels in batches])
        assert_array_equal(found, expected, strict=True)
