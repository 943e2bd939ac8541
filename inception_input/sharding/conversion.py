"""Makes of any image a JPEG that TensorFlow reads, and leaves an ordinary JPEG as it is."""

import dataclasses
import io
from typing import NamedTuple

from PIL import Image

from inception_input._native import BadImage, build_seek_index, to_single_scan
from inception_input.images import decoding, formats
from inception_input.images.levels import Levels
from inception_input.sharding.options import ShardOptions

# Above about 97, the fast DCT that TensorFlow decodes with loses more than the quality gains.
_DEFAULT_QUALITY = 95
_LONGEST_JPEG_SIDE = 65500
_BASELINE, _PROGRESSIVE = 0xC0, 0xC2
MADE_BASELINE, LEFT_PROGRESSIVE = "rewritten as baseline JPEGs", "left as progressive JPEGs"


class Converted(NamedTuple):
    """An image as it goes into a shard."""

    jpeg: bytes
    size: tuple[int, int]  # Width and height.
    seek_index: bytes
    original_size: tuple[int, int]
    orientation: int  # The original's EXIF tag.
    change: str  # For the summary. Empty if the bytes are the original's.


@dataclasses.dataclass(frozen=True)
class Conversion:
    """The conversion flags of make_shards. It is thread-safe, and can be sent to Ray."""

    apply_exif: bool
    max_side: int | None
    quality: int | None
    max_pixels: int
    levels: Levels = Levels()  # noqa: RUF009 - It is frozen.
    baseline_jpeg: bool = False

    @classmethod
    def of(cls, options: ShardOptions, apply_exif: bool) -> "Conversion":
        """The conversion that the flags ask for, once it is settled whether EXIF applies."""
        levels = Levels(options.pixel_range, options.background_color)
        return cls(
            apply_exif,
            options.max_side,
            options.quality,
            options.max_image_pixels,
            levels,
            options.baseline_jpeg,
        )

    def convert(self, data: bytes) -> Converted:
        """Checks one whole file, and converts it if need be. Raises BadImage."""
        info = decoding.jpeg_info(data)
        if not info:
            pixels, orientation = decoding.decode_with_orientation(
                data, self.max_pixels, self.levels
            )
            return self._encode(Image.fromarray(pixels), orientation, "converted to JPEG")
        orientation = info.orientation
        if info.components not in (1, 3) or info.frame_marker > _PROGRESSIVE:
            return self._recode(data, orientation, "converted to JPEG")
        size = (info.width, info.height)
        if (self.apply_exif and orientation != 1) or max(size) > (self.max_side or max(size)):
            return self._recode(data, orientation, "")
        if self.quality and not self.max_side:
            smaller = self._recode(data, orientation, "compressed further")
            if len(smaller.jpeg) < len(data):
                return smaller
        index, change = decoding.verify_image(data, self.max_pixels).seek_index, ""
        if not info.has_end_marker:
            data, change = data + decoding.END_MARKER, "given their missing end marker"
            index = build_seek_index(data)
        elif index is None and info.frame_marker == _BASELINE:
            change = "kept as they are, with irregular scan data that decoders tolerate"
        if index is None and self.baseline_jpeg and (single := to_single_scan(data)):
            data, index, change = single, build_seek_index(single), MADE_BASELINE
        elif info.is_progressive and not self.baseline_jpeg:
            change = change or LEFT_PROGRESSIVE
        return Converted(data, size, index or b"", size, orientation, change)

    def _recode(self, jpeg: bytes, orientation: int, change: str) -> Converted:
        image = Image.fromarray(decoding.decode_rgb(jpeg, self.max_pixels))
        return self._encode(image, orientation, change)

    def _encode(self, image: Image.Image, orientation: int, change: str) -> Converted:
        original_size = image.size
        if self.max_side and max(image.size) > self.max_side:
            width, height = (
                max(1, round(side * self.max_side / max(image.size))) for side in image.size
            )
            image = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)
            change = "shrunk"
        if self.apply_exif and orientation != 1:
            image = image.transpose(formats.UPRIGHT[orientation])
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
