"""How many bytes of records a pipeline holds, counted as they are loaded and unloaded."""

import gzip
import time

import pytest

import inception_input as ii
from inception_input import _native
from inception_input.containers import fingerprints
from tests.support import assert_same_batches, config_for, example, run, write_shard

RECORD_BYTES = 500_000
each_mode = pytest.mark.parametrize("shuffle", ["queue", "global", "none"])


def write_large(folder, shards=4, count=40):
    for shard in range(shards):
        labels = range(shard * count, (shard + 1) * count)
        write_shard(
            folder / f"train-{shard}", (example(n, filler=bytes(RECORD_BYTES)) for n in labels)
        )
    return folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write_large(tmp_path_factory.mktemp("large"))


@pytest.fixture
def most_held(monkeypatch):
    """Runs a pipeline behind a slow consumer, and gives the most record bytes that it held."""
    seen, totals = set(), []
    stream, load = _native.stream_records, _native.load_records

    def note(records):
        seen.update(records)
        totals.append(_native.count_loaded_bytes(list(seen)))
        return records

    def measure(config, state=None):
        with ii.Pipeline(config, state=state) as pipeline:
            seen.clear()
            totals.clear()
            for _ in range(8):
                next(pipeline)
                time.sleep(0.03)
        return max(totals)

    monkeypatch.setattr(_native, "stream_records", lambda *a: note(stream(*a)))
    monkeypatch.setattr(_native, "load_records", lambda *a: (load(*a), note(a[1])))
    # The sample's records are dropped without being unloaded, so this count would keep them.
    monkeypatch.setattr(
        fingerprints, "take_sample", lambda *_: fingerprints.Sample("", [RECORD_BYTES])
    )
    return measure


@pytest.mark.parametrize("shuffle", ["global", "none"])
@pytest.mark.parametrize("threads", [1, 16])
def test_read_ahead_is_a_small_part_of_the_data(large, most_held, shuffle, threads):
    config = config_for(
        large, shuffle=shuffle, num_epochs=None, num_readers=threads, num_preprocess_threads=threads
    )
    assert RECORD_BYTES < most_held(config) < 50 * RECORD_BYTES


@pytest.mark.parametrize("threads", [1, 16])
def test_a_window_wider_than_the_data_holds_about_one_copy(large, most_held, threads):
    config = config_for(
        large,
        min_after_dequeue=16384,
        num_epochs=None,
        num_readers=threads,
        num_preprocess_threads=threads,
    )
    assert 160 * RECORD_BYTES < most_held(config) < 210 * RECORD_BYTES


@pytest.mark.parametrize("resumed", [False, True])
def test_max_buffer_bytes_holds_with_a_window_that_does_not_fit(large, most_held, resumed):
    settings = {
        "min_after_dequeue": 100,
        "max_buffer_bytes": 20_000_000,
        "num_preprocess_threads": 2,
    }
    state = run(large, **settings)[3].state if resumed else None
    assert 10_000_000 < most_held(config_for(large, **settings), state) <= 20_000_000


@each_mode
@pytest.mark.parametrize("limit", [1, 3 * RECORD_BYTES, 30 * RECORD_BYTES])
def test_max_buffer_bytes_changes_no_batch(tmp_path, shuffle, limit, caplog):
    write_large(tmp_path, 2, 9)
    write_shard(tmp_path / "train-bad", [example(1, b"no image"), example(2)])
    settings = {"shuffle": shuffle, "num_epochs": 2, "batch_size": 12, "max_bad_records": 1}
    settings["file_pattern"] = "train*"
    expected = run(tmp_path, **settings)
    assert_same_batches(run(tmp_path, max_buffer_bytes=limit, **settings), expected)
    assert_same_batches(
        run(tmp_path, max_buffer_bytes=limit, state=expected[0].state, **settings), expected[1:]
    )
    assert "have passed" not in caplog.text


def test_compressed_shards_that_do_not_fit_get_one_warning_and_the_same_batches(tmp_path, caplog):
    expected = run(write_large(tmp_path, 2, 9))
    for path in tmp_path.iterdir():
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    assert_same_batches(run(tmp_path), expected)
    assert not caplog.text
    assert_same_batches(run(tmp_path, max_buffer_bytes=4 * RECORD_BYTES), expected)
    assert caplog.text.count("Lower min_after_dequeue") == 1
