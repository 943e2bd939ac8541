"""This process's one connection to Ray, and the private cluster that `local` starts."""

import contextlib
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from inception_input.errors import ConfigError, PipelineError, how_to_install
from inception_input.machine import usable_cores

_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # Despite its name, it holds on Linux too.
_RECONNECT, _MONTH_S = "RAY_gcs_rpc_server_reconnect_timeout_s", 30 * 24 * 3600

_connecting = threading.Lock()
_our_address: str | None = None  # Of a connection that this module made.


def connect(address: str, timeout_s: float) -> Any:
    """Connects this process to Ray unless it is connected already, and returns the module `ray`.

    Args:
        address: The setting ray_address.
        timeout_s: The setting ray_timeout_s.

    Raises:
        ConfigError: Ray is not installed, the address is malformed, or the process is connected
            to another cluster.
        PipelineError: The cluster cannot be reached.
    """
    global _our_address
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise ConfigError(f"ray_address needs the ray extra: {how_to_install('ray')}") from None
    with _connecting:
        if not ray.is_initialized():
            _start(ray, address, timeout_s)
            _our_address = address
        elif _our_address not in (None, address):
            raise ConfigError(
                f"ray_address is {address}, but this process is connected to {_our_address}. "
                "Call ray.shutdown() first."
            )
    return ray


def _start(ray: Any, address: str, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        options |= {
            "num_cpus": usable_cores(),
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
    elif address != "auto":
        _require_open_port(address, timeout_s)
    connected: Future[None] = Future()

    def connect_and_stay() -> None:
        try:
            with _settings(is_private=address == "local"):
                ray.init(address, **options)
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
    except ConfigError:
        raise
    except Exception as error:
        cause = str(error) or f"no answer within {timeout_s:g} s"
        raise _unreachable(address, cause) from error


@contextlib.contextmanager
def _settings(is_private: bool) -> Iterator[None]:
    """Sets Ray's environment variables while it starts. The processes it starts inherit them.

    A private cluster listens on loopback alone, and requires a token.
    """
    # By default Ray ends this process, with no exception, a minute after its head has died.
    wanted = {_RECONNECT: os.environ.get(_RECONNECT, str(_MONTH_S))}
    if is_private:
        wanted |= {_MULTI_NODE: "0", "RAY_AUTH_MODE": "token"}
        if not os.environ.get("RAY_AUTH_TOKEN") and not os.environ.get("RAY_AUTH_TOKEN_PATH"):
            wanted["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    before = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        with _read_again(is_private):
            yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _read_again(is_private: bool) -> Iterator[None]:
    """Ray read its variables when it was imported, and only private names make it do so again."""
    try:
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader, Config

        was_multi_node = ray_constants.ENABLE_RAY_CLUSTER
        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()
    except (ImportError, AttributeError, TypeError) as error:
        if is_private:
            raise ConfigError(
                "ray_address is local, but this version of Ray cannot be made to keep a cluster "
                f"private ({error}). Start one with ray start --head, and give its address."
            ) from None
        ray_constants = None
    if is_private:
        ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        if is_private:
            ray_constants.ENABLE_RAY_CLUSTER = was_multi_node


def _require_open_port(address: str, timeout_s: float) -> None:
    host, _, port = address.rpartition(":")
    if not host or "://" in host or not port.isdecimal() or int(port) > 65535:
        raise ConfigError(
            f"ray_address is {address!r}, but must be local, auto or the head's host:port"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout_s).close()
    except OSError as error:
        raise _unreachable(address, str(error)) from None


def _unreachable(address: str, cause: str) -> PipelineError:
    return PipelineError(
        f"cannot reach the Ray cluster at {address}: {cause.rstrip('.')}. Check ray_address and "
        "any token, and that this machine has joined with ray start --address --num-cpus=0; or "
        "raise ray_timeout_s."
    )
