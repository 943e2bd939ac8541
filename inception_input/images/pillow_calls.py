"""Runs Pillow's decoders with our pixel limit and our errors."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from inception_input._native import BadImage, check_pixel_limit

USUAL_MAX_PIXELS = 2**28
_WORKING_BYTES = 12  # What a decoder may need for each pixel.

_max_pixels = contextvars.ContextVar[int | None]("max_pixels", default=None)


@contextlib.contextmanager
def pillow_decoding(format: str, pixels: int, max_pixels: int) -> Iterator[None]:
    """Turns Pillow's many types of error into BadImage, unless memory has run out.

    Most codecs report that as they report damage. So the file is blamed only if there is room to
    decode its `pixels`.
    """
    token = _max_pixels.set(max_pixels)
    try:
        yield
    except BadImage:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or not _has_room_for(min(pixels, max_pixels)):
            raise MemoryError(f"memory ran out while a {format} image was decoded") from None
        raise BadImage(f"the {format} image cannot be decoded: {error}") from None
    finally:
        _max_pixels.reset(token)


def _has_room_for(pixels: int) -> bool:
    try:
        np.empty(_WORKING_BYTES * pixels, np.uint8)
    except MemoryError:
        return False
    return True


def _check_size(size: tuple[int, int], *others: Any, **options: Any) -> None:
    if (limit := _max_pixels.get()) is None:
        _pillows_check(size, *others, **options)
    else:
        check_pixel_limit(size[1], size[0], limit)


# The readers of TIFF, GIF and WebP call this before they make room. Pillow's limit is one variable
# for the whole process, which we must not change under the program's other threads.
if hasattr(Image, "_decompression_bomb_check"):
    _pillows_check, Image._decompression_bomb_check = Image._decompression_bomb_check, _check_size
