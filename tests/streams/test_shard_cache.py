import os
import subprocess
import sys
import zlib

import pytest

from tests.streams.support import fetched_share, remote, write_sizes, write_tars
from tests.support import ROOT, assert_same_batches, flip_byte, run, wait_until

COUNTS = [30] * 8
READER = """
import sys
from tests.streams.test_shard_cache import checksum, remote
data, cache_dir, budget = sys.argv[1:]
while True:
    print(checksum(remote(data), cache_dir=cache_dir, disk_cache_bytes=budget), flush=True)
"""


@pytest.fixture(scope="module")
def tars(tmp_path_factory):
    write_sizes(folder := write_tars(tmp_path_factory.mktemp("tars"), COUNTS, padding=5000), COUNTS)
    return folder


def checksum(data, **settings):
    batches = run(data, shuffle="streams", **settings)
    return zlib.crc32(b"".join(batch.images.tobytes() + batch.ids.tobytes() for batch in batches))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("shuffle", ["streams", "queue", "global"])
def test_a_warm_cache_fetches_no_shard(tars, tmp_path, shuffle):
    settings = {"shuffle": shuffle, "cache_dir": tmp_path, "disk_cache_bytes": 10**8}
    for _ in range(2):
        assert_same_batches(run(tars, shuffle=shuffle), run(remote(tars), **settings))
    assert fetched_share(tars) == 0


def test_a_damaged_cache_changes_no_batch(tars, tmp_path):
    settings = {"cache_dir": tmp_path, "disk_cache_bytes": 10**8}
    expected = checksum(remote(tars), **settings)
    flipped, cut, swapped, other = sorted(tmp_path.glob("*/whole/*"), key=os.path.getsize)[-4:]
    flip_byte(flipped, 2000)
    os.truncate(cut, 1000)
    swapped.write_bytes(other.read_bytes())
    assert checksum(remote(tars), **settings) == expected


def test_a_changed_shard_is_never_served(tmp_path):
    settings = {"cache_dir": tmp_path / "cache", "disk_cache_bytes": 10**8}
    for first in (10, 20):
        data = write_tars(tmp_path / "data", [5], first)
        assert_same_batches(run(data), run(remote(data), **settings))


@pytest.mark.parametrize("budget", [1, 1_500_000])
def test_a_small_cache_keeps_its_limit_and_streams_the_rest(tars, tmp_path, budget):
    assert checksum(remote(tars), cache_dir=tmp_path, disk_cache_bytes=budget) == checksum(tars)
    assert size_of(tmp_path) <= budget


def test_a_cache_that_cannot_be_written_only_costs_time(tars):
    broken = {"cache_dir": f"{os.devnull}/cache", "disk_cache_bytes": 10**8}
    assert checksum(remote(tars), **broken) == checksum(tars)


@pytest.mark.slow
def test_four_processes_share_a_full_cache_though_one_is_killed(tars, tmp_path):
    budget, expected = size_of(tars) // 2, f"{checksum(tars)}\n"
    command = [sys.executable, "-c", READER, str(tars), str(tmp_path), str(budget)]
    options = {"cwd": ROOT, "stdout": subprocess.PIPE, "text": True}
    readers = [subprocess.Popen(command, **options) for _ in range(4)]
    try:
        wait_until(lambda: any(tmp_path.glob("*/*/*")), 120)
        readers[0].kill()
        for reader in 2 * readers[1:]:
            assert reader.stdout.readline() == expected
        assert budget // 2 < size_of(tmp_path) <= budget
    finally:
        for reader in readers:
            reader.kill()
            reader.communicate()
