"""What the array-record package costs, and where it fails."""

import fsspec
import pytest

import inception_input as ii
from inception_input.containers import array_record
from tests.containers.writers import as_example, make_items, write_container
from tests.support import flip_byte, labels_of, run

library = pytest.importorskip("array_record.python.array_record_module")
ITEMS = make_items()
LABELS = sorted(item.label for item in ITEMS)


@pytest.fixture
def remote(tmp_path):
    url = f"memory://{tmp_path.name}"
    folder = write_container("array_record", tmp_path / "set", ITEMS)
    fsspec.filesystem("memory").put(str(folder), url, recursive=True)
    return url


def test_an_index_is_not_read_again_for_each_batch(tmp_path, monkeypatch):
    write_container("array_record", tmp_path, ITEMS)
    opened, real = [], library.ArrayRecordReader
    monkeypatch.setattr(
        library, "ArrayRecordReader", lambda *a, **k: (opened.append(a), real(*a, **k))[1]
    )
    batches = run(tmp_path, num_epochs=10, num_readers=1, num_preprocess_threads=1)
    assert len(labels_of(batches)) == 330
    assert len(opened) <= 6


def test_records_in_groups_are_read_with_advice(tmp_path, caplog):
    writer = library.ArrayRecordWriter(str(tmp_path / "train.array_record"), "group_size:10")
    for item in ITEMS:
        writer.write(as_example(item))
    writer.close()
    assert sorted(labels_of(run(tmp_path, shuffle="global"))) == LABELS
    assert "group_size:1" in caplog.text


@pytest.mark.parametrize("damage", [lambda p: flip_byte(p, 9000), lambda p: p.write_bytes(b"x")])
def test_a_damaged_copy_in_the_cache_is_only_a_miss(remote, tmp_path, damage):
    run(remote, cache_dir=tmp_path / "cache")
    copies = list((tmp_path / "cache").glob("*.array_record"))
    assert [path.stat().st_mode & 0o777 for path in copies] == [0o600] * 2
    for path in copies:
        damage(path)
    assert sorted(labels_of(run(remote, cache_dir=tmp_path / "cache"))) == LABELS


def test_a_cache_that_cannot_take_the_copies_is_named(remote, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ii.ConfigError, match="Set cache_dir"):
        run(remote, cache_dir=tmp_path / "file" / "cache")


def test_a_process_that_was_forked_after_a_read_is_refused(tmp_path, monkeypatch):
    run(write_container("array_record", tmp_path, ITEMS))
    monkeypatch.setattr(array_record, "_first_process", lambda: 0)
    with pytest.raises(ii.PipelineError, match="spawn"):
        run(tmp_path)
