"""Stops a group of threads together, and keeps the first error."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from inception_input.errors import PipelineError
from inception_input.queues.queue import OutOfRangeError

# A thread in a read that does not return cannot be joined. It is a daemon, and is left behind.
GRACE_ON_CLOSE_S = 3.0


class Coordinator:
    """Stops a group of threads together, and keeps the error that caused the stop.

    Any thread may call its methods. As a context manager, it calls `close` on leaving, which does
    not raise a thread's error. Call `join` or `raise_requested_exception` for that.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()  # A finalizer may ask for a stop at any moment.
        self._stopped = threading.Event()
        self._error: BaseException | None = None
        self._threads: list[threading.Thread] = []
        self._callbacks: list[Callable[[], None]] = []
        self._has_left_threads = False

    def should_stop(self) -> bool:
        """Returns whether a stop has been requested."""
        return self._stopped.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Waits for a stop request, and returns whether there was one.

        Args:
            timeout: The longest wait in seconds, or None for no limit.
        """
        return self._stopped.wait(timeout)

    def request_stop(self, error: BaseException | None = None) -> None:
        """Asks all threads to stop, and calls the callbacks that `on_stop` was given.

        Args:
            error: The exception that `join` will raise. Only the first request can record one, and
                OutOfRangeError counts as a clean stop.
        """
        with self._lock:
            if not self.should_stop() and not isinstance(error, OutOfRangeError):
                self._error = error
            self._stopped.set()
            callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            callback()

    def clear_stop(self) -> None:
        """Forgets the stop request and its error. It restarts no thread and reopens no queue."""
        with self._lock:
            self._error = None
            self._stopped.clear()

    def on_stop(self, callback: Callable[[], None]) -> None:
        """Arranges for a call when a stop is requested, or makes it now if one has been.

        Args:
            callback: A function without arguments. The thread that requests the stop calls it once.
        """
        with self._lock:
            if not self.should_stop():
                self._callbacks.append(callback)
                return
        callback()

    def register_thread(self, thread: threading.Thread) -> None:
        """Adds `thread` to those for which `join` and `close` wait."""
        with self._lock:
            self._threads.append(thread)

    def owns_this_thread(self) -> bool:
        """Returns whether the calling thread is one of the registered threads."""
        return threading.current_thread() in self._threads

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Returns a context manager that catches any exception and gives it to `request_stop`."""
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def raise_requested_exception(self) -> None:
        """Raises the error that `request_stop` recorded, if there is one."""
        if self._error is not None:
            raise self._error

    def join(
        self,
        threads: Iterable[threading.Thread] = (),
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for the threads to end, and then raises the recorded error, if there is one.

        Args:
            threads: Threads to wait for besides the registered ones.
            stop_grace_period_secs: How many seconds the threads get to end after a stop request.
            ignore_live_threads: Whether to return quietly if some threads outlast that period.

        Raises:
            PipelineError: If threads outlast the grace period, and no error was recorded.
        """
        live = self._wait([*self._threads, *threads], stop_grace_period_secs)
        self.raise_requested_exception()
        if live and not ignore_live_threads:
            raise PipelineError(f"threads did not stop: {', '.join(t.name for t in live)}")

    def close(self) -> None:
        """Requests a stop, and waits up to 3 seconds for the registered threads.

        It does not raise the recorded error, and it can be called again.
        """
        if self.owns_this_thread():
            # The garbage collector got here from one of them, which may be holding a queue's lock.
            threading.Thread(target=self.request_stop, daemon=True).start()
            return
        self.request_stop()
        if not self._has_left_threads:
            self._has_left_threads = bool(self._wait(self._threads, GRACE_ON_CLOSE_S))

    def __enter__(self) -> "Coordinator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wait(self, threads: list[threading.Thread], grace_s: float) -> list[threading.Thread]:
        threads = [thread for thread in threads if thread is not threading.current_thread()]
        for thread in threads:
            while thread.is_alive() and not self.should_stop():
                thread.join(0.05)
        deadline = time.monotonic() + grace_s
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0, deadline - time.monotonic()))
        return [thread for thread in threads if thread.is_alive()]
