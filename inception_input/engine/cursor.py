"""A consumer's place in a job. It starts and stops runs as needed, and never loses a batch."""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from numpy.typing import NDArray

from inception_input.engine.batch import Batch
from inception_input.engine.handoff import Delivery, Tally
from inception_input.engine.job import Job
from inception_input.engine.run import Run
from inception_input.engine.stats import Stats, cache_advice, cache_hit_rate, diagnose
from inception_input.engine.variety import MixingMonitor
from inception_input.errors import InputError, PipelineError
from inception_input.order.state import Progress

T = TypeVar("T")
Convert = Callable[[Batch[NDArray[Any]]], T]


def unchanged(batch: Batch[NDArray[Any]]) -> Batch[NDArray[Any]]:
    return batch


class Cursor:
    """Tracks the consumer's position, and restarts runs from it.

    The tally holds that position, and moves only as a batch is returned. A run is merely
    read-ahead: whenever there is doubt about one, a new one starts from the tally. `pause` and
    `close` can be called from anywhere, at any moment.
    """

    # At exit no thread runs any more, and the modules' globals may be gone, but the class is not.
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, job: Job, progress: Progress) -> None:
        self._run: Run | None = None
        self.job, self.tally = job, Tally(progress)
        self._mixing = MixingMonitor(job.order.shuffle in ("queue", "streams"))
        self._process = os.getpid()
        self._taking = threading.RLock()
        self._end: BaseException | None = None  # What every further `take` raises.
        self._latest_loop: object = None
        self.has_been_read = False

    def take(self, convert: Convert[T], loop: object = None) -> T:
        """The next batch, converted. Raises StopIteration at the end of data."""
        if os.getpid() != self._process:
            raise PipelineError(
                "this Pipeline was made before a fork, and its threads do not exist in the child. "
                "Make it in the process that uses it; with PyTorch, use as_torch() or "
                "inception_input.pytorch.DataLoader in place of its DataLoader."
            )
        before = None
        try:
            with self._taking:
                before, self._latest_loop, self.has_been_read = self.tally, loop, True
                batch, tally = self._await_batch()
                if tally.examples - before.examples == len(batch.mask):
                    self._mixing.observe(batch.labels)
                converted = convert(batch)
                self.tally = tally
            return converted
        except BaseException:
            self.tally = before or self.tally
            self.pause()
            raise

    def take_at(
        self, progress: Progress, num_epochs: int | None, loop: object
    ) -> tuple[Batch[NDArray[Any]], Progress]:
        """Seeks and takes in one step. Returns the batch, and the place after it."""
        with self._taking:
            self.seek(progress, num_epochs)
            return self.take(unchanged, loop), self.tally.progress

    def seek(self, progress: Progress, num_epochs: int | None) -> None:
        """Goes to a place in a run of so many epochs. If it is there, the read-ahead is kept."""
        job = self.job
        is_there = (progress, num_epochs) == (self.tally.progress, job.order.num_epochs)
        if not is_there or self._end:
            order = dataclasses.replace(job.order, num_epochs=num_epochs)
            self.move(dataclasses.replace(job, order=order), progress)

    def refuse_finished_training(self) -> None:
        if self.job.order.training and isinstance(self._end, StopIteration):
            raise PipelineError(
                "this Pipeline has finished its run, so a further loop over it would be empty. "
                "Raise num_epochs or make a new one. With PyTorch, "
                "inception_input.pytorch.DataLoader gives one epoch for each loop."
            )

    def read_ahead(self) -> None:
        """Starts the threads now. If they cannot start, `take` will say why."""
        with self._taking, contextlib.suppress(InputError):
            self._running()

    def pause(self) -> None:
        """Ends the threads. The next `take` starts new ones."""
        if (run := self._run) and not self._is_finalizing():
            run.stop()

    def leave(self, loop: object) -> None:
        """Pauses, unless someone else has taken a batch since this loop did."""
        if self._latest_loop is loop:
            self.pause()

    def close(self) -> None:
        self._end = self._end or PipelineError("the pipeline is closed; make a new one")
        self.job.shards.watcher.interrupt()
        self.pause()

    def move(self, job: Job, progress: Progress) -> None:
        """Goes on with another job or from another place, even after the end of data."""
        with self._taking:
            self.pause()
            self.job, self.tally = job, self.tally._replace(progress=progress)
            if isinstance(self._end, StopIteration):
                self._end = None

    def stats(self) -> Stats:
        tally, run = self.tally, self._run
        stages, counts = run.stats() if run else (), tally[1:]
        if not tally.batches or not stages:
            return Stats(stages, *counts, None, "Bottleneck: unknown until a batch has come.")
        recipe = self.job.processor.recipe
        cure = self.job.backend.speed_advice + cache_advice(recipe)
        return Stats(stages, *counts, *diagnose(stages, cure), cache_hit_rate(recipe))

    def __del__(self) -> None:
        self.pause()  # The threads do not refer to the cursor, so dropping it gets here.

    def _await_batch(self) -> tuple[Batch[NDArray[Any]], Tally]:
        while self._end is None:
            try:
                delivery = self._await_delivery()
            except InputError as error:
                self._end = self._end or error
                break
            if delivery is None:
                continue
            if isinstance(delivery.content, Batch):
                return delivery.content, delivery.tally
            self._end = delivery.content
        raise StopIteration if isinstance(self._end, StopIteration) else self._end

    def _await_delivery(self) -> Delivery | None:
        run = self._running()
        return run.wait() if run else None

    def _running(self) -> Run | None:
        run = self._run
        if run is None or not run.follows(self.tally):
            self.pause()
            self._run = run = Run(self.job, self.tally)
            if self._end is not None:  # It was closed while the run was being prepared.
                return None
            run.start()
        return run


class Loop(Generic[T]):
    """An iterator over a cursor. Closing or dropping it pauses the cursor.

    If it finds an evaluation at its end, it starts that over.
    """

    def __init__(self, cursor: Cursor, convert: Convert[T]) -> None:
        self._cursor: Cursor | None = cursor
        self._convert, self._token = convert, object()
        cursor.refuse_finished_training()
        self._may_start_over = not cursor.job.order.training and cursor.has_been_read

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if (cursor := self._cursor) is None:
            raise StopIteration
        may_start_over, self._may_start_over = self._may_start_over, False
        try:
            return cursor.take(self._convert, self._token)
        except StopIteration:
            if not may_start_over:
                raise
        cursor.move(cursor.job, Progress())
        return cursor.take(self._convert, self._token)

    def close(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            cursor.leave(self._token)

    def __del__(self) -> None:
        self.close()
