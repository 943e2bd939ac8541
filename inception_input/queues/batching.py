"""Batches from any iterables, read ahead by threads.

The package's docstring describes examples, batches and the life of the threads.
"""

import abc
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from inception_input.checks import optional, positive, require, thread_count
from inception_input.errors import ConfigError
from inception_input.queues.coordinator import Coordinator
from inception_input.queues.queue import (
    FIFOQueue,
    OutOfRangeError,
    RandomShuffleQueue,
)
from inception_input.queues.runner import run_stage
from inception_input.queues.structure import recut, snapshot, stack

Function = Callable[[Any], Any]
Batches = Generator[Any, None, None]


class BlockSource(abc.ABC):
    """A source of tuples that can also give them in bulk, so that no Python runs for each."""

    @abc.abstractmethod
    def blocks(self) -> Iterator[tuple[NDArray[Any], ...]]:
        """The remaining rows, as one array for each place in the tuple."""


def batch(
    source: Iterable[Any],
    batch_size: int,
    *,
    capacity: int = 32,
    allow_smaller_final_batch: bool = False,
    function: Function | None = None,
    num_threads: int = 1,
) -> Batches:
    """Groups the examples of one source into batches, in the source's order.

    Args:
        source: An iterable of examples, which all have the same structure and shapes.
        batch_size: The number of examples in a batch.
        capacity: The number of examples that are held ready. It may be less than `batch_size`.
        allow_smaller_final_batch: Whether an incomplete last batch is given. Otherwise it is
            dropped.
        function: It is called on each example, and its result takes the example's place.
        num_threads: The number of threads that call `function`. It does not change the order.
    """
    return _start(
        [source], batch_size, FIFOQueue(capacity), allow_smaller_final_batch, function, num_threads
    )


def batch_join(
    sources: Sequence[Iterable[Any]],
    batch_size: int,
    *,
    capacity: int = 32,
    allow_smaller_final_batch: bool = False,
    function: Function | None = None,
    num_threads: int = 1,
) -> Batches:
    """Makes batches from several sources, which give one example each in turn until all end.

    Args:
        sources: A list of at least one iterable of examples. Each is read by its own thread.
        batch_size, capacity, allow_smaller_final_batch, function, num_threads: As in `batch`.
    """
    return _start(
        sources, batch_size, FIFOQueue(capacity), allow_smaller_final_batch, function, num_threads
    )


def shuffle_batch(
    source: Iterable[Any],
    batch_size: int,
    *,
    min_after_dequeue: int | None = None,
    capacity: int | None = None,
    seed: int = 0,
    allow_smaller_final_batch: bool = False,
    function: Function | None = None,
    num_threads: int = 1,
) -> Batches:
    """Makes batches from one source, whose examples pass through a `RandomShuffleQueue`.

    Args:
        source: An iterable of examples.
        min_after_dequeue: Each example is drawn from among this many plus one. It must be below
            `capacity`. The default is half of `capacity` if that is given, and otherwise 1,000.
        capacity: The most examples that the queue holds. The default is `min_after_dequeue` plus
            three batches.
        seed: The same seed and the same examples give the same order.
        batch_size, allow_smaller_final_batch, function, num_threads: As in `batch`.
    """
    queue = _shuffle_queue(batch_size, min_after_dequeue, capacity, seed)
    return _start([source], batch_size, queue, allow_smaller_final_batch, function, num_threads)


def shuffle_batch_join(
    sources: Sequence[Iterable[Any]],
    batch_size: int,
    *,
    min_after_dequeue: int | None = None,
    capacity: int | None = None,
    seed: int = 0,
    allow_smaller_final_batch: bool = False,
    function: Function | None = None,
    num_threads: int = 1,
) -> Batches:
    """Joins several sources as `batch_join` does, and shuffles them as `shuffle_batch` does.

    Args:
        sources: A list of at least one iterable of examples. Each is read by its own thread.
        min_after_dequeue, capacity, seed: As in `shuffle_batch`.
        batch_size, allow_smaller_final_batch, function, num_threads: As in `batch`.
    """
    queue = _shuffle_queue(batch_size, min_after_dequeue, capacity, seed)
    return _start(sources, batch_size, queue, allow_smaller_final_batch, function, num_threads)


def _shuffle_queue(
    batch_size: int, floor: int | None, capacity: int | None, seed: int
) -> FIFOQueue[Any]:
    require(positive, batch_size=batch_size)
    require(optional(positive), capacity=capacity)
    if floor is None:
        floor = capacity // 2 if capacity else 1000
    return RandomShuffleQueue(capacity or floor + 3 * batch_size, floor, seed=seed)


def _start(
    sources: Sequence[Iterable[Any]],
    batch_size: int,
    queue: FIFOQueue[Any],
    keep_rest: bool,
    function: Function | None,
    num_threads: int,
) -> Batches:
    """Checks the arguments now, and leaves the rest until the first batch."""
    require(positive, batch_size=batch_size)
    require(thread_count, num_threads=num_threads)
    sources = list(sources)
    if not sources or not all(
        isinstance(s, Iterable) or hasattr(s, "__getitem__") for s in sources
    ):
        raise ConfigError(
            "give at least one source, each an iterable (call a generator function), not "
            f"{sources!r:.80}"
        )
    shuffled = isinstance(queue, RandomShuffleQueue)

    def batches() -> Batches:
        with Coordinator() as coordinator:
            examples = _join(coordinator, sources, queue.capacity)
            run_stage(coordinator, queue, examples, function, num_threads=num_threads, name="batch")
            while True:
                try:
                    taken = queue.dequeue_up_to(batch_size)
                except OutOfRangeError:
                    taken = []
                if shuffled or len(taken) < batch_size:  # A failure closes the queue, too.
                    coordinator.raise_requested_exception()
                if not taken or (len(taken) < batch_size and not keep_rest):
                    return
                yield stack(taken)

    def batches_from_blocks(source: BlockSource) -> Batches:
        yield from recut(source.blocks(), batch_size, keep_rest)

    if len(sources) == 1 and isinstance(sources[0], BlockSource) and not (function or shuffled):
        return batches_from_blocks(sources[0])
    return batches()


def _join(coordinator: Coordinator, sources: list[Iterable[Any]], capacity: int) -> Iterator[Any]:
    if len(sources) == 1:
        return map(snapshot, sources[0])
    iterators = [iter(source) for source in sources]
    queues: dict[int, FIFOQueue[Any]] = {}  # An iterator that is listed twice has one thread.
    for iterator in iterators:
        if id(iterator) not in queues:
            queues[id(iterator)] = FIFOQueue(max(1, capacity // len(sources)))
            run_stage(coordinator, queues[id(iterator)], map(snapshot, iterator), name="source")
    return _in_turn(deque(queues[id(iterator)] for iterator in iterators))


def _in_turn(queues: deque[FIFOQueue[Any]]) -> Iterator[Any]:
    while queues:
        try:
            yield queues[0].dequeue()
            queues.rotate(-1)
        except OutOfRangeError:
            queues.popleft()
