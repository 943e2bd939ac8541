"""Calls this package's functions on a Ray cluster. Scheduling, transport and retries are Ray's."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from inception_input.engine.ray.connection import connect
from inception_input.errors import PipelineError
from inception_input.version import __version__

T = TypeVar("T")

_RETRIES = 10  # Of a task whose worker or node died.
_POLL_S = 0.25
_RECOUNT_S = 1.0
# Ray ends a process whose head has been silent for 60 s, so this must stay well below that.
_LONGEST_SILENCE_S = 20.0


class _Head:
    """Asks the head for its number of CPUs about once a second, and notices if it stops answering.

    A call to a dead head blocks, so each question has a thread of its own. It is thread-safe.
    """

    def __init__(self, ray: Any, address: str) -> None:
        self._ray, self._address = ray, address
        self.cpus = self._answers = 0
        self._lock = threading.Lock()
        self._question: threading.Thread | None = None
        self._asked, self._polled = float("-inf"), time.monotonic()
        self._silent_s = 0.0

    def poll(self) -> None:
        """Asks again if that is due. Raises PipelineError if the head has been silent too long."""
        with self._lock:
            now, is_waiting = time.monotonic(), self._question and self._question.is_alive()
            if is_waiting or self._silent_s:
                # A long gap between polls may mean that this process was suspended.
                self._silent_s += min(now - self._polled, _LONGEST_SILENCE_S / 2)
            self._polled = now
            if not is_waiting and now - self._asked > _RECOUNT_S:
                self._question = threading.Thread(target=self._ask, name="ray_head", daemon=True)
                self._asked = now
                self._question.start()
            if self._silent_s > _LONGEST_SILENCE_S:
                raise PipelineError(
                    f"the head of the Ray cluster at {self._address} has not answered for "
                    f"{_LONGEST_SILENCE_S:g} s. Start the cluster again or unset ray_address, "
                    "and resume in a new process from the state of the last batch."
                )

    def await_answer(self) -> None:
        """Returns once the head has answered anew. Raises PipelineError if it does not."""
        answers = self._answers
        while self._answers == answers:
            self.poll()
            time.sleep(0.005)

    def _ask(self) -> None:
        cpus = None
        with contextlib.suppress(Exception):
            cpus = int(self._ray.cluster_resources().get("CPU", 0))
        with self._lock:
            if cpus is None:  # A failure counts as silence.
                self._silent_s += _POLL_S
            else:
                self.cpus, self._silent_s, self._answers = cpus, 0, self._answers + 1


class Cluster:
    """A Ray cluster. A process has one connection to Ray, which lasts until it exits.

    It is thread-safe.

    Args:
        address: The setting ray_address.
        timeout_s: The setting ray_timeout_s.

    Raises:
        ConfigError: Ray is not installed, or the address cannot be used.
        PipelineError: The cluster cannot be reached.
    """

    def __init__(self, address: str, timeout_s: float) -> None:
        self._ray, self._address, self._timeout_s = connect(address, timeout_s), address, timeout_s
        self._head = _Head(self._ray, address)
        self._head.await_answer()
        self._task = self._ray.remote(max_retries=_RETRIES)(_make_task())

    def cpus(self) -> int:
        """How many the cluster had at the latest count, so that nodes which join are used."""
        return self._head.cpus

    def call(
        self, function: Callable[..., T], *args: Any, cancelled: Callable[[], bool] = lambda: False
    ) -> T:
        """Returns `function(*args)`, as computed by a worker.

        Raises:
            PipelineError: The task failed, the head died, the cluster has had no CPU for
                `timeout_s`, or `cancelled()` became true.
        """
        errors = self._ray.exceptions
        self._head.poll()
        reference = self._task.remote(__version__, function, args)
        idle_since = time.monotonic()
        while not cancelled():
            try:
                result: T = self._ray.get(reference, timeout=_POLL_S)
                return result
            except errors.GetTimeoutError:
                self._head.poll()
                if self.cpus():
                    idle_since = time.monotonic()
                elif time.monotonic() - idle_since > self._timeout_s:
                    raise PipelineError(
                        f"the Ray cluster at {self._address} has had no CPU for "
                        f"{self._timeout_s:g} s. Start a worker with ray start --address, or "
                        "raise ray_timeout_s."
                    ) from None
            except errors.RayError as error:
                self._head.await_answer()  # The head's death may be the cause.
                self._check_versions()
                raise PipelineError(
                    f"a task on the Ray cluster at {self._address} failed: {error}"
                ) from error
        self._ray.cancel(reference)
        raise PipelineError("the work on Ray was cancelled")

    def _check_versions(self) -> None:
        """Raises PipelineError if a node has another version of this package, or none."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        probe = self._ray.remote(num_cpus=0)(_make_probe())
        for node in self._ray.nodes():
            if not node["Alive"] or not node["Resources"].get("CPU"):
                continue
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            try:
                found = self._ray.get(
                    probe.options(scheduling_strategy=there).remote(), timeout=self._timeout_s
                )
            except self._ray.exceptions.RayError:
                continue
            if found != __version__:
                raise PipelineError(
                    f"the Ray worker at {node['NodeManagerAddress']} has inception-input version "
                    f"{found}, but this process has {__version__}. Install the same version "
                    "on every node."
                )


# Ray sends an inner function as code, so these two run even where the package is missing.


def _make_task() -> Callable[..., Any]:
    def task(version: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        import inception_input

        if inception_input.__version__ != version:
            raise RuntimeError(f"this worker has inception-input {inception_input.__version__}")
        return function(*args)

    return task


def _make_probe() -> Callable[[], str]:
    def probe() -> str:
        try:
            import inception_input
        except ImportError as error:
            return f"none ({error})"
        return inception_input.__version__

    return probe
