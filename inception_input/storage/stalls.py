"""Notices a wait that lasts too long."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from inception_input.errors import PipelineError, log, some_of

POLL_S = 0.05  # How often a thread that waits looks at the clock.


class RetryPolicy(NamedTuple):
    """The settings read_retries, stall_warning_s and stall_timeout_s."""

    retries: int = 0
    warning_s: float = float("inf")
    timeout_s: float | None = None


class StallClock:
    """Times one wait, from when it was made or restarted."""

    def __init__(self, policy: RetryPolicy) -> None:
        self._policy = policy
        self.restart()

    def restart(self) -> None:
        self._since = self._warned = time.monotonic()

    def check(self, awaited: str, name_cause: Callable[[], str]) -> None:
        """Warns at each interval, and raises PipelineError once the time is up."""
        now, policy = time.monotonic(), self._policy
        is_over = now - self._since >= (policy.timeout_s or float("inf"))
        if not is_over and now - self._warned < policy.warning_s:
            return
        self._warned = now
        stall = f"no {awaited} for {now - self._since:.1f} s: {name_cause()}"
        if is_over:
            raise PipelineError(f"{stall} If it is only slow, raise stall_timeout_s.")
        log.warning(stall)


def name_stalled_reads(paths: Iterable[str]) -> str:
    """The cause of a stall, given the paths that are being read."""
    where = some_of(sorted(set(paths)), 3)
    return f"the reader stage is stalled{where and f' on {where}'}. Check the storage."
