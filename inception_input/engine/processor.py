"""Stage 4: parses, crops, decodes and distorts records, straight into their batch's rows."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from inception_input._native import Record
from inception_input.assembly import make_parser, make_recipe
from inception_input.config import Config
from inception_input.containers.example import text_feature
from inception_input.containers.parsing import Parser
from inception_input.engine.batch import Allocator
from inception_input.order.plan import Plan
from inception_input.queues import FIFOQueue, OutOfRangeError
from inception_input.transforms.recipe import Recipe

# The rows that all threads work on at once take about this much, whatever the batch size.
_BYTES_IN_WORK = 96 << 20
_FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 8, 256


class Rows(NamedTuple):
    """Some or all rows of a batch in the making."""

    images: NDArray[Any]
    labels: NDArray[np.int32]
    ids: NDArray[np.int64]

    def part(self, start: int, stop: int) -> "Rows":
        return Rows(self.images[start:stop], self.labels[start:stop], self.ids[start:stop])

    def copy_from(self, other: "Rows") -> None:
        self.images[:] = other.images
        self.labels[:] = other.labels
        self.ids[:] = other.ids


def allocate_rows(config: Config, count: int, allocate: Allocator = np.empty) -> Rows:
    images = allocate((count, config.image_size, config.image_size, 3), config.dtype)
    return Rows(images, np.empty(count, np.int32), np.empty(count, np.int64))


class Fault(NamedTuple):
    """A bad record."""

    row: int
    id: int
    epoch: int
    offset: int
    problem: str
    filename: str | None


@dataclass
class Outcome:
    faults: list[Fault] = field(default_factory=list)
    boxes_repaired: int = 0
    boxes_dropped: int = 0


@dataclass(frozen=True)
class ExampleProcessor:
    """The work on records, wherever it runs. Thread-safe."""

    parser: Parser
    recipe: Recipe
    seed: int

    def process(self, records: Sequence[Record], rows: Rows) -> Outcome:
        """Fills a row for each record. The row of a bad one is left undefined."""
        flaws, *box_counts = self.recipe.renderer.render_records(
            self.parser.native, self.seed, records, *rows
        )
        faults = []
        for row, flaw in flaws:
            record = records[row]
            problem, filename = self.parser.explain(flaw, record), text_feature(record.payload)
            faults.append(Fault(row, record.id, record.epoch, record.start, problem, filename))
        return Outcome(faults, *box_counts)


def make_processor(config: Config, training: bool, num_classes: int | None) -> ExampleProcessor:
    return ExampleProcessor(
        make_parser(config, num_classes), make_recipe(config, training), config.seed
    )


@dataclass
class Chunk:
    """Records bound for consecutive rows of one batch."""

    batch: Rows
    start: int
    count: int
    ends_batch: bool
    records: list[Record]
    outcome: Outcome = field(default_factory=Outcome)

    @property
    def rows(self) -> Rows:
        return self.batch.part(self.start, self.start + self.count)


class Workers(Protocol):
    """Whoever preprocesses: threads of this process, or a cluster."""

    concurrency: int
    chunk_rows: int
    read_their_own_records: bool

    def max_pending(self) -> int:
        """How many chunks may be under way now."""

    def process(self, chunk: Chunk) -> Chunk:
        """Fills the chunk's rows, sets its outcome and lets go of its records."""


class ThreadWorkers:
    read_their_own_records = False

    def __init__(self, plan: Plan) -> None:
        config = plan.config
        self._processor = make_processor(config, plan.training, plan.dataset.num_classes)
        self.concurrency = config.num_preprocess_threads
        # Long calls keep the GIL's share small. Short ones keep few batches open at a time.
        row_bytes = 3 * config.image_size**2 * np.dtype(config.dtype).itemsize
        wanted = _BYTES_IN_WORK // (self.concurrency * row_bytes)
        chunks = -(-plan.rows // min(max(wanted, _FEWEST_CHUNK_ROWS), _MOST_CHUNK_ROWS))
        self.chunk_rows = -(-plan.rows // chunks)

    def max_pending(self) -> int:
        return self.concurrency + max(2, self.concurrency // 2)

    def process(self, chunk: Chunk) -> Chunk:
        chunk.outcome = self._processor.process(chunk.records, chunk.rows)
        chunk.records = []
        return chunk


def assign_rows(
    plan: Plan, records: FIFOQueue[Record], chunk_rows: int, allocate: Allocator
) -> Iterator[Chunk]:
    """Gives each record its row before any thread works on it."""

    def take(count: int) -> list[Record]:
        try:
            return records.dequeue_up_to(count)
        except OutOfRangeError:
            return []

    to_skip = plan.delivered_in_first_epoch
    while to_skip and (skipped := len(take(min(to_skip, 4096)))):
        to_skip -= skipped
    steps = plan.steps
    for _ in itertools.count() if steps is None else range(steps):
        for start in range(0, plan.rows, chunk_rows):
            wanted = min(chunk_rows, plan.rows - start)
            taken = take(wanted)
            if start == 0:
                if not taken and steps is None:
                    return
                batch = allocate_rows(plan.config, plan.rows, allocate)
            ends_batch = len(taken) < wanted or start + wanted == plan.rows
            yield Chunk(batch, start, len(taken), ends_batch, taken)
            if ends_batch:
                break
