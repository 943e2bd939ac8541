import fcntl
import pickle
import resource
import shutil
import subprocess
import sys
import time

import pytest

from inception_input.files.blobs import BlobCache

BLOCK = 4096
PRELUDE = """
import os, pathlib, sys
from inception_input.files.blobs import BlobCache
cache = BlobCache(pathlib.Path(sys.argv[1]), int(sys.argv[2]))
"""


def room_for(blobs):
    return (1 + blobs) * BLOCK  # The ledger takes a block.


def fill(cache, keys):
    return [key for key in keys if cache.add(key, BLOCK, [key.encode().ljust(BLOCK)])]


def spawn(cache, code):
    command = [sys.executable, "-c", PRELUDE + code, cache.folder, str(cache.budget)]
    return subprocess.Popen(command)


def test_the_first_blobs_stay_and_the_rest_are_refused(tmp_path):
    cache = BlobCache(tmp_path / "new" / "cache", room_for(2))
    assert fill(cache, "abc") == ["a", "b"]
    assert pickle.loads(pickle.dumps(cache)).find("b").read_bytes().strip() == b"b"
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700
    cache.discard("a")
    assert fill(cache, "ca") == ["c"]


def test_a_blob_that_is_being_written_takes_room_and_is_not_found(tmp_path):
    cache = BlobCache(tmp_path, room_for(2))
    writer = cache.start("a", 3)
    assert writer.write(b"abc")
    assert fill(cache, "abc") == ["b"]
    writer.close()
    assert cache.find("a").read_bytes() == b"abc"


@pytest.mark.parametrize("pieces", [[b"ab"], [b"abc", b"d"]])
def test_a_blob_of_another_size_is_not_kept(tmp_path, pieces):
    cache = BlobCache(tmp_path, room_for(1))
    assert cache.add("a", 3, pieces) is None
    assert fill(cache, "b") == ["b"]


def test_a_killed_writer_leaves_its_room_free(tmp_path):
    cache = BlobCache(tmp_path, room_for(1))
    assert spawn(cache, "held = cache.start('a', 9); os.kill(os.getpid(), 9)").wait(60) == -9
    assert cache.find("a") is None
    assert fill(cache, "ba") == ["b"]


def test_rival_processes_fill_the_budget_exactly(tmp_path):
    cache = BlobCache(tmp_path, room_for(150))
    code = "for n in range(100): cache.add(str(n if n % 2 else (n, os.getpid())), 1, [b'x'])"
    assert [rival.wait(60) for rival in [spawn(cache, code) for _ in range(3)]] == [0, 0, 0]
    assert len(list(tmp_path.glob("*/*"))) == 150


@pytest.mark.parametrize("ledger", [b"", bytes(32), b"\xff" * 32])
def test_a_damaged_ledger_is_counted_anew(tmp_path, ledger):
    cache = BlobCache(tmp_path, room_for(3))
    fill(cache, "ab")
    (tmp_path / "ledger").write_bytes(ledger)
    assert fill(cache, "cd") == ["c"]


def test_a_blob_that_was_cut_short_gives_back_all_its_room(tmp_path):
    cache = BlobCache(tmp_path, room_for(3))
    cache.add("long", 3 * BLOCK, [bytes(3 * BLOCK)]).write_bytes(b"")
    cache.discard("long")
    assert fill(cache, "abcd") == ["a", "b", "c"]


def test_what_the_user_deletes_is_free_again_and_other_files_stay(tmp_path):
    cache = BlobCache(tmp_path / "cache", room_for(2))
    fill(cache, "ab")
    (notes := cache.folder / "partial" / "notes.txt").write_text("mine")
    time.sleep(0.02)  # A folder's time is coarse.
    cache.find("a").unlink()
    assert fill(cache, "cd") == ["c"]
    assert notes.exists()
    shutil.rmtree(cache.folder)
    assert fill(cache, "def") == ["d", "e"]


def test_a_stopped_holder_of_the_lock_is_waited_for_only_once(tmp_path):
    cache = BlobCache(tmp_path, room_for(500))
    with (tmp_path / "ledger").open("w") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        assert not fill(cache, map(str, range(300)))
    assert fill(cache, "a")


def test_a_folder_that_cannot_be_written_gives_one_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert not fill(BlobCache(tmp_path / "file", room_for(9)), "ab")
    assert caplog.text.count("cannot add to the cache") == 1


def test_a_write_that_fails_loses_only_its_blob(tmp_path):
    cache = BlobCache(tmp_path, room_for(1))
    writer, limits = cache.start("a", BLOCK), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert not writer.write(bytes(BLOCK))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.close()
    assert fill(cache, "ba") == ["b"]
