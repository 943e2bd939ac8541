"""A label map as a shard holds it: a PNG that lies on the shard's JPEG."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from inception_input.images.decoding import jpeg_info


def encode_map(labels: NDArray[Any], jpeg: bytes) -> bytes:
    """It shrinks with its image, and has its EXIF orientation. Labels past 16 bits make a TIFF."""
    info, file, exif = jpeg_info(jpeg), io.BytesIO(), Image.Exif()
    assert info
    image = Image.fromarray(labels.astype(np.int32))
    labels = np.asarray(image.resize((info.width, info.height), Image.Resampling.NEAREST))
    if info.orientation != 1:
        exif[ExifTags.Base.Orientation] = info.orientation
    if labels.min() < 0 or labels.max() >= 2**16:
        Image.fromarray(labels).save(file, "TIFF", compression="tiff_adobe_deflate", exif=exif)
    else:
        narrow = labels.astype(np.uint8 if labels.max() < 2**8 else np.uint16)
        Image.fromarray(narrow).save(file, "PNG", exif=exif if len(exif) else b"")
    return file.getvalue()
