"""PNGs with every filter and colour type, which Pillow's writer does not give."""

import struct
import zlib

import numpy as np

COLOR_TYPES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # With their channels.


def chunk(name, body=b""):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def filtered_rows(values, filters):
    padded = np.pad(values.astype(int), ((1, 0), (1, 0), (0, 0)))
    near = np.stack([padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]])
    left, above, corner = near
    paeth = np.choose(abs(left + above - corner - near).argmin(0), near)
    guess = np.choose(filters[:, None, None], [0 * left, left, above, (left + above) // 2, paeth])
    rows = (values - guess).reshape(len(values), -1)
    return np.column_stack([filters, rows]).astype(np.uint8).tobytes()


def random_png(rng, color_type, shape, before=b"", after=b"", compress=zlib.compress):
    """It is opaque. `before` and `after` are chunks to put around its pixels."""
    values = rng.integers(0, rng.choice([3, 256]), (*shape, COLOR_TYPES[color_type]))
    if color_type >= 4:
        values[..., -1] = 255
    filters = rng.choice(5, shape[0], p=rng.dirichlet([0.5] * 5))
    data, size = compress(filtered_rows(values, filters)), rng.choice([7, 500, 10**6])
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBB3x", shape[1], shape[0], 8, color_type)),
            chunk(b"PLTE", rng.bytes(3 * values.max() + 3)) if color_type == 3 else b"",
            before,
            *(chunk(b"IDAT", data[at : at + size]) for at in range(0, len(data), size)),
            after,
            chunk(b"IEND"),
        ]
    )
