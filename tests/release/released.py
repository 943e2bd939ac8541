"""Runs whose results are pinned. `tests/fixtures/v1` holds what version 0.1.0 gave for them."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

import inception_input as ii
from inception_input.commands import make_shards
from tests.support import ROOT, encode, example, write_shard, write_shards

V1 = ROOT / "tests" / "fixtures" / "v1"

ORDER_COUNTS = [70, 0, 5, 200, 1, 64, 129]
ORDERS = [
    {"shuffle": "none"},
    {"shuffle": "none", "rank": 2, "world_size": 3},
    {"shuffle": "global"},
    {"shuffle": "global", "rank": 1, "world_size": 3},
    {"min_after_dequeue": 0},
    {"min_after_dequeue": 37, "interleave_width": 3},
    {"min_after_dequeue": 37, "interleave_width": 2, "rank": 1, "world_size": 3},
    {"min_after_dequeue": 16384, "seed": 2**32 - 1},
]
RECIPES = [
    {},
    {"color_distortion": "slim", "resize_grid": "tf2", "dct_method": "accurate"},
    {"color_distortion": "fast", "flip": False, "resize_method": "area", "scaled_decode": True},
    {"color_distortion": "none", "area_range": (0.3, 0.6), "min_object_covered": 0.5},
    {"training": False, "central_fraction": 0.7},
]
SHARDING_FLAGS = [
    [],
    ["--validation_fraction=0.34", "--seed=3", "--noseek_index", "--exif=ignore"],
    ["--bounding_box_file=boxes.csv", "--boxes_upright", "--train_shards=2"],
]


def write_order_shards(folder):
    write_shards(folder, ORDER_COUNTS)


def order(folder, settings, state=None):
    """The batches of three epochs."""
    config = ii.load_config(data_dir=folder, image_size=1, batch_size=33, num_epochs=3, **settings)
    return list(ii.Pipeline(config, state=state))


def pixels(folder, settings):
    """Two epochs of JPEGs with boxes and seek indexes, and of a PNG."""
    folder.mkdir()
    for shard in (V1 / "shards").glob("train-*"):
        (folder / shard.name).write_bytes(shard.read_bytes())
    ramp = np.arange(40 * 50 * 3).reshape(40, 50, 3) * 7 % 251
    write_shard(folder / "train-png", [example(1, encode(ramp.astype(np.uint8), "PNG"))])
    settings = {"image_size": 18, "dtype": "uint8", "batch_size": 7, "num_epochs": 2} | settings
    training = settings.pop("training", True)
    config = ii.load_config(data_dir=folder, file_pattern="train-*", seed=11, **settings)
    return np.stack([b.images for b in ii.Pipeline(config, subset="train", training=training)])


def sharding(flags):
    """Each shard's fingerprint in the journal, and its digest. It works in the current folder."""
    for number, photo in enumerate(sorted((V1 / "photos").iterdir())):
        path = Path("photos", ["cat", "dög"][number % 2], photo.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo.read_bytes())
        os.utime(path, ns=(0, 10**18 + number))
    Path("boxes.csv").write_text("0.jpg,0.1,0.2,0.6,0.9\n1.jpg,0.5,0,1,0.25\n")
    make_shards.main(["--train_directory=photos", "--output_directory=out", *flags])
    journal = json.loads(Path("out/.make_shards.json").read_text())["shards"]
    return {
        name: [entry["fingerprint"], hashlib.sha256(Path("out", name).read_bytes()).hexdigest()]
        for name, entry in journal.items()
    }
