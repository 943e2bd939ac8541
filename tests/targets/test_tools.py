"""make_shards, check and preview with label maps, numbers, several labels and captions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import inception_input as ii
from inception_input.commands import check, preview
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import config_for, encode, run
from tests.targets.support import (
    COLORS,
    KINDS,
    blocks,
    gathered,
    maps_setting,
    npy,
    painted,
    palette_png,
    write_rows,
)

ROWS = [
    painted(blocks(n))
    | {"age": n + 0.5, "tags": "ant|sea lion"[: 3 + 9 * (n % 2)], "text": f"no. {n}"}
    for n in range(4)
]


def shard(data, **flags):
    output = data.parent / "shards"
    return output, make_shards(ShardOptions(train_directory=data, output_directory=output, **flags))


def by_caption(folder, name, **settings):
    (batch,) = run(folder, features="text", transform=[], **settings)
    return getattr(batch, name)[np.argsort(batch.features["text"])]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", ["maps", "numbers", "multilabel"])
def test_shards_give_what_their_source_gave_with_or_without_its_settings(tmp_path, kind, target):
    data = write_rows(kind, tmp_path / "data", ROWS)
    settings = {"label_type": target, "label_column": "age" if target == "numbers" else "tags"}
    settings = {"label_maps": maps_setting(kind, data)} if target == "maps" else settings
    name = "label_maps" if target == "maps" else "targets"
    shards, _ = shard(data, **settings)
    for given in (settings, {}, {"label_type": settings.get("label_type", "class")}):
        assert_array_equal(by_caption(shards, name, **given), by_caption(data, name, **settings))
    names = ["ant", "sea lion"] if target == "multilabel" else None
    assert ii.Pipeline(config_for(shards)).class_names == names


@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("factor", [1, 300, -70000])
def test_a_map_is_turned_and_shrunk_with_its_photo(tmp_path, exif, factor):
    tag, labels = Image.Exif(), blocks(0)
    tag[0x0112] = 6
    row = {"image": encode(COLORS[labels], exif=tag), "seg": npy(labels.astype(int) * factor)}
    data = write_rows("tar", tmp_path / "data", [row])
    shards, _ = shard(data, label_maps="seg", max_side=32, exif=exif)
    expected = np.rot90(labels, -1) if exif == "apply" else labels
    found = gathered(run(shards, transform=[]), "label_maps")[0]
    assert_array_equal(found, expected[1::2, 1::2].astype(int) * factor)


def test_a_photo_that_keeps_its_tag_in_a_shard_can_still_be_turned_with_its_map(tmp_path):
    tag, labels = Image.Exif(), blocks(0)
    tag[0x0112] = 3
    data = write_rows(
        "tar", tmp_path / "data", [{"image": encode(COLORS[labels], exif=tag), "seg": npy(labels)}]
    )
    shards, _ = shard(data, label_maps="seg", exif="ignore")
    assert_array_equal(gathered(run(shards, transform=[]), "label_maps")[0], labels)
    turned = gathered(run(shards, transform=[], exif="apply"), "label_maps")[0]
    assert_array_equal(turned, np.rot90(labels, 2))


def test_make_shards_rejects_an_image_whose_map_is_wrong_and_notices_the_mended_map(tmp_path):
    data = write_rows(
        "folder", tmp_path / "data", [ROWS[0], ROWS[1] | {"seg": palette_png(blocks(0, 16))}]
    )
    maps = maps_setting("folder", data)
    (rejection,) = [r for r in shard(data, label_maps=maps)[1].total.rejections if ".jpg" in r.file]
    assert "001.jpg" in rejection.file
    assert "001.png has 64x16 pixels" in rejection.reason
    (tmp_path / "data_seg/001.png").write_bytes(ROWS[1]["seg"])
    with pytest.raises(ii.ConfigError, match="other images or settings"):
        shard(data, label_maps=maps)


def test_the_stored_form_of_targets_stays_readable(tmp_path):
    row = {
        "image/encoded": ROWS[0]["image"],
        "label_map": ROWS[0]["seg"],
        "image/targets": [0.0, 1.0],
    }
    write_rows("tfrecord", tmp_path, [row])
    (tmp_path / "manifest.json").write_text(
        """{"format": "inception-input manifest", "version": 1,
        "classes": [{"label": 0, "name": "a", "text": "a"}, {"label": 1, "name": "b", "text": "b"}],
        "subsets": {"train": {"records": 1, "shards": {"train-00000-of-00001": 1}}},
        "targets": ["label_maps", "multilabel"]}"""
    )
    batches = run(tmp_path, transform=[])
    assert_array_equal(gathered(batches, "label_maps"), [blocks(0)])
    assert gathered(batches, "targets").tolist() == [[0, 1]]


def checked(capsys, data, *flags):
    assert check.main([f"--data_dir={data}", *flags]) == 0
    text = capsys.readouterr().out
    check.main([f"--data_dir={data}", "--json", *flags])
    return json.loads(capsys.readouterr().out)["subsets"]["train"], text


def test_check_gives_each_classs_share_of_the_pixels(tmp_path, capsys):
    maps = [np.repeat([[0, 0, 2, 255]], 4, 0).astype("u1"), np.zeros((4, 4), "u1")]
    write_rows("tar", tmp_path, [{"image": encode(m), "seg": npy(m)} for m in maps])
    report, text = checked(capsys, tmp_path, "--label_maps=seg")
    assert [(e["label"], e["share"]) for e in report["pixels"]] == [
        (0, 0.75),
        (2, 0.125),
        (255, 0.125),
    ]
    assert "0 75.00%, 2 12.50%, 255 (ignored) 12.50%" in text
    assert check.main([f"--data_dir={tmp_path}", "--label_maps=seg", "--num_classes=2"]) == 1


def test_check_sums_up_numbers_and_several_labels(tmp_path, capsys):
    write_rows("tar", tmp_path, ROWS, shards=2)
    report, text = checked(capsys, tmp_path, "--label_type=numbers", "--label_key=age")
    assert report["numbers"] == [{"min": 0.5, "mean": 2, "max": 3.5}]
    assert "0.5 to 3.5, mean 2" in text
    report, _ = checked(capsys, tmp_path, "--label_type=multilabel")
    assert [(e["name"], e["records"]) for e in report["classes"]] == [("ant", 4), ("sea lion", 2)]


def test_the_preview_tints_a_class_on_the_photo_and_on_the_result(tmp_path):
    labels = np.zeros((64, 64), "u1")
    labels[:, :32] = 1
    write_rows("tar", tmp_path / "data", [{"image": encode(labels * 0), "seg": npy(labels)}])
    flags = [f"--data_dir={tmp_path / 'data'}", f"--output={tmp_path / 'sheet.png'}"]
    preview.main([*flags, "--label_maps=seg", "--transform=[{RandomHorizontalFlip: {p: 1}}]"])
    sheet = np.asarray(ImageOps.grayscale(Image.open(tmp_path / "sheet.png")))
    assert (sheet[100, [50, 150, 250, 350]] > 20).tolist() == [True, False, False, True]
