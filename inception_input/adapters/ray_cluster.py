"""Calls this package's functions on a Ray cluster. Scheduling, transport and retries are Ray's."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from inception_input.errors import ConfigError, PipelineError
from inception_input.machine import usable_cores
from inception_input.version import __version__

T = TypeVar("T")

_RETRIES = 10  # Of a task whose worker or node died.
_POLL_S = 0.25
_RECOUNT_S = 1.0
_connecting = threading.Lock()
_our_address: str | None = None  # Of a connection that this module made.


class Cluster:
    """A process has one connection to Ray, which lasts until it exits. Thread-safe."""

    def __init__(self, address: str, timeout_s: float) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError:
            raise ConfigError(
                "ray_address needs the ray extra: in the project's folder, run pip install '.[ray]'"
            ) from None
        self._ray, self._address, self._timeout_s = ray, address, timeout_s
        with _connecting:
            self._connect()
        self._task = ray.remote(max_retries=_RETRIES)(_make_task())
        self._cpus, self._counted = 0, float("-inf")

    def cpus(self) -> int:
        """How many the cluster has now, so that nodes which join are used."""
        if time.monotonic() - self._counted > _RECOUNT_S:
            self._counted = time.monotonic()
            self._cpus = int(self._ray.cluster_resources().get("CPU", 0))
        return self._cpus

    def call(
        self, function: Callable[..., T], *args: Any, cancelled: Callable[[], bool] = lambda: False
    ) -> T:
        errors = self._ray.exceptions
        reference = self._task.remote(__version__, function, args)
        idle_since = time.monotonic()
        while not cancelled():
            try:
                result: T = self._ray.get(reference, timeout=_POLL_S)
                return result
            except errors.GetTimeoutError:
                if self.cpus():
                    idle_since = time.monotonic()
                elif time.monotonic() - idle_since > self._timeout_s:
                    raise PipelineError(
                        f"the Ray cluster at {self._address} has had no CPU for "
                        f"{self._timeout_s:g} s. Start a worker with ray start --address, or "
                        "raise ray_timeout_s."
                    ) from None
            except errors.RayError as error:
                self._check_versions()
                raise PipelineError(
                    f"a task on the Ray cluster at {self._address} failed: {error}"
                ) from error
        self._ray.cancel(reference)
        raise PipelineError("the work on Ray was cancelled")

    def _connect(self) -> None:
        global _our_address
        if self._ray.is_initialized():
            if _our_address not in (None, self._address):
                raise ConfigError(
                    f"ray_address is {self._address}, but this process is connected to "
                    f"{_our_address}. Call ray.shutdown() first."
                )
            return
        deadline = time.monotonic() + self._timeout_s
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if self._address == "local":
            options |= {
                "num_cpus": usable_cores(),
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
            }
        elif self._address != "auto":
            self._knock()
        connected: Future[None] = Future()

        def connect_and_stay() -> None:
            try:
                self._ray.init(self._address, **options)
            except Exception as error:
                connected.set_exception(error)
                return
            connected.set_result(None)
            # A private cluster's processes die with the thread that started them.
            threading.Event().wait()

        # ray.init has no time limit of its own.
        threading.Thread(target=connect_and_stay, name="ray_connection", daemon=True).start()
        try:
            connected.result(max(0, deadline - time.monotonic()))
        except Exception as error:
            raise self._unreachable(
                str(error) or f"no answer within {self._timeout_s:g} s"
            ) from error
        _our_address = self._address

    def _knock(self) -> None:
        host, _, port = self._address.rpartition(":")
        if not host or "://" in host or not port.isdecimal() or int(port) > 65535:
            raise ConfigError(
                f"ray_address is {self._address!r}, but must be local, auto or the head's host:port"
            )
        try:
            socket.create_connection((host.strip("[]"), int(port)), self._timeout_s).close()
        except OSError as error:
            raise self._unreachable(str(error)) from None

    def _unreachable(self, cause: str) -> PipelineError:
        return PipelineError(
            f"cannot reach the Ray cluster at {self._address}: {cause.rstrip('.')}. Check "
            "ray_address and any token, and that this machine has joined with ray start --address "
            "--num-cpus=0; or raise ray_timeout_s."
        )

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
