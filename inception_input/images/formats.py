"""Tells an image's format by its first bytes, and reads its header without decoding it."""

import io
import re
import struct
from typing import BinaryIO

from PIL import ExifTags, Image, ImageFile

from inception_input._native import BadImage
from inception_input.errors import how_to_install
from inception_input.images.pillow_calls import USUAL_MAX_PIXELS, pillow_decoding
from inception_input.images.webp import webp_pixels

# Only formats that Pillow decodes by itself. Some others would start an outside program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs")
_SHARED_BRANDS = (b"mif1", b"msf1")  # AVIF files may have these too.
_SNIFFED_BYTES = 256
NEEDS_HEIC_EXTRA = "it is a HEIC image, which needs an extra package"

# What is often found in an image's place.
_IMPOSTORS = {
    rb"version https://git-lfs": "a Git LFS pointer, so run git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page, so download the image again",
    rb"\s*<(\?xml|svg)": "XML or SVG text",
    rb"/9j/|iVBORw0KGgo|data:image/": "base64 text, which must be decoded before it is stored",
    rb"\x93NUMPY": "a NumPy array, which must be stored as a PNG or JPEG",
    rb"\x08[\x01-\x17]\x12.(\x12.\x08|B)": (
        "a tensor from tf.io.serialize_tensor, which must be stored as a PNG or JPEG"
    ),
    rb"(?s).{128}DICM": "a DICOM file, which must be converted to PNG or TIFF",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL file, which must be converted to PNG or JPEG",
    rb"(?i)https?://|[ -~]+\.(jpe?g|png|webp)$": "the address of an image, and not its content",
    rb"\0{256}": "all zeros, as a download that never began is",
}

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


def looks_like_image(start: bytes) -> bool:
    """Whether a file whose first 16 or more bytes are `start` is in a format that we know."""
    return _format_of(start) is not None


def open_image(source: bytes | BinaryIO, max_pixels: int = USUAL_MAX_PIXELS) -> ImageFile.ImageFile:
    """Reads the header only. Image.open would apply Pillow's pixel limit in place of ours.

    Raises:
        BadImage: if the format is unknown, needs a missing extra, or the header is damaged.
    """
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    start = file.read(_SNIFFED_BYTES)
    file.seek(0)
    if (name := _format_of(start)) is None:
        raise BadImage(f"the image cannot be decoded, being in no known format: {_describe(start)}")
    opener = _heif_opener() if name == "HEIC" else Image.OPEN[name][0]
    with pillow_decoding(name, webp_pixels(start) if name == "WEBP" else 0, max_pixels):
        return opener(file, "")


def exif_orientation(image: Image.Image) -> int:
    """From 1 (upright) to 8. Unreadable EXIF counts as upright.

    It never decodes. So EXIF that follows a PNG's pixels counts only if the image is loaded.
    """
    try:
        # The method of Pillow's PNG class would load the image, however large it is.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, OSError, struct.error):
        return 1
    return orientation if isinstance(orientation, int) and orientation in UPRIGHT else 1


def inverse_orientation(orientation: int) -> int:
    """The EXIF orientation whose turn undoes that of the given one."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def _format_of(start: bytes) -> str | None:
    if start[4:8] == b"ftyp":
        brands = start[8 : int.from_bytes(start[:4])]
        is_avif = b"avif" in brands or b"avis" in brands
        if start[8:12] in _HEIF_BRANDS or (start[8:12] in _SHARED_BRANDS and not is_avif):
            return "HEIC"
    Image.init()
    for name in _FORMATS:
        _, accept = Image.OPEN.get(name, (None, None))
        if accept and len(start) >= 8 and accept(start[:16]) is True:
            return name
    return None


def _heif_opener() -> type[ImageFile.ImageFile]:
    try:
        import pillow_heif
    except ImportError:
        raise BadImage(f"{NEEDS_HEIC_EXTRA}: {how_to_install('heic')}") from None
    opener: type[ImageFile.ImageFile] = pillow_heif.HeifImageFile
    return opener


def _describe(start: bytes) -> str:
    if not start:
        return "it is empty"
    for pattern, description in _IMPOSTORS.items():
        if re.match(pattern, start):
            return f"it is {description}"
    if not re.search(rb"[\0-\x08\x0e-\x1f]", start) and start[:12].isascii():
        return f"it starts with {start[:12]!r}"
    return (
        f"it starts with {start[:12]!r}. Raw pixels are read only from a record that has one "
        "byte for each value, with their height and width beside them"
    )
