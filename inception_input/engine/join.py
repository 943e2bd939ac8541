"""Stage 5, batch_join: puts the chunks together by position, and hands the batches on."""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np

from inception_input.engine.batch import Rows, allocate_rows, make_batch
from inception_input.engine.chunks import Chunk
from inception_input.engine.handoff import Delivery, Handoff, Tally
from inception_input.engine.job import Job
from inception_input.engine.processor import Fault, Outcome
from inception_input.errors import ConfigError, DataError, some_of
from inception_input.order.plan import Plan
from inception_input.order.state import StateCodec


class BatchJoin:
    """The preprocessing stage fills it as it would a queue: in order, by one thread at a time.

    So bad records are judged in order, and every run fails at the same one. `on_end` is called
    when the stage has no more chunks.
    """

    def __init__(
        self,
        job: Job,
        plan: Plan,
        codec: StateCodec,
        tally: Tally,
        handoff: Handoff,
        on_end: Callable[[], None],
    ) -> None:
        self._job, self._plan, self._codec = job, plan, codec
        self._handoff, self._on_end = handoff, on_end
        self.tally = tally
        self.warnings: list[str] = []  # About the batch in the making.
        self._outcome = Outcome()
        self._spare_row: Rows | None = None

    def enqueue_many(self, items: Iterable[Chunk]) -> None:
        for chunk in items:
            if chunk.start == 0:  # Waiting any later would let one more batch take memory.
                self._handoff.reserve()
            self._outcome = self._outcome.followed_by(chunk.outcome, chunk.start)
            filled, order = chunk.start + chunk.count, self._plan.order
            if chunk.ends_batch and (filled == order.rows or not order.drop_remainder):
                self._handoff.put(self._finish(chunk.batch.rows, filled))

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        (self._handoff.cancel if cancel_pending_enqueues else self._on_end)()

    def _finish(self, rows: Rows, filled: int) -> Delivery:
        outcome, self._outcome = self._outcome, Outcome()
        mask = np.arange(self._plan.order.rows) < filled
        for fault in outcome.faults:
            self._skip(fault)
            mask[fault.row] = False
        if surpluses := self._job.shards.surpluses():
            for row, id in enumerate(rows["ids"][:filled].tolist()):
                if id in surpluses and mask[row]:  # The record itself is good, and stays.
                    epoch = self._plan.epoch_at(self.tally.progress.position, row)
                    self._skip(Fault(row, id + 1, epoch, 0, surpluses[id], None, False))
        examples = filled - len(outcome.faults)
        if examples < len(mask):
            self._fill_gaps(rows, mask.tolist())
        tally = self.tally
        progress = tally.progress._replace(
            position=self._plan.advance(tally.progress.position, filled),
            course=tally.progress.course and self._plan.course,
        )
        self.tally = Tally(
            progress,
            tally.batches + 1,
            tally.examples + examples,
            tally.bad_records,
            tally.boxes_repaired + outcome.boxes_repaired,
            tally.boxes_dropped + outcome.boxes_dropped,
        )
        make_state = functools.partial(self._codec.encode, progress)
        batch = make_batch(rows, mask, make_state)
        warnings, self.warnings = self.warnings, []
        return Delivery(batch, self.tally, warnings)

    def _skip(self, fault: Fault) -> None:
        if fault.is_misfit:  # Skipping it would quietly leave sound images out.
            where = self._job.shards.error_at(fault.id, fault.offset, fault.problem, fault.filename)
            raise ConfigError(f"{where}.")
        progress, limit = self.tally.progress, self._job.max_bad_records
        # The sources of a mixture have epochs of their own.
        epoch = (
            self._plan.epoch_at(progress.position, fault.row) if self._plan.course else fault.epoch
        )
        count = 1 + (progress.bad_records if progress.bad_epoch == epoch else 0)
        problem = fault.problem
        if count > limit:
            problem += ". To skip such records, raise max_bad_records"
            problem += f" (this epoch has had {count}, and it is {limit})" if limit else ""
            problem += "; to list them all, run check_shards."
        error = self._job.shards.error_at(fault.id, fault.offset, problem, fault.filename)
        if count > limit:
            raise error
        self.warnings.append(f"skipped {error} ({count} of at most {limit} in this epoch)")
        progress = progress._replace(bad_epoch=epoch, bad_records=count)
        self.tally = self.tally._replace(progress=progress, bad_records=self.tally.bad_records + 1)

    def _fill_gaps(self, rows: Rows, good: list[bool]) -> None:
        """Repeats the good rows in turn, so that ignoring the mask favours no one example."""
        sources = [rows.part(row, row + 1) for row, usable in enumerate(good) if usable]
        if not sources:
            self._spare_row = self._spare_row or self._first_good_record()
            sources = [self._spare_row]
        gaps = [row for row, usable in enumerate(good) if not usable]
        for gap, source in zip(gaps, itertools.cycle(sources)):
            rows.part(gap, gap + 1).copy_from(source)

    def _first_good_record(self) -> Rows:
        shards, processor = self._job.shards, self._job.processor
        row = allocate_rows(processor.columns, 1)
        for number in range(len(shards)):
            for record in shards.records(number):
                if not processor.process([record], row).faults:
                    processor.finish(row, [0], 0, 0)
                    return row
        raise DataError(
            f"no record in {some_of((file.path for file in shards.files), 3)} is good. The "
            "warnings above say why; so does check_shards."
        )
