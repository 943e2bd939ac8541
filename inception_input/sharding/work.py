"""What a source of shards gives to the writer, and what the work yields."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inception_input.discovery.labels.classes import ClassName
from inception_input.images.formats import NEEDS_HEIC_EXTRA

# A piece of work ends at either limit, so that memory depends on neither count nor size of images.
PIECE_ITEMS, PIECE_BYTES = 32, 4 << 20


UNREADABLE = "it cannot be read"  # Journals hold reasons that start with these words.


class Rejection(NamedTuple):
    """A file or record that is left out, and why."""

    file: str
    reason: str

    @property
    def is_retryable(self) -> bool:
        """Whether the cause lies outside the file, so that another try could succeed."""
        return self.reason.startswith((UNREADABLE, NEEDS_HEIC_EXTRA))


@dataclass
class ImageCounts:
    """What has become of some images."""

    written: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, other: "ImageCounts") -> None:
        self.written += other.written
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
    original_size: int | None = None  # Of the shard that this one copies.


@dataclass(frozen=True)
class ShardingJob:
    """All the shards of one run, and how to make their records."""

    shards: list[ShardPlan]
    classes: dict[int, ClassName]
    fetch: Callable[[Any], Any]  # Reads a piece's input, on this machine.
    encode: Callable[[Any], Encoded]  # Works on what was read, anywhere.
    left_out: ImageCounts = field(default_factory=ImageCounts)  # What was settled before any shard.
    review: Callable[[list[Rejection]], None] | None = None  # Warns of what the rejections cost.
    has_side_files: bool = True  # Whether a rejection may be of something that is no image.


def fingerprint(*parts: object) -> str:
    """A hash of the parts' reprs, which are therefore a stored format."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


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
