"""What a source of shards gives to the writer, and what the work yields."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inception_input.containers.manifest import ClassName
from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.images.formats import NEEDS_HEIC_EXTRA

# A piece of work ends at either limit, so that memory depends on neither count nor size of images.
PIECE_ITEMS, PIECE_BYTES = 32, 4 << 20

# As read_loose_file says it, and as the journals of earlier releases do.
_UNREADABLE = re.compile("the file cannot be read|^it cannot be read")
_SETTINGS_THAT_CURE = re.compile(
    "max_record_bytes|max_image_pixels|max_side|pixel_range|background_color"
)


class Rejection(NamedTuple):
    """A file or record that is left out, and why."""

    file: str
    reason: str

    @property
    def is_retryable(self) -> bool:
        """Whether the cause lies outside the file, so that another try could succeed."""
        return bool(_UNREADABLE.search(self.reason)) or self.reason.startswith(NEEDS_HEIC_EXTRA)

    @property
    def is_sound(self) -> bool:
        """Whether a setting, an install or a permission would have saved the image."""
        is_gone = "No such file" in self.reason
        return (self.is_retryable and not is_gone) or bool(_SETTINGS_THAT_CURE.search(self.reason))


class LooseImage(NamedTuple):
    """An image of a folder, with its boxes as their file gave them."""

    name: str
    id: int
    label: int
    size: int
    modified: int
    boxes: tuple[RawBox, ...] = ()
    extras: str = ""  # A fingerprint of its other features, if it has any.


@dataclass
class ImageCounts:
    """What has become of some images."""

    written: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)
    lost: int = 0  # Sound images that were left out before any shard.

    def add(self, other: "ImageCounts") -> None:
        self.written += other.written
        self.lost += other.lost
        self.rejections += other.rejections
        self.notes.update(other.notes)


@dataclass
class Encoded:
    """The framed records that one piece of work has given."""

    frames: bytearray = field(default_factory=bytearray)
    tally: ImageCounts = field(default_factory=ImageCounts)


@dataclass(frozen=True)
class ShardPlan:
    """One shard to write. `pieces` gives its input, a few records at a time."""

    name: str
    subset: str
    fingerprint: str  # Of all that decides its bytes.
    items: int | None  # For the progress bar.
    pieces: Callable[[], Iterable[Any]]
    fetch: Callable[[Any], Any]  # Reads a piece's input, on this machine.
    encode: Callable[[Any], Encoded]  # Works on what was read, anywhere.
    original_size: int | None = None  # Of the shard that this one copies.


@dataclass(frozen=True)
class ShardingJob:
    """All the shards of one run."""

    shards: list[ShardPlan]
    classes: dict[int, ClassName]
    left_out: ImageCounts = field(default_factory=ImageCounts)  # What was settled before any shard.
    targets: tuple[str, ...] = ()  # As in the manifest.


def fingerprint(*parts: object) -> str:
    """A hash of plain values as JSON. Journals hold it, so what goes in is a stored format."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def in_pieces(items: Iterable[Any], size_of: Callable[[Any], int]) -> Iterable[list[Any]]:
    """Groups the items into pieces of work. `size_of` gives an item's bytes."""
    piece, size = [], 0
    for item in items:
        piece.append(item)
        size += size_of(item)
        if len(piece) >= PIECE_ITEMS or size >= PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece
