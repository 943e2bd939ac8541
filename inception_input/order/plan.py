"""The order seam: the settings that decide order, and the arithmetic of ranks and epochs.

A run is one long sequence of records, epoch after epoch, and a position in it counts the records
that all ranks together have delivered. The order is a function of a plan alone, so one number says
where to resume. Nothing in this package reads a file, or knows what a record holds.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError
from inception_input.order.course import Course
from inception_input.order.listed import Listed
from inception_input.order.mixture import Deal

# So many streams are the default, and share interleave_width. It is part of the order.
USUAL_STREAMS = 16


class WeightedSource(NamedTuple):
    """One source of a mixture. Data that is no mixture is one source with no name."""

    name: str
    weight: float
    shards: range
    is_scattered: bool  # Whether its records lie in no useful order, and are picked one by one.


@dataclass(frozen=True)
class Order:
    """The settings of the same names, as they apply: evaluation has one epoch and no shuffle."""

    training: bool
    shuffle: str
    batch_size: int
    seed: int
    rank: int
    world_size: int
    min_after_dequeue: int
    interleave_width: int
    num_epochs: int | None
    drop_remainder: bool
    class_balance: float = 0.0
    repeats: int = 1
    # These two have already chosen the records. They are here since a state must agree on them.
    data_fraction: float = 1.0
    validation_fraction: float = 0.0
    defaults_version: int = 2  # It decides which records are held out.
    # Whether each epoch is dealt out to the ranks in turn, starting anew from rank 0. A run of
    # one epoch then gives them shares that differ by at most one record, whatever the shuffle.
    restarts_ranks_each_epoch: bool = False
    filtered: str = ""  # What filters and keep_keys have left. A state must agree on it too.
    num_streams: int | None = None
    epoch_size: int | None = None
    sources: tuple[WeightedSource, ...] = ()  # With shuffle: streams.
    listed: Listed | None = None  # If set, a run has one rank, and gives just these batches.

    @property
    def is_resampled(self) -> bool:
        return self.class_balance > 0 or self.repeats > 1

    @property
    def picks_records(self) -> bool:
        """Whether records are read one by one from anywhere, and not in their shards' order."""
        return self.shuffle == "global" or self.is_resampled or self.listed is not None

    @property
    def rows(self) -> int:
        """In this rank's batch."""
        return self.batch_size // self.world_size

    @property
    def needs_counts(self) -> bool:
        """Whether even a run from the start must know how many records each shard has."""
        return self.world_size > 1 or self.picks_records or self.shuffle == "streams"

    @property
    def sources_have_own_epochs(self) -> bool:
        return bool(self.epoch_size) or any(source.name for source in self.sources)

    def count_streams(self, saved: int | None = None) -> int:
        """The setting num_streams, or its default. Raises ConfigError if the ranks cannot share."""
        size, ranks = self.batch_size, self.world_size
        most = max(USUAL_STREAMS, 4 * ranks)
        default = max(n for n in range(ranks, most + 1, ranks) if size % n == 0)
        count = self.num_streams or saved or default
        if saved and count != saved:
            raise ConfigError(
                f"cannot resume: num_streams is {count}, but was {saved} when the state was saved, "
                "and it decides the order. Leave it out, or start without the state."
            )
        if size % count or count % ranks:
            raise ConfigError(
                f"num_streams is {count}{' in the state' * bool(saved)}, but must divide the batch "
                f"of all ranks ({size}), and be a multiple of world_size ({ranks}). Change "
                f"{'world_size or batch_size' if saved else f'it to {default}, or leave it out'}."
            )
        return count

    def count_batches(self, records: int) -> int:
        return records // self.batch_size if self.drop_remainder else -(-records // self.batch_size)

    def share(self, rank: int, start: int, stop: int) -> int:
        """How many of these positions fall to a rank, when they are dealt out in turn.

        `start` is that of an epoch. Dealing usually goes on across epochs, so that no rank is
        ever more than one record ahead.
        """
        if self.shuffle == "streams":  # Only the loader asks, for one epoch.
            return Deal(self.world_size, self.world_size, stop - start).share(rank, stop - start)
        first = rank if self.restarts_ranks_each_epoch else (rank - start) % self.world_size
        return len(range(start + first, stop, self.world_size))


@dataclass(frozen=True)
class Plan:
    order: Order
    num_shards: int
    counts: Sequence[int] | None  # None only for a run from the start that needs no counts.
    start: int
    labels: NDArray[np.int64] | None = None  # Of every record, if classes are balanced.
    course: Course | None = None  # With shuffle: streams.

    @functools.cached_property
    def epoch_size(self) -> int:
        listed = self.order.listed
        return (
            self.order.epoch_size or sum(self.counts or ())
            if listed is None
            else len(listed) * self.order.batch_size
        )

    @property
    def first_step(self) -> int:
        """The number of the run's first batch within its epoch."""
        return self.start % self.epoch_size // self.order.batch_size

    def rows_wanted(self, step: int) -> int:
        """The records in the batch so many steps after the start, unless the data ends first."""
        listed = self.order.listed
        return self.order.rows if listed is None else listed.size_of(self.first_step + step)

    @property
    def first_epoch(self) -> int:
        return self.start // self.epoch_size if self.start else 0

    @property
    def shuffle_window(self) -> int:
        """How many records the shuffle queue holds back."""
        return self.order.min_after_dequeue if self.order.shuffle == "queue" else 0

    @property
    def queue_seed(self) -> int:
        return self.order.seed + (self.order.rank << 32)

    @property
    def end(self) -> int | None:
        """The position at which the run ends, if it does and that is known."""
        if self.order.num_epochs is None or self.counts is None:
            return None
        return self.order.num_epochs * self.epoch_size

    @property
    def steps(self) -> int | None:
        """How many batches every rank has to come, if that is known."""
        return None if self.end is None else self.order.count_batches(max(0, self.end - self.start))

    @property
    def draws_made(self) -> int:
        """How many records had left this rank's shuffle queue in the first epoch, at the start."""
        return self.order.share(self.order.rank, self.first_epoch * self.epoch_size, self.start)

    def epoch_at(self, position: int, row: int) -> int:
        """The epoch of a row of this rank's, in the batch that starts at the position."""
        order = self.order
        row = 0 if order.restarts_ranks_each_epoch else order.rank * order.rows + row
        return min(position + row, (self.end or 2**62) - 1) // (self.epoch_size or 2**62)

    def advance(self, position: int, rows_filled: int) -> int:
        """The position after a batch. Where counts are unknown, there is only one rank."""
        position += rows_filled if self.counts is None else self.order.batch_size
        return min(position, self.end or position)
