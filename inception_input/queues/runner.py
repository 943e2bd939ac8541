"""Threads that fill a queue, in the order of their source."""

import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from inception_input.checks import require, thread_count
from inception_input.errors import ConfigError, PipelineError
from inception_input.machine import start_thread
from inception_input.queues.clock import Clock
from inception_input.queues.coordinator import Coordinator
from inception_input.queues.queue import (
    CancelledError,
    OutOfRangeError,
)

Queue = TypeVar("Queue", bound="Sink")

# Threads are stopped at exit, before the interpreter takes away what they use.
_running: weakref.WeakSet[Coordinator] = weakref.WeakSet()
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _close_running() -> None:
    for coordinator in list(_running):
        coordinator.close()


class Sink(Protocol):
    """What a runner needs of the queue that it fills."""

    def enqueue_many(self, items: Iterable[Any]) -> None: ...
    def close(self, cancel_pending_enqueues: bool = False) -> None: ...


@dataclass
class _Failure:
    error: BaseException


class _QueueClosed(Exception):
    """Someone else has closed the runner's queue, which ends its threads without an error."""


class QueueRunner(Generic[Queue]):
    """Fills a queue from an iterable on several threads, and closes the queue at the end.

    Results are enqueued in the source's order. An error goes to the coordinator after the results
    that come before it, and a stop request closes the queue with cancellation.

    Args:
        queue: The queue to fill.
        source: An iterable, which one thread reads at a time. It ends with StopIteration or
            OutOfRangeError.
        function: The threads call it on items side by side, and its results are enqueued. With
            None, the items themselves are. If it raises StopIteration or OutOfRangeError, that
            reaches the coordinator as the cause of a PipelineError.
        num_threads: The number of threads, which changes only the speed.
        enqueue_many: Whether each result is a list whose elements are enqueued.
        max_pending: A function that returns how many items may be taken but not yet enqueued. It is
            called repeatedly, so the limit can change. The default is twice `num_threads`.
        name: The start of the threads' names.

    Attributes:
        items_enqueued: The number of items that have been enqueued so far.

    Raises:
        ConfigError: If `num_threads` is out of range.
    """

    def __init__(
        self,
        queue: Queue,
        source: Iterable[Any],
        function: Callable[[Any], Any] | None = None,
        *,
        num_threads: int = 1,
        enqueue_many: bool = False,
        max_pending: Callable[[], int] | None = None,
        name: str = "queue_runner",
    ) -> None:
        require(thread_count, num_threads=num_threads)
        self.queue = queue
        self.name = name
        self.clocks = [Clock() for _ in range(num_threads)]
        self.items_enqueued = 0
        self._source: Iterator[Any] | None = iter(source)
        self._function = function
        self._enqueue_many = enqueue_many
        # Spare places let threads go on while one slow item holds up the results behind it.
        self._max_pending = max_pending or (lambda: 2 * num_threads)
        self._source_lock = threading.Lock()
        self._taken = 0
        self._lock = threading.Condition()  # For all below.
        self._pending = 0
        self._results: dict[int, Any] = {}
        self._delivered = 0
        self._delivering = False
        self._alive = num_threads

    def create_threads(self, coord: Coordinator, start: bool = True) -> list[threading.Thread]:
        """Makes the runner's daemon threads, and returns them. Call it only once.

        Args:
            coord: The `Coordinator` with which the threads are registered.
            start: Whether the threads are started. Otherwise the caller must start all of them.

        Raises:
            ConfigError: If the system cannot start that many threads.
        """
        threads = [
            threading.Thread(
                target=self._run, args=(coord, clock), name=f"{self.name}-{n}", daemon=True
            )
            for n, clock in enumerate(self.clocks)
        ]
        _running.add(coord)
        coord.on_stop(self._cancel)
        for thread in threads:
            coord.register_thread(thread)
        try:
            for thread in threads if start else ():
                start_thread(thread)
        except ConfigError:
            coord.request_stop()
            raise
        return threads

    def _cancel(self) -> None:
        self.queue.close(cancel_pending_enqueues=True)
        with self._lock:
            self._lock.notify_all()

    def _run(self, coordinator: Coordinator, clock: Clock) -> None:
        try:
            while self._step(coordinator, clock):
                pass
        except _QueueClosed:
            self._source = None
        except BaseException as error:
            coordinator.request_stop(error)
        clock.switch(None)
        with self._lock:
            self._lock.notify_all()
            self._alive -= 1
            last = not self._alive
        if last:
            self._source = None
            self._results.clear()
            with contextlib.suppress(CancelledError):
                self.queue.close()

    def _step(self, coordinator: Coordinator, clock: Clock) -> bool:
        clock.switch("blocked")
        with self._lock:
            while (
                self._source is not None
                and self._pending >= self._max_pending()
                and not coordinator.should_stop()
            ):
                self._lock.wait()
            self._pending += 1
        clock.switch("starved" if self._function else "busy")
        with self._source_lock:
            source = self._source
            if source is None or coordinator.should_stop():
                return False
            try:
                result = next(source)
            except (StopIteration, OutOfRangeError):
                self._source = None
                return False
            except BaseException as error:
                self._source = None
                result = _Failure(error)
            position = self._taken
            self._taken += 1
        if self._function and not isinstance(result, _Failure):
            clock.switch("busy", result)
            try:
                result = self._function(result)
            except (StopIteration, OutOfRangeError) as error:
                # Raised as it is in the consumer, either would pass for the end of data.
                problem = PipelineError(
                    f"the function of the stage {self.name} raised {error!r} for item {position}. "
                    "Only the source can end the data; catch the exception in the function."
                )
                problem.__cause__ = error
                result = _Failure(problem)
            except BaseException as error:
                result = _Failure(error)
        clock.switch("blocked")
        # After a stop, an upstream queue looks ended, and what was made from it must not get out.
        if not coordinator.should_stop():
            self._deliver(position, result)
        del result  # An error's traceback has this frame, and the cycle would keep files open.
        return True

    def _deliver(self, position: int, result: Any) -> None:
        """Leaves a result. One thread at a time enqueues all those whose turn has come."""
        with self._lock:
            self._results[position] = result
            if self._delivering:
                return
            self._delivering = True
        while True:
            with self._lock:
                if self._delivered not in self._results:
                    self._delivering = False
                    return
                result = self._results.pop(self._delivered)
                self._delivered += 1
            if isinstance(result, _Failure):
                raise result.error
            items = result if self._enqueue_many else [result]
            try:
                self.queue.enqueue_many(items)
            except CancelledError:
                raise _QueueClosed from None
            self.items_enqueued += len(items)
            with self._lock:
                self._pending -= 1
                self._lock.notify(max(0, self._max_pending() - self._pending))


def run_stage(
    coordinator: Coordinator,
    queue: Queue,
    source: Iterable[Any],
    function: Callable[[Any], Any] | None = None,
    **options: Any,
) -> QueueRunner[Queue]:
    """Makes a QueueRunner and starts it."""
    runner = QueueRunner(queue, source, function, **options)
    runner.create_threads(coordinator)
    return runner
