"""Stage 4: gives each record its row, and has the back end fill the rows chunk by chunk."""

import itertools
import threading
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


class OpenBatch:
    """A batch whose chunks are being filled, by any threads and in any order."""

    def __init__(self, rows: Rows, rank: int, position: int) -> None:
        self.rows, self.rank, self.position = rows, rank, position
        self.num_chunks: int | None = None  # Known once the last has been handed out.
        self._lock = threading.Lock()
        self._good_rows: list[list[int]] = []  # Of each finished chunk.

    def add_finished(self, chunk: "Chunk") -> list[int] | None:
        """Returns all good rows to the thread that finishes the last chunk."""
        bad = {chunk.start + fault.row for fault in chunk.outcome.faults}
        good = [row for row in range(chunk.start, chunk.start + chunk.count) if row not in bad]
        with self._lock:
            self._good_rows.append(good)
            is_last = len(self._good_rows) == self.num_chunks
        return sorted(itertools.chain(*self._good_rows)) if is_last else None


@dataclass
class Chunk:
    """Records bound for consecutive rows of one batch."""

    batch: OpenBatch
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

    steps = plan.steps
    for step in itertools.count() if steps is None else range(steps):
        rows = plan.rows_wanted(step)
        for number, start in enumerate(range(0, rows, chunk_rows), 1):
            wanted = min(chunk_rows, rows - start)
            taken = take(wanted)
            if start == 0:
                if not taken and steps is None:
                    return
                batch = OpenBatch(
                    new_batch(), plan.order.rank, plan.start + step * plan.order.batch_size
                )
            ends_batch = len(taken) < wanted or start + wanted == rows
            batch.num_chunks = number if ends_batch else None
            yield Chunk(batch, start, len(taken), ends_batch, taken)
            if ends_batch:
                break


def fill_chunk(backend: Backend, tools: Tools, budget: Budget, chunk: Chunk) -> Chunk:
    batch, records, chunk.records = chunk.batch, chunk.records, []
    held = _native.count_loaded_bytes(records)
    rows = batch.rows.part(chunk.start, chunk.start + chunk.count)
    chunk.outcome = backend.process(tools, records, rows)
    _native.unload_records(records)  # Whoever still refers to a record holds no memory by that.
    budget.release(held)
    if tools.processor.mixer and (good_rows := batch.add_finished(chunk)):
        tools.processor.finish(batch.rows, good_rows, batch.rank, batch.position)
    return chunk
