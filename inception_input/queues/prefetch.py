"""A queue, its runner and a coordinator, as one iterator."""

import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, Generic, Self, TypeVar

from inception_input.queues.coordinator import Coordinator
from inception_input.queues.queue import FIFOQueue, OutOfRangeError
from inception_input.queues.runner import run_stage

T = TypeVar("T")


class NotReady(Exception):
    """No result came in time. A TimeoutError could be one that a worker raised."""


class Prefetcher(Generic[T]):
    """A parallel, ordered `map` that starts at once. Closing or dropping it ends its threads."""

    def __init__(
        self,
        source: Iterable[Any],
        function: Callable[[Any], T] | None = None,
        num_threads: int = 1,
        name: str = "prefetch",
    ) -> None:
        self._results: FIFOQueue[T] = FIFOQueue(num_threads)
        self._coordinator = Coordinator()
        self.close = weakref.finalize(self, self._coordinator.close)
        run_stage(
            self._coordinator, self._results, source, function, num_threads=num_threads, name=name
        )

    def get(self, timeout_s: float | None = None) -> T:
        """The next result. Raises a worker's error, StopIteration or NotReady."""
        try:
            return self._results.dequeue(timeout_s)
        except TimeoutError:
            raise NotReady from None
        except OutOfRangeError:
            self.close()
        self._coordinator.raise_requested_exception()
        raise StopIteration

    def __next__(self) -> T:
        return self.get()

    def __iter__(self) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def map_in_threads(
    function: Callable[[Any], T], items: Collection[Any], most_threads: int, name: str = "scanner"
) -> list[T]:
    """All the results, in order. The first error ends the threads, and is raised."""
    with Prefetcher(items, function, max(1, min(most_threads, len(items))), name) as results:
        return list(results)
