"""The way of finished batches from the engine's threads to the consumer.

The consumer can be interrupted between any two instructions, by Ctrl-C or by a finalizer. So its
side takes no lock: it uses only SimpleQueues, whose calls are atomic and can be nested.
"""

from queue import SimpleQueue
from typing import Any, NamedTuple

from numpy.typing import NDArray

from inception_input.engine.batch import Batch
from inception_input.order.state import Progress
from inception_input.queues import CancelledError


class Tally(NamedTuple):
    """What a pipeline has delivered and met so far."""

    progress: Progress
    batches: int = 0
    examples: int = 0
    bad_records: int = 0
    boxes_repaired: int = 0
    boxes_dropped: int = 0


class Delivery(NamedTuple):
    """A batch with the tally after it, or else the exception that ends the run."""

    content: Batch[NDArray[Any]] | BaseException
    tally: Tally
    warnings: list[str]  # The consumer logs them, so that a batch that is never taken has none.


class Handoff:
    """It has `capacity` places for batches. One thread at a time reserves a place and fills it."""

    def __init__(self, capacity: int) -> None:
        self._deliveries: SimpleQueue[Delivery | None] = SimpleQueue()
        self._freed_places: SimpleQueue[None] = SimpleQueue()
        self._unused_places = capacity
        self._is_cancelled = False

    def reserve(self) -> None:
        """Waits for a free place. Raises CancelledError."""
        if self._unused_places:
            self._unused_places -= 1
        elif not self._is_cancelled:
            self._freed_places.get()
        if self._is_cancelled:
            raise CancelledError

    def cancel(self) -> None:
        """Fails any reservation, now or later. What was put before can still be taken."""
        self._is_cancelled = True
        self._freed_places.put(None)

    def put(self, delivery: Delivery | None) -> None:
        """The end of a run needs no place. None only wakes the consumer."""
        self._deliveries.put(delivery)

    def get(self, timeout_s: float) -> Delivery | None:
        """Raises queue.Empty."""
        delivery = self._deliveries.get(timeout=timeout_s)
        self._freed_places.put(None)
        return delivery

    def size(self) -> int:
        return self._deliveries.qsize()

    def clear(self) -> None:
        """Frees the batches that nobody will take."""
        self._deliveries = SimpleQueue()
