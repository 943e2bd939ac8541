"""Data inside a zip, which may itself lie in a store."""

import zipfile
from unittest import mock

import pytest

import inception_input as ii
from tests.containers.writers import make_items, write_container
from tests.storage.web import serving
from tests.support import assert_same_batches, flip_byte, labels_of, run


def pack(folder, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", compression) as archive:
        for path in sorted(folder.rglob("*.*")) + sorted(folder.glob("train-*")):
            archive.write(path, path.relative_to(folder.parent))
    return archive.filename


@pytest.mark.parametrize("kind", ["folder", "tfrecord", "parquet"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_is_opened_once_and_gives_the_local_batches(tmp_path, kind, compression):
    local = write_container(kind, tmp_path / "set", make_items())
    path, real = pack(local, compression), zipfile.ZipFile._RealGetContents
    with mock.patch.object(zipfile.ZipFile, "_RealGetContents", autospec=True) as parse:
        parse.side_effect = real
        batches = run(f"zip://set::{path}", shuffle="global")
    assert_same_batches(batches, run(local, shuffle="global"))
    assert sum(call.args[0].filename == path for call in parse.call_args_list) == 1


def test_a_zip_is_read_from_a_web_server(tmp_path):
    pytest.importorskip("aiohttp")
    pack(local := write_container("folder", tmp_path / "set", make_items()))
    with serving(tmp_path) as address:
        assert_same_batches(run(f"zip://set::{address}/set.zip"), run(local))


def test_a_zip_that_was_written_anew_is_listed_anew(tmp_path):
    path = pack(write_container("folder", tmp_path / "set", make_items((2, 2))))
    assert len(labels_of(run(f"zip://set::{path}"))) == 4
    pack(write_container("folder", tmp_path / "set", make_items((1, 1), 4)))
    assert len(labels_of(run(f"zip://set::{path}"))) == 6


def test_a_damaged_member_is_a_bad_record_and_a_damaged_zip_is_refused(tmp_path):
    path = tmp_path / pack(write_container("folder", tmp_path / "set", make_items((3, 3))))
    flip_byte(path, 500)
    with pytest.raises(ii.DataError, match=r"0000\.jpg.* damaged.* max_bad_records"):
        run(f"zip://set::{path}")
    assert len(labels_of(run(f"zip://set::{path}", max_bad_records=1))) == 5
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ii.DataError, match=r"set\.zip is no sound zip"):
        run(f"zip://set::{path}")
