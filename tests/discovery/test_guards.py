"""Classes that are probably a mistake get a warning from every reader, and sound ones get none."""

import re

import pytest

import inception_input as ii
from inception_input.containers.example import BYTES, FLOATS, INTS, Feature, encode_example
from tests.containers.writers import Item, columns_of, write_parquet
from tests.discovery.support import READERS, in_sequence, sharded, write_images
from tests.sharding.test_layouts import tar
from tests.support import config_for, run, small_jpeg, write_shard


def folders(*names, each=2):
    return [f"{name}/{number}_{n}.jpg" for number, name in enumerate(names) for n in range(each)]


def warnings(caplog):
    return " ".join(r.getMessage() for r in caplog.records if r.name.startswith("inception_input"))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("files", "message"),
    [
        (folders(*"abcde", each=1), "5 of the 5 classes have only one image"),
        (folders("seg_train", "seg_test"), "names of splits: seg_test, seg_train"),
        (folders("val2017", "test2017", "other"), "names of splits"),
        (folders("images_001", "images_002"), "names of archives"),
        (folders("a", "b", "c", "pool/in", "pool/out"), "a level deeper.*pool/in, pool/out"),
        (folders("a", "b", "b/x", "b/y"), "a level deeper"),
        ([*folders("a", "c"), "b/notes.txt"], "no images.*: b"),
        ([*folders("a", "c"), "b/.keep"], "no images.*: b"),
        ([*folders("a", "c"), "b/1.dcm"], "no images.*: b"),
        (folders("a", "nan"), "missing values.*'nan'"),
        (folders("1.0", "2.0"), "saved as floats"),
        (folders("cat", "dog", "cat dog"), "'cat dog' seem to list several"),
        (folders("1", "2", "10"), "10 gets its label before 2.*--class_order=numeric"),
    ],
)
def test_every_reader_warns(tmp_path, caplog, read, files, message):

    root = write_images(tmp_path / "set", files)
    for path in root.glob("*/*"):
        if path.is_file() and path.suffix != ".jpg":
            path.write_text("no image")
    read(root)
    assert re.search(message, warnings(caplog))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "names",
    [
        ("bus", "train", "tram"),
        ("invalid", "valid"),
        ("none", "scratch"),
        ("0", "1", "2"),
        ("01", "02", "10"),
        ("0.5", "1.0", "1.5"),
        ("class1", "class10", "class2"),
        ("n01000001/images", "n01000002/images"),
    ],
)
def test_sound_classes_and_what_systems_leave_get_no_warning(tmp_path, caplog, read, names):
    clutter = ["@eaDir/x.jpg", f"{names[0]}/@eaDir/1.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/1.jpg"]
    clutter += [".ipynb_checkpoints/1.jpg", "$RECYCLE.BIN/S-1/1.jpg", "@Recycle/1.jpg"]
    labels, classes = read(write_images(tmp_path / "set", folders(*names) + clutter))
    assert (len(labels), classes) == (2 * len(names), [n.partition("/")[0] for n in names])
    assert not warnings(caplog)


@pytest.mark.parametrize("read", READERS)
def test_class_order(tmp_path, caplog, read):
    root = write_images(tmp_path / "set", folders("10", "2", "-1"))
    for order, classes in [("numeric", ["-1", "2", "10"]), ("text", ["-1", "10", "2"])]:
        labels, found = read(root, class_order=order)
        assert (found, labels["0_0.jpg"], labels["1_1.jpg"]) == (classes, "10", "2")
    root = write_images(tmp_path / "words", folders("class10", "class2"))
    assert read(root, class_order="numeric")[1] == ["class2", "class10"]
    assert not warnings(caplog)


@pytest.mark.parametrize("read", READERS)
def test_a_class_list_orders_and_chooses(tmp_path, read):
    (tmp_path / "list").write_text("c\na\n")
    root = write_images(tmp_path / "set", folders("a", "b", "c", each=1))
    labels = {"0_0.jpg": "a", "2_0.jpg": "c"}
    assert read(root, labels_file=tmp_path / "list") == (labels, ["c", "a"])


def test_a_sequence_warns_of_splits_and_refuses_missing_labels(tmp_path, caplog):
    from inception_input.sources import ImageSequence

    root = write_images(tmp_path / "set", folders("train/a", "val/a", each=1))
    assert in_sequence(root)[1] == ["train", "val"]
    assert "one level too high" in warnings(caplog)
    for labels in ([1.0, float("nan")], ["a", None]):
        with pytest.raises(ii.DataError, match=r"nan|None"):
            ImageSequence(root, labels)


def test_numbered_tars_are_no_classes_and_a_lost_class_is_named(tmp_path, caplog):
    (tmp_path / "tars").mkdir()
    for name in ("00000", "00001"):
        members = {f"{name}{n}.jpg": small_jpeg() for n in range(2)}
        (tmp_path / "tars" / f"{name}.tar").write_bytes(tar(members))
    sharded(tmp_path / "tars")
    assert "names of archives or their parts: 00000, 00001" in warnings(caplog)
    root = write_images(tmp_path / "set", folders("a", "b", "c"))
    for path in root.glob("b/*"):
        path.write_bytes(small_jpeg()[:-99])
    assert sharded(root)[1] == ["a", "b", "c"]
    assert "no image is left of these classes, which keep their labels: b" in warnings(caplog)


def test_names_in_records_are_guarded_too(tmp_path, caplog):
    image = {"image": Feature(BYTES, [small_jpeg()])}
    labels = [Feature(BYTES, [name]) for name in (b"x10", b"x2", b"x3", b"nan")]
    write_shard(tmp_path / "train-a", [encode_example(image | {"label": f}) for f in labels])
    pipeline = ii.Pipeline(config_for(tmp_path, class_order="numeric"))
    assert pipeline.class_names == ["nan", "x2", "x3", "x10"]
    assert "only one image" in warnings(caplog)
    assert "missing values" in warnings(caplog)


def test_a_containers_own_class_names_are_guarded(tmp_path, caplog):
    columns = columns_of([Item(f"{n}.jpg", n, small_jpeg()) for n in range(2)])
    write_parquet(tmp_path / "train-0.parquet", columns, ["test", "train"])
    assert ii.Pipeline(config_for(tmp_path)).class_names == ["test", "train"]
    assert "names of splits: test, train" in warnings(caplog)


@pytest.mark.parametrize(
    ("features", "cause", "settings"),
    [
        ({"id": b"x1", "height": [8]}, "or else set unlabelled", {"unlabelled": True}),
        ({"kind": [3], "width": [8]}, r"kind \(int64\).* Set label_key", {"label_key": "kind"}),
        ({"image": None, "jpg": small_jpeg(), "label": [1]}, "Set image_key", {"image_key": "jpg"}),
        ({"image": [0.5] * 64, "label": [1]}, r"image \(float\).* raw pixels, as bytes", None),
        ({"image": bytes(range(64)), "label": [1]}, "height and width beside them", None),
        ({"image": None}, "SequenceExample", None),
        (
            {"image/object/class/label": []},
            r"label \(int64, empty\).* set unlabelled",
            {"unlabelled": True},
        ),
    ],
)
def test_other_tools_records_get_their_cause_and_advice_that_works(
    tmp_path, features, cause, settings
):
    def feature(value):
        if isinstance(value, bytes):
            return Feature(BYTES, [value])
        return Feature(FLOATS if value and isinstance(value[0], float) else INTS, value)

    given = {"image": small_jpeg()} | features
    content = {key: feature(value) for key, value in given.items() if value is not None}
    write_shard(tmp_path / "train-a", [encode_example(content)])
    with pytest.raises(ii.DataError, match=cause):
        run(tmp_path)
    if settings:
        assert run(tmp_path, **settings)[0].mask.sum() == 1
