import json

import numpy as np
import pytest

import inception_input as ii
from tests.containers.writers import WRITERS, make_items, write_container
from tests.support import assert_same_batches, flip_byte, labels_of, run, write_shards

COUNTS = [70, 5, 130, 1, 64, 17]
STREAMS = {"shuffle": "streams", "batch_size": 24, "num_epochs": 2, "min_after_dequeue": 200}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), COUNTS)[0].parent


def test_threads_change_no_bit(shards):
    first = run(shards, num_readers=1, num_preprocess_threads=1, **STREAMS)
    assert sorted(labels_of(first)[: sum(COUNTS)]) == list(range(sum(COUNTS)))
    tight = {"num_readers": 5, "num_preprocess_threads": 3, "max_buffer_bytes": 20_000}
    assert_same_batches(first, run(shards, **tight, **STREAMS))


@pytest.mark.parametrize("ranks", [2, 6, 12])
def test_a_state_resumes_on_other_ranks_with_the_same_pixels(shards, ranks):
    whole = run(shards, **STREAMS)
    state = json.loads(json.dumps(whole[8].state))
    each = [run(shards, state=state, rank=r, world_size=ranks, **STREAMS) for r in range(ranks)]
    for expected, *parts in zip(whole[9:], *each, strict=True):
        images = np.concatenate([part.images[part.mask] for part in parts])
        np.testing.assert_array_equal(images, expected.images[expected.mask])
        assert parts[-1].state == expected.state


@pytest.mark.parametrize("kind", WRITERS)
def test_every_container_streams(tmp_path, kind):
    write_container(kind, tmp_path, items := make_items())
    settings = STREAMS | {"batch_size": 4}
    whole = run(tmp_path, **settings)
    assert sorted(labels_of(whole)) == sorted(2 * [item.label for item in items])
    assert_same_batches(whole[6:], run(tmp_path, state=whole[5].state, **settings))


def test_epoch_size_sets_the_length_and_skips_no_record(shards):
    labels = labels_of(run(shards, **STREAMS | {"epoch_size": 100, "num_epochs": 4}))
    assert labels == labels_of(run(shards, **STREAMS))[:400]


def test_a_finished_run_goes_on_with_more_epochs(shards):
    first = run(shards, **STREAMS | {"num_epochs": 1})
    assert sorted(labels_of(run(shards, state=first[-1].state, **STREAMS))) == sorted(
        labels_of(first)
    )


def test_a_bad_record_counts_once_in_each_epoch(tmp_path):
    flip_byte(write_shards(tmp_path, [7, 6])[0], 100)
    assert len(labels_of(run(tmp_path, max_bad_records=1, **STREAMS | {"num_epochs": 9}))) == 108


def test_a_state_refuses_other_shards(shards, tmp_path):
    write_shards(tmp_path, [*COUNTS[:-1], 18])
    with pytest.raises(ii.ConfigError, match=r"has 288 records in 6 shards.*but had 287"):
        run(tmp_path, state=run(shards, **STREAMS)[0].state, **STREAMS)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_streams": 5}, "must divide the batch of all ranks"),
        ({"world_size": 8}, "num_streams is 12 in the state"),
        ({"num_streams": 6}, "was 12 when the state was saved"),
        ({"shuffle": "queue", "epoch_size": 9}, "epoch_size needs shuffle: streams"),
        ({"repeats": 2}, "set shuffle: global"),
    ],
)
def test_settings_that_do_not_fit_are_refused(shards, settings, message):
    state = run(shards, **STREAMS)[0].state
    with pytest.raises(ii.ConfigError, match=message):
        run(shards, state=state, **STREAMS | settings)
