"""Stage 4: gives each record its row, and has the back end fill the rows chunk by chunk."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from inception_input import _native
from inception_input._native import Record
from inception_input.engine.backend import Backend, Tools
from inception_input.engine.batch import Rows
from inception_input.engine.memory import Budget
from inception_input.engine.processor import Outcome
from inception_input.order.plan import Plan
from inception_input.queues import FIFOQueue, OutOfRangeError


@dataclass
class Chunk:
    """Records bound for consecutive rows of one batch."""

    batch: Rows
    start: int
    count: int
    ends_batch: bool
    records: list[Record]
    outcome: Outcome = field(default_factory=Outcome)


def assign_rows(
    plan: Plan, records: FIFOQueue[Record], chunk_rows: int, new_batch: Callable[[], Rows]
) -> Iterator[Chunk]:
    """Gives each record its row before any thread works on it."""

    def take(count: int) -> list[Record]:
        try:
            return records.dequeue_up_to(count)
        except OutOfRangeError:
            return []

    steps, rows = plan.steps, plan.order.rows
    for _ in itertools.count() if steps is None else range(steps):
        for start in range(0, rows, chunk_rows):
            wanted = min(chunk_rows, rows - start)
            taken = take(wanted)
            if start == 0:
                if not taken and steps is None:
                    return
                batch = new_batch()
            ends_batch = len(taken) < wanted or start + wanted == rows
            yield Chunk(batch, start, len(taken), ends_batch, taken)
            if ends_batch:
                break


def fill_chunk(backend: Backend, tools: Tools, budget: Budget, chunk: Chunk) -> Chunk:
    records, chunk.records = chunk.records, []
    held = _native.count_loaded_bytes(records)
    rows = chunk.batch.part(chunk.start, chunk.start + chunk.count)
    chunk.outcome = backend.process(tools, records, rows)
    _native.unload_records(records)  # Whoever still refers to a record holds no memory by that.
    budget.release(held)
    return chunk
