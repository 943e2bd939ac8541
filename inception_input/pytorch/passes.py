"""One rank's batches for one epoch, in our own order or in a sampler's."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from inception_input.assembly.jobs import require_batch_memory
from inception_input.engine.batch import Batch
from inception_input.engine.cursor import Cursor, unchanged
from inception_input.engine.job import Job
from inception_input.order.course import Course
from inception_input.order.state import Progress
from inception_input.pytorch.samplers import Stretch

_GOLDEN = 0x9E3779B1  # Its multiples spread seeds evenly over 32 bits.


class Place(NamedTuple):
    epoch: int
    step: int = 0  # The batches of that epoch that have been delivered.
    bad_records: int = 0
    drawn: dict[str, Any] | None = None  # What a sampler has given.
    left: int = 0  # If other ranks have taken the steps so far, the examples for the last one.


class Taken(NamedTuple):
    batch: Batch[NDArray[Any]]
    rows: list[int]  # Those to deliver. There are none if all were bad.
    place: Place  # After this batch.


@dataclasses.dataclass(frozen=True)
class Share:
    """A rank's part of an epoch in our own order. All ranks take equally many steps."""

    job: Job
    is_even: bool = False  # Whether to leave out the few examples that some ranks have in excess.
    course: Course | None = None  # Of streams, once it no longer follows from the settings.

    @property
    def steps(self) -> int:
        return self.job.order.count_batches(self._total)

    @property
    def examples(self) -> int:
        return self.job.order.share(self.job.order.rank, 0, self._total)

    def progress(self, place: Place) -> Progress:
        size = self.job.count_records()
        done = size - place.left if place.left else place.step * self.job.order.batch_size
        position = place.epoch * size + min(size, done)
        return Progress(position, place.epoch, place.bad_records, self.course)

    def open(self, place: Place) -> Cursor:
        """A cursor for `batches`. It has no threads yet."""
        order = dataclasses.replace(self.job.order, num_epochs=place.epoch + 1)
        goes_back = self._splits_a_batch(place) and place.step == self.steps - 1
        progress = self.progress(place._replace(step=place.step - goes_back))
        return Cursor(dataclasses.replace(self.job, order=order), progress)

    def batches(self, cursor: Cursor, start: Place) -> Iterator[Taken]:
        steps, examples, place = self.steps, self.examples, start._replace(left=0)
        split_step = steps - 2 if self._splits_a_batch(start) else steps
        batch = None
        try:
            for step in range(start.step, steps):
                if batch is None or step <= split_step:
                    batch = cursor.take(unchanged)
                    most = examples - min(step, split_step) * self.job.order.rows
                    rows = _good_rows(batch, start.left or most)
                place = place._replace(step=step + 1)
                if step == split_step:  # A resumed run reads it again, and counts its bad records.
                    yield Taken(batch, rows[:-1] or rows, place)
                else:
                    place = place._replace(bad_records=cursor.tally.progress.bad_records)
                    yield Taken(batch, rows if step < split_step else rows[-1:], place)
        finally:
            cursor.pause()

    @property
    def _total(self) -> int:
        """The examples that all ranks together deliver, with any that drop_last leaves out."""
        count = self.job.count_records()
        return count - count % self.job.order.world_size * self.is_even

    def _splits_a_batch(self, start: Place) -> bool:
        """Whether the last batch would be empty, and so takes an example from the one before."""
        steps = self.steps
        return steps > 1 and self.examples == (steps - 1) * self.job.order.rows and not start.left


def sampled_batches(
    job: Job, stretches: Iterable[Stretch], start: Place, rank: int
) -> Iterator[Taken]:
    bad_records = start.bad_records
    for first_step, listed, drawn in stretches:
        steps = range(max(start.step, first_step), first_step + len(listed))
        if not steps:
            continue
        rows = listed.most_rows
        require_batch_memory(rows * job.processor.row_bytes)
        order = dataclasses.replace(
            job.order, listed=listed, batch_size=rows, num_epochs=start.epoch + 1
        )
        # The ranks may be given the same image, and must distort it in different ways.
        seed = (job.processor.seed + (rank + (first_step << 12)) * _GOLDEN) % 2**32
        processor = dataclasses.replace(job.processor, seed=seed)
        position = (start.epoch * len(listed) + steps.start - first_step) * rows
        cursor = Cursor(
            dataclasses.replace(job, order=order, processor=processor),
            Progress(position, start.epoch, bad_records),
        )
        try:
            for step in steps:
                batch = cursor.take(unchanged)
                bad_records = cursor.tally.progress.bad_records
                place = Place(start.epoch, step + 1, bad_records, drawn)
                yield Taken(batch, _good_rows(batch, rows), place)
        finally:
            cursor.pause()


def _good_rows(batch: Batch[NDArray[Any]], most: int) -> list[int]:
    rows: list[int] = batch.mask[: max(0, most)].nonzero()[0].tolist()
    return rows
