"""NumPy's .npy files of plain numbers, read in place. Nothing in a header is evaluated."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAGIC = b"\x93NUMPY"
_HEADER = re.compile(
    rb"\{'descr': ?'([<>|][biuf][1248])', ?'fortran_order': ?(True|False), ?'shape': ?\((.*?)\)"
)


def read_npy(data: bytes) -> NDArray[Any]:
    """Raises ValueError unless it is a whole array of numbers."""
    start = 10 if data[6:7] == b"\x01" else 12
    stop = start + int.from_bytes(data[8:start], "little")
    if not (header := _HEADER.match(data[start : min(stop, 1024)])):
        raise ValueError("it is no NumPy array of plain numbers")
    shape = [int(side) for side in re.findall(rb"\d+", header[3])]
    try:
        values = np.frombuffer(data, header[1].decode(), offset=stop)
        return values.reshape(shape, order="F" if header[2] == b"True" else "C")
    except (ValueError, TypeError):
        raise ValueError("the NumPy array is cut short or damaged") from None
