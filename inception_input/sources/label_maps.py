"""Per-pixel label maps: reading them, and turning and cropping them as their images are."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input._native import BadImage
from inception_input.errors import DataError
from inception_input.files.text import read_text
from inception_input.images.decoding import load_image
from inception_input.images.formats import exif_orientation, inverse_orientation, open_image
from inception_input.transforms.recipe import Operations, first_crop, is_mirrored

_PICTURES = (".png", ".gif", ".bmp", ".tif", ".tiff")
SUFFIXES = (*_PICTURES, ".npy", ".arr", ".txt", ".dat")
_TAIL_BYTES = 1 << 16
_LATE_EXIF = re.compile(rb"eXIf|Raw profile type exif|XML:com\.adobe\.xmp")


class LabelMap(NamedTuple):
    """A label map's file, and how it lies on its image."""

    path: Path
    image_shape: tuple[int, int]  # The height and width of the image's pixels as they are stored.
    orientation: int  # The image's, from EXIF.
    # The turn, as an EXIF orientation, that makes the map upright. None if nothing tells whether
    # it was drawn on the upright image or on the stored pixels.
    own_orientation: int | None

    def read(
        self, drawn_upright: bool, turn_upright: bool, warn: Callable[[str], None]
    ) -> NDArray[Any]:
        """The (height, width) labels, lying as the decoded image does. Raises DataError.

        Args:
            drawn_upright: what to assume where `own_orientation` is None.
            turn_upright: whether the image is turned upright, or stays as it is stored.
            warn: is told if the labels seem to lie in an alpha channel.
        """
        own = self.own_orientation or (1 if drawn_upright else self.orientation)
        upright = _turn(_read_values(self.path, self.image_shape, warn), own)
        return upright if turn_upright else _turn(upright, inverse_orientation(self.orientation))


def fit_label_map(image: Path, path: Path, max_pixels: int) -> LabelMap | str:
    """Returns a sentence instead if their sizes differ. Raises DataError if one is unreadable."""
    shape, orientation = _read_header(image, max_pixels)
    if path.suffix.lower() in _PICTURES:
        found, own = _read_header(path, max_pixels)
    else:
        found, own = _read_values(path, shape, lambda _: None).shape, 1
    upright = _turned_shape(shape, orientation)
    if own != 1 and _turned_shape(found, own) == upright:
        return LabelMap(path, shape, orientation, own)
    if found == shape == upright and orientation != 1:
        return LabelMap(path, shape, orientation, None)
    if found == shape:
        return LabelMap(path, shape, orientation, orientation)
    if found == upright:
        return LabelMap(path, shape, orientation, 1)
    return f"{image.name} is {shape} but {path.name} is {found}"


def crop_like(
    labels: NDArray[Any], done: Operations, size: int, half_pixel_centers: bool
) -> NDArray[Any]:
    """The crop and flip that were `done` to the image, resized to (size, size).

    The resizing is TensorFlow's nearest neighbour, on the grid that `half_pixel_centers` chooses.
    """

    def places(start: int, length: int) -> NDArray[np.intp]:
        centers = np.arange(size, dtype=np.float32) + np.float32(0.5 * half_pixel_centers)
        scale = np.float32(length) / np.float32(size)
        return start + np.minimum((centers * scale).astype(np.intp), length - 1)

    y, x, height, width = first_crop(done)
    columns = places(x, width)
    return np.asarray(labels[places(y, height)][:, columns[::-1] if is_mirrored(done) else columns])


def _turned_shape(shape: tuple[int, ...], orientation: int) -> tuple[int, ...]:
    return shape[::-1] if orientation >= 5 else shape


def _turn(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    across = -1 if orientation in (2, 3, 6, 7) else 1
    down = -1 if orientation in (3, 4, 7, 8) else 1
    return (values.T if orientation >= 5 else values)[::down, ::across]


def _read_header(path: Path, max_pixels: int) -> tuple[Any, int]:
    """The height and width as stored, and the EXIF orientation, mostly without decoding."""
    try:
        with path.open("rb") as file:
            image = open_image(file)
            orientation, shape = exif_orientation(image), image.size[::-1]
            if image.format == "TIFF":  # Pillow gives its size upright.
                return _turned_shape(shape, orientation), orientation
            start = file.tell()
            file.seek(max(start, file.seek(0, io.SEEK_END) - _TAIL_BYTES))
            if image.format == "PNG" and _LATE_EXIF.search(file.read()):  # It follows the pixels.
                orientation = load_image(path.read_bytes(), max_pixels).orientation
            return shape, orientation
    except (BadImage, OSError) as error:
        raise DataError(f"{path}: {error}. Repair or remove the file.") from None


def _read_values(
    path: Path, image_shape: tuple[int, int], warn: Callable[[str], None]
) -> NDArray[Any]:
    suffix, area = path.suffix.lower(), image_shape[0] * image_shape[1]
    try:
        if suffix in _PICTURES:  # A palette's indices are the labels.
            image = load_image(path.read_bytes(), area).image
            values = np.asarray(image)
            if image.mode in ("LA", "PA", "RGBA"):
                values, alpha = values[..., :-1], values[..., -1]
                if values.min() == values.max() and alpha.min() < alpha.max():
                    warn(
                        f"{path} has one label everywhere, and a shape in its alpha channel, which "
                        "is not read. Save such label maps with the class numbers as grey levels."
                    )
        elif suffix == ".npy":
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        elif re.search(r"\S", text := read_text(path)):
            values = np.loadtxt(io.StringIO(text), ndmin=2)
        else:
            raise ValueError("it is empty")
    except (ValueError, EOFError, OSError, BadImage) as error:
        raise DataError(f"{path} cannot be read as a label map: {error}. Repair it.") from None
    if values.ndim == 3 and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim == 3 or values.dtype.kind not in "iubf":
        raise DataError(
            f"{path} holds colours or text, not class numbers. Save it with one number "
            "for each pixel."
        )
    flat = values.size == area == max(values.shape, default=0)
    return values.reshape(image_shape) if flat else values
