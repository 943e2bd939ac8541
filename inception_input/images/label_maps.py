"""Per-pixel label maps: their exact values, lying as their images do.

A ValueError's message here goes on a sentence that begins with the map's name.
"""

import io
import re
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input._native import BadImage, read_png_labels
from inception_input.files import npy
from inception_input.images.decoding import full_values, jpeg_info, load_image
from inception_input.images.formats import (
    exif_orientation,
    inverse_orientation,
    looks_like_image,
    open_image,
)
from inception_input.images.png import inflate

_EXIF_MARKS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")  # In a PNG.
_TAIL_BYTES = 1 << 16


class Header(NamedTuple):
    shape: tuple[int, ...]  # The height and width as they are stored.
    orientation: int  # From EXIF: 1 is upright.

    @property
    def upright_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.orientation >= 5 else self.shape


def read_header(file: bytes | BinaryIO, max_pixels: int) -> Header:
    """Of an image's file, mostly without decoding it. Raises BadImage."""
    if isinstance(file, bytes) and (info := jpeg_info(file)):
        return Header((info.height, info.width), info.orientation)
    image = open_image(file, max_pixels)
    header = Header((image.height, image.width), exif_orientation(image))
    if image.format == "TIFF":  # Pillow gives its size upright.
        return header._replace(shape=header.upright_shape)
    if isinstance(file, bytes) and image.format == "PNG" and _has_exif(file[-_TAIL_BYTES:]):
        # It may follow the pixels.
        return header._replace(orientation=load_image(file, max_pixels).orientation)
    return header


def fit_map(
    stored: bytes | NDArray[Any], photo: Header, turns_photo: bool, is_upright: bool | None
) -> NDArray[Any]:
    """The (height, width) labels as uint8, uint16 or int32. Raises ValueError.

    Args:
        stored: A picture's or an array's file, text, one byte for each pixel, or numbers.
        photo: The header of the map's image.
        turns_photo: Whether that image is turned upright, or stays as it is stored.
        is_upright: The setting `label_maps_upright`.
    """
    try:
        values, tag = read_values(stored, photo)
    except BadImage as error:
        raise ValueError(f"cannot be read: {error}") from None
    own = Header(values.shape, tag)
    fits_upright, fits_stored = own.shape == photo.upright_shape, own.shape == photo.shape
    if tag != 1 and own.upright_shape == photo.upright_shape:
        turn = tag
    elif not (fits_upright or fits_stored):
        found, wanted = ("x".join(map(str, each.shape[::-1])) for each in (own, photo))
        raise ValueError(f"has {found} pixels, but the image has {wanted}. Give both one size")
    elif fits_upright != fits_stored or photo.orientation == 1:
        turn = 1 if fits_upright else photo.orientation
    else:
        turn = 1 if (turns_photo if is_upright is None else is_upright) else photo.orientation
    upright = _turned(_whole(values), turn)
    return upright if turns_photo else _turned(upright, inverse_orientation(photo.orientation))


def check_labels(values: NDArray[Any], num_classes: int, ignore_label: int | None) -> None:
    """Raises ValueError for a label that is neither a class nor to be ignored."""
    if values.max() < num_classes and (values.dtype.kind == "u" or values.min() >= 0):
        return
    wrong = ((values >= num_classes) | (values < 0)) & (values != ignore_label)
    if wrong.any():
        label = values[wrong].max()
        raise ValueError(
            f"has the label {label}, but num_classes is {num_classes}. If it marks pixels to leave "
            f"out, give ignore_label={label}. Otherwise raise num_classes, or correct the map"
        )


def read_values(stored: bytes | NDArray[Any], photo: Header) -> tuple[NDArray[Any], int]:
    """The values as they are stored, and the map's own EXIF orientation."""
    area, tag = photo.shape[0] * photo.shape[1], 1
    if not isinstance(stored, bytes):
        values = stored
    elif looks_like_image(stored[:256]):
        values, tag = _read_picture(stored, photo.shape)
    elif len(stored) == area and not stored.startswith(npy.MAGIC):
        values = np.frombuffer(stored, np.uint8)
    else:
        values = _read_array(stored)
    if values.ndim == 3 and values.shape[0] == 1 and values.shape[:2] != photo.shape:
        values = values[0]
    if values.ndim == 3 and values.size and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim > 2:
        raise ValueError("holds colours, not class numbers. Save it with one number for each pixel")
    is_flat = values.size == area == max(values.shape, default=0)
    return values.reshape(photo.shape) if is_flat else np.atleast_2d(values), tag


def _read_array(file: bytes) -> NDArray[Any]:
    try:
        if file.startswith(npy.MAGIC):
            return npy.read_npy(file)
        if re.match(rb"(\xef\xbb\xbf)?\s*[-+#\d]", file):
            return np.loadtxt(io.StringIO(file.decode("utf-8-sig")), ndmin=2)
    except ValueError as error:
        raise ValueError(f"cannot be read: {error}") from None
    raise ValueError("is no picture, NumPy array or table of numbers. Save it as a PNG")


def _read_picture(file: bytes, shape: tuple[int, ...]) -> tuple[NDArray[Any], int]:
    """A palette's indices are the labels."""
    values: NDArray[Any] = np.empty(shape, np.uint8)
    if not _has_exif(file) and read_png_labels(file, inflate, values):
        return values, 1
    header, area = open_image(file), values.size
    if header.width * header.height != area:  # It is refused, so it is not decoded.
        return np.broadcast_to(0, (header.height, header.width)), 1
    if _is_lossy(file, header.format, header.info.get("compression")):
        raise ValueError(
            f"is a lossy {header.format}, whose values are not those that were drawn. Save the "
            "original as a PNG"
        )
    loaded = load_image(file, area)
    values = np.asarray(loaded.image)
    if loaded.image.mode in ("LA", "PA", "RGBA"):
        values, alpha = values[..., :-1], values[..., -1]
        if (values == values[0, 0]).all() and alpha.min() < alpha.max():
            raise ValueError(
                "has one value everywhere, and a shape in its alpha channel. Save it with the "
                "class numbers as grey levels"
            )
    if loaded.has_low_bytes:
        values = full_values(file, loaded)
    elif header.format == "PNG" and header.mode == "L" and file[24] < 8:
        values = values // (255 // (2 ** file[24] - 1))  # Pillow spreads 2 or 4 bits over 8.
    return values, loaded.orientation


def _has_exif(part: bytes) -> bool:
    return any(mark in part for mark in _EXIF_MARKS)


def _is_lossy(file: bytes, format: str | None, compression: object) -> bool:
    if format == "WEBP":
        return b"VP8L" not in file[:4096]
    return format not in ("PNG", "GIF", "BMP", "PPM", "TIFF") or "jpeg" in str(compression)


def _whole(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype in (np.uint8, np.uint16, np.int32) and values.flags.aligned:
        return values
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
    if (wrong := whole != values).any():
        raise ValueError(f"has the value {values[wrong][0]}, which is no class's number")
    return whole


def _turned(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    across = -1 if orientation in (2, 3, 6, 7) else 1
    down = -1 if orientation in (3, 4, 7, 8) else 1
    return (values.T if orientation >= 5 else values)[::down, ::across]
