"""Classes that are probably a mistake are refused by every reader, and sound ones get no word."""

import pytest

import inception_input as ii
from inception_input.containers.example import BYTES, FLOATS, INTS, Feature, encode_example
from tests.discovery.support import READERS, in_sequence, sharded, write_images
from tests.sharding.test_layouts import tar
from tests.support import config_for, run, small_jpeg, write_shard


def folders(*names, each=2):
    return [f"{name}/{number}_{n}.jpg" for number, name in enumerate(names) for n in range(each)]


def warnings(caplog):
    return " ".join(r.getMessage() for r in caplog.records if r.name.startswith("inception_input"))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("images_001", "images_002"), "parts of a download"),
        (("a", "b", "c", "pool/in", "pool/out"), "a level deeper, as pool/in, pool/out"),
        (("a", "nan"), "missing value"),
        (("images", "masks", "raw_images"), "images lies among masks, raw_images"),
        (("JPEGImages", "SegmentationClass"), "JPEGImages lies among SegmentationClass"),
    ],
)
def test_doubtful_folders_are_classes_only_if_the_user_says_so(tmp_path, read, names, message):
    root = write_images(tmp_path / "set", folders(*names))
    with pytest.raises(ii.ConfigError, match=f"{message}.*--label_column=folder"):
        read(root)
    assert read(root, label_column="folder")[1] == sorted({n.partition("/")[0] for n in names})


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("names", [("seg_train", "seg_test"), ("train2017", "val2017", "other")])
def test_the_names_of_splits_never_become_classes(tmp_path, read, names):
    with pytest.raises(ii.ConfigError, match="in no class folders"):
        read(write_images(tmp_path / "set", folders(*names)))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(("file", "classes"), [(".keep", "abc"), ("1.dcm", "abc"), ("1.xml", "ac")])
def test_an_empty_folder_keeps_its_label_unlike_one_of_annotations(tmp_path, read, file, classes):
    root = write_images(tmp_path / "set", [*folders("a", "c"), f"b/{file}"])
    (root / "b" / file).write_text("no image")
    assert read(root)[1] == list(classes)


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


def test_a_sequence_finds_the_classes_below_the_splits(tmp_path):
    root = write_images(tmp_path / "set", folders("train/a", "train/b", "val/b", each=1))
    assert in_sequence(root) == ({"0_0.jpg": "a", "1_0.jpg": "b"}, ["a", "b"])
    assert in_sequence(root, subset="validation") == ({"2_0.jpg": "b"}, ["a", "b"])


def test_a_sequence_refuses_missing_labels(tmp_path):
    from inception_input.sources import ImageSequence

    root = write_images(tmp_path / "set", folders("a", "b", each=1))
    for labels in ([1.0, float("nan")], ["a", None]):
        with pytest.raises(ii.DataError, match=r"nan|None"):
            ImageSequence(root, labels)


def test_numbered_tars_are_no_classes(tmp_path):
    (tmp_path / "tars").mkdir()
    for name in ("00000", "00001"):
        members = {f"{name}{n}.jpg": small_jpeg() for n in range(2)}
        (tmp_path / "tars" / f"{name}.tar").write_bytes(tar(members))
    with pytest.raises(ii.ConfigError, match="00000, 00001 are named as the parts"):
        sharded(tmp_path / "tars")


def test_a_missing_value_in_a_record_is_no_class(tmp_path):
    image = {"image": Feature(BYTES, [small_jpeg()])}
    labels = [Feature(BYTES, [name]) for name in (b"x10", b"x2", b"x3", b"nan")]
    write_shard(tmp_path / "train-a", [encode_example(image | {"label": f}) for f in labels])
    pipeline = ii.Pipeline(config_for(tmp_path, class_order="numeric"))
    assert pipeline.class_names == ["x2", "x3", "x10"]
    with pytest.raises(ii.DataError, match="'nan' is none of the classes"):
        run(tmp_path)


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
