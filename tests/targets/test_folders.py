"""Loose images with a folder of maps, a table's columns, and the files beside them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inception_input as ii
from tests.support import config_for, encode, labels_of, run, small_jpeg
from tests.targets.support import COLORS, blocks, gathered, palette_png, write_table


def save(path, data=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(small_jpeg() if data is None else data)
    return path


def save_scenes(root, image, label_map, names=(1, 2, 10), first_seed=0):
    for seed, name in enumerate(names, first_seed):
        save(root / image.format(name), encode(COLORS[blocks(seed)], "PNG"))
        save(root / label_map.format(name), palette_png(blocks(seed)))


def count_true_maps(folder, maps, **settings):
    batches = run(folder, label_maps=maps, transform=[], dtype="uint8", **settings)
    assert_array_equal(gathered(batches, "images"), COLORS[gathered(batches, "label_maps")])
    return len(labels_of(batches))


@pytest.mark.parametrize(
    ("image", "label_map", "data_dir", "label_maps"),
    [
        ("images/{}.jpg", "maps/{}.png", "images", "maps"),
        ("images/{}.jpg", "maps/{}.png", ".", "maps"),
        ("images/img_{}.jpg", "gt/mask_{}.png", "images", "gt"),
        ("images/{}/a.png", "maps/{}/a.png", "images", "maps"),
        ("images/{}.tif", "images/{}_mask.png", "images", "images"),
        ("images/{}.jpg", "images/{}.png", "images", "images"),
        ("images/{}.jpg", "images/maps/{}.png", "images", "images/maps"),
        ("left/train/ulm/{}_leftImg8bit.png", "gt/train/ulm/{}_gtFine_labelIds.png", "left", "gt"),
    ],
)
def test_maps_pair_by_the_usual_names(tmp_path, caplog, image, label_map, data_dir, label_maps):
    save_scenes(tmp_path, image, label_map)
    assert count_true_maps(tmp_path / data_dir, tmp_path / label_maps) == 3
    assert not caplog.text


@pytest.mark.parametrize(
    ("image", "label_map", "label_maps"),
    [
        ("images/{}/{{}}.jpg", "truth/{}/{{}}.png", "truth"),
        ("{}/images/{{}}.jpg", "{}/masks/{{}}.png", "masks"),
    ],
)
def test_namesakes_in_other_subsets_keep_their_own_maps(tmp_path, image, label_map, label_maps):
    save_scenes(tmp_path, image.format("train"), label_map.format("train"))
    save_scenes(tmp_path, image.format("val"), label_map.format("val"), first_seed=5)
    assert count_true_maps(tmp_path, label_maps) == 3
    found = ii.describe(tmp_path, label_maps=label_maps)
    assert (len(found.side_files), found.left_out, found.refusals) == (6, {}, {})
    assert "is a map of 0, 1" in str(found)
    (tmp_path / label_map.format("train").format(2)).unlink()
    with pytest.raises(ii.DataError, match=r"2\.jpg.*its label map .*2\.png is missing"):
        count_true_maps(tmp_path, label_maps)
    assert count_true_maps(tmp_path, label_maps, max_bad_records=1) == 2


def test_a_wrong_map_is_a_bad_record_that_names_both_files(tmp_path):
    save_scenes(tmp_path, "images/{}.jpg", "maps/{}.png")
    (tmp_path / "maps/2.png").unlink()
    save(tmp_path / "maps/2.jpg", encode(blocks(1)))
    with pytest.raises(ii.DataError, match=r"images/2\.jpg.*maps/2\.jpg is a lossy JPEG"):
        count_true_maps(tmp_path / "images", tmp_path / "maps")


@pytest.mark.parametrize(
    ("image", "label_map", "message"),
    [
        ("images/{}/a.jpg", "maps/a.png", "could be the label map of"),
        ("images/{}.jpg", "maps/other{}.png", "3 of 3 images have no label map"),
        ("images/a.jpg", "maps/{}/a.png", "has several label maps"),
        ("images/train/{}.jpg", "maps/val/{}.png", "have no label map"),
    ],
)
def test_maps_that_do_not_pair_are_refused(tmp_path, image, label_map, message):
    save_scenes(tmp_path, image, label_map)
    with pytest.raises(ii.ConfigError, match=message):
        count_true_maps(tmp_path / "images", tmp_path / "maps")


@pytest.mark.parametrize("num_classes", [1, 2])
def test_black_and_white_masks_are_not_taken_for_ignored_pixels(tmp_path, num_classes):
    masks = [np.where(blocks(seed) > 1, 255, 0).astype(np.uint8) for seed in range(3)]
    for number, mask in enumerate(masks):
        save(tmp_path / f"images/{number}.png", encode(COLORS[blocks(number)], "PNG"))
        save(tmp_path / f"maps/{number}.png", encode(mask, "PNG"))

    def read(**settings):
        settings |= {"label_maps": tmp_path / "maps", "transform": [], "shuffle": "none"}
        return gathered(run(tmp_path / "images", **settings), "label_maps")

    with pytest.raises(ii.ConfigError, match=r"only 0 and 255.*label=-1 and --num_classes=256"):
        read(num_classes=num_classes)
    assert_array_equal(read(ignore_label=-1, num_classes=256), masks)
    masks[2][0, 0] = 1
    save(tmp_path / "maps/2.png", encode(masks[2], "PNG"))
    assert_array_equal(read(num_classes=2), masks)


@pytest.mark.parametrize(
    ("image", "label_map", "settings"),
    [
        ("{1}/images/{0}.png", "{1}/masks/{0}.png", {}),
        ("{1}/{1} ({0}).png", "{1}/{1} ({0})_mask.png", {}),
        ("images/{1}/{0}.jpg", "annotations/{1}/{0}.png", {"unlabelled": True}),
    ],
)
def test_maps_are_not_taken_for_photos(tmp_path, caplog, image, label_map, settings):
    for names in [(number, "ab"[number % 2]) for number in range(4)]:
        save(tmp_path / image.format(*names))
        save(tmp_path / label_map.format(*names), palette_png(blocks(0)))
    assert len(labels_of(run(tmp_path, **settings))) == 4
    assert "left out 4 files" in caplog.text
    assert len(labels_of(run(tmp_path, file_pattern="**/*", **settings))) == 8


def test_maps_both_here_and_in_the_data_are_ambiguous(tmp_path, monkeypatch):
    for name in ("old", "new"):
        save_scenes(tmp_path / name, "images/{}.jpg", "masks/{}.png")
    monkeypatch.chdir(tmp_path / "old")
    assert count_true_maps(tmp_path / "old", "masks") == 3
    with pytest.raises(ii.ConfigError, match=r"could be .*old/masks or .*new/masks"):
        count_true_maps(tmp_path / "new", "masks")


def test_photos_of_masks_are_photos(tmp_path, caplog):
    for name in ("mask/1.png", "mask/2_mask.png", "no_mask/1.png", "no_mask/2.png"):
        save(tmp_path / name)
    assert len(labels_of(run(tmp_path))) == 4
    assert not caplog.messages


@pytest.mark.parametrize("data_dir", ["", "JPEGImages"])
def test_vocs_folders_and_lists(tmp_path, data_dir):
    names = [f"2007_{number:06}" for number in range(6)]
    save_scenes(tmp_path, "JPEGImages/{}.jpg", "SegmentationClass/{}.png", names)
    save_scenes(tmp_path, "JPEGImages/{}.jpg", "SegmentationObject/{}.png", names)
    lists = {
        f"{subset}_labels_file": save(
            tmp_path / f"ImageSets/{subset}.txt", "\n".join(some).encode()
        )
        for subset, some in {"train": names[:4], "validation": names[4:]}.items()
    }
    maps = tmp_path / "SegmentationClass"
    assert count_true_maps(tmp_path / data_dir, maps, **lists) == 4
    assert count_true_maps(tmp_path / data_dir, maps) == (6 if data_dir else 4)


def test_a_tables_column_may_name_the_maps(tmp_path, caplog):
    save_scenes(tmp_path, "a/{}.jpg", "b/truth{}.png")
    rows = [("mask", "image"), *((f"b/truth{n}.png", f"a/{n}.jpg") for n in (1, 2, 10))]
    assert count_true_maps(write_table(tmp_path / "pairs.csv", rows), "mask") == 3
    assert not caplog.text


def targets_of(folder, label_type, **settings):
    return gathered(
        run(folder, label_type=label_type, shuffle="none", **settings), "targets"
    ).tolist()


def with_images(table, rows):
    for name, *_ in rows[1:]:
        save(table.parent / name)
    return write_table(table, rows)


def test_a_tables_only_column_gives_the_numbers(tmp_path):
    with_images(tmp_path / "ages.csv", [("file", "age"), ("a.jpg", "23.5"), ("b.jpg", "-1e2")])
    assert targets_of(tmp_path, "numbers") == [[23.5], [-100]]
    assert "a.jpg is (23.5)" in str(ii.describe(tmp_path, label_type="numbers"))


def test_an_image_without_a_row_is_left_out_with_a_warning(tmp_path, caplog):
    with_images(tmp_path / "ages.csv", [("file", "age"), ("a.jpg", 1), ("b.jpg", 2)])
    save(tmp_path / "c.jpg")
    assert targets_of(tmp_path, "numbers") == [[1], [2]]
    assert "left out c.jpg" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        [("file", "tags"), ("a.jpg", "x y"), ("b.jpg", ""), ("c.jpg", "y")],
        [("file", "labels"), ("a.jpg", "0,1"), ("b.jpg", ""), ("c.jpg", "1")],
        [("file", "y", "x"), ("a.jpg", 1, 1), ("b.jpg", 0, 0), ("c.jpg", 0, "1.0")],
        [("file", "tag"), ("a.jpg", "x"), ("a.jpg", "y"), ("b.jpg", ""), ("c.jpg", "y")],
    ],
    ids=str,
)
def test_a_table_gives_several_labels_without_further_settings(tmp_path, rows):
    with_images(tmp_path / "table.csv", rows)
    assert targets_of(tmp_path, "multilabel") == [[1, 1], [0, 0], [0, 1]]


def test_the_values_in_columns_of_flags_never_become_classes(tmp_path):
    header = ("file", "A", "B")
    with_images(tmp_path / "a.csv", [header, ("0.jpg", "yes", "no"), ("1.jpg", "Yes", "yes")])
    assert targets_of(tmp_path, "multilabel", label_column="A,B") == [[1, 0], [1, 1]]
    for first, second in [((1, -1), (1, 1)), ((1.0, -1.0), ("", 0.0))]:
        with_images(tmp_path / "a.csv", [header, ("0.jpg", *first), ("1.jpg", *second)])
        with pytest.raises(ii.DataError, match=r"must be 0 or 1.*label_type to numbers"):
            targets_of(tmp_path, "multilabel", label_column="A,B")


def test_two_rows_with_different_numbers_are_refused(tmp_path):
    with_images(tmp_path / "t.csv", [("file", "age"), ("a.jpg", 1), ("a.jpg", 2)])
    for settings in ({"label_column": "age"}, {}):
        with pytest.raises(ii.ConfigError, match=r"line 3: a\.jpg has 2 for age here, but 1"):
            targets_of(tmp_path, "numbers", **settings)


def test_a_split_column_divides_images_with_numbers(tmp_path):
    rows = [("file", "age", "split"), ("a.jpg", 1, "train"), ("b.jpg", 2, "val")]
    config = config_for(with_images(tmp_path / "t.csv", rows), label_type="numbers")
    found = [gathered(list(ii.Pipeline(config, training=t)), "targets") for t in (True, False)]
    assert_array_equal(found, [[[1]], [[2]]])


def features_of(folder, names, **settings):
    (batch,) = run(folder, features=names, shuffle="none", batch_size=2, **settings)
    return {name: list(values) for name, values in batch.features.items()}, batch.labels.tolist()


def test_a_tables_other_columns_have_one_type_each(tmp_path):
    rows = [
        ("file", "label", "caption", "count", "score", "code"),
        ("a.jpg", "dog", "12", "3", "1.0", "007"),
        ("b.jpg", "cat", "a cat, asleep", "4", "", "12"),
    ]
    found, labels = features_of(with_images(tmp_path / "t.csv", rows).parent, rows[0][1:])
    assert_array_equal(found.pop("score"), np.array([1, np.nan], "f4"))
    assert found == {
        "label": ["dog", "cat"],
        "caption": ["12", "a cat, asleep"],
        "count": [3, 4],
        "code": ["007", "12"],
    }
    assert labels == [1, 0]


def test_class_folders_take_captions_from_a_table_and_the_files_beside_them(tmp_path, caplog):
    lines = []
    for name in ("cat/a", "dog/b"):
        save(tmp_path / f"{name}.jpg")
        save(tmp_path / f"{name}.txt", name.encode())
        save(tmp_path / f"{name}.json", json.dumps({"score": len(lines) / 2}).encode())
        lines.append(json.dumps({"file_name": f"{name}.jpg", "text": f" {len(lines)}", "x": name}))
    (tmp_path / "metadata.jsonl").write_text("\n".join(lines))
    names = ["text", "txt", "json.score"]
    expected = {"text": [" 0", " 1"], "txt": ["cat/a", "dog/b"], "json.score": [0, 0.5]}
    assert features_of(tmp_path, names) == (expected, [0, 1])
    assert len(ii.describe(tmp_path, features=names).side_files) == 5
    assert not caplog.text
    (tmp_path / "dog/b.txt").unlink()
    with pytest.raises(ii.DataError, match=r"dog/b\.jpg.*no feature 'txt'"):
        features_of(tmp_path, names)


def test_a_lone_folder_of_images_is_no_class_and_its_captions_are_found(tmp_path):
    save(tmp_path / "Images/a.jpg")
    with pytest.raises(ii.ConfigError, match="in no class folders"):
        run(tmp_path)
    (tmp_path / "captions.txt").write_text("image,caption\na.jpg,A dog runs .\n")
    assert features_of(tmp_path, "caption", unlabelled=True)[0]["caption"][0] == "A dog runs ."


def test_an_unknown_feature_is_refused_with_those_that_there_are(tmp_path):
    with_images(tmp_path / "t.csv", [("file", "label", "caption"), ("a.jpg", "x", "y")])
    with pytest.raises(ii.ConfigError, match=r"no column or feature 'captoin'\. There are caption"):
        features_of(tmp_path, "captoin")


def test_a_table_as_data_dir_chooses_the_images_in_its_own_order(tmp_path, caplog):
    names = ["val/z.jpg", "../outside/z.jpg", str(tmp_path / "absolute.jpg"), "val/a.jpg"]
    rows = [("path", "label"), *zip(names, "dcba", strict=True)]
    table = with_images(tmp_path / "lists/test.csv", rows)
    save(tmp_path / "lists/val/unlisted.jpg")
    assert labels_of(run(table, shuffle="none")) == [3, 2, 1, 0]
    assert ii.describe(table).side_files == ["test.csv"]
    assert not caplog.text


@pytest.mark.parametrize("suffix", ["csv", "parquet", "txt"])
def test_a_table_as_data_dir_may_have_ids_in_place_of_paths(tmp_path, caplog, suffix):
    for name in ("train/a", "train/b", "test/c", "test/d", "test/e"):
        save(tmp_path / f"{name}.jpg")
    table = write_table(tmp_path / f"train.{suffix}", [("id", "label"), ("a", "y"), ("b", "x")])
    if suffix == "parquet":
        pytest.importorskip("pyarrow.parquet").write_table(
            pytest.importorskip("pyarrow").table({"id": ["a", "b"], "label": ["y", "x"]}), table
        )
    assert labels_of(run(table, shuffle="none")) == [1, 0]
    assert not caplog.text
