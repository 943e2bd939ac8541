"""What a second run of make_shards keeps, and what it writes anew."""

import json
import os
import random
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import inception_input as ii
from inception_input.files.atomic import write_atomically
from inception_input.sharding import journal
from inception_input.sharding.output import OutputFolder
from inception_input.storage import small_files
from tests.containers.writers import write_tar
from tests.sharding.test_output import contents, make
from tests.support import ROOT, class_folders, example, flip_byte, small_jpeg, write_shard
from tests.targets.support import npy

FIRST = "train-00000-of-00004"


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", 4)


def test_a_failed_read_is_tried_again_and_loses_no_class(photos, tmp_path, monkeypatch):
    def refuse_cats(path, flags):
        if "/cat/" in path:
            raise PermissionError(13, "Permission denied")
        return os.open(path, flags)

    with monkeypatch.context() as patch:
        patch.setattr(small_files, "_without_waiting", refuse_cats)
        for _ in range(2):
            summary = make(photos, tmp_path / "out")
            assert (summary.total.written, summary.classes) == (8, 3)
    assert make(photos, tmp_path / "out").total.written == 12
    make(photos, tmp_path / "clean")
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_overwrite_writes_anew_even_if_it_is_interrupted(photos, tmp_path, monkeypatch):
    path = photos / "cat" / "cat0.jpg"
    whole, status = path.read_bytes(), path.stat()

    def put(data):
        path.write_bytes(data)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    put(whole[:-400] + bytes(400))
    assert make(photos, tmp_path / "out").total.written == 11
    put(whole)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(OutputFolder, "announce", lambda *_: 1 / 0)
        make(photos, tmp_path / "out", overwrite=True)
    for overwrite in (False, True):
        summary = make(photos, tmp_path / "out", overwrite=overwrite)
        assert (summary.total.written, summary.reused_shards) == (12, 0)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: flip_byte(path, 2),
        lambda path: flip_byte(path, 900),
        lambda path: flip_byte(path, -1),
        lambda path: os.truncate(path, 1000),
        lambda path: os.truncate(path, 0),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
        Path.unlink,
    ],
)
def test_only_whole_shards_are_reused(photos, tmp_path, damage):
    make(photos, tmp_path / "out")
    before = contents(tmp_path / "out")
    damage(tmp_path / "out" / FIRST)
    os.truncate(tmp_path / "out" / "manifest.json", 60)
    assert make(photos, tmp_path / "out").reused_shards == 3
    assert contents(tmp_path / "out") == before


def test_the_shards_of_another_subset_are_accounted_for(tmp_path):
    for subset in ("train", "test"):
        write_tar(tmp_path / f"in/{subset}-0.tar", [("0.jpg", small_jpeg()), ("0.cls", b"0")])
    (rejection,) = make(tmp_path / "in", tmp_path / "out", train_shards=None).total.rejections
    assert rejection.file.endswith("test-0.tar")
    assert not rejection.is_sound


def test_a_damaged_target_is_no_passing_fault(tmp_path):
    values = npy(np.ones(3, "f4"))
    members = [("0.jpg", small_jpeg()), ("0.npy", values)]
    write_tar(tmp_path / "in/0.tar", [*members, ("1.jpg", small_jpeg()), ("1.npy", values[:-2])])
    options = {"label_type": "numbers", "label_key": "npy", "train_shards": None}
    runs = [make(tmp_path / "in", tmp_path / "out", **options) for _ in range(2)]
    assert [rejection.is_sound for rejection in runs[0].total.rejections] == [False]
    assert runs[1].reused_shards == 1


def test_another_tools_shard_under_our_name_is_not_replaced(photos, tmp_path):
    make(photos, tmp_path / "out")
    write_shard(tmp_path / "out" / FIRST, [example(0)])
    with pytest.raises(ii.ConfigError, match=f"{FIRST}.*--overwrite"):
        make(photos, tmp_path / "out")


def test_a_new_name_is_synced_before_anything_is_removed(photos, tmp_path, monkeypatch):
    make(photos, tmp_path / "out")
    events = []
    fsync, replace, unlink = os.fsync, os.replace, os.unlink

    def syncing(descriptor):
        events.append("S" * stat.S_ISDIR(os.fstat(descriptor).st_mode))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(os, "replace", lambda *a: (replace(*a), events.append("R")))
    monkeypatch.setattr(os, "unlink", lambda *a, **k: (unlink(*a, **k), events.append("U")))
    write_atomically(tmp_path / "note", "text")
    assert "".join(events) == "RS"
    make(photos, tmp_path / "out", train_shards=2, overwrite=True)
    order = "".join(events)
    assert order.count("U") == 8  # Four shards, the manifest, the table, the log and the lock.
    assert order.count("R") == order.count("RS") > 5
    assert "UR" not in order


def test_bytes_written_grow_in_step_with_the_shards(tmp_path):
    def written():
        return int(Path("/proc/self/io").read_text().split("wchar: ")[1].split()[0])

    photos, costs = class_folders(tmp_path / "photos", 1), []
    for count in (20, 200):
        before = written()
        make(photos, tmp_path / str(count), train_shards=count)
        costs.append(written() - before)
    assert costs[1] < 11 * costs[0]


def test_the_stored_log_opens_and_no_damage_to_it_raises(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/v1/make_shards.log", log := tmp_path / journal.LOG_NAME)
    first, second = journal.Journal(tmp_path).entries.values()
    assert (first.is_done, first.size) == (True, 700)
    assert (second.is_done, second.tally.rejections[0].file) == (False, "photos/cat/2.jpg")
    text, rng = log.read_bytes(), random.Random(0)
    log.write_bytes(text[:-9])
    assert len(journal.Journal(tmp_path).entries) == 1
    line = json.loads(text.splitlines()[0])
    (fields,) = line["shards"].values()
    for _ in range(200):
        odd = {rng.choice(list(fields)): rng.choice([None, "x", [], [[1]], {"a": []}, 1e999, -1])}
        log.write_text(json.dumps(line | {"shards": {"a": fields | odd}}))
        assert all(isinstance(e.is_done, bool) for e in journal.Journal(tmp_path).entries.values())
