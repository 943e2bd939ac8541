"""Per-pixel label maps: reading them, and cropping them as their images are cropped."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input._native import BadImage
from inception_input.errors import DataError
from inception_input.files.text import read_text
from inception_input.images.decoding import load_image
from inception_input.images.formats import open_image
from inception_input.transforms.recipe import Operations, first_crop, is_mirrored

_PICTURES = (".png", ".gif", ".bmp", ".tif", ".tiff")
SUFFIXES = (*_PICTURES, ".npy", ".arr", ".txt", ".dat")
_HEADER_BYTES = 1 << 16


def picture_size(path: Path) -> tuple[int, int]:
    """Height and width, from as little of the file as will do."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
        try:
            return open_image(start).size[::-1]
        except BadImage:
            start += file.read()
    try:
        return open_image(start).size[::-1]
    except BadImage as error:
        raise DataError(f"{path}: {error}. Repair or remove the file.") from None


def map_shape(path: Path, image_shape: tuple[int, int]) -> tuple[int, ...]:
    if path.suffix.lower() in _PICTURES:
        return picture_size(path)
    return read_label_map(path, image_shape).shape


def read_label_map(path: Path, image_shape: tuple[int, int]) -> NDArray[Any]:
    suffix = path.suffix.lower()
    try:
        if suffix in _PICTURES:  # A palette's indices are the labels.
            values = np.asarray(
                load_image(path.read_bytes(), image_shape[0] * image_shape[1]).image
            )
        elif suffix == ".npy":
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        elif re.search(r"\S", text := read_text(path)):
            values = np.loadtxt(io.StringIO(text), ndmin=2)
        else:
            raise ValueError("it is empty")
    except (ValueError, EOFError) as error:
        raise DataError(f"{path} cannot be read as a label map: {error}. Repair it.") from None
    if values.ndim == 3 and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim == 3 or values.dtype.kind not in "iubf":
        raise DataError(
            f"{path} holds colours or text, not class numbers. Save it with one number "
            "for each pixel."
        )
    flat = values.size == image_shape[0] * image_shape[1] == max(values.shape, default=0)
    return values.reshape(image_shape) if flat else values


def crop_like(
    labels: NDArray[Any], done: Operations, size: int, half_pixel_centers: bool
) -> NDArray[Any]:
    """The same crop and flip, resized by TensorFlow's nearest neighbour."""

    def places(start: int, length: int) -> NDArray[np.intp]:
        centers = np.arange(size, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
        scale = np.float32(length) / np.float32(size)
        return start + np.minimum((centers * scale).astype(np.intp), length - 1)

    y, x, height, width = first_crop(done)
    columns = places(x, width)
    return np.asarray(labels[places(y, height)][:, columns[::-1] if is_mirrored(done) else columns])
