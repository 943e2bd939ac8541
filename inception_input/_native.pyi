"""The C++ extension. Whatever touches many bytes or pixels runs without the GIL."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

LIBJPEG_VERSION: str  # Empty in a build without libjpeg-turbo.
SIMD: str
MAX_STEP_BACK: int  # A reader of pieces never goes back by as many bytes.

# A local path, or a function from an offset to (start, bytes) of a piece that holds that offset.
# A piece that does not hold it means the shard's end.
_Origin: TypeAlias = bytes | Callable[[int], tuple[int, bytes]]
_Box: TypeAlias = Sequence[float]  # ymin, xmin, ymax, xmax, in [0, 1].

class MalformedExample(ValueError): ...
class BadImage(ValueError): ...

class RecordStatus(enum.Enum):
    UNREAD = 0
    GOOD = 1
    BAD_LENGTH = 2
    BAD_CHECKSUM = 3
    CUT_SHORT = 4
    TOO_LARGE = 5

class Record:
    """The bytes [start, stop) of a shard, framing included. A damaged span is a Record too."""

    def __init__(
        self,
        id: int,
        epoch: int,
        start: int,
        stop: int,
        status: RecordStatus = ...,
        payload: bytes | None = None,
    ) -> None: ...
    @property
    def id(self) -> int: ...
    @property
    def epoch(self) -> int: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def status(self) -> RecordStatus: ...
    @property
    def payload(self) -> bytes:
        """A copy. Empty unless the status is GOOD."""

def stream_records(
    origin: _Origin, start: int, count: int, first_id: int, epoch: int, max_bytes: int | None
) -> list[Record]:
    """Follows the headers from `start`. With no `max_bytes`, reads the headers only."""

def load_records(origin: _Origin, records: Sequence[Record], max_bytes: int) -> None:
    """Reads and verifies those records of one shard that are still unread."""

def load_scattered(paths: Sequence[bytes], records: Sequence[Record], max_bytes: int) -> None:
    """The same for records of many local shards, with one path for each record."""

def masked_crc32c(data: bytes, /) -> int: ...
def payload_length(header: bytes, /) -> int | None:
    """The length in a record's header, or None if the bytes start with no sound header."""

class Keys:
    def __init__(self, image: Sequence[str], label: Sequence[str], seek_index: str) -> None: ...
    @property
    def image(self) -> list[str]: ...
    @property
    def label(self) -> list[str]: ...

def parse_example(payload: bytes) -> list[tuple[bytes, int, list[Any]]]:
    """Each feature's key, kind (0 none, 1 bytes, 2 float, 3 int64) and values."""

def parse_image_example(
    payload: bytes, keys: Keys
) -> tuple[bytes | None, int | None, list[_Box], bytes, int, int]:
    """The image, label, usable boxes, seek index, and counts of boxes repaired and dropped."""

class Resize(enum.Enum):
    BILINEAR = 0
    NEAREST = 1
    BICUBIC = 2
    AREA = 3

class Distortion:
    """All that is done to one image."""

    crop: tuple[int, int, int, int]  # y, x, height, width
    resize: Resize
    flip: bool
    color_order: str  # Letters: Brightness, Saturation, Hue and at most one Contrast.
    brightness: float
    saturation: float
    hue: float
    contrast: float

class Recipe:
    def __init__(
        self,
        *,
        training: bool,
        area_range: tuple[float, float],
        aspect_ratio_range: tuple[float, float],
        min_object_covered: float,
        central_fraction: float,
        flip: bool,
        resize_methods: Sequence[Resize],
        color_orders: Sequence[str],
        half_pixel_centers: bool,
        fast_dct: bool,
        scaled_decode: bool,
        max_image_pixels: int,
    ) -> None: ...
    @property
    def max_image_pixels(self) -> int: ...
    def draw(
        self, key: tuple[int, int, int], height: int, width: int, boxes: Sequence[_Box]
    ) -> Distortion:
        """A pure function of its arguments. `key` is (seed, epoch, record id)."""

    def render_jpeg(
        self, file: bytes, seek_index: bytes, distortion: Distortion, out: NDArray[Any]
    ) -> bool:
        """Fills the square array `out`, or returns False if the file is one for Pillow."""

    def render_rgb(
        self, rgb: NDArray[np.uint8], distortion: Distortion, out: NDArray[Any]
    ) -> None: ...

class Preprocessor:
    def __init__(
        self,
        keys: Keys,
        recipe: Recipe,
        seed: int,
        lowest_label: int,
        highest_label: int,
        label_offset: int,
    ) -> None: ...
    def run(
        self,
        records: Sequence[Record],
        images: NDArray[Any],
        labels: NDArray[np.int32],
        ids: NDArray[np.int64],
    ) -> tuple[list[int], int, int]:
        """Fills a row for each record. Returns the rows that it left, and the two box counts."""

def check_pixel_limit(height: int, width: int, limit: int) -> None:
    """Raises BadImage."""

def describe_jpeg(file: bytes) -> tuple[int, int, int, int, int, bool, int] | None:
    """The fields of images.decoding.JpegInfo."""

def build_seek_index(file: bytes) -> bytes | None:
    """None unless the file has one complete, regular scan. Empty if an index would not pay."""

def decode_jpeg(
    file: bytes,
    out: NDArray[np.uint8],
    y: int = 0,
    x: int = 0,
    fast_dct: bool = True,
    shrink: int = 1,
    seek_index: bytes = b"",
) -> bool:
    """Fills `out` from the window at (y, x), or returns False if the file is one for Pillow."""
