"""Decodes whole images. Pillow takes every format that libjpeg-turbo does not."""

import io
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from inception_input import _native
from inception_input._native import BadImage

# Only formats that Pillow decodes by itself. Some others would start an outside program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM", "JPEG2000")

# What turns the stored pixels upright, for each EXIF orientation.
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
END_MARKER = b"\xff\xd9"


class JpegInfo(NamedTuple):
    height: int
    width: int
    components: int
    precision: int
    frame_marker: int  # 0xC0 baseline, 0xC1 extended, 0xC2 progressive.
    has_end_marker: bool
    header_bytes: int


def jpeg_info(data: bytes) -> JpegInfo | None:
    fields = _native.describe_jpeg(data)
    return JpegInfo(*fields) if fields else None


def decode_rgb(data: bytes, max_pixels: int) -> NDArray[np.uint8]:
    """The (height, width, 3) pixels as stored: EXIF is ignored. Raises BadImage."""
    if info := jpeg_info(data):
        _native.check_pixel_limit(info.height, info.width, max_pixels)
        pixels = np.empty((info.height, info.width, 3), np.uint8)
        if _native.decode_jpeg(data, pixels, fast_dct=False):
            return pixels
    return decode_with_pillow(data, max_pixels)


def decode_with_pillow(data: bytes, max_pixels: int) -> NDArray[np.uint8]:
    """As `decode_rgb`. Alpha is dropped, as in TensorFlow, and so are all frames but one."""
    info = jpeg_info(data)
    if info and not info.has_end_marker and _native.build_seek_index(data) is not None:
        data += END_MARKER  # The scan is complete.
    image = load_image(data, max_pixels)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip instead of scaling.
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def decode_upright(data: bytes, max_pixels: int) -> NDArray[np.uint8]:
    """As `decode_with_pillow`, and then turned as the file's EXIF data says."""
    pixels = decode_with_pillow(data, max_pixels)
    turn = UPRIGHT.get(exif_orientation(open_image(data)))
    return pixels if turn is None else np.asarray(Image.fromarray(pixels).transpose(turn))


def load_image(data: bytes, max_pixels: int) -> Image.Image:
    """Decodes in the file's own mode and orientation. Raises BadImage."""
    image = open_image(data)
    _native.check_pixel_limit(image.height, image.width, max_pixels)
    turned = exif_orientation(image) if image.format == "TIFF" else 1
    try:
        image.load()
    except Exception as error:  # Pillow's decoders raise many types.
        raise BadImage(f"the {image.format} image cannot be decoded: {error}") from None
    if turned == 1:
        return image
    return image.transpose(UPRIGHT[{6: 8, 8: 6}.get(turned, turned)])  # Pillow turns TIFFs unasked.


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Reads the header only. Image.open would apply Pillow's pixel limit in place of ours."""
    if (name := _format_of(data)) is None:
        found = f"it starts with {data[:12]!r}" if data else "it is empty"
        raise BadImage(f"the image cannot be decoded, being in no known format: {found}")
    try:
        return Image.OPEN[name][0](io.BytesIO(data), "")
    except Exception as error:
        raise BadImage(f"the {name} image cannot be decoded: {error}") from None


def exif_orientation(image: Image.Image) -> int:
    """From 1 (upright) to 8. Unreadable EXIF counts as upright."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1
    return orientation if isinstance(orientation, int) and orientation in UPRIGHT else 1


def looks_like_image(start: bytes) -> bool:
    return _format_of(start) is not None


def _format_of(data: bytes) -> str | None:
    Image.init()
    for name in _FORMATS:
        _, accept = Image.OPEN.get(name, (None, None))
        if accept and len(data) >= 8 and accept(data[:16]) is True:
            return name
    return None


class Verified(NamedTuple):
    height: int
    width: int
    seek_index: bytes | None  # None unless it is a JPEG with one complete, regular scan.


def verify_image(data: bytes, max_pixels: int) -> Verified:
    """Proves that any crop will decode, at a fraction of the cost where it can. Raises BadImage."""
    index = None
    if info := jpeg_info(data):
        _native.check_pixel_limit(info.height, info.width, max_pixels)
        index = _native.build_seek_index(data)
        # After a walk of the whole scan, one pixel shows that libjpeg-turbo takes the header.
        shape = (1, 1) if index is not None else (-(-info.height // 8), -(-info.width // 8))
        if _native.decode_jpeg(data, np.empty((*shape, 3), np.uint8), shrink=8):
            return Verified(info.height, info.width, index)
    height, width, _ = decode_with_pillow(data, max_pixels).shape
    return Verified(height, width, index)
