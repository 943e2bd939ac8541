"""Data and helpers that the tests share."""

import contextlib
import functools
import io
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import inception_input as ii
from inception_input._native import LIBJPEG_VERSION
from inception_input.containers.example import (
    BYTES,
    FLOATS,
    INTS,
    Feature,
    encode_example,
    frame_record,
)

ROOT = Path(__file__).parent.parent


def photo(height, width, seed=0, noise=25):
    """Smooth colours, hard edges and noise, so that every step of a JPEG has work to do."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC)).astype(float)
    pixels[height // 3 : height // 2, width // 4 : width // 2] = rng.integers(0, 256, 3)
    return (pixels + rng.normal(0, noise, pixels.shape)).clip(0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pillow_rgb(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


@functools.cache
def small_jpeg(seed=0):
    return encode(photo(20 + seed % 5, 24, seed))


def example(label, image=None, boxes=(), **texts):
    """Boxes are (ymin, xmin, ymax, xmax)."""
    features = {
        "image/encoded": Feature(BYTES, [small_jpeg(label % 7) if image is None else image]),
        "image/class/label": Feature(INTS, [label]),
        "image/filename": Feature(BYTES, [f"photo{label}.jpg".encode()]),
    }
    for place, edge in enumerate(("ymin", "xmin", "ymax", "xmax")):
        features[f"image/object/bbox/{edge}"] = Feature(FLOATS, [box[place] for box in boxes])
    return encode_example(features | {key: Feature(BYTES, [value]) for key, value in texts.items()})


def write_shard(path, payloads):
    """Returns each record's offset, and the end."""
    frames = [frame_record(payload) for payload in payloads]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(frames))
    return np.cumsum([0, *map(len, frames)]).tolist()


def write_shards(folder, counts, subset="train"):
    """Labels count the records from 0, so that a label tells which record it is."""
    starts = np.cumsum([0, *counts]).tolist()
    paths = [folder / f"{subset}-{n:05d}-of-{len(counts):05d}" for n in range(len(counts))]
    for path, start, stop in zip(paths, starts, starts[1:], strict=False):
        write_shard(path, map(example, range(start, stop)))
    return paths


def flip_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x55
    path.write_bytes(data)


def config_for(folder, **settings):
    defaults = {"image_size": 8, "batch_size": 4, "min_after_dequeue": 10, "num_epochs": 1}
    return ii.load_config(data_dir=str(folder), **defaults | settings)


def run(folder, *, state=None, training=True, **settings):
    with ii.Pipeline(
        config_for(folder, **settings), subset="train", training=training, state=state
    ) as p:
        return [batch for batch in p]  # noqa: C416 - list() would ask for the length, and so scan.


def labels_of(batches):
    return [int(label) for batch in batches for label in batch.labels[batch.mask]]


def assert_same_batches(first, second):
    assert len(first) == len(second)
    for a, b in zip(first, second, strict=True):
        for name in ("ids", "labels", "mask", "views", "targets", "label_maps", "features"):
            np.testing.assert_equal(getattr(a, name), getattr(b, name), name)


def class_folders(root, per_class=6, classes=("cat", "dog", "eel"), size=(40, 48)):
    for number, name in enumerate(classes):
        (root / name).mkdir(parents=True, exist_ok=True)
        for n in range(per_class):
            pixels = photo(*size, seed=100 * number + n) // 3
            pixels[..., number % 3] += 150  # Something for a model to learn.
            (root / name / f"{name}{n}.jpg").write_bytes(encode(pixels, quality=90))
    return root


def command(name, *flags):
    return [sys.executable, "-m", f"inception_input.{name}", *map(str, flags)]


def _without_tensorflows_settings():
    """Importing TensorFlow here sets its log level, which a command would take for the user's."""
    return {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}


def execute(arguments, status=0, env=None, cwd=ROOT, timeout=600, **options):
    """Returns all that it printed, less the warning that a build without libjpeg-turbo owes."""
    done = subprocess.run(
        list(map(str, arguments)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**_without_tensorflows_settings(), **(env or {})},
        cwd=cwd,
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, done.stdout[-5000:]
    if LIBJPEG_VERSION:
        return done.stdout
    return re.sub(r".*inception-input was built without libjpeg-turbo.*\n", "", done.stdout)


def python(code, *arguments, **options):
    return execute([sys.executable, "-c", code, *arguments], **options)


def open_files(pid="self"):
    """Any of them may be closed at any moment."""
    paths = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(link))
    return paths


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def isolated(arguments):
    """The command in namespaces of its own: loopback only, and no process outlives it."""
    import pytest

    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    prefix = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        reason = "network namespaces need root, unshare and ip"
        pytest.fail(reason) if os.environ.get("CI") and os.geteuid() == 0 else pytest.skip(reason)
    return [*prefix, *arguments]
