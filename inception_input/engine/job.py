"""The run seam: an immutable description, from which a run can start at any position."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.containers.shards import Shards
from inception_input.engine.backend import Backend
from inception_input.engine.batch import Allocator, RecyclingAllocator
from inception_input.engine.processor import Processor
from inception_input.engine.readers import no_records_error
from inception_input.errors import ConfigError, DataError
from inception_input.order.course import LARGE_STRETCH, Course, Phase
from inception_input.order.plan import Order, Plan
from inception_input.order.state import Progress, StateCodec, decode_state


@dataclass(frozen=True)
class Job:
    shards: Shards
    order: Order
    processor: Processor
    backend: Backend
    # The settings of the same names.
    num_readers: int
    prefetch_batches: int
    max_buffer_bytes: int
    max_bad_records: int
    labels: Callable[[], NDArray[np.int64]]  # Gives every record's. It may have to read them all.
    allocate: Allocator | None = None  # By default, each run recycles its own batches' memory.

    def allocator(self) -> Allocator:
        """Runs that share it as `allocate` do not each begin with fresh pages."""
        return self.allocate or RecyclingAllocator(4 * len(self.processor.recipe.views))

    def count_records(self) -> int:
        """In an epoch. The first call may scan the shards."""
        return self._num_records

    @functools.cached_property
    def _num_records(self) -> int:
        return self.order.epoch_size or sum(self.shards.counts())

    def plan(self, progress: Progress) -> Plan:
        """It may scan the shards. Raises InputError if they cannot give this order."""
        shards, order, start = self.shards, self.order, progress.position
        counts = shards.counts() if start or order.needs_counts else shards.stored_counts()
        if counts is not None and not any(counts):
            raise no_records_error(shards)
        if order.picks_records and (reason := shards.why_not_seekable()):
            setting = (
                "class_balance" if order.class_balance else "repeats" if order.repeats > 1 else ""
            )
            cure = f"Turn {setting} off" if setting else "Use shuffle: queue"
            if order.listed is not None:
                setting, cure = "a sampler", "Use shuffle=True in its place"
            raise ConfigError(
                f"{setting or 'shuffle: global'} needs seekable shards, but {reason}. "
                f"{cure}, or make a "
                "plain copy with make_shards --index_shards."
            )
        labels = self.labels() if order.class_balance else None
        if course := progress.course or self.course():
            order.count_streams(course.num_streams)
        return Plan(order, len(shards), counts, start, labels, course and course.at(start))

    def course(self) -> Course | None:
        """That of a run of streams from its start."""
        if not (sources := self.order.sources):
            return None
        period = self.count_records() * self.order.restarts_ranks_each_epoch
        streams, counts = self.order.count_streams(), self.shards.counts()
        sizes = {s.name: sum(counts[s.shards.start : s.shards.stop]) for s in sources if s.weight}
        if empty := [name for name, size in sizes.items() if name and not size]:
            raise DataError(f"the source {empty[0]} has no records. Leave it out of the mixture.")
        is_large = int(min(sizes.values()) >= LARGE_STRETCH * streams)
        return Course(
            streams,
            tuple(zip((s.name for s in sources), self.shards.summaries, strict=True)),
            (Phase(0, 0, period, is_large, tuple(source.weight for source in sources)),),
        )

    def codec(self) -> StateCodec:
        if course := self.course():
            return StateCodec(self.order, (), course)
        return StateCodec(self.order, self.shards.identify(self.order.needs_counts))

    def decode(self, state: Mapping[str, Any]) -> Progress:
        """Raises ConfigError, naming the difference, unless the state fits this job."""
        names = [file.name for file in self.shards.files]
        return decode_state(state, self.order, names, self.shards.explain_change, self.course())
