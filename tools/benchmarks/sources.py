"""read_csv against tf.data's CsvDataset, and ImageSequence against a PyDataset on Pillow."""

import itertools
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import inception_input as ii
from inception_input import queues, sources
from inception_input.assembly import make_recipe
from inception_input.machine import usable_cores
from inception_input.transforms.recipe import first_crop, is_mirrored
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace

_ROWS, _CSV_BATCH, _BATCH, _SIZE = 1_000_000, 256, 32, 224
_DEFAULTS = [[0], [0.0], [0.0], [0.0], [0.0], [""]]


def _our_rows(path: Path) -> Iterator[int]:
    return (
        _CSV_BATCH
        for _ in queues.batch(sources.read_csv(path, _DEFAULTS, num_epochs=None), _CSV_BATCH)
    )


def _tensorflow_rows(path: Path) -> Iterator[int]:
    import tensorflow as tf

    rows = tf.data.experimental.CsvDataset(str(path), _DEFAULTS).repeat()
    return (_CSV_BATCH for _ in rows.batch(_CSV_BATCH).prefetch(tf.data.AUTOTUNE))


def _pillow_dataset(root: Path) -> Any:
    import keras

    files, recipe = sorted(root.glob("*/*")), make_recipe(ii.load_config(), True)

    class PillowImages(keras.utils.PyDataset):
        def __len__(self) -> int:
            return len(files) // _BATCH

        def __getitem__(self, index: int) -> Any:
            images, chosen = (
                np.empty((_BATCH, _SIZE, _SIZE, 3), np.float32),
                random.sample(files, _BATCH),
            )
            for row, (out, path) in enumerate(zip(images, chosen, strict=True)):
                with Image.open(path) as photo:
                    drawn = recipe.draw((0, index, row), photo.height, photo.width, [])
                    y, x, height, width = first_crop(drawn)
                    rgb = photo if photo.mode == "RGB" else photo.convert("RGB")
                    image = rgb.resize(
                        (_SIZE, _SIZE), Image.Resampling.BILINEAR, (x, y, x + width, y + height)
                    )
                image = (
                    image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
                    if is_mirrored(drawn)
                    else image
                )
                np.multiply(np.asarray(image), np.float32(1 / 127.5), out)
                out -= 1
            return images, np.array([int(path.parent.name) for path in chosen])

    return PillowImages()


def _sequence_batches(root: Path, ours: bool) -> Iterator[int]:
    settings: dict[str, Any] = {
        "image_size": _SIZE,
        "resize_method": "bilinear",
        "color_distortion": "none",
    }
    dataset = sources.ImageSequence(root, **settings) if ours else _pillow_dataset(root)
    with ThreadPoolExecutor(usable_cores()) as workers:  # As Keras calls a PyDataset.
        for _ in itertools.count():
            yield from workers.map(lambda index: len(dataset[index][0]), range(len(dataset)))


def run(workspace: Workspace) -> None:
    path, generator = workspace.folder / "rows.csv", random.Random(0)
    with path.open("w") as file:
        for row in range(_ROWS):
            print(
                row,
                *(f"{generator.gauss(0, 9):.4f}" for _ in range(4)),
                f"name{row % 1000}",
                sep=",",
                file=file,
            )
    compare(
        {"read_csv": partial(_our_rows, path), "CsvDataset": partial(_tensorflow_rows, path)},
        workspace.rounds,
        "rows",
    )
    batches = partial(_sequence_batches, workspace.class_folders)
    compare(
        {"ImageSequence": partial(batches, True), "Pillow": partial(batches, False)},
        workspace.rounds,
    )
