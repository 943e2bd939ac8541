"""Bounded queues that can be closed."""

import itertools
import random
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from inception_input.errors import ConfigError
from inception_input.machine import MOST_THREADS

T = TypeVar("T")

END_OF_EPOCH: Any = object()
"""Enqueued in a RandomShuffleQueue, it makes all that came before leave before all that follows."""

# A close from within the waiting thread itself can fall just before its wait, and wake nobody.
_RECHECK_S = 1.0
_SKIPPED_AT_ONCE = 1 << 16


class OutOfRangeError(Exception):
    """The queue is closed and has too few items left: the normal end of data."""


class CancelledError(Exception):
    """The queue is closed and takes nothing more."""


def require_positive(**values: int | None) -> None:
    """Refuses a count below one. None passes, and stands for no limit."""
    for name, value in values.items():
        if value is not None and not (hasattr(value, "__index__") and value >= 1):
            raise ConfigError(f"{name} is {value!r}, but must be a whole number of at least 1")


def require_thread_count(**values: int) -> None:
    require_positive(**values)
    for name, value in values.items():
        if value > MOST_THREADS:
            raise ConfigError(f"{name} is {value}, but must be at most {MOST_THREADS}")


class FIFOQueue(Generic[T]):
    """A thread-safe queue of at most `capacity` items. Iterating dequeues until its end."""

    def __init__(self, capacity: int = 32) -> None:
        require_positive(capacity=capacity)
        self.capacity = capacity
        # A signal handler or a finalizer may close the queue in a thread that holds its lock.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._waiting: deque[T] = deque()
        self._held = 0  # What counts towards the capacity.
        # Gathered for a call that wants many. They free their room, so that it may want more
        # than the capacity, but stay here, so that a call that fails loses nothing.
        self._drawn: list[T] = []
        self._enqueues_under_way = 0
        self._closing = False
        self._cancelled = False

    def enqueue(self, item: T) -> None:
        """Waits for room. Raises CancelledError once the queue is closed."""
        self.enqueue_many([item])

    def enqueue_many(self, items: Iterable[T]) -> None:
        """Enqueues the items in order, as room appears."""
        pending = list(items)
        with self._lock:
            if self._closing:
                raise CancelledError("the queue is closed")
            self._enqueues_under_way += 1
            try:
                done = 0
                while done < len(pending):
                    while self._held >= self.capacity and not self._cancelled:
                        self._changed.wait(_RECHECK_S)
                    if self._cancelled:
                        raise CancelledError("the queue was closed during the enqueue")
                    part = pending[done : done + self.capacity - self._held]
                    self._waiting.extend(part)
                    self._held += len(part)
                    done += len(part)
                    self._changed.notify_all()
            finally:
                self._enqueues_under_way -= 1
                if self._closing:
                    self._changed.notify_all()

    def dequeue(self, timeout_s: float | None = None) -> T:
        """Waits for an item. Raises OutOfRangeError at the end, or TimeoutError."""
        return self._take(1, 1, timeout_s)[0]

    def dequeue_many(self, n: int, timeout_s: float | None = None) -> list[T]:
        """Returns exactly `n` items. Fewer at the end stay queued, and raise OutOfRangeError."""
        return self._take(n, n, timeout_s)

    def dequeue_up_to(self, n: int, timeout_s: float | None = None) -> list[T]:
        """Returns `n` items, or fewer at the end. Raises OutOfRangeError when none is left."""
        return self._take(n, 1, timeout_s)

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        """Refuses further items. Those that are queued can still be dequeued.

        A plain close waits for blocked enqueues to go in, and raises CancelledError if repeated.
        A cancelling close fails them at once, and can be repeated.
        """
        with self._lock:
            if self._closing and not cancel_pending_enqueues:
                raise CancelledError("the queue is already closed")
            self._closing = True
            self._cancelled |= cancel_pending_enqueues
            self._changed.notify_all()
            self._changed.wait_for(self.is_closed)

    def is_closed(self) -> bool:
        return self._cancelled or (self._closing and not self._enqueues_under_way)

    def size(self) -> int:
        return self._held + len(self._drawn)

    def __iter__(self) -> Iterator[T]:
        while True:
            try:
                yield self.dequeue()
            except OutOfRangeError:
                return

    def _take(self, wanted: int, least: int, timeout_s: float | None) -> list[T]:
        if wanted < 0:
            raise ConfigError(f"cannot dequeue {wanted} items")
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        with self._lock:
            while True:
                held = self._held
                self._draw(wanted - len(self._drawn))
                if self._held < held:
                    self._changed.notify_all()
                if len(self._drawn) >= (least if self.is_closed() else wanted):
                    taken, self._drawn = self._drawn[:wanted], self._drawn[wanted:]
                    return taken
                if self.is_closed():
                    raise OutOfRangeError(
                        f"the queue is closed, with {len(self._drawn)} items left"
                    )
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    raise TimeoutError(f"nothing came within {timeout_s} s")
                self._changed.wait(_RECHECK_S if left is None else min(left, _RECHECK_S))

    def _draw(self, count: int) -> None:
        """Moves up to `count` items to `_drawn`: as many as may leave now."""
        count = max(0, min(count, self._held))
        self._drawn.extend(self._waiting.popleft() for _ in range(count))
        self._held -= count


class ProducerQueue(FIFOQueue[T]):
    """A queue that fills itself on demand. A thread would gain nothing, and would need stopping."""

    def __init__(self, capacity: int, items: Iterator[T]) -> None:
        super().__init__(capacity)
        self._items = items

    def _draw(self, count: int) -> None:
        if count > self._held and not self._closing:
            self._waiting.extend(itertools.islice(self._items, count - self._held))
            self._held = len(self._waiting)
            self._closing = self._held < count
        super()._draw(count)


def shuffle_generator(seed: int, epoch: int) -> random.Random:
    """Python promises that random() gives the same numbers for a seed in every version."""
    return random.Random(f"{seed}/{epoch}")


class RandomShuffleQueue(FIFOQueue[T]):
    """Dequeues at random among the oldest `min_after_dequeue + 1` items.

    Capacity beyond that is read-ahead, which takes no part in the draw. So the order that comes
    out depends only on the order that went in, the seed and the epoch, which starts at
    `first_epoch` and rises with each END_OF_EPOCH. That marker, like closing, lets the queue drain.
    `first_draw` passes over so many of the first epoch's random numbers, for a resume.
    """

    def __init__(
        self,
        capacity: int,
        min_after_dequeue: int,
        *,
        seed: int = 0,
        first_epoch: int = 0,
        first_draw: int = 0,
    ) -> None:
        super().__init__(capacity)
        if not 0 <= min_after_dequeue < capacity:
            raise ConfigError(
                f"min_after_dequeue is {min_after_dequeue}, but must be at least 0 and below "
                f"capacity ({capacity})"
            )
        self.min_after_dequeue = min_after_dequeue
        self._window: list[T] = []
        self._generators = (shuffle_generator(seed, n) for n in itertools.count(first_epoch))
        generator = next(self._generators)
        for done in range(0, first_draw, _SKIPPED_AT_ONCE):
            generator.getrandbits(64 * min(_SKIPPED_AT_ONCE, first_draw - done))  # 64 a draw.
        self._uniform = generator.random

    def _draw(self, count: int) -> None:
        waiting, window, drawn = self._waiting, self._window, self._drawn
        full, closed = self.min_after_dequeue + 1, self.is_closed()
        for _ in range(count):
            while len(window) < full and waiting:
                if waiting[0] is not END_OF_EPOCH:
                    window.append(waiting.popleft())
                elif window:
                    break
                else:
                    waiting.popleft()
                    self._uniform = next(self._generators).random
            size = len(window)
            if not size or (size < full and not waiting and not closed):
                break
            slot = int(self._uniform() * size)
            drawn.append(window[slot])
            window[slot] = window[-1]
            window.pop()
        self._held = len(waiting) + len(window)
