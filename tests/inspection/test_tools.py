import json

import numpy as np
from PIL import Image

from inception_input.discovery.holding_out import held_out
from tests.support import (
    class_folders,
    command,
    encode,
    example,
    execute,
    flip_byte,
    photo,
    write_shard,
)


def test_check_shards_describes_sound_data_and_misses_no_shard(tmp_path):
    flags = [
        f"--train_directory={class_folders(tmp_path / 'photos', 5)}",
        "--validation_fraction=0.2",
        "--train_shards=2",
    ]
    execute(command("make_shards", *flags, f"--output_directory={tmp_path}/out"))
    dogs = held_out([f"dog{n}.jpg" for n in range(5)], 0.2).sum()
    check = command("check_shards", f"--data_dir={tmp_path}/out")
    report = json.loads(execute([*check, "--json"]))
    assert (report["ok"], report["subsets"]["validation"]["records"]) == (True, 2)
    assert report["subsets"]["train"]["classes"][1] == {
        "label": 2,
        "name": "dog",
        "records": 5 - dogs,
    }
    assert report["subsets"]["train"]["width"] == {"min": 48, "median": 48, "max": 48}
    (tmp_path / "out/train-00001-of-00002").unlink()
    assert "train-00001-of-00002: this shard is missing" in execute(check, 1)


def test_check_shards_names_every_damaged_record_and_poor_mixing(tmp_path):
    payloads = [example(n // 100) for n in range(400)]
    payloads[3], payloads[5] = example(0, encode(photo(99, 99))[:-900]), example(77)
    payloads[7], payloads[8] = example(0, boxes=[(0, 0, 0, 0)]), example(0, boxes=[(0, 0, 1.5, 1)])
    offsets = write_shard(tmp_path / "mine.tfrecord", payloads)
    flip_byte(tmp_path / "mine.tfrecord", offsets[9] + 30)
    check = command("check_shards", f"--data_dir={tmp_path}", "--num_classes=4")
    report = json.loads(execute([*check, "--json"], 1))["subsets"]["train"]
    assert [(entry["record"], entry["offset"]) for entry in report["damage"]] == [
        (n, offsets[n]) for n in (3, 5, 7, 9)
    ]
    assert [entry["record"] for entry in report["notes"]] == [8]
    assert "poorly mixed" in execute(check, 1)


def test_preview_shows_the_box_the_crop_and_the_result(tmp_path):
    blue = encode(np.full((60, 90, 3), (0, 0, 200), np.uint8))
    write_shard(tmp_path / "train-a", [example(1, blue, [(0.2, 0.2, 0.6, 0.6)])])
    execute(
        command(
            "preview",
            "--config=demo",
            f"--data_dir={tmp_path}",
            "--color_distortion=none",
            f"--output={tmp_path}/s.png",
        )
    )
    sheet = np.asarray(Image.open(tmp_path / "s.png")).astype(int)
    for color in [(0, 200, 83), (255, 23, 68)]:
        assert (sheet[:, :200] == color).all(axis=2).sum() > 200
    assert np.abs(sheet[20:190, 215:385] - (0, 0, 200)).max() < 5
