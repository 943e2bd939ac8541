"""What is particular to each container."""

import json
import os
import shutil
import sys
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inception_input as ii
from inception_input.containers.example import BYTES, FLOATS, INTS, Feature, encode_example
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.containers.test_guarantees import ITEMS, assert_holds, names_of
from tests.containers.writers import (
    CLASSES,
    Item,
    columns_of,
    members_of,
    write_container,
    write_folder,
    write_parquet,
    write_tar,
)
from tests.support import (
    class_folders,
    config_for,
    example,
    labels_of,
    photo,
    run,
    small_jpeg,
    write_shard,
)

JPEG = small_jpeg()


def read(folder, **settings):
    return run(folder, **{"training": False, "features": "filename", "batch_size": 64} | settings)


def write_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(JPEG)


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_a_tars_long_names_dotted_keys_and_stray_files(tmp_path, format):
    keys = ["d.x/" + "é" * 40 + "/" + "k" * 90, "./b"]
    members = [("README", b"x"), ("__meta__/a.txt", b"x"), ("d/._a.jpg", b"x")]
    for label, key in enumerate(keys):
        members += [
            (f"{key}.JPG", JPEG),
            (f"{key}.seg.png", b"\xff\0"),
            (f"{key}.cls", b" %d\n" % label),
            ("no_dot", b""),
        ]
    write_tar(tmp_path / "0.tar", members, format=format)
    (batch,) = read(tmp_path, features=["filename", "seg.png"], batch_size=2)
    assert batch.features == {
        "filename": [f"{key}.jpg" for key in keys],
        "seg.png": [b"\xff\0"] * 2,
    }
    assert batch.labels.tolist() == [0, 1]


def test_a_tar_cut_at_any_block_or_with_a_field_twice_is_an_error(tmp_path):
    write_tar(path := tmp_path / "0.tar", members_of(ITEMS[:2]))
    data = path.read_bytes()
    for size in range(512, len(data.rstrip(b"\0")) + 512, 256):
        path.write_bytes(data[:size])
        with pytest.raises(ii.DataError, match=r"0\.tar, record"):
            read(tmp_path)
    write_tar(path, [("a.cls", b"1"), ("a.jpg", JPEG), ("a.jpg", JPEG)])
    with pytest.raises(ii.DataError, match=r"a\.jpg.*two files of one name"):
        read(tmp_path)


def test_img2datasets_output_with_captions_and_fields_of_its_json(tmp_path):
    about = [
        {"kind": "dog", "tags": [1], "soft": [0.5, 0.5], "box": [[1, 2, 3, 4]]},
        {"kind": "cat", "tags": [1, 5], "soft": [1.0, 0], "box": [[0, 0, 1, 1]]},
    ]
    for n, fields in enumerate(about):
        members = [
            (f"{n:09d}.jpg", JPEG),
            (f"{n:09d}.json", json.dumps(fields).encode()),
            (f"{n:09d}.txt", "a café".encode()),
        ]
        write_tar(tmp_path / f"{n:05d}.tar", members)
    write_parquet(tmp_path / "00000.parquet", {"url": ["x"]}, None)
    with pytest.raises(ii.DataError, match=r"no label: .* txt \(bytes\).*unlabelled"):
        read(tmp_path)
    (batch,) = read(tmp_path, label_key="json.kind", features="txt,tags,soft,box", batch_size=2)
    assert (batch.labels.tolist(), batch.features["txt"]) == ([1, 0], ["a café"] * 2)
    assert [tags.tolist() for tags in batch.features["tags"]] == [[1], [1, 5]]
    assert batch.features["soft"].tolist() == [[0.5, 0.5], [1, 0]]
    assert batch.features["box"].shape == (2, 1, 4)
    with pytest.raises(ii.DataError, match="no feature 'text'"):
        read(tmp_path, unlabelled=True, features="text")
    make_shards(
        ShardOptions(train_directory=tmp_path, output_directory=tmp_path / "out", label_key="kind")
    )
    np.testing.assert_equal(
        read(tmp_path / "out", features="txt,tags,soft,box", batch_size=2)[0].features,
        batch.features,
    )


def test_brace_patterns_and_a_pipe_that_is_never_run(tmp_path):
    for n in range(12):
        write_tar(tmp_path / f"part-{n:03d}.tar", members_of([Item(f"{n}.jpg", n, JPEG)]))
    assert labels_of(read(tmp_path, file_pattern="part-{008..010}.tar::part-00{1,3}.tar")) == [
        1,
        3,
        8,
        9,
        10,
    ]
    assert labels_of(read(tmp_path / "part-004.tar")) == [4]
    with pytest.raises(ii.ConfigError, match=r"part-012\.tar"):
        read(tmp_path, file_pattern="part-{010..012}.tar")
    for name in ("data_dir", "file_pattern"):
        with pytest.raises(ii.ConfigError, match="never run"):
            ii.Pipeline(
                ii.load_config(**{"data_dir": tmp_path, name: f"pipe:touch {tmp_path}/ran"})
            )
    assert not (tmp_path / "ran").exists()


def test_parquets_unlabelled_rows_other_columns_and_class_maps(tmp_path):
    columns = columns_of(ITEMS[:2]) | {
        "label": [-1, 2],
        "caption": ["a", "b"],
        "objects": [{"n": [1]}, {"n": []}],
        "score": [0.5, 2],
    }
    write_parquet(tmp_path / "train-0.parquet", columns)
    (batch,) = read(tmp_path, features=["caption", "objects", "score"], batch_size=2)
    assert batch.labels.tolist() == [-1, 2]
    np.testing.assert_equal(
        batch.features, {name: columns[name] for name in ("caption", "objects", "score")}
    )
    with pytest.raises(ii.ConfigError, match="has no column 'text'"):
        read(tmp_path, features="text")
    with pytest.raises(ii.ConfigError, match=r"shuffle: global needs .* row groups"):
        run(tmp_path, shuffle="global", max_buffer_bytes=100)
    write_parquet(tmp_path / "validation-0.parquet", columns, CLASSES[::-1])
    assert labels_of(ii.Pipeline(config_for(tmp_path), training=False)) == [-1, 0]
    with pytest.raises(ii.ConfigError, match="number their classes differently"):
        ii.Pipeline(config_for(tmp_path, file_pattern="*-0.parquet"))


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("parquet", "pyarrow", "parquet"),
        ("array_record", "array_record.python.array_record_module", "array-record"),
    ],
)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, kind, module, extra):
    write_container(kind, tmp_path, ITEMS)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ii.ConfigError, match=rf"pip install '.\[{extra}\]'"):
        read(tmp_path)


@pytest.mark.parametrize("depth", [1, 3, 4])
@pytest.mark.parametrize(
    "label",
    [
        lambda n: Feature(BYTES, [b"%d" % n]),
        lambda n: Feature(BYTES, [CLASSES[n].encode()]),
        lambda n: Feature(FLOATS, [n]),
        lambda n: Feature(FLOATS, np.eye(3)[n].tolist()),
        lambda n: Feature(INTS, np.eye(3, dtype=int)[n].tolist()),
    ],
)
def test_tfrecords_of_raw_pixels_with_any_form_of_label(tmp_path, depth, label):
    pixels = np.dstack([photo(5, 7), photo(5, 7, 1)])[..., :depth]
    sides = {
        name: Feature(INTS, [size])
        for name, size in zip(("height", "width", "depth"), pixels.shape, strict=True)
    }
    image = {"image_raw": Feature(BYTES, [pixels.tobytes()]), **sides}
    write_shard(
        tmp_path / "train-a", [encode_example(image | {"label": label(n)}) for n in (2, 0, 1)]
    )
    batches = read(tmp_path, eval_transform=[], dtype="uint8")
    assert (labels_of(batches), names_of(batches)) == (
        [2, 0, 1],
        [f"train-a:{n}" for n in range(3)],
    )
    assert_array_equal(batches[0].images[0], np.broadcast_to(pixels[..., :3], (5, 7, 3)))


@pytest.mark.parametrize(
    "label",
    [
        Feature(FLOATS, [0.5]),
        Feature(FLOATS, [0.3, 0.7]),
        Feature(INTS, [1, 0, 1]),
        Feature(INTS, [4, 9]),
    ],
)
def test_a_label_of_several_classes_is_never_cut_to_one(tmp_path, label):
    write_shard(
        tmp_path / "train-a", [encode_example({"image": Feature(BYTES, [JPEG]), "label": label})]
    )
    with pytest.raises(ii.DataError, match="neither one whole number nor one-hot"):
        read(tmp_path)
    found = read(tmp_path, unlabelled=True, features="label")[0].features["label"][0]
    np.testing.assert_allclose(found, label.values)


def test_boxes_reach_the_batch(tmp_path):
    write_shard(tmp_path / "train-a", [example(0, boxes=[(0, 0.25, 0.5, 1)] * n) for n in (1, 0)])
    first, second = read(tmp_path, features="boxes", batch_size=2)[0].features["boxes"]
    assert (first.tolist(), second.shape) == ([[0, 0.25, 0.5, 1]], (0, 4))


def test_shards_of_two_class_maps_are_never_merged(tmp_path):
    for name, classes in (("a", ("cat", "dog")), ("b", ("dog", "eel"))):
        photos = class_folders(tmp_path / f"photos-{name}", 2, classes)
        make_shards(ShardOptions(train_directory=photos, output_directory=tmp_path / name))
    with pytest.raises(ii.ConfigError, match="number their classes differently: the label 1 is"):
        read(tmp_path, file_pattern="*/train-*")
    shutil.copy(tmp_path / "b/train-00000-of-00001", tmp_path / "a/train-more")
    with pytest.raises(ii.ConfigError, match="'cat' is 1 in one, and 'dog' is 1 in the other"):
        read(tmp_path / "a", file_pattern="train-*")
    assert read(tmp_path / "a", file_pattern="train-*", label_key="image/class/label")


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_make_shards_takes_compressed_archives(tmp_path, format):
    write_folder(tmp_path / "photos" / "set", ITEMS)
    archive = shutil.make_archive(tmp_path / "photos", format, tmp_path / "photos")
    options = ShardOptions(train_directory=archive, output_directory=tmp_path / "out")
    assert make_shards(options).total.written == 33
    assert_holds(tmp_path / "out", ITEMS, offset=1)
    write_files(tmp_path / "out", ".unpacked-by-a-killed-job/train/photos.tar")
    assert make_shards(options).reused_shards == 1
    assert not list((tmp_path / "out").glob(".unpacked*"))
    os.truncate(archive, os.path.getsize(archive) - 9)
    with pytest.raises(ii.DataError, match="cannot be read as an archive"):
        make_shards(options)


@pytest.mark.slow
def test_real_photos_as_webdataset_and_datasets_write_them(tmp_path, real_data):
    webdataset, datasets = pytest.importorskip("webdataset"), pytest.importorskip("datasets")
    paths = sorted((real_data / "imagenet-sample").glob("*.JPEG"))[:103]
    items = [Item(f"{path.stem}.jpg", n % 3, path.read_bytes()) for n, path in enumerate(paths)]
    (tmp_path / "wds").mkdir()
    with webdataset.ShardWriter(
        str(tmp_path / "wds/set-train-%04d.tar"), maxcount=40, verbose=0
    ) as writer:
        for item in items:
            writer.write({"__key__": item.name[:-4], "jpg": item.image, "cls": item.label})
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=CLASSES))
    datasets.Dataset.from_dict(columns_of(items), features).to_parquet(
        tmp_path / "hub/data/train-00000-of-00001.parquet"
    )
    others = [
        write_container(kind, tmp_path / kind, items)
        for kind in ("folder", "parquet", "array_record", "tfrecord")
    ]
    for folder in (tmp_path / "wds", tmp_path / "hub", *others):
        assert_holds(folder, items)
    assert ii.Pipeline(config_for(tmp_path / "hub")).class_names == CLASSES


def test_archives_and_tables_beside_class_folders_are_not_the_data(tmp_path):
    write_folder(tmp_path / "set" / "train", ITEMS)
    write_tar(tmp_path / "set" / "download_train.tar", [("cat/1.jpg", JPEG), ("cat/2.jpg", JPEG)])
    assert_holds(tmp_path / "set", ITEMS)
    write_parquet(
        tmp_path / "set" / "train" / "metadata.parquet", {"file_name": ["cat/1.jpg"]}, None
    )
    assert_holds(tmp_path / "set" / "train", ITEMS)
    options = ShardOptions(
        train_directory=tmp_path / "set" / "train", output_directory=tmp_path / "out"
    )
    assert make_shards(options).total.written == 33
    shutil.rmtree(tmp_path / "set" / "train")
    assert names_of(read(tmp_path / "set", unlabelled=True)) == ["1.jpg", "2.jpg"]
