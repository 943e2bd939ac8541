"""Folders of loose images."""

import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageOps

import inception_input as ii
from inception_input.discovery import tree
from tests.containers.test_guarantees import names_of
from tests.containers.test_layouts import read, write_files
from tests.support import (
    ROOT,
    config_for,
    labels_of,
    photo,
)


def test_a_flat_folder_takes_its_table_or_needs_no_labels(tmp_path, caplog):
    write_files(tmp_path, "images/a.jpg", "images/b.jpg", "images/c.jpg")
    with pytest.raises(
        ii.ConfigError, match=r"no class folders.*train_labels_file, or set unlabelled"
    ):
        read(tmp_path / "images")
    assert labels_of(read(tmp_path / "images", unlabelled=True)) == [-1] * 3
    (tmp_path / "labels.csv").write_text("filename,label\nb.jpg,cat\na.jpg,dog\n")
    table = str(tmp_path / "labels.csv")
    for folder, settings in [
        ("", {}),
        ("images", {"train_labels_file": table}),
        ("images", {"labels_file": table}),
    ]:
        assert labels_of(read(tmp_path / folder, **settings)) == [1, 0]
        assert ii.Pipeline(config_for(tmp_path / folder, **settings)).class_names == ["cat", "dog"]
    assert "left out c.jpg because it has no label in labels.csv" in caplog.text


def test_kaggles_imagenet(tmp_path):
    root = tmp_path / "ILSVRC/Data/CLS-LOC"
    write_files(
        root,
        "train/n00000002/1.JPEG",
        "train/n00000001/1.JPEG",
        "val/ILSVRC2012_val_1.JPEG",
        "test/1.JPEG",
    )
    (tmp_path / "LOC_val_solution.csv").write_text(
        "ImageId,PredictionString\nILSVRC2012_val_1,n00000002 1 2 3 4\n"
    )
    (tmp_path / "LOC_train_solution.csv").write_text("ImageId,PredictionString\n")
    for folder in (tmp_path, root):
        assert labels_of(read(folder)) == [0, 1]
        assert labels_of(ii.Pipeline(config_for(folder), training=False)) == [1]
    assert labels_of(
        ii.Pipeline(config_for(tmp_path, unlabelled=True), subset="test", training=False)
    ) == [-1]


def test_a_folders_mistakes_are_named(tmp_path):
    write_files(tmp_path / "set", "train/cat/1.jpg", "train/dog/1.jpg", "valid/cow/1.jpg")
    with pytest.raises(ii.ConfigError, match="classes that training lacks: cow"):
        ii.Pipeline(config_for(tmp_path / "set"), training=False)
    pipeline = ii.Pipeline(config_for(tmp_path / "set"))
    (tmp_path / "set/train/dog/1.jpg").unlink()
    with pytest.raises(ii.DataError, match=r"train/dog/1\.jpg: .* has gone since it was listed"):
        next(pipeline)


def test_a_listing_is_kept_and_a_changed_folder_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_SETTLED_NS", 0)
    write_files(tmp_path, "cat/1.jpg", "cat/2.jpg", "dog/images/1.jpg")
    assert labels_of(read(tmp_path)) == [0, 0, 1]
    listed, scandir = [], os.scandir
    monkeypatch.setattr(
        os, "scandir", lambda path: (listed.append(os.path.basename(path)), scandir(path))[1]
    )
    assert labels_of(read(tmp_path)) == [0, 0, 1]
    assert not {"cat", "images"} & set(listed)
    write_files(tmp_path, "dog/images/2.jpg")
    assert labels_of(read(tmp_path)) == [0, 0, 1, 1]
    assert {"cat", "images"} & set(listed) == {"images"}


def test_the_stored_caches_of_version_1_open(tmp_path):
    from inception_input.files.cache import cache_path, load_arrays

    fixtures = ROOT / "tests" / "fixtures" / "v1"
    write_files(root := tmp_path / "set", "cat/1.jpg", "cat/3.jpg")
    listing = cache_path(str(tmp_path / "cache"), [str(root)], ".listing")
    listing.parent.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(fixtures / "cache.listing", listing)  # It knows no links, so it is only a miss.
    assert names_of(read(root, cache_dir=tmp_path / "cache")) == ["1.jpg", "3.jpg"]
    assert load_arrays(fixtures / "cache.labels")["found"].tolist() == [0, 2, -1]


def test_a_stored_listing_of_version_2_opens(tmp_path):
    stored = tree.Tree(str(tmp_path), None, str(tmp_path))
    shutil.copy(ROOT / "tests/fixtures/v2/cache.listing", stored._cache)
    assert stored._kept["cat"][:4] == (
        "1.jpg/2.jpg",
        "",
        ".hidden",
        '{"2.jpg": "/elsewhere/2.jpg"}',
    )


def test_photos_are_upright_except_in_imagenets_folders(tmp_path):
    (tmp_path / "cat").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for name in "ab":
        Image.fromarray(photo(20, 30)).save(path := tmp_path / "cat" / f"{name}.jpg", exif=exif)
    settings = {"eval_transform": [], "dtype": "uint8"}
    assert_array_equal(
        read(tmp_path, **settings)[0].images[0],
        ImageOps.exif_transpose(Image.open(path)),
    )
    stored = np.asarray(Image.open(path))
    assert_array_equal(read(tmp_path, exif="ignore", **settings)[0].images[0], stored)
    (tmp_path / "cat").rename(tmp_path / "n01440764")
    assert_array_equal(read(tmp_path, **settings)[0].images[0], stored)


@pytest.mark.slow
def test_a_folder_has_torchvisions_classes_and_order(tmp_path, tmp_path_factory):
    datasets = pytest.importorskip("torchvision.datasets")
    write_files(
        tmp_path,
        "10/b.jpg",
        "10/A.JPG",
        "2/x/1.png",
        "2/x-y/1.jpg",
        "2/x/z/1.jpg",
        "2/9.jpg",
        "2-b/1.jpg",
        "B/1.jpg",
        "a/1.jpeg",
    )
    write_files(outside := tmp_path_factory.mktemp("outside"), "1.jpg")
    (tmp_path / "a" / "link").symlink_to(outside)
    theirs, (batch,) = datasets.ImageFolder(tmp_path), read(tmp_path)
    ours = [
        (str(tmp_path / name), label)
        for name, label in zip(batch.features["filename"], batch.labels, strict=True)
    ]
    assert ours[: batch.mask.sum()] == theirs.samples
    assert ii.Pipeline(config_for(tmp_path)).class_names == theirs.classes
