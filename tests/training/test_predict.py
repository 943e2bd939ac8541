import csv
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import inception_input as ii
from inception_input.containers.manifest import ClassName
from inception_input.training.description import read_description
from inception_input.training.found_images import ImageFinder
from inception_input.training.predictions import Prediction, predict
from inception_input.training.saved_run import find_description
from tests.containers.writers import WRITERS, make_items, write_container
from tests.support import ROOT, command, execute, flip_byte, write_shards


def found_in(*paths):
    """Each image's bytes by its file's name, and the errors."""
    images, errors = {}, []
    for found in ImageFinder(ii.load_config(read_retries=0), None).in_paths(list(map(str, paths))):
        try:
            images[Path(found.name).stem] = found.read()
        except ii.InputError as error:
            errors.append(str(error))
    return images, errors


def test_predictions_are_the_exported_models_by_name(tf, finished, shards, tmp_path):
    folder, photos = finished[0], shards.parent / "photos"
    (tmp_path / "cut.jpg").write_bytes((photos / "cat/cat0.jpg").read_bytes()[:700])
    shutil.copy(photos / "dog/dog1.jpg", tmp_path / "=1+1")
    paths = ["cut.jpg", photos, "gone.png", "=1+1"]
    done = subprocess.run(
        command("predict", f"--checkpoint_dir={folder}", *paths, "--json", "--output=all.csv"),
        capture_output=True,
        text=True,
        cwd=tmp_path,
        timeout=100,
    )
    assert done.returncode == 1
    assert [name in done.stderr for name in ("cut.jpg", "gone.png", "Traceback")] == [1, 1, 0]
    *lines, last = map(json.loads, done.stdout.splitlines())
    assert np.mean([line["classes"][0] == Path(line["file"]).parent.name for line in lines]) > 0.9

    config = ii.load_config(folder / "config.yaml", data_dir=photos, batch_size=90)
    (batch,) = ii.Pipeline(config, subset="train", training=False)
    logits = tf.keras.models.load_model(folder / "model.keras")(batch.images)
    for line, expected in zip(lines, tf.nn.softmax(logits[:, 1:]).numpy(), strict=True):
        assert line["probabilities"] == sorted(line["probabilities"], reverse=True)
        by_name = dict(zip(line["classes"], line["probabilities"], strict=True))
        assert [by_name[n] for n in ("cat", "dog", "eel")] == pytest.approx(expected, abs=1e-4)
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [row["class_1"] for row in rows] == [line["classes"][0] for line in (*lines, last)]
    assert (last["file"], rows[-1]["file"]) == ("=1+1", "'=1+1")


@pytest.mark.slow
def test_the_exported_model_serves_without_checkpoints_and_a_subset_can_be_chosen(
    finished, shards, tmp_path
):
    for name in ("model.keras", "model.json", "config.yaml"):
        shutil.copy(finished[0] / name, tmp_path)
    flags = ["--subset=validation", "--top_k=1", shards]
    texts = [
        execute(command("predict", f"--checkpoint_dir={f}", *flags))
        for f in (tmp_path, finished[0])
    ]
    assert texts[0] == texts[1]
    assert len(texts[0].splitlines()) == 20


@pytest.mark.parametrize("kind", WRITERS)
def test_every_container_gives_its_images(kind, tmp_path, caplog):
    items = make_items()
    folder = write_container(kind, tmp_path / "a [set]", items)
    (folder / "labels.csv").write_text("name,label\n")
    files = sorted(
        path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".csv", ".txt")
    )
    expected = {Path(item.name).stem: item.image for item in items}
    assert found_in(folder) == (expected, [])
    assert found_in(*files)[0] == expected
    assert not caplog.text


def test_remote_folders_and_files_are_found():
    store = pytest.importorskip("fsspec").filesystem("memory")
    item = make_items()[0]
    store.pipe({"/new/deep/a.jpg": item.image, "/new/b.jpg": item.image})
    assert found_in("memory://new") == ({"a": item.image, "b": item.image}, [])
    assert found_in("memory://new/b.jpg") == ({"b": item.image}, [])
    store.rm("/new", recursive=True)


def test_damage_is_named_and_the_search_goes_on(tmp_path):
    flip_byte(write_shards(tmp_path / "set", [3, 2])[0], 100)
    (tmp_path / "set" / "cut.parquet").write_bytes(b"PAR1\0")
    (tmp_path / "empty").mkdir()
    images, errors = found_in(tmp_path / "empty", tmp_path / "set")
    assert list(images) == [f"photo{n}" for n in range(1, 5)]
    for error, part in zip(errors, ["empty: there is no", "cut.parquet", "record 0"], strict=True):
        assert part in error


def test_the_description_names_the_outputs_and_the_input(finished, tmp_path):
    stored = ROOT / "tests/fixtures/description_v1"
    content = json.loads((finished[0] / "model.json").read_text())
    assert content == json.loads((stored / "model.json").read_text())
    assert content["classes"] == [None, "cat", "dog", "eel"]
    assert (content["input"]["shape"], content["input"]["black"]) == ([16, 16, 3], [-1] * 3)
    # A run of release 0.1.0 has no such file, so the names come from its data.
    config = ii.load_config(finished[0] / "config.yaml")
    assert find_description(config, tmp_path, 4) == read_description(stored)
    gone = ii.load_config(data_dir=tmp_path / "gone")
    assert [known.name for known in find_description(gone, tmp_path, 2).classes] == ["0", "1"]


@pytest.mark.parametrize(
    ("exif", "name", "is_turned"),
    [
        ("auto", "new/a", 1),
        ("auto", "n01440764/a", 0),
        ("auto", "new/ILSVRC2012_val_00000001", 0),
        ("apply", "n01440764/a", 1),
        ("ignore", "new/a", 0),
    ],
)
def test_photos_are_turned_as_they_are_for_training(tmp_path, exif, name, is_turned):
    (tags := Image.Exif())[0x0112] = 3
    (tmp_path / name).parent.mkdir()
    Image.linear_gradient("L").save(tmp_path / f"{name}.jpg", exif=tags)
    config = ii.load_config(exif=exif, image_size=2, batch_size=1)
    images = ImageFinder(config, None).in_paths([str(tmp_path)])
    brightest = [ClassName(name, name) for name in ("top", "bottom")]
    (found,) = predict(images, config, lambda batch: batch.mean(axis=(2, 3)), brightest, 1)
    assert found.classes[0].name == ("top" if is_turned else "bottom")


def test_a_name_cannot_break_its_line():
    prediction = Prediction("a\n\x1b[2J.jpg", [ClassName("n01", "tench")], [0.5])
    assert prediction.as_text() == "a\\n\\x1b[2J.jpg: n01 (tench) 50.0%"
