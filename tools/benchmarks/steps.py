"""Where one image's CPU time goes."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np

import inception_input as ii
from inception_input import _native
from inception_input.assembly import make_recipe, open_dataset
from inception_input.storage.reads import Reads
from tools.benchmarks.workspace import Workspace

_PHOTOS, _REPEATS = 200, 5


def print_steps(workspace: Workspace, size: int, training: bool, color: bool) -> None:
    """Each step runs alone on one thread, and its best of several passes counts."""
    config = ii.load_config(
        data_dir=workspace.plain,
        image_size=size,
        resize_method="bilinear",
        color_distortion="inception" if color else "none",
    )
    recipe = make_recipe(config, training)
    photos = workspace.photos[:_PHOTOS]
    indexes = [_native.build_seek_index(photo) or b"" for photo in photos]
    out = np.empty((64, size, size, 3), np.float32)
    pixel = np.empty((1, 1, 3), np.float32)
    shards = open_dataset(config, "train").shards
    photos = photos[: shards.counts()[0]]
    loader = shards.loader([0])
    # Rendering one pixel costs next to nothing, which leaves the decoding.
    bare = make_recipe(dataclasses.replace(config, image_size=1, resize_method="nearest"), training)

    def read(first: int) -> None:
        if first % 50 == 0:
            loader.load(
                shards.unread_records(range(first, min(first + 50, len(photos))), 0), Reads()
            )

    steps: dict[str, Callable[[int], object]] = {
        "read and verify": read,
        "decode the crop": lambda n: bare.render((0, 0, n), photos[n], pixel),
        "decode the crop, indexed": lambda n: bare.render(
            (0, 0, n), photos[n], pixel, (), indexes[n]
        ),
        "decode, resize and distort": lambda n: recipe.render((0, 0, n), photos[n], out[n % 64]),
    }
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(_REPEATS):
        for name, step in steps.items():
            started = time.thread_time()
            for number in range(len(photos)):
                step(number)
            best[name] = min(best[name], 1000 * (time.thread_time() - started) / len(photos))
    best["resize and distort"] = best.pop("decode, resize and distort") - best["decode the crop"]
    print("\n  CPU ms an image: " + "; ".join(f"{name} {ms:.3f}" for name, ms in best.items()))
