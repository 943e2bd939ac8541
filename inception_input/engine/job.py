"""The run seam: an immutable description, from which a run can start at any position."""

from dataclasses import dataclass

from inception_input.containers.shards import Shards
from inception_input.engine.backend import Backend
from inception_input.engine.batch import Allocator
from inception_input.engine.processor import Processor
from inception_input.engine.readers import no_records_error
from inception_input.errors import ConfigError, some_of
from inception_input.order.plan import Order, Plan
from inception_input.order.state import StateCodec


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
    allocate: Allocator | None = None  # By default, each run recycles its own batches' memory.

    def count_records(self) -> int:
        return sum(self.shards.counts())

    def plan(self, start: int) -> Plan:
        """It may scan the shards. Raises InputError if they cannot give this order."""
        shards, order = self.shards, self.order
        counts = shards.counts() if start or order.needs_counts else shards.stored_counts()
        if counts is not None and not any(counts):
            raise no_records_error(shards)
        if order.shuffle == "global" and (
            compressed := [f.name for n, f in enumerate(shards.files) if not shards.is_seekable(n)]
        ):
            raise ConfigError(
                f"shuffle: global needs seekable shards, but these are compressed: "
                f"{some_of(compressed, 3)}. Use shuffle: queue, or make a plain copy with "
                "make_shards --index_shards."
            )
        return Plan(order, len(shards), counts, start)

    def codec(self) -> StateCodec:
        return StateCodec(self.order, self.shards.identify(self.order.needs_counts))
