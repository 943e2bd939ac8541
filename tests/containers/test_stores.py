"""Object stores: each scenario runs in a network namespace that has no route out."""

import importlib.util
import sys

import fsspec
import pytest

import inception_input as ii
from inception_input import _native
from inception_input.storage import backends
from inception_input.storage.read_ahead import Extent, ReadAhead
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile
from tests.containers.writers import WRITERS, make_items, write_container
from tests.support import (
    assert_same_batches,
    execute,
    flip_byte,
    isolated,
    run,
    wait_until,
    write_shards,
)

NEEDS = {"s3": "s3fs", "gcs": "gcsfs gcp_storage_emulator", "hf": "huggingface_hub pyarrow"}


@pytest.mark.parametrize(
    "scenario",
    [
        "s3_requests_in_flight",
        "s3_failures",
        pytest.param("gcs_emulator", marks=pytest.mark.slow),
        pytest.param("gcs_failures", marks=pytest.mark.slow),
        pytest.param("hf_hub", marks=pytest.mark.slow),
    ],
)
def test_scenario(scenario, tmp_path):
    for package in NEEDS[scenario.partition("_")[0]].split():
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    program = [sys.executable, "-m", "tests.containers.store_scenarios", scenario, tmp_path]
    assert "scenario passed" in execute(isolated(program), timeout=110)


@pytest.fixture
def memory():
    store = fsspec.filesystem("memory")
    yield store
    store.store.clear()


def upload(store, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            store.pipe(f"/set/{path.relative_to(folder)}", path.read_bytes())
    return "memory://set"


@pytest.mark.parametrize("kind", WRITERS)
def test_pieces_of_any_size_give_the_local_batches(kind, memory, tmp_path, monkeypatch):
    monkeypatch.setattr("inception_input.engine.memory._SMALLEST_PIECE_BYTES", 701)
    monkeypatch.setattr("inception_input.containers.framed.shards.FIRST_PIECE_BYTES", 5000)
    local = write_container(kind, tmp_path / "set", make_items())
    remote = upload(memory, local)
    for settings in (
        {"num_epochs": 2, "num_readers": 5},
        {"training": False},
        {"rank": 1, "world_size": 2},
        {"data_fraction": 0.6, "max_buffer_bytes": 9000},
    ):
        batches = run(local, **settings)
        assert_same_batches(run(remote, **settings), batches)
        assert_same_batches(run(remote, state=batches[1].state, **settings), batches[2:])


def test_damage_across_pieces_costs_only_its_record(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("inception_input.engine.memory._SMALLEST_PIECE_BYTES", 301)
    flip_byte(write_shards(tmp_path, [30, 20])[0], 2)
    settings = {"max_bad_records": 1, "num_epochs": 2, "num_readers": 40}
    assert_same_batches(run(upload(memory, tmp_path), **settings), run(tmp_path, **settings))


def test_read_ahead_stays_within_its_window(memory, monkeypatch):
    memory.pipe("/set/a", content := bytes(range(250)) * 40)
    asked, read = [], backends.read_remote
    monkeypatch.setattr(backends, "read_remote", lambda *a: (asked.append(a[1]), read(*a))[1])
    ahead = ReadAhead(Reads(), requests=2, piece_bytes=1000, window_bytes=3000)
    extent = Extent(ahead, StoredFile("memory://set/a", "a", 10_000), range(10_000))
    ahead.add([extent])
    for start in range(0, 10_000, 1000):
        wait_until(lambda start=start: len(asked) == min(10, start // 1000 + 3))
        assert extent.read_some(start, 5000) == content[start : start + 1000]
    assert sorted(asked) == list(range(0, 10_000, 1000))


def test_a_global_shuffle_shares_open_shards(tmp_path, monkeypatch):
    write_shards(tmp_path / "set", [400] * 4)
    opens, load = [], _native.load_records

    def counting(origins, *rest):
        opens.append(sum(a is not b for a, b in zip(origins, [None, *origins], strict=False)))
        return load(origins, *rest)

    monkeypatch.setattr(_native, "load_records", counting)
    expected = run(tmp_path / "set", shuffle="global", batch_size=64)
    assert 0 < sum(opens) < 1600 / 20

    disk, opened = fsspec.filesystem("file"), []

    class Handles(fsspec.AbstractFileSystem):
        """Like SFTP and HDFS, it reads only through an open file."""

        protocol = "handles"

        def ls(self, path, detail=True):
            return disk.ls(path, detail=detail)

        def _open(self, path, mode="rb", **_):
            opened.append(disk.open(path, mode))
            return opened[-1]

    fsspec.register_implementation("handles", Handles, clobber=True)
    batches = run(f"handles://{tmp_path}/set", shuffle="global", batch_size=64, num_readers=2)
    assert_same_batches(batches, expected)
    assert 0 < len(opened) < 1600 / 20


def test_a_missing_client_is_named(monkeypatch):
    def missing(scheme):
        raise ImportError(f"no package for {scheme}")

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    for scheme, cure in [("s3", r"'\.\[s3\]'"), ("gs", r"'\.\[gcs\]'"), ("sftp", "no package")]:
        with pytest.raises(ii.ConfigError, match=cure):
            run(f"{scheme}://bucket/set")
