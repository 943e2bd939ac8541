"""Decodes WebP without the GIL, which Pillow holds throughout.

It calls the libwebp that Pillow has loaded, so the pixels are Pillow's.
"""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray


def decode_still_webp(data: bytes, height: int, width: int) -> NDArray[np.uint8] | None:
    """The (height, width, 3) pixels. None for an animation or a damaged file: ask Pillow then."""
    pixels = np.empty((height, width, 3), np.uint8)
    decode = _decoder()
    is_done = decode and decode(data, len(data), pixels.ctypes.data, pixels.size, 3 * width)
    return pixels if is_done else None


def webp_pixels(start: bytes) -> int:
    """The area that a file's first 30 bytes declare."""
    if start[12:16] == b"VP8 ":
        first, bits, bias = 26, 16, 0
    else:
        first, bits, bias = (21, 14, 1) if start[12:16] == b"VP8L" else (24, 24, 1)
    height, width = divmod(int.from_bytes(start[first:30], "little") % (1 << 2 * bits), 1 << bits)
    return (height + bias) * (width + bias)


@functools.cache
def _decoder() -> Any:
    """None in a build of Pillow that hides the library's functions."""
    library = ctypes.CDLL(importlib.import_module("PIL._webp").__file__)
    function = getattr(library, "WebPDecodeRGBInto", None)
    if function:
        size, address = ctypes.c_size_t, ctypes.c_void_p
        function.argtypes = [ctypes.c_char_p, size, address, size, ctypes.c_int]
        function.restype = address
    return function
