"""Folders, archives and label files."""

import io
import shutil
import tarfile
import unicodedata
from collections import Counter

import numpy as np
import pytest

import inception_input as ii
from inception_input._native import LIBJPEG_VERSION
from tests.support import class_folders, config_for, small_jpeg

SYNSETS = ["n01440764", "n02119789", "n03000000"]


def labels(records):
    return {name: features["class/label"][0] for name, features in records.items()}


def tar(members, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def flat(folder, names):
    folder.mkdir()
    for name in names:
        (folder / name).write_bytes(small_jpeg())
    return folder


def test_class_folders_give_inceptions_features_and_a_manifest(shard, tmp_path):
    root = class_folders(tmp_path / "photos", per_class=10)
    summary, records = shard(train_directory=root, validation_fraction=0.2, train_shards=5)
    assert records["dog3.jpg"] | {"shard": ""} == {
        "encoded": [(root / "dog" / "dog3.jpg").read_bytes()],
        "format": [b"JPEG"],
        "colorspace": [b"RGB"],
        "channels": [3],
        "height": [40],
        "width": [48],
        "filename": [b"dog3.jpg"],
        "class/label": [2],
        "class/synset": [b"dog"],
        "class/text": [b"dog"],
        **{f"object/bbox/{key}": [] for key in ("xmin", "ymin", "xmax", "ymax", "label")},
        "boxes": [],
        "shard": "",
    }
    held_out = [
        f["class/label"][0] for f in records.values() if f["shard"] == "validation-00000-of-00001"
    ]
    assert Counter(held_out) == {1: 1, 2: 3, 3: 3}
    assert len(list(summary.folder.glob("train-*"))) == 5
    assert list(labels(records).values())[:23] != sorted(list(labels(records).values())[:23])
    assert ii.Pipeline(config_for(summary.folder)).num_classes == 4
    assert ii.Pipeline(config_for(summary.folder, label_offset=1)).num_classes == 3


def test_validation_shares_the_class_map(shard, tmp_path):
    train = class_folders(tmp_path / "train", 1)
    (tmp_path / "val").mkdir()
    flat(tmp_path / "val" / "eel", ["held.jpg"])
    assert (
        labels(shard(train_directory=train, validation_directory=tmp_path / "val")[1])["held.jpg"]
        == 3
    )
    flat(tmp_path / "val" / "Cat", ["other.jpg"])
    with pytest.raises(ii.ConfigError, match="lacks: Cat; did you mean 'cat'"):
        shard(train_directory=train, validation_directory=tmp_path / "val")


def test_found_is_written_plus_rejected_and_clutter_is_passed_over(shard, tmp_path):
    root = class_folders(tmp_path / "photos", 2)
    for name in (
        ".DS_Store",
        "cat/._cat0.jpg",
        "cat/Thumbs.db",
        "__MACOSX/cat/x.jpg",
        "notes.txt",
        "dog/empty.jpg",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"")
    (root / "dog" / "cut.jpg").write_bytes(small_jpeg()[:-50])
    (root / "dog" / "gone.jpg").symlink_to("nowhere")
    (root / "dog" / "loop").symlink_to(root)
    (root / "eel" / "no extension").write_bytes(small_jpeg())
    summary, records = shard(train_directory=root)
    assert len(records) == 7
    assert "Found 11 in 3 classes: 7 written" in str(summary)
    listed = (summary.folder / "rejected.csv").read_text()
    cut = "is truncated" if LIBJPEG_VERSION else "image cannot be decoded: image file is truncated"
    assert f"cut.jpg,the JPEG {cut}" in listed
    assert all(name in listed for name in ("empty.jpg", "gone.jpg", "notes.txt"))


def test_wrong_folders_fail_at_once_with_the_expected_layout(shard, tmp_path):
    class_folders(tmp_path / "set" / "train", 1)
    flat(tmp_path / "set" / "test", ["a.jpg"])
    (tmp_path / "empty").mkdir()
    cases = {
        "set/test": "in no class folders",
        "empty": "no images",
        "typo": "does not exist",
    }
    for name, expected in cases.items():
        with pytest.raises(ii.ConfigError, match=expected) as caught:
            shard(train_directory=tmp_path / name)
        assert "one folder for each class" in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_class_list_as_people_save_it(shard, tmp_path, encoding):
    root = class_folders(
        tmp_path / "photos", 1, ["ant", unicodedata.normalize("NFD", "café"), "sea lion"]
    )
    (tmp_path / "list").write_bytes("label\r\nsea lion \r\n\r\n café\r\nant".encode(encoding))
    records = shard(train_directory=root, labels_file=tmp_path / "list")[1]
    assert sorted((f["class/label"][0], f["class/text"][0].decode()) for f in records.values()) == [
        (1, "sea lion"),
        (2, "café"),
        (3, "ant"),
    ]


def test_a_class_list_may_choose_but_a_slip_is_refused(shard, tmp_path):
    root = class_folders(tmp_path / "photos", 1)
    (tmp_path / "list").write_text("eel\ncat\n")
    summary, records = shard(train_directory=root, labels_file=tmp_path / "list")
    assert (labels(records), len(summary.total.rejections)) == ({"eel0.jpg": 1, "cat0.jpg": 2}, 1)
    for text, expected in [
        ("eel\ncat\ndgo\n", "'dgo'.*'dog'"),
        ("eel\ncat\neel\n", "'eel' is listed twice"),
    ]:
        (tmp_path / "list").write_text(text)
        with pytest.raises(ii.ConfigError, match=expected):
            shard(train_directory=root, labels_file=tmp_path / "list")


@pytest.mark.parametrize(
    "text",
    [
        "1.jpg,b\n2.x.jpg,a\n10.JPG,b\n",
        "Export;\n\nfile;Class\n 10 ; b \n1;b\n2.x;a\n;\n",
        'label,source,image\nb,web,"C:\\my photos\\1.jpg"\na,web,2.x.jpg\nb,web,10.jpg\n',
        "sep=\t\n1.jpg\tb\n2.x.jpg\ta\n10.JPG\tb\nlost.jpg\tc\n",
        "1.jpg b\n2.x.jpg a\n10.JPG b\n",
        ",filename,label\n1,2.x.jpg,a\n10,1.jpg,b\n2,10.JPG,b\n",
    ],
)
def test_labels_for_a_flat_folder(shard, tmp_path, text):
    root = flat(tmp_path / "flat", ["1.jpg", "2.x.jpg", "10.JPG"])
    (tmp_path / "labels.csv").write_text(text)
    for flag in ("train_labels_file", "labels_file"):
        assert labels(shard(train_directory=root, **{flag: tmp_path / "labels.csv"})[1]) == {
            "1.jpg": 2,
            "2.x.jpg": 1,
            "10.JPG": 2,
        }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.jpg,x\na.jpg,y\n", "line 2.*one class"),
        ("a.jpg,x,y\n", "which column"),
        ("c.jpg,x\n", "names none of the images"),
        ("a.jpg\nb.jpg\n", "no labels"),
        ("a.jpg,\nb.jpg,\nc.jpg,x\nd.jpg,y\n", "no labels|which column"),
        ("x\n", "1 labels for 2 images"),
        ("a.jpg,cat\nb.jpg,Cat\n", "differ only in case"),
    ],
)
def test_ambiguous_labels_are_refused(shard, tmp_path, text, expected):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ii.ConfigError, match=expected):
        shard(
            train_directory=flat(tmp_path / "flat", ["a.jpg", "b.jpg"]),
            train_labels_file=tmp_path / "labels.csv",
        )


def test_one_label_a_line_needs_an_unambiguous_order(shard, tmp_path):
    (tmp_path / "labels").write_text("b\na\n\nb\n")
    padded, bare = (flat(tmp_path / n, [f"{i:{n}}.jpg" for i in (1, 2, 10)]) for n in ("02", "d"))
    records = shard(train_directory=padded, train_labels_file=tmp_path / "labels")[1]
    assert labels(records) == {"01.jpg": 2, "02.jpg": 1, "10.jpg": 2}
    with pytest.raises(ii.ConfigError, match="order is unclear"):
        shard(train_directory=bare, train_labels_file=tmp_path / "labels")


def test_a_stray_image_does_not_hide_a_level_too_high(shard, tmp_path):
    class_folders(tmp_path / "set" / "photos", 1)
    flat(tmp_path / "set" / "docs", ["logo.jpg"])
    with pytest.raises(ii.ConfigError, match=r"a level deeper.*try the folder .*set/photos"):
        shard(train_directory=tmp_path / "set")


def test_a_half_unpacked_tar_loses_and_doubles_nothing(shard, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "cat.tar").write_bytes(tar({f"{n}.jpg": small_jpeg() for n in range(3)}))
    flat(tmp_path / "set" / "cat", ["1.jpg"])
    assert shard(train_directory=tmp_path / "set")[0].total.written == 3


def test_imagenet_as_downloaded(shard, tmp_path):
    scipy_io = pytest.importorskip("scipy.io")
    inner = {
        f"{s}.tar": tar({f"{s}_{n}.JPEG": small_jpeg(n) for n in range(2)})
        for s in reversed(SYNSETS)
    }
    validation = {f"ILSVRC2012_val_0000000{n}.JPEG": small_jpeg(n) for n in (3, 1, 2)}
    box = "<object><name>{}</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>5.9</xmax>"
    box += "<ymax>8</ymax></bndbox></object>"
    xml = "<annotation><filename>%s</filename><size><width>10</width><height>20</height></size>"
    xml += box.format("a_word") + box.format(SYNSETS[1]) + "</annotation>"
    rows = np.array(
        [(1, SYNSETS[1]), (2, SYNSETS[2]), (3, SYNSETS[0])], [("ID", "O"), ("WNID", "O")]
    )
    scipy_io.savemat(meta := io.BytesIO(), {"synsets": rows})
    files = {
        "train.tar": tar(inner),
        "val.tar": tar(validation),
        "boxes.tar.gz": tar(
            {
                f"{SYNSETS[0]}.tar.gz": tar(
                    {f"{SYNSETS[0]}/{SYNSETS[0]}_1.xml": xml.encode()}, "w:gz"
                )
            },
            "w:gz",
        ),
        "devkit.tar.gz": tar(
            {
                "kit/data/ILSVRC2012_validation_ground_truth.txt": b"1\n3\n2\n",
                "kit/data/meta.mat": meta.getvalue(),
            },
            "w:gz",
        ),
        "truth.txt": b"1\n3\n2\n",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    sources = {
        "train_directory": tmp_path / "train.tar",
        "validation_directory": tmp_path / "val.tar",
    }
    _, records = shard(
        **sources,
        validation_labels_file=tmp_path / "devkit.tar.gz",
        bounding_box_file=tmp_path / "boxes.tar.gz",
    )
    assert [labels(records)[name] for name in sorted(records)] == [2, 1, 3, 1, 1, 2, 2, 3, 3]
    assert records[f"{SYNSETS[2]}_1.JPEG"]["encoded"] == [small_jpeg(1)]
    assert records[f"{SYNSETS[0]}_1.JPEG"]["boxes"] == [(0.1, 0.1, 0.5, 0.4)]
    with pytest.raises(ii.ConfigError, match=r"not in sorted-synset order.*--label_mapping_file"):
        shard(**sources, validation_labels_file=tmp_path / "truth.txt")
    for size in (10752, 10752 + 100, 13000):  # Between members, in a header, in an inner tar.
        (tmp_path / "train.tar").write_bytes(files["train.tar"][:size])
        with pytest.raises(ii.DataError, match="not a whole tar"):
            shard(train_directory=tmp_path / "train.tar")


def test_real_imagenet_labels_and_boxes_agree_across_formats(shard, real_data, tmp_path):
    given, val = real_data / "annotations" / "labels", real_data / "annotations" / "imagenet-val"
    ways = [
        {
            "validation_labels_file": given / "imagenet_2012_validation_synset_labels.txt",
            "bounding_box_file": val / "xml",
        },
        {
            "validation_labels_file": given / "ILSVRC2012_validation_ground_truth.txt",
            "label_mapping_file": given / "ILSVRC2012_mapping.txt",
            "labels_file": given / "imagenet_lsvrc_2015_synsets.txt",
            "imagenet_metadata_file": given / "imagenet_metadata.txt",
            "bounding_box_file": val / "xml",
        },
        {
            "validation_labels_file": given / "LOC_val_solution.excerpt.csv",
            "labels_file": given / "LOC_synset_mapping.txt",
            "bounding_box_file": given / "LOC_val_solution.excerpt.csv",
        },
    ]
    results = [shard(validation_directory=val / "images", **way)[1] for way in ways]
    for records in results:
        assert [labels(records)[name] for name in sorted(records)] == [66, 971, 810, 416]
        assert [len(records[name]["boxes"]) for name in sorted(records)] == [1, 2, 1, 4]
        assert all(records[name]["boxes"] == results[0][name]["boxes"] for name in records)
    assert [r["ILSVRC2012_val_00000001.JPEG"]["class/text"] for r in results[1:]] == [
        [b"sea snake"]
    ] * 2

    shutil.copytree(real_data / "annotations" / "labelimg", tmp_path / "set" / "raccoon")
    records = shard(train_directory=tmp_path / "set", bounding_box_file=tmp_path / "set")[1]
    assert sorted(len(features["boxes"]) for features in records.values()) == [1, 1, 1, 1, 2]
