"""With no new setting given, orders, pixels and shards are those of version 0.1.0."""

import hashlib
import json

import numpy as np
import pytest

from inception_input.commands import make_shards
from tests.release import released
from tests.release.released import V1


@pytest.fixture(scope="module")
def results():
    return np.load(V1 / "results.npz")


@pytest.mark.parametrize("number", range(len(released.ORDERS)))
def test_the_order_from_the_start_and_from_stored_states(results, tmp_path, number):
    released.write_order_shards(tmp_path)
    states = json.loads((V1 / "order_states.json").read_text())[number]
    for step, state in {-1: None, **states}.items():
        allowance = {} if state else {"max_bad_records": 1}  # One of the shards is empty.
        batches = released.order(tmp_path, released.ORDERS[number] | allowance, state)
        found = [np.where(batch.mask, batch.ids, -1) for batch in batches]
        np.testing.assert_array_equal(found, results[f"order{number}"][int(step) + 1 :])


@pytest.mark.libjpeg
@pytest.mark.parametrize("number", range(len(released.RECIPES)))
def test_every_pixel(results, tmp_path, number):
    found = released.pixels(tmp_path / "shards", released.RECIPES[number])
    difference = np.abs(found.astype(int) - results[f"pixels{number}"])
    assert difference.max() <= 1  # Instruction sets round a few values differently.
    assert difference.mean() < 0.02


@pytest.mark.parametrize("number", range(len(released.SHARDING_FLAGS)))
def test_shards_and_their_fingerprints_in_the_journal(tmp_path, monkeypatch, number):
    monkeypatch.chdir(tmp_path)
    expected = json.loads((V1 / "sharding.json").read_text())[number]
    assert released.sharding([*released.SHARDING_FLAGS[number], "--defaults_version=1"]) == expected
    times = [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*-of-*"))]
    assert released.sharding(released.SHARDING_FLAGS[number]) == expected  # The journal decides.
    assert [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*-of-*"))] == times


def test_a_new_job_has_the_old_bytes_and_the_fingerprints_of_version_2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = json.loads((V1 / "sharding.json").read_text())[2]
    stored = json.loads((V1.with_name("v2") / "make_shards.json").read_text())["shards"]
    expected = {name: [stored[name]["fingerprint"], digest] for name, (_, digest) in old.items()}
    assert released.sharding(released.SHARDING_FLAGS[2]) == expected


def test_the_fingerprint_of_an_indexed_copy(tmp_path):
    """It covers the original's path and times, so it is spelled out here and not stored."""
    flags = [f"--index_shards={V1 / 'shards'}", f"--output_directory={tmp_path}"]
    make_shards.main([*flags, "--defaults_version=1"])
    path = V1.resolve() / "shards" / "train-00000-of-00003"
    stamp = f"{path.stat().st_mtime_ns}/{path.stat().st_ctime_ns}"
    text = f"(Shard(path={str(path)!a}, name='{path.name}', size=14550, stamp='{stamp}'),)"
    entry = json.loads((tmp_path / ".make_shards.json").read_text())["shards"][path.name]
    assert entry["fingerprint"] == hashlib.sha256(text.encode()).hexdigest()[:32]
