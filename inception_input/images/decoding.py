"""Decodes whole images. Pillow takes every format that libjpeg-turbo does not."""

import contextlib
import functools
import re
import struct
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from inception_input import _native
from inception_input._native import BadImage
from inception_input.images.formats import (
    UPRIGHT,
    exif_orientation,
    inverse_orientation,
    open_image,
)
from inception_input.images.levels import Levels
from inception_input.images.pillow_calls import pillow_decoding
from inception_input.images.webp import decode_still_webp

END_MARKER = b"\xff\xd9"
_PLAIN = Levels()
_SIXTEEN_BIT_COLOR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_ENDS_IN_ZEROS = "is truncated: it breaks off, and the rest of the file is zeros"


class JpegInfo(NamedTuple):
    """What a JPEG's header says, and whether the file ends as it should."""

    height: int
    width: int
    components: int
    precision: int
    frame_marker: int  # 0xC0 baseline, 0xC1 extended, 0xC2 progressive.
    has_end_marker: bool
    orientation: int  # From EXIF or XMP: 1 is upright.

    @property
    def is_progressive(self) -> bool:
        return self.frame_marker == 0xC2


class Loaded(NamedTuple):
    """A decoded image in the file's own mode, with its pixels as they are stored."""

    image: Image.Image
    orientation: int  # From EXIF: 1 is upright.
    has_low_bytes: bool  # Whether the file has 16-bit colour, of which `image` has the high bytes.


class Verified(NamedTuple):
    """An image that is known to decode."""

    height: int
    width: int
    seek_index: bytes | None  # None unless it is a JPEG with one complete, regular scan.


def jpeg_info(data: bytes) -> JpegInfo | None:
    """None if the file is no JPEG, or its header is irregular."""
    fields = _native.describe_jpeg(data)
    return JpegInfo(*fields) if fields else None


def decode_rgb(data: bytes, max_pixels: int, levels: Levels = _PLAIN) -> NDArray[np.uint8]:
    """The (height, width, 3) pixels as they are stored. EXIF and later frames are ignored.

    Args:
        data: the whole file.
        max_pixels: a larger image is refused before any of it is decoded.
        levels: what becomes of alpha, and of values with more than 8 bits.

    Raises:
        BadImage: if the file is damaged, truncated, too large or in no known format, or if its
            picture would come out blank.
        MemoryError: which says nothing about the file.
    """
    if info := jpeg_info(data):
        _check_jpeg(data, info, max_pixels)
        pixels = np.empty((info.height, info.width, 3), np.uint8)
        if _native.decode_jpeg(data, pixels, fast_dct=False):
            return pixels
    return decode_with_pillow(data, max_pixels, levels)


def decode_with_pillow(data: bytes, max_pixels: int, levels: Levels = _PLAIN) -> NDArray[np.uint8]:
    """As `decode_rgb`, but Pillow decodes JPEGs too."""
    return decode_with_orientation(data, max_pixels, levels)[0]


def decode_upright(data: bytes, max_pixels: int, levels: Levels = _PLAIN) -> NDArray[np.uint8]:
    """As `decode_with_pillow`, and then turned as the file's EXIF data says."""
    pixels, orientation = decode_with_orientation(data, max_pixels, levels)
    if orientation == 1:
        return pixels
    return np.asarray(Image.fromarray(pixels).transpose(UPRIGHT[orientation]))


def decode_with_orientation(
    data: bytes, max_pixels: int, levels: Levels
) -> tuple[NDArray[np.uint8], int]:
    """What `decode_with_pillow` gives, and the file's EXIF orientation."""
    if (info := jpeg_info(data)) and not info.has_end_marker:
        _check_jpeg(data, info, max_pixels)
        if data.endswith(b"\0\0") or _native.build_seek_index(data) is not None:
            data += END_MARKER  # The scans are complete.
    image = _open_within_limits(data, max_pixels)
    is_plain_webp = image.format == "WEBP" and image.mode == "RGB"
    if is_plain_webp and (pixels := decode_still_webp(data, image.height, image.width)) is not None:
        return pixels, exif_orientation(image)
    loaded = _load_whole(image, data)
    deep = functools.partial(full_values, data, loaded) if loaded.has_low_bytes else None
    return levels.to_rgb(loaded.image, deep), loaded.orientation


def load_image(data: bytes, max_pixels: int) -> Loaded:
    """Decodes with Pillow, and converts nothing. Raises BadImage as `decode_rgb` does."""
    return _load_whole(_open_within_limits(data, max_pixels), data)


def verify_image(data: bytes, max_pixels: int, levels: Levels = _PLAIN) -> Verified:
    """Proves that any crop will decode, at a fraction of the cost where it can.

    The arguments and errors are those of `decode_rgb`.
    """
    index = None
    if info := jpeg_info(data):
        _check_jpeg(data, info, max_pixels)
        index = _native.build_seek_index(data)
        # After a walk of the whole scan, one pixel shows that libjpeg-turbo takes the header.
        shape = (1, 1) if index is not None else (-(-info.height // 8), -(-info.width // 8))
        if _native.decode_jpeg(data, np.empty((*shape, 3), np.uint8), shrink=8):
            return Verified(info.height, info.width, index)
    height, width, _ = decode_with_pillow(data, max_pixels, levels).shape
    return Verified(height, width, index)


def _check_jpeg(data: bytes, info: JpegInfo, max_pixels: int) -> None:
    """Refuses what is too large, and a download that broke off in a file of its final size.

    Zeros are valid scan data, so decoders take such a file for whole. It is whole only if its
    scans end before the zeros, or if they end exactly with the file and the picture ends flat.
    """
    _native.check_pixel_limit(info.height, info.width, max_pixels)
    if info.has_end_marker or not data.endswith(b"\0\0"):
        return
    trimmed = data.rstrip(b"\0") + b"\0"  # The last byte of a scan may well be zero.
    with contextlib.suppress(BadImage):
        if _native.decode_jpeg(trimmed, np.empty((1, 1, 3), np.uint8), shrink=8):
            return
    if _native.build_seek_index(trimmed) is not None:
        return
    if _native.build_seek_index(data) is not None and _native.build_seek_index(data[:-1]) is None:
        whole = np.asarray(_load(open_image(data + END_MARKER)).image)
        corner = whole[-1:, -((info.width - 1) % 8 + 1) :]  # Of the very last block.
        if (corner == corner[0, 0]).all():
            return
    raise BadImage(f"the JPEG {_ENDS_IN_ZEROS}")


def _open_within_limits(data: bytes, max_pixels: int) -> ImageFile.ImageFile:
    if data.startswith(b"GIF8") and len(data) >= 10:  # Just opening one may fill a whole canvas.
        width, height = struct.unpack_from("<HH", data, 6)
        _native.check_pixel_limit(height, width, max_pixels)
    image = open_image(data, max_pixels)
    _native.check_pixel_limit(image.height, image.width, max_pixels)
    if data.endswith(b"\0\0") and _has_too_many_zeros(image, data):
        raise BadImage(f"the {image.format} image {_ENDS_IN_ZEROS}")
    return image


def _load_whole(image: ImageFile.ImageFile, data: bytes) -> Loaded:
    if data.endswith(b"\0\0") and _lacks_its_end(image.format, trimmed := data.rstrip(b"\0")):
        try:  # Pillow would decode the zeros as pixels.
            return _load(open_image(trimmed, image.width * image.height))
        except BadImage:
            raise BadImage(f"the {image.format} image {_ENDS_IN_ZEROS}") from None
    return _load(image)


def _lacks_its_end(format: str | None, trimmed: bytes) -> bool:
    ends = {"PNG": b"IEND\xaeB`\x82", "GIF": b"\0;", "JPEG2000": END_MARKER}
    return format in ends and ends[format] not in trimmed[-16:]


def _has_too_many_zeros(image: Image.Image, data: bytes) -> bool:
    """For formats without an end marker, whose decoders take zeros for valid data.

    A flat picture can end in zeros too, but it needs far fewer of them for its area.
    """
    end = 0
    if image.format == "WEBP":
        end = 8 + int.from_bytes(data[4:8], "little")
    elif image.format in ("AVIF", "HEIF"):
        while (size := int.from_bytes(data[end : end + 4])) > 0:  # From box to box.
            end += max(size if size > 1 else int.from_bytes(data[end + 8 : end + 16]), 8)
    exif = image.info.get("exif") or b""
    if exif.endswith(b"\0\0") and len(exif.strip(b"\0")) > 8 and exif[6:] in data[-len(exif) - 8 :]:
        return False  # The file ends with its EXIF data, which may be padded.
    content = data[:end]
    return len(content) - len(content.rstrip(b"\0")) > 64 + image.width * image.height // 128


def _load(image: ImageFile.ImageFile) -> Loaded:
    has_low_bytes = bool(image.tile) and bool(
        _SIXTEEN_BIT_COLOR.fullmatch(_raw_mode(image.tile[0]))
        or image.tile[0][::3] == ("ppm", ("RGB", 65535))
    )
    turned = exif_orientation(image) if image.format == "TIFF" else 1
    pixels = image.width * image.height
    with pillow_decoding(str(image.format), pixels, pixels):
        image.load()
    if turned == 1:
        return Loaded(image, exif_orientation(image), has_low_bytes)
    stored = image.transpose(UPRIGHT[inverse_orientation(turned)])  # Pillow turns TIFFs unasked.
    return Loaded(stored, turned, has_low_bytes)


def _raw_mode(tile: Any) -> str:
    arguments = tile[3]
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def full_values(data: bytes, high: Loaded) -> NDArray[np.uint16]:
    """Pillow keeps each value's high byte. Told the other byte order, it keeps the low one."""
    image = open_image(data, high.image.width * high.image.height)
    if image.format == "PPM":
        shape = (image.height, image.width, 3)
        return np.ndarray(shape, ">u2", data, image.tile[0][2])
    channels, order = _raw_mode(image.tile[0]).split(";16")
    is_little = order == "L" or (order == "N" and sys.byteorder == "little")
    # Grey with alpha has no other order, but its four bytes can be read as four channels.
    mode = "RGBA" if channels == "LA" else f"{channels};16{'B' if is_little else 'L'}"
    tiles: list[Any] = image.tile
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in tiles
    ]
    low = np.asarray(_load(image).image)[..., [1, 1, 1] if channels == "LA" else [0, 1, 2]]
    return np.asarray(np.asarray(high.image, np.uint16)[..., :3] << 8 | low, np.uint16)
