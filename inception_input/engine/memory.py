"""Bounds the memory that records take, in bytes and whatever the number of threads.

Two rules do it. Read-ahead is sized from the mean record, so that it stays a few batches. And every
read draws on one budget: a record that does not fit passes through the queues as a bare reference,
and is loaded when its turn to be preprocessed comes. Neither rule can change the order.
"""

import itertools
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.shards import Shards
from inception_input.errors import warn_once
from inception_input.order.plan import USUAL_STREAMS, Plan
from inception_input.order.schedule import TURN
from inception_input.order.streams import Draw
from inception_input.queues import END_OF_EPOCH, FIFOQueue, RandomShuffleQueue
from inception_input.storage.pieces import PIECE_BYTES

_BATCHES_AHEAD = 3
_USUAL_AHEAD_BYTES = 32 << 20  # Less would slow the readers, and is used only where room is short.
_LEAST_AHEAD_BYTES = 4 << 20
_MOST_SPARE_RECORDS = 4 * TURN
_MOST_PICKED_RECORDS = 16 * TURN
_SMALLEST_PIECE_BYTES = 256 << 10
# A request costs as much processor time as 3 MB of data, so even many readers get large pieces.
# Few readers get larger ones still, to have enough bytes in flight.
_BYTES_IN_FLIGHT, _LARGEST_PIECE_BYTES = 64 << 20, 16 << 20
# Remote streams are fetched far enough ahead to bridge a request that takes half a second.
_LEAST_WINDOW_BYTES, _WINDOW_BYTES_PER_READER = 256 << 20, 16 << 20
_REQUESTS_AHEAD_PER_READER = 16  # The same for records that each need a request.


class Sizes(NamedTuple):
    """How much each stage of a run takes on. None of these can change a result."""

    record_bytes: float  # The estimated mean.
    task_records: int  # What a reader takes on at once.
    pending_tasks: int  # Tasks that are under way, or wait for their turn to deliver.
    spare_records: int  # The shuffle queue's capacity beyond its window.
    working_records: int  # What the preprocessing threads hold together,
    most_records: int  # and what they may hold, if the back end needs whole batches.
    piece_bytes: int  # What a remote or compressed stream fetches at once.
    requests: int  # How many pieces of remote streams are in flight at once,
    window_bytes: int  # and how much of those streams is held before it is read.


def choose_sizes(plan: Plan, shards: Shards, limit: int, readers: int) -> Sizes:
    """Sizes a run from its mean record. `limit` is max_buffer_bytes and `readers` num_readers."""
    record_bytes = max(1, shards.record_bytes())
    data_bytes, remote = sum(f.size for f in shards.files), not all(f.local for f in shards.files)
    is_scattered = plan.order.picks_records or shards.needs_global_shuffle
    wanted = max(
        _BATCHES_AHEAD * plan.order.rows * record_bytes,
        _USUAL_AHEAD_BYTES,
        2 * readers * PIECE_BYTES if remote and is_scattered else 0,
    )
    ahead_bytes = min(wanted, limit / 8, max(data_bytes / 8, _LEAST_AHEAD_BYTES))
    ahead = max(1, int(ahead_bytes / record_bytes))
    in_tasks, tasks = 2 * ahead // 3, readers + min(readers, 4)
    if remote and is_scattered:  # A task of several records would make their requests in a row.
        task_records, tasks = 1, _REQUESTS_AHEAD_PER_READER * readers
        in_tasks = max(in_tasks, min(readers, int(limit / 8 / record_bytes)))
    elif plan.order.picks_records:  # The more a task has, the more records share an open shard.
        task_records = min(_MOST_PICKED_RECORDS, max(1, in_tasks // tasks))
    else:
        tasks_in_turn = -(-TURN // max(1, in_tasks // tasks))
        task_records = -(-TURN // tasks_in_turn)
    streams = min(plan.num_shards, plan.order.interleave_width if plan.shuffle_window else 1)
    if plan.course:
        own, width = plan.course.num_streams // plan.order.world_size, plan.order.interleave_width
        streams = own * len(plan.order.sources) * -(-width // USUAL_STREAMS)
    window = min(max(_LEAST_WINDOW_BYTES, readers * _WINDOW_BYTES_PER_READER), limit // 8)
    if plan.course:  # A rank of many has few streams, and should soon have its first batch.
        window = min(window, max(streams, readers // 3) * _WINDOW_BYTES_PER_READER)
    # A rank that reads less than the window must still have a piece for each request.
    share = min(window, max(1, data_bytes // plan.order.world_size))
    piece_bytes = share // (streams + readers) if remote else limit // (8 * streams)
    largest = min(_LARGEST_PIECE_BYTES, max(PIECE_BYTES, _BYTES_IN_FLIGHT // readers))
    return Sizes(
        record_bytes,
        task_records,
        max(2, min(tasks, in_tasks // task_records)),
        max(2, min(_MOST_SPARE_RECORDS, ahead // 3)),
        ahead,
        int(limit / record_bytes),
        max(_SMALLEST_PIECE_BYTES, min(largest, piece_bytes)),
        readers,
        share,
    )


class Budget:
    """Counts the bytes of loaded records. An eighth of the limit is left for those loaded late."""

    def __init__(self, limit: int, record_bytes: float) -> None:
        self._limit, self._record_bytes = limit, record_bytes
        self._lock = threading.Lock()
        self._held = 0

    def load(self, count: int, read: Callable[[int], list[Record]]) -> list[Record]:
        """Returns `read(allowance)`, which loads about `count` records."""
        # The cap keeps records that are far larger than the estimate from swelling the read-ahead.
        wanted = int(4 * count * self._record_bytes) + (1 << 20)
        with self._lock:
            allowance = max(0, min(wanted, self._limit * 7 // 8 - self._held))
            self._held += allowance
        records = read(allowance)
        loaded = _native.count_loaded_bytes(records)
        with self._lock:
            self._held += loaded - allowance
            is_over = self._held > self._limit
        if is_over:
            warn_once(
                "the records held in memory have passed max_buffer_bytes (%s), because those of "
                "compressed shards cannot be read again later. Lower min_after_dequeue, raise "
                "max_buffer_bytes, or make a plain copy with make_shards --index_shards.",
                f"{self._limit:,}",
                owner=self,
            )
        return records

    def release(self, size: int) -> None:
        with self._lock:
            self._held -= size


class RecordQueue(RandomShuffleQueue[Record]):
    """The shuffle queue, which holds at most one epoch's records, however wide its window is."""

    def __init__(self, plan: Plan, spare: int) -> None:
        super().__init__(
            plan.shuffle_window + 1 + spare,
            plan.shuffle_window,
            seed=plan.queue_seed,
            first_epoch=plan.first_epoch,
            first_draw=plan.draws_made if plan.shuffle_window else 0,
        )
        self._spare = spare
        self._this_epoch = self._longest_epoch = 0

    def enqueue_many(self, items: Iterable[Any]) -> None:
        """An END_OF_EPOCH must come alone, and only one thread at a time may call this."""
        records = list(items)
        ends_epoch = bool(records) and records[0] is END_OF_EPOCH
        self._this_epoch = 0 if ends_epoch else self._this_epoch + len(records)
        self._longest_epoch = max(self._longest_epoch, self._this_epoch)
        self.capacity = min(self.min_after_dequeue, self._longest_epoch) + 1 + self._spare
        super().enqueue_many(records)


class DrawnQueue(FIFOQueue[Record]):
    """The shuffle queue of streams. Records wait beside it until a Draw names them."""

    def __init__(self, capacity: int, budget: Budget) -> None:
        super().__init__(capacity)
        self._budget, self._numbers = budget, itertools.count()
        self._arrived: dict[int, Record] = {}

    def enqueue_many(self, items: Iterable[Any]) -> None:
        """Only one thread at a time may call this."""
        for item in items:
            if isinstance(item, Draw):
                dropped = list(map(self._arrived.pop, item.dropped))
                self._budget.release(_native.unload_records(dropped))
                super().enqueue_many(list(map(self._arrived.pop, item.records)))
            else:
                self._arrived[next(self._numbers)] = item
