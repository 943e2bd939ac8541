"""The cost of the recipe's variety, and the gain from decoding large photos at a smaller scale."""

import io
import random
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

import inception_input as ii
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace, our_batches, write_plain_shards

_LARGE_SIZE, _LARGE_PHOTOS = (4000, 3000), 12


def run(workspace: Workspace) -> None:
    ours = partial(our_batches, data_dir=workspace.indexed)
    rivals = {
        "default recipe": ours,
        "all four colour orders": partial(ours, color_distortion="slim"),
        **{
            method: partial(ours, resize_method=method)
            for method in ("nearest", "bicubic", "area", "bilinear")
        },
    }
    compare(dict(rivals), workspace.rounds)


def run_large_photos(workspace: Workspace) -> None:
    photos = [_mosaic(workspace.photos, seed) for seed in range(_LARGE_PHOTOS)]
    print(f"12-megapixel mosaics of {sum(map(len, photos)) / len(photos) / 1e6:.1f} MB")
    folder = write_plain_shards(workspace.folder / "large", photos, 4 * _LARGE_PHOTOS, 4)
    ours = partial(our_batches, data_dir=folder, batch_size=4, min_after_dequeue=8)
    compare(
        {"scaled_decode": partial(ours, scaled_decode=True), "full decode": ours}, workspace.rounds
    )
    for method in ("area", "bilinear"):
        settings: dict[str, Any] = {
            "batch_size": 4 * _LARGE_PHOTOS,
            "dtype": "uint8",
            "color_distortion": "none",
            "num_epochs": 1,
        }
        full, scaled = (
            next(
                ii.Pipeline(
                    ii.load_config(
                        data_dir=folder, resize_method=method, scaled_decode=choice, **settings
                    )
                )
            ).images
            for choice in (False, True)
        )
        moved = np.abs(full.astype(int) - scaled)
        print(
            f"with {method} resizing, values move by {moved.mean():.1f} levels on average and "
            f"{np.quantile(moved, 0.99):.0f} at the 99th percentile"
        )


def _mosaic(photos: list[bytes], seed: int) -> bytes:
    """Tiled and not enlarged, so that it has real detail down to the pixel."""
    generator, sheet = random.Random(seed), Image.new("RGB", _LARGE_SIZE)
    for y in range(0, sheet.height, 375):
        for x in range(0, sheet.width, 500):
            sheet.paste(Image.open(io.BytesIO(generator.choice(photos))).resize((500, 375)), (x, y))
    sheet.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()
