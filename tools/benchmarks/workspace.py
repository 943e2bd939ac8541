"""The photos and shards that the benchmarks run on, made when first needed."""

import argparse
import dataclasses
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import inception_input as ii
from inception_input.assembly import open_dataset
from inception_input.containers.example import (
    BYTES,
    INTS,
    Feature,
    encode_example,
    frame_record,
)
from inception_input.images.formats import looks_like_image
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions

EXAMPLES, SHARDS, CLASSES = 3200, 8, 10
_DISTINCT_PHOTOS = 200


def generate_photo(seed: int, width: int = 500, height: int = 375, quality: int = 96) -> bytes:
    """Detail at every scale. The defaults give about the size and kind of an ImageNet photo."""
    generator = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), 128, np.float32)
    for cell, strength, channels in ((120, 45, 3), (24, 20, 3), (5, 14, 1), (2, 6, 3), (1, 3, 1)):
        shape = (height // cell + 1, width // cell + 1, channels)
        layer = (
            generator.normal(128, strength, shape)
            .clip(0, 255)
            .astype(np.uint8)
            .repeat(3 // channels, 2)
        )
        pixels += np.asarray(
            Image.fromarray(layer).resize((width, height), Image.Resampling.BICUBIC)
        )
        pixels -= 128
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    image.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=0 if seed % 4 else 2)
    return file.getvalue()


def write_plain_shards(folder: Path, photos: Iterable[bytes], count: int, shards: int) -> str:
    """As any tool would write them: no manifest, record table or seek index."""
    folder.mkdir()
    frames = itertools.cycle(
        frame_record(
            encode_example(
                {
                    "image/encoded": Feature(BYTES, [photo]),
                    "image/class/label": Feature(INTS, [n % CLASSES]),
                }
            )
        )
        for n, photo in enumerate(photos)
    )
    for shard in range(shards):
        with (folder / f"train-{shard:05d}-of-{shards:05d}").open("wb") as file:
            file.writelines(itertools.islice(frames, len(range(shard, count, shards))))
    return str(folder)


def our_batches(training: bool = True, **settings: Any) -> Iterator[int]:
    config = ii.load_config(None, **{"min_after_dequeue": 128} | settings)
    while True:
        for batch in ii.Pipeline(config, subset="train", training=training):
            yield int(batch.mask.sum())


class Workspace:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.rounds: int = options.rounds
        has_pattern = options.data_dir and options.file_pattern
        self.selection: dict[str, Any] = (
            {"file_pattern": options.file_pattern} if has_pattern else {}
        )

    @functools.cached_property
    def photos(self) -> list[bytes]:
        found: Iterable[bytes]
        if self.options.data_dir:
            config = ii.load_config(data_dir=self.options.data_dir, **self.selection)
            dataset = open_dataset(config, "train")
            parser = dataclasses.replace(dataset.parser, label_keys=())
            records = itertools.chain.from_iterable(
                map(dataset.shards.records, range(len(dataset.shards)))
            )
            found = (parser.parse(r).image for r in records if r.payload)
        elif self.options.photos:
            found = (
                path.read_bytes()
                for path in sorted(self.options.photos.rglob("*"))
                if path.is_file()
            )
        else:
            found = map(generate_photo, range(_DISTINCT_PHOTOS))
        photos = list(itertools.islice(filter(looks_like_image, found), EXAMPLES))
        if not photos:
            raise ii.ConfigError("there are no images to measure on. Check --photos or --data_dir.")
        print(
            f"{len(photos)} photos of {sum(map(len, photos)) / len(photos) / 1000:.0f} "
            "kB on average"
        )
        return photos

    @functools.cached_property
    def class_folders(self) -> Path:
        root = self.folder / "photos"
        for number, photo in zip(range(EXAMPLES), itertools.cycle(self.photos)):
            (root / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
            (root / str(number % CLASSES) / f"{number}.jpg").write_bytes(photo)
        return root

    @functools.cached_property
    def plain(self) -> str:
        return write_plain_shards(self.folder / "plain", self.photos, EXAMPLES, SHARDS)

    @functools.cached_property
    def indexed(self) -> str:
        output = str(self.folder / "indexed")
        make_shards(
            ShardOptions(
                train_directory=str(self.class_folders),
                output_directory=output,
                train_shards=SHARDS,
            )
        )
        return output

    @functools.cached_property
    def tiny(self) -> list[bytes]:
        return [generate_photo(seed, 16, 16, 75) for seed in range(_DISTINCT_PHOTOS)]
