"""What the kernel's PNG decoder leaves to others: inflating to ISA-L, and metadata to Pillow."""

from isal import igzip_lib

from inception_input._native import BadImage
from inception_input.images.formats import exif_orientation, open_image

# Pillow obeys these, even if they come from a chunk of text.
_BEAR_ON_PIXELS = {"transparency", "interlace", "bbox", "default_image"}


def inflate(stream: memoryview, size: int, must_end: bool) -> bytes:
    """As PngHost::inflate in native/png/decode.h. It runs without the GIL."""
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        data = inflater.decompress(stream, size + must_end)
    except (igzip_lib.IsalError, OSError):  # type: ignore[misc]
        return b""
    has_ended = inflater.eof and not inflater.unused_data
    return data if len(data) == size and (has_ended or not must_end) else b""


def has_plain_chunks(file: bytes) -> bool:
    """Whether Pillow finds the chunks before the pixels sound, and they change no pixel."""
    try:
        image = open_image(file)
    except BadImage:
        return False
    return _BEAR_ON_PIXELS.isdisjoint(image.info) and exif_orientation(image) == 1
