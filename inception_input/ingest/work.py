"""What a source of shards gives to the writer, and what the work yields."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inception_input.labelling.classes import ClassName

# A piece of work ends at either limit, so that memory depends on neither count nor size of images.
PIECE_ITEMS, PIECE_BYTES = 32, 4 << 20


class Rejection(NamedTuple):
    file: str
    reason: str


@dataclass
class Tally:
    written: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    notes: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.written += other.written
        self.rejections += other.rejections
        self.notes.update(other.notes)


@dataclass
class Encoded:
    frames: bytearray = field(default_factory=bytearray)
    tally: Tally = field(default_factory=Tally)


@dataclass(frozen=True)
class ShardPlan:
    name: str
    subset: str
    fingerprint: str  # Of all that decides its bytes.
    items: int | None  # For the progress bar.
    pieces: Callable[[], Iterable[Any]]
    original_size: int | None = None  # Of the shard that this one copies.


@dataclass(frozen=True)
class Job:
    shards: list[ShardPlan]
    classes: dict[int, ClassName]
    fetch: Callable[[Any], Any]  # Reads a piece's input, on this machine.
    encode: Callable[[Any], Encoded]  # Works on what was read, anywhere.
    left_out: Tally = field(default_factory=Tally)  # What was settled before any shard.


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def in_pieces(items: Iterable[Any], size_of: Callable[[Any], int]) -> Iterable[list[Any]]:
    piece, size = [], 0
    for item in items:
        piece.append(item)
        size += size_of(item)
        if len(piece) >= PIECE_ITEMS or size >= PIECE_BYTES:
            yield piece
            piece, size = [], 0
    if piece:
        yield piece
