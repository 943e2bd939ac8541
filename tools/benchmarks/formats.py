"""The decoded cache, and images that are no upright, single-scan JPEGs."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image

import inception_input as ii
from inception_input import transforms
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tools.benchmarks.turns import Rival, compare
from tools.benchmarks.workspace import SHARDS, Workspace, our_batches, write_plain_shards

_PHOTOS = 200
_FORMATS: dict[str, dict[str, Any]] = {
    "PNG": {"format": "PNG", "compress_level": 3},
    "WebP": {"format": "WEBP", "quality": 85, "method": 1},
    "progressive": {"format": "JPEG", "quality": 90, "progressive": True},
}
_CROP: dict[str, Any] = {"image_size": 224, "resize_method": "bilinear", "color_distortion": "none"}
_STEPS = [
    transforms.RandomResizedCrop(224),
    transforms.RandomHorizontalFlip(),
    transforms.ToTensor(),
    transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]
_RESNET: dict[str, Any] = {"transform": _STEPS, "data_format": "channels_first"}


def _recode(photo: bytes, name: str) -> bytes:
    Image.open(io.BytesIO(photo)).convert("RGB").save(file := io.BytesIO(), **_FORMATS[name])
    return file.getvalue()


def _with_orientation(photo: bytes, orientation: int) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    body = exif.tobytes()
    return photo[:2] + b"\xff\xe1" + (2 + len(body)).to_bytes(2) + body + photo[2:]


def _first_epochs(scratch: Path | None, **settings: Any) -> Iterator[int]:
    """Each epoch starts with an empty cache, which lies under `scratch` or in memory."""
    while True:
        folder = scratch and tempfile.mkdtemp(dir=scratch)
        config = ii.load_config(None, decoded_cache_dir=folder, num_epochs=1, **settings)
        yield sum(int(batch.mask.sum()) for batch in ii.Pipeline(config))
        if folder:
            shutil.rmtree(folder)


def run_cache(workspace: Workspace) -> None:
    # The cache goes by content, so bytes after each repeated photo's end keep it apart.
    photos = [photo + b"%d" % n for n in range(4) for photo in workspace.photos[:_PHOTOS]]
    folder = write_plain_shards(workspace.folder / "distinct", photos, len(photos), SHARDS)
    common: dict[str, Any] = {"data_dir": folder, "min_after_dequeue": 128, **_RESNET}
    cached: dict[str, Any] = {"decoded_cache_bytes": 2**33, **common}
    disk = workspace.folder / "decoded"
    print("From the second epoch on")
    rivals: dict[str, Rival] = {
        "in memory": partial(our_batches, **cached),
        "on disk": partial(our_batches, decoded_cache_dir=str(disk), **cached),
        "no cache": partial(our_batches, **common),
    }
    compare(rivals, workspace.rounds)
    size = sum(path.stat().st_size for path in disk.glob("*/whole/*"))
    print(f"The cache has {size / sum(map(len, photos)):.2f} times the photos' bytes.")
    print("The epoch that fills it")
    rivals = {
        "in memory": partial(_first_epochs, None, **cached),
        "on disk": partial(_first_epochs, workspace.folder, **cached),
        "no cache": partial(_first_epochs, None, **common),
    }
    compare(rivals, workspace.rounds)


def run_orientations(workspace: Workspace) -> None:
    rivals: dict[str, Rival] = {}
    for orientation in range(8, 0, -1):
        photos = [_with_orientation(photo, orientation) for photo in workspace.photos[:_PHOTOS]]
        name = f"orientation {orientation}"
        folder = write_plain_shards(workspace.folder / name, photos, 2 * _PHOTOS, SHARDS)
        rivals[name] = partial(our_batches, data_dir=folder, exif="apply", **_RESNET)
    compare(rivals, workspace.rounds)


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
