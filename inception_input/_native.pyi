"""The C++ extension. Whatever touches many bytes or pixels runs without the GIL."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

LIBJPEG_VERSION: str  # Empty in a build without libjpeg-turbo.
SIMD: str
OVER_BUDGET: int  # A cache refuses with this, or with an errno.
MAX_STEP_BACK: int  # A reader of pieces never goes back by as many bytes.

# A local file, or a function from an offset to (start, bytes) of a piece that holds that offset.
# A piece that does not hold it means the shard's end.
_Origin: TypeAlias = LocalFile | Callable[[int], tuple[int, bytes]]
_Key: TypeAlias = tuple[int, int, int]  # The seed, the epoch and the example's id.
_Operations: TypeAlias = list[tuple[str, tuple[float, ...]]]
_Box: TypeAlias = Sequence[float]  # ymin, xmin, ymax, xmax, in [0, 1].

class MalformedExample(ValueError): ...
class BadImage(ValueError): ...
class Misfit(ValueError): ...
class FileChanged(OSError): ...

class BlobFolder:
    """native/cache/blob_folder.h documents it. A file is a descriptor, or minus a refusal."""

    def __init__(self, folder: bytes, budget: int) -> None: ...
    def path_of(self, name: str, /) -> bytes: ...
    def reserve(self, name: str, size: int, /) -> int: ...
    def finish(self, name: str, file: int, keep: bool, /) -> bool: ...
    def discard(self, name: str, /) -> None: ...

class DecodedCache:
    """native/cache/decoded_cache.h documents it."""

    hits: int
    misses: int
    refusal: int

    def __init__(self, budget: int, folder: bytes, decoder: bytes) -> None: ...

class Hold:
    """While it exists, its file stays open between reads, if descriptors are plentiful."""

class LocalFile:
    """Reading raises FileChanged once its size, or the bytes at its ends, have changed."""

    def __init__(self, path: bytes, size: int) -> None: ...
    def hold(self) -> Hold: ...
    def read(self, offset: int, size: int) -> bytes: ...

class RecordStatus(enum.Enum):
    UNREAD = 0
    GOOD = 1
    BAD_LENGTH = 2
    BAD_CHECKSUM = 3
    CUT_SHORT = 4
    TOO_LARGE = 5
    UNUSABLE = 6

class Framing(enum.Enum):
    TFRECORD = 0
    TAR = 1

class Record:
    """The bytes [start, stop) of a shard, framing included. A damaged span is a Record too."""

    id: int
    copy: int  # Tells apart the copies of an example within an epoch.

    def __init__(self, id: int, epoch: int, start: int, stop: int) -> None: ...
    def fill(self, features: Sequence[tuple[str, bytes]], more: bytes) -> None:
        """Makes it good, with an Example of these features and those of the Example `more`."""

    def mark_unusable(self, problem: bytes, filename: bytes, /) -> None: ...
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
        """A copy. Empty unless the status is GOOD, or UNUSABLE, when it tells the problem."""

def stream_records(
    origin: _Origin,
    start: int,
    count: int,
    first_id: int,
    epoch: int,
    max_bytes: int,
    allowance: int,
    framing: Framing,
) -> list[Record]:
    """Follows the headers from `start`. Records beyond `allowance` bytes stay unread."""

def scan_records(origin: _Origin, start: int, count: int, framing: Framing) -> bytes:
    """Follows the headers alone, and returns where each record ends, as 64-bit numbers."""

def load_records(
    origins: Sequence[_Origin],
    records: Sequence[Record],
    max_bytes: int,
    allowance: int,
    framing: Framing,
) -> None:
    """Reads and verifies the unread records, each from its origin, within `allowance` bytes."""

def count_loaded_bytes(records: Sequence[Record]) -> int: ...
def unload_records(records: Sequence[Record]) -> int:
    """Frees the payloads, and returns how many bytes they had."""

def unread_records(records: list[Record]) -> list[Record]: ...
def masked_crc32c(data: bytes, /) -> int: ...
def payload_length(header: bytes, /) -> int | None:
    """The length in a record's header, or None if the bytes start with no sound header."""

def parse_example(payload: bytes) -> list[tuple[bytes, int, list[Any]]]:
    """Each feature's key, kind (0 none, 1 bytes, 2 float, 3 int64) and values."""

def feature_names(record: Record) -> list[bytes]: ...

class FlawKind(enum.Enum):
    DAMAGED = 0
    MALFORMED = 1
    NO_IMAGE = 2
    NO_LABEL = 3
    LABEL_OUT_OF_RANGE = 4
    BAD_IMAGE = 5
    MISFIT = 6

class Flaw:
    """Why a record is bad."""

    @property
    def kind(self) -> FlawKind: ...
    @property
    def detail(self) -> str:
        """The label, or the reason that the parser, a decoder or a step gave."""

class ExampleParser:
    def __init__(
        self,
        image_keys: Sequence[str],
        label_keys: Sequence[str],
        seek_index_key: str,
        lowest_label: int,
        highest_label: int,
        label_offset: int,
        classes: Sequence[tuple[str, int]],
        label_length: int,
        allows_unlabelled: bool,
    ) -> None: ...
    def parse(self, record: Record) -> tuple[bytes, int, list[_Box], bytes, int, int] | Flaw:
        """The fields of containers.parsing.ImageExample."""

class Step:
    """The kernel's form of transforms.recipe.Node."""

def make_step(
    name: str, values: Sequence[float], children: Sequence[Step], stream: int, skipped_words: int
) -> Step:
    """Raises ValueError for an unknown name, or the wrong number of values."""

def draw(
    steps: Sequence[Step], key: _Key, height: int, width: int, boxes: Sequence[_Box]
) -> tuple[_Operations, tuple[int, int]]:
    """The operations up to the first call, and the size after them. Raises Misfit."""

class View:
    def __init__(
        self,
        steps: Sequence[Step],
        multiplier: float,
        divisor: float,
        mean: Sequence[float],
        deviation: Sequence[float],
        sizer: str,
    ) -> None: ...

class Renderer:
    decoding_share: float  # Of its time so far.

    def __init__(
        self,
        views: Sequence[View],
        *,
        fast_dct: bool,
        scaled_decode: bool,
        pillow_cmyk: bool,
        apply_exif: bool,
        max_image_pixels: int,
        channels_first: bool,
        cache: DecodedCache | None,
        decode: Callable[[bytes, int], NDArray[np.uint8]],
        inflate: Callable[[memoryview, int, bool], bytes],
        has_plain_chunks: Callable[[bytes], bool],
        call: Callable[[int, bytearray, int, int, int, bytes], NDArray[Any]],
    ) -> None:
        """`decode(file, max_pixels)` is called for what the kernel does not decode.

        native/png/decode.h documents `inflate` and `has_plain_chunks`.
        `call(number, image, height, width, seed)` runs a function, and returns an array of one row.
        """

    def render(
        self,
        key: _Key,
        file: bytes,
        views: Sequence[NDArray[Any]],
        boxes: Sequence[_Box],
        seek_index: bytes,
    ) -> list[tuple[_Operations, tuple[int, int, int, int], tuple[int, int, int, int]]]:
        """Fills the first row of each array, if any are given. Raises BadImage and Misfit.

        For each view it returns the operations, the window of the image that was used, and the
        result's height, width, channels and type.
        """

    def render_records(
        self,
        parser: ExampleParser,
        seed: int,
        records: Sequence[Record],
        views: Sequence[NDArray[Any]],
        labels: NDArray[np.int32],
        ids: NDArray[np.int64],
        keeps_drawn: bool = False,
    ) -> tuple[list[tuple[int, Flaw]], list[Drawn], int, int]:
        """Fills a row for each record.

        It returns the bad rows, each row's operations if asked, and the boxes repaired and dropped.
        """

def read_png_labels(file: bytes, inflate: Callable[..., bytes], out: NDArray[np.uint8]) -> bool:
    """Fills `out` if the file is an ordinary PNG of its size, with one channel of up to 8 bits."""

class Drawn:
    """What was done to one image."""

    def replay(self, values: NDArray[Any], fill: int, out: NDArray[Any]) -> None:
        """Does the same to a label map of uint8, uint16 or int32. `out` is int32 or int64."""

def mix_rows(images: NDArray[Any], pairs: Sequence[tuple[int, int]], share: float) -> None:
    """Each row of a pair keeps `share` of itself, and takes the rest from the other."""

def swap_boxes(
    images: NDArray[Any],
    channels_first: bool,
    pairs: Sequence[tuple[int, int]],
    edges: tuple[int, int, int, int],
) -> None:
    """The rows of each pair swap the box with this top, left, bottom and right."""

class PixelSource:
    """A JPEG, or a writable buffer of four-byte pixels, on which recorded operations run.

    An operation is its name and its arguments, as native/augment/operation.h lists them. That of
    "look_up" is its table. Running them raises BadImage and Misfit.
    """

    def __init__(self, height: int, width: int) -> None: ...
    def __buffer__(self, flags: int) -> memoryview: ...
    @staticmethod
    def of_plain_jpeg(file: bytes) -> PixelSource | None:
        """None unless every decoder is sure to take the file."""

    @staticmethod
    def held_bytes() -> int:
        """Of all living sources."""

    @property
    def is_jpeg(self) -> bool: ...
    @property
    def length(self) -> int:
        """In bytes. A JPEG's ends with its end marker."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""

    def render(self, operations: tuple[tuple[Any, ...], ...], spare: int) -> PixelSource:
        """The result, with `spare` as each pixel's fourth byte."""

    def render_bytes(
        self, operations: tuple[tuple[Any, ...], ...], height: int, width: int, channels: int
    ) -> bytes: ...
    def render_floats(
        self,
        operations: tuple[tuple[Any, ...], ...],
        image: object,
        channels_first: bool,
        scaling: Sequence[float],
    ) -> Literal[True]:
        """`image` is a DLPack capsule. `scaling` is a multiplier, a divisor, 3 means and 3 stds."""

    def count_levels(self, operations: tuple[tuple[Any, ...], ...], channels: int) -> list[int]:
        """The result's histogram."""

def check_pixel_limit(height: int, width: int, limit: int) -> None:
    """Raises BadImage."""

def describe_jpeg(file: bytes) -> tuple[int, int, int, int, int, bool, int] | None:
    """The fields of images.decoding.JpegInfo."""

def can_feed_libjpeg() -> bool:
    """Whether the trial of libjpeg-turbo's undocumented order of calls gave the right pixels."""

def to_single_scan(file: bytes) -> bytes | None:
    """The same coefficients and metadata in one scan. None for an irregular or incomplete file."""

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
