"""Stage 2: turns the planned reads into tasks for the reader threads, in a fixed order."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from inception_input._native import Record
from inception_input.containers.tfrecord import ShardReader, load_scattered
from inception_input.order.plan import Plan, no_records_error
from inception_input.order.schedule import BLOCK, Group, Span, Work
from inception_input.queues import END_OF_EPOCH
from inception_input.storage.backends import Retrier


@dataclass(frozen=True)
class ReadTask:
    subject: str  # Named if the task stalls.
    run: Callable[[], list[Any]]

    def __str__(self) -> str:
        return self.subject


def run_task(task: ReadTask) -> list[Any]:
    return task.run()


def read_tasks(plan: Plan, work: Iterable[Work], retry: Retrier, load: bool) -> Iterator[ReadTask]:
    """Without `load`, scattered records pass on unread, for whoever preprocesses them to read."""
    shards, limit = plan.dataset.shards, plan.config.max_record_bytes

    def load_block(records: list[Record]) -> list[Record]:
        if load:
            load_scattered(shards, records, retry, limit)
        return records

    seen_any = plan.table is not None
    for item in work:
        if not isinstance(item, Group):
            yield ReadTask(f"records in {plan.config.data_dir}", partial(load_block, item))
            continue
        if all(span.pending is not None and not span.pending.any() for span in item.spans):
            # All were delivered before the resume. The shuffle queue needs only their number.
            yield ReadTask("", partial(list, [None] * sum(len(s.part or ()) for s in item.spans)))
        else:
            lanes = [_Lane(plan, span, item.epoch, retry) for span in item.spans]
            yield from _take_turns(lanes)
            seen_any = seen_any or any(lane.reader.position for lane in lanes)
        if item.ends_epoch:
            if not seen_any:
                raise no_records_error(plan.dataset)
            yield ReadTask("", lambda: [END_OF_EPOCH])


class _Lane:
    """One span's blocks, which any thread may ask for in any order."""

    def __init__(self, plan: Plan, span: Span, epoch: int, retry: Retrier) -> None:
        shard = plan.dataset.shards[span.shard]
        layout = None if plan.table is None else plan.table[span.shard]
        self.path = shard.path
        self.reader = ShardReader(
            shard, span.shard, retry, plan.config.max_record_bytes, layout, span.part, epoch
        )
        self._pending = None if span.pending is None else span.pending.tolist()
        self._lock = threading.Lock()
        self._blocks: dict[int, list[Record]] = {}
        self._blocks_read = 0
        self._error: Exception | None = None

    def block(self, number: int) -> list[Record]:
        with self._lock:
            while self._blocks_read <= number:
                if self._error:  # The reader may have been left in the middle of a record.
                    raise self._error
                start = self._blocks_read * BLOCK
                wanted = None if self._pending is None else self._pending[start : start + BLOCK]
                try:
                    self._blocks[self._blocks_read] = self.reader.read(BLOCK, wanted)
                except Exception as error:
                    self._error = error
                    raise
                self._blocks_read += 1
            return self._blocks.pop(number)


def _take_turns(lanes: list[_Lane]) -> Iterator[ReadTask]:
    # How soon an end is noticed depends on timing, but a turn too many only gives an empty block.
    for turn in itertools.count():
        lanes = [lane for lane in lanes if not lane.reader.ended]
        if not lanes:
            return
        for lane in lanes:
            yield ReadTask(lane.path, partial(lane.block, turn))
