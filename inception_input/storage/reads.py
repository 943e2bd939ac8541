"""Every read is retried, can be given up, and is watched by a thread that cannot hang with it.

The system cannot interrupt a read from a dead network mount. So no thread of the user's makes a
read itself. A run's threads are watched by its consumer, and other work goes through a Watcher.
"""

import copy
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Protocol, TypeVar

from inception_input._native import FileChanged
from inception_input.errors import DataError, PipelineError, log
from inception_input.machine import start_thread
from inception_input.storage.shard_cache import ShardCache
from inception_input.storage.stalls import POLL_S, RetryPolicy, StallClock, name_stalled_reads
from inception_input.storage.store import Busy

T = TypeVar("T")

_FIRST_WAIT_S = 0.1
_LONGEST_WAIT_S = 30.0
_LONGEST_ASKED_WAIT_S = 3600.0


class Fetched(Protocol):
    """The bytes of one file that are being fetched ahead of their reader."""

    def expect(self, wanted: range) -> None:
        """Tells which bytes will be asked for. It must come before the first read."""

    def read_some(self, offset: int, size: int) -> bytes | None:
        """At least one and up to `size` bytes, or None if the offset was not foreseen."""


class Reads:
    """The reads of one piece of work, which any number of threads may make.

    This is the only layer that retries. `retries` is the setting read_retries.
    """

    def __init__(self, retries: int = 0, cache: ShardCache | None = None) -> None:
        self._retries, self.cache = retries, cache
        self._cancelled = threading.Event()
        self._under_way: dict[object, str] = {}
        self.progress = threading.Event()  # Each read's end sets it, in any copy of these reads.
        self.ahead: Fetched | None = None

    def __call__(self, path: str, read: Callable[[], T]) -> T:
        """Returns `read()`, which is repeated while it raises OSError. Raises DataError."""
        if self.is_cancelled():
            raise PipelineError(f"the read of {path} was cancelled")
        self._under_way[token := object()] = path
        try:
            return self._retry(path, read)
        finally:
            del self._under_way[token]
            if not self.progress.is_set():  # It spares the hot path a lock.
                self.progress.set()

    def served_by(self, ahead: Fetched | None) -> "Reads":
        """The same reads, for the reader of the one file that `ahead` fetches."""
        reads = copy.copy(self)
        reads.ahead = ahead
        return reads

    def uncached(self) -> "Reads":
        """The same reads, for files that are not worth a place in the shard cache."""
        reads = copy.copy(self)
        reads.cache = None
        return reads

    def under_way(self) -> list[str]:
        """The paths that are being read now."""
        return list(self._under_way.copy().values())

    def cancel(self) -> None:
        """Ends the waits between retries, and fails every further read."""
        self._cancelled.set()

    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def _retry(self, path: str, read: Callable[[], T]) -> T:
        failures = 0
        while True:
            try:
                return read()
            except OSError as error:
                name = os.fsdecode(error.filename) if error.filename else path
                reason, cure = _explain(error)
                delay = min(_LONGEST_WAIT_S, _FIRST_WAIT_S * 2 ** min(failures, 20))
                if isinstance(error, Busy):
                    delay = min(max(delay, error.seconds), _LONGEST_ASKED_WAIT_S)
                failures += 1
                if failures <= self._retries and not isinstance(error, PermissionError):
                    log.warning("cannot read %s: %s; trying again in %.1f s", name, reason, delay)
                    if not self._cancelled.wait(delay):
                        continue
                raise DataError(
                    f"cannot read {name}: {reason} (tried {failures} times). {cure}", shard=name
                ) from error


def _explain(error: OSError) -> tuple[str, str]:
    if isinstance(error, FileChanged):
        return (
            "it has been cut, extended or replaced since it was listed",
            "Restore it, or make a new Pipeline to read it as it is now.",
        )
    cure = "Check the storage and your access to it; if the fault passes, raise read_retries."
    return str(error.strerror or error) or type(error).__name__, cure


class Watcher:
    """Does reading work in a helper thread, and gives up on it when its reads stall."""

    def __init__(self, policy: RetryPolicy, cache: ShardCache | None = None) -> None:
        self.policy, self._cache = policy, cache
        self._interruptions = 0

    def interrupt(self) -> None:
        """Fails the calls that are waiting now. It takes no lock, so it is safe anywhere."""
        self._interruptions += 1

    def new_reads(self) -> Reads:
        """The reads for one more piece of work, with this watcher's number of retries."""
        return Reads(self.policy.retries, self._cache)

    def run(self, work: Callable[[Reads], T], reads: Reads | None = None) -> T:
        """Returns `work(reads)`, or raises what that raised."""
        reads = reads or self.new_reads()
        results: list[T] = []
        errors: SimpleQueue[BaseException | None] = SimpleQueue()

        def do_work() -> None:
            try:
                results.append(work(reads))
                errors.put(None)
            except BaseException as error:
                errors.put(error)

        thread = threading.Thread(target=do_work, name="watched-0", daemon=True)
        try:
            start_thread(thread)
            error = self._wait(errors, reads)
        except BaseException:
            reads.cancel()
            raise
        thread.join()
        if error:
            raise error
        return results.pop()

    def _wait(self, outcome: "SimpleQueue[T]", reads: Reads) -> T:
        clock, interruptions = StallClock(self.policy), self._interruptions
        while interruptions == self._interruptions:
            try:
                return outcome.get(timeout=POLL_S)
            except Empty:
                if reads.progress.is_set() or not reads.under_way():
                    reads.progress.clear()
                    clock.restart()
            clock.check("data", lambda: name_stalled_reads(reads.under_way()))
        raise PipelineError("the pipeline was closed while its shards were being read")
