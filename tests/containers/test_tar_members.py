"""Every member of a tar is read, or is a bad record that says why."""

import gzip
import json
import shutil
import subprocess
import tarfile
import tracemalloc

import pytest

import inception_input as ii
from inception_input.containers import webdataset
from tests.containers.writers import make_items, members_of, write_tar
from tests.support import labels_of, run, small_jpeg

JPEG = small_jpeg()
needs_tar = pytest.mark.skipif(not shutil.which("tar"), reason="needs GNU tar")


def read(folder, **settings):
    return labels_of(run(folder, training=False, **settings))


def samples(labels):
    return [
        member
        for n, label in enumerate(labels)
        for member in ((f"{n}.jpg", JPEG), (f"{n}.cls", str(label).encode()))
    ]


def write_files(folder, members):
    for name, data in members:
        (folder / name).write_bytes(data)
    return [name for name, _ in members]


def tar(folder, names, *options):
    (folder / "tars").mkdir()
    subprocess.run(["tar", *options, "-cf", "tars/train-0.tar", *names], cwd=folder, check=True)
    return folder / "tars"


@needs_tar
@pytest.mark.parametrize("format", ["--format=gnu", "--sparse-version=0.1", "--sparse-version=1.0"])
def test_a_sparse_member_is_one_bad_record(tmp_path, format):
    names = write_files(tmp_path, samples([0, 1, 2]))
    with open(tmp_path / "1.jpg", "r+b") as file:
        for n in range(1, 40):  # So many holes that GNU's map needs blocks of its own.
            file.seek(n << 16)
            file.write(b"x")
    folder = tar(tmp_path, names, "--sparse", "--format=pax", format)
    with tarfile.open(folder / "train-0.tar") as archive:
        if not archive.getmember("1.jpg").issparse():
            pytest.skip("this file system has no holes")
    with pytest.raises(ii.DataError, match=r"\(1\.jpg\).* without --sparse"):
        read(folder)
    assert read(folder, max_bad_records=1) == [0, 2]


@needs_tar
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_a_sample_of_links_is_refused_with_advice_that_works(tmp_path, link):
    names = write_files(tmp_path, samples([3]))
    for field in ("jpg", "cls"):
        getattr(tmp_path / f"1.{field}", link)(tmp_path / f"0.{field}")
        names.append(f"1.{field}")
    with pytest.raises(ii.DataError, match=r"1\.jpg.* --dereference --hard-dereference"):
        read(tar(tmp_path, names))
    shutil.rmtree(tmp_path / "tars")
    assert read(tar(tmp_path, names, "--dereference", "--hard-dereference")) == [3, 3]


@needs_tar
@pytest.mark.parametrize("blocks", [1, 20, 64, 2048])
def test_the_zeros_that_pad_a_tar_are_no_damage(tmp_path, blocks):
    assert read(tar(tmp_path, write_files(tmp_path, samples([0, 1])), f"-b{blocks}")) == [0, 1]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("settings", [{}, {"max_record_bytes": 10_000}, {"world_size": 2}])
def test_a_tar_that_ends_in_the_zeros_of_a_broken_download_is_refused(tmp_path, pack, settings):
    write_tar(path := tmp_path / "train-0.tar", members_of(make_items()))
    with tarfile.open(path) as archive:
        middle = archive.getmembers()[30].offset
    data = path.read_bytes()
    path.write_bytes(pack(data[:middle].ljust(len(data), b"\0")))
    with pytest.raises(ii.DataError, match=r"record 15 .* zeros where files should be"):
        read(tmp_path, **settings, rank=settings.get("world_size", 1) - 1)


def test_an_image_without_a_suffix_is_not_passed_over(tmp_path):
    write_tar(tmp_path / "train-0.tar", [("README", b"hello"), *samples([0, 1]), ("cat", JPEG)])
    with pytest.raises(ii.DataError, match=r"\(cat\).* no suffix"):
        read(tmp_path)
    assert read(tmp_path, max_bad_records=1) == [0, 1]


def test_a_byte_order_mark_is_no_part_of_a_label_or_a_caption(tmp_path):
    members = [*samples(["\ufeff10\r\n"]), ("0.txt", "\ufeffa cat".encode())]
    write_tar(tmp_path / "train-0.tar", members)
    (batch,) = run(tmp_path, features="txt", batch_size=1)
    assert (batch.labels.tolist(), batch.features["txt"]) == ([10], ["a cat"])


def test_a_sample_that_lacks_a_part_is_told_the_rule_for_names(tmp_path):
    members = samples([0, 1])
    write_tar(tmp_path / "train-0.tar", members[0::2] + members[1::2])
    with pytest.raises(ii.DataError, match=r"no label.* first dot.* sorted by name"):
        read(tmp_path, file_pattern="train-*")


@pytest.mark.parametrize("name", ["big.jpg", "big"])
def test_a_huge_member_of_a_compressed_tar_is_never_held(tmp_path, name):
    write_tar(path := tmp_path / "train-0.tar.gz", samples([0, 1]))
    (big := tarfile.TarInfo(name)).size = 64 << 20
    whole = path.read_bytes()
    start = whole[: -(-len(whole.rstrip(b"\0")) // 512) * 512] + big.tobuf()
    zeros = 64 * gzip.compress(bytes(1 << 20))
    path.write_bytes(gzip.compress(start) + zeros + gzip.compress(whole))
    tracemalloc.start()
    try:
        labels = read(tmp_path, max_record_bytes=10**5, max_bad_records=1, file_pattern="train-*")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert labels == ([0, 1, 0, 1] if "." in name else [0, 1, 1])
    assert peak < 32 << 20


def test_a_json_member_past_its_limit_is_a_bad_record(tmp_path, monkeypatch):
    monkeypatch.setattr(webdataset, "MOST_JSON_BYTES", 100)
    about = [json.dumps({"label": 1, "note": "x" * size}).encode() for size in (5, 100)]
    members = [m for n in (0, 1) for m in ((f"{n}.jpg", JPEG), (f"{n}.json", about[n]))]
    write_tar(tmp_path / "train-0.tar", members)
    with pytest.raises(ii.DataError, match=r"1\.jpg.* too long"):
        read(tmp_path)
    assert read(tmp_path, max_bad_records=1) == [1]


def test_a_device_among_the_shards_is_refused(tmp_path):
    write_tar(tmp_path / "train-0.tar", samples([0, 1]))
    (tmp_path / "train-1.tar").symlink_to("/dev/zero")
    with pytest.raises(ii.InputError, match=r"train-1\.tar.* empty"):
        read(tmp_path, stall_timeout_s=20)
