"""Images that the kernel cannot enter in the middle: PNG, WebP and progressive JPEG."""

import io
from functools import partial
from typing import Any

from PIL import Image

from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import SHARDS, Workspace, our_batches, write_plain_shards

_PHOTOS = 200
_FORMATS: dict[str, dict[str, Any]] = {
    "PNG": {"format": "PNG", "compress_level": 3},
    "WebP": {"format": "WEBP", "quality": 85, "method": 1},
    "progressive": {"format": "JPEG", "quality": 90, "progressive": True},
}
_CROP: dict[str, Any] = {"image_size": 224, "resize_method": "bilinear", "color_distortion": "none"}


def _recode(photo: bytes, name: str) -> bytes:
    Image.open(io.BytesIO(photo)).convert("RGB").save(file := io.BytesIO(), **_FORMATS[name])
    return file.getvalue()


def run(workspace: Workspace) -> None:
    """The sets are small, so that the first epoch ends within the warm-up."""
    for name in _FORMATS:
        print(name)
        photos = [_recode(photo, name) for photo in workspace.photos[:_PHOTOS]]
        folder = write_plain_shards(workspace.folder / name, photos, 2 * _PHOTOS, SHARDS)
        ours = partial(our_batches, data_dir=folder, num_preprocess_threads=2, **_CROP)
        rivals = {"two threads": ours}
        if name == "progressive":
            output = f"{folder}-baseline"
            make_shards(
                ShardOptions(index_shards=folder, output_directory=output, baseline_jpeg=True)
            )
            rivals = {"--baseline_jpeg": partial(ours, data_dir=output)} | rivals
        else:
            compare(
                {**rivals, "one thread": partial(ours, num_preprocess_threads=1)}, workspace.rounds
            )
        cached = partial(ours, decoded_cache_bytes=2**30)
        compare({"decoded_cache_bytes": cached, **rivals}, workspace.rounds)
