"""Makes of any image a JPEG that TensorFlow reads, and leaves an ordinary JPEG as it is."""

import io
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from inception_input._native import BadImage, build_seek_index
from inception_input.images import decoding

# Above about 97, the fast DCT that TensorFlow decodes with loses more than the quality gains.
_DEFAULT_QUALITY = 95
_LONGEST_JPEG_SIDE = 65500
_BASELINE, _PROGRESSIVE = 0xC0, 0xC2


class Converted(NamedTuple):
    jpeg: bytes
    size: tuple[int, int]  # Width and height.
    seek_index: bytes
    original_size: tuple[int, int]
    orientation: int  # The original's EXIF tag.
    change: str  # For the summary. Empty if the bytes are the original's.


@dataclass(frozen=True)
class Conversion:
    apply_exif: bool
    max_side: int | None
    quality: int | None
    max_pixels: int

    def convert(self, data: bytes) -> Converted:
        """Raises BadImage."""
        info = decoding.jpeg_info(data)
        orientation = 1
        if not info or data.find(b"Exif\0\0", 0, info.header_bytes) >= 0:
            orientation = decoding.exif_orientation(decoding.open_image(data))
        if not info or info.components not in (1, 3) or info.frame_marker > _PROGRESSIVE:
            return self._encode(data, orientation, "converted to JPEG")
        size = (info.width, info.height)
        if (self.apply_exif and orientation != 1) or max(size) > (self.max_side or max(size)):
            return self._encode(data, orientation, "")
        if self.quality and not self.max_side:
            smaller = self._encode(data, orientation, "compressed further")
            if len(smaller.jpeg) < len(data):
                return smaller
        index, change = decoding.verify_image(data, self.max_pixels).seek_index, ""
        if not info.has_end_marker:
            data, change = data + decoding.END_MARKER, "given their missing end marker"
            index = build_seek_index(data)
        elif index is None and info.frame_marker == _BASELINE:
            change = "kept as they are, with irregular scan data that decoders tolerate"
        return Converted(data, size, index or b"", size, orientation, change)

    def _encode(self, data: bytes, orientation: int, change: str) -> Converted:
        image = Image.fromarray(decoding.decode_rgb(data, self.max_pixels))
        original_size = image.size
        if self.max_side and max(image.size) > self.max_side:
            width, height = (
                max(1, round(side * self.max_side / max(image.size))) for side in image.size
            )
            image = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
            change = "shrunk"
        if self.apply_exif and orientation != 1:
            image = image.transpose(decoding.UPRIGHT[orientation])
            change = change or "turned upright"
        if max(image.size) > _LONGEST_JPEG_SIDE:
            raise BadImage(f"a JPEG cannot be {image.width}x{image.height}; set --max_side")
        file = io.BytesIO()
        quality = self.quality or _DEFAULT_QUALITY
        image.save(file, "JPEG", quality=quality, subsampling="4:4:4" if quality >= 90 else "4:2:0")
        jpeg = file.getvalue()
        return Converted(
            jpeg, image.size, build_seek_index(jpeg) or b"", original_size, orientation, change
        )
