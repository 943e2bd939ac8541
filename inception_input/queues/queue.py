"""Bounded queues that can be closed."""

import itertools
import random
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

from inception_input.checks import positive, require
from inception_input.errors import ConfigError

T = TypeVar("T")

END_OF_EPOCH: Any = object()
"""A marker to enqueue in a `RandomShuffleQueue` between two epochs.

All items before it leave the queue before any item after it. The marker itself is never dequeued.
"""

# A close from within the waiting thread itself can fall just before its wait, and wake nobody.
_RECHECK_S = 1.0
_SKIPPED_AT_ONCE = 1 << 16


class OutOfRangeError(Exception):
    """The queue is closed and has too few items left. This is the normal end of the data."""


class CancelledError(Exception):
    """The queue is closed, so it cannot take more items or be closed again."""


class FIFOQueue(Generic[T]):
    """A bounded, thread-safe queue that gives its items in the order in which they came.

    Args:
        capacity: The number of items at which an enqueue has to wait. It is at least 1.

    Raises:
        ConfigError: If `capacity` is not a whole number of at least 1.
    """

    def __init__(self, capacity: int = 32) -> None:
        require(positive, capacity=capacity)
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
        """Waits for room, and adds `item`.

        Raises:
            CancelledError: If the queue is closed, or a cancelling close comes during the wait.
        """
        self.enqueue_many([item])

    def enqueue_many(self, items: Iterable[T]) -> None:
        """Adds `items` in their order, as room appears. They may outnumber the capacity.

        Raises:
            CancelledError: If the queue is closed, or a cancelling close comes during the wait. The
                items that were already added stay in the queue.
        """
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
        """Waits for an item, removes it and returns it.

        Args:
            timeout_s: The longest wait in seconds, or None for no limit.

        Raises:
            OutOfRangeError: If the queue is closed and empty.
            TimeoutError: If no item comes in time.
        """
        return self._take(1, 1, timeout_s)[0]

    def dequeue_many(self, n: int, timeout_s: float | None = None) -> list[T]:
        """Waits for exactly `n` items, and returns them as a list. A failed call loses none.

        Args:
            n: The number of items, which may exceed the capacity.
            timeout_s: The longest wait in seconds, or None for no limit.

        Raises:
            OutOfRangeError: If the queue is closed and has fewer than `n` items.
            TimeoutError: If the items do not come in time.
        """
        return self._take(n, n, timeout_s)

    def dequeue_up_to(self, n: int, timeout_s: float | None = None) -> list[T]:
        """Works as `dequeue_many` does, but returns fewer items if a closed queue has no more.

        Args:
            n: The number of items to wait for.
            timeout_s: The longest wait in seconds, or None for no limit.

        Raises:
            OutOfRangeError: If the queue is closed and empty.
            TimeoutError: If the items do not come in time.
        """
        return self._take(n, 1, timeout_s)

    def close(self, cancel_pending_enqueues: bool = False) -> None:
        """Refuses further items. Those that are in the queue can still be dequeued.

        Args:
            cancel_pending_enqueues: Whether enqueues that are waiting for room fail at once.
                Otherwise this call waits until their items have gone in.

        Raises:
            CancelledError: If the queue was closed before, unless this close is a cancelling one.
        """
        with self._lock:
            if self._closing and not cancel_pending_enqueues:
                raise CancelledError("the queue is already closed")
            self._closing = True
            self._cancelled |= cancel_pending_enqueues
            self._changed.notify_all()
            self._changed.wait_for(self.is_closed)

    def is_closed(self) -> bool:
        """Returns whether the queue is closed, and no waiting enqueue can still add items."""
        return self._cancelled or (self._closing and not self._enqueues_under_way)

    def size(self) -> int:
        """Returns the number of items in the queue at this moment."""
        return self._held + len(self._drawn)

    def __iter__(self) -> Iterator[T]:
        """Dequeues items one at a time, until the queue is closed and empty."""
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
    """A queue that draws each item at random from among its oldest `min_after_dequeue + 1`.

    A dequeue waits until there are that many, unless the queue is closed or `END_OF_EPOCH` follows
    them. Further items take no part in the draw, so the order that comes out depends only on the
    order that went in, the seed and the epoch. It has all the methods of `FIFOQueue`.

    Args:
        capacity: The number of items at which an enqueue has to wait.
        min_after_dequeue: The number of items that a dequeue must leave behind. More mixes better.
        seed: It decides the draws, together with the epoch.
        first_epoch: The number of the first epoch. Each `END_OF_EPOCH` starts the next one.
        first_draw: How many of the first epoch's random numbers are skipped, in order to resume.

    Raises:
        ConfigError: If `min_after_dequeue` is negative or is not below `capacity`.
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
