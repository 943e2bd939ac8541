"""The cores, threads and memory that this process may really use."""

import math
import os
import resource
import threading
from collections.abc import Iterator
from pathlib import Path

from inception_input.errors import ConfigError

MOST_THREADS = 4096
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The processor affinity, lowered to the control group's quota if there is one."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min([cores, *cgroup_quotas(_MEMBERSHIP, _GROUPS)])


def usable_memory() -> int:
    """In bytes: the physical memory, lowered to any limit on the process or its control group."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    limits = [physical, *own, *cgroup_memory_limits(_MEMBERSHIP, _GROUPS)]
    return min(limit for limit in limits if limit > 0)


def require_memory(size: int, what: str, cure: str) -> None:
    """Refuses one block of memory that would take more than half of all there is."""
    if 2 * size > (usable := usable_memory()):
        raise ConfigError(
            f"{what} takes {size / 1e9:,.1f} GB, and this process may use {usable / 1e9:,.1f} GB "
            f"in all. {cure}"
        )


def start_thread(thread: threading.Thread) -> None:
    try:
        thread.start()
    except (RuntimeError, MemoryError) as error:
        raise ConfigError(
            f"the system refused the thread {thread.name} ({error}). Ask for fewer threads, or "
            "raise the limits on memory and processes (ulimit -v and -u)."
        ) from None


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """The quota, in cores, of each group that has one, from this process's up to the root."""
    files = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    found = _cgroup_numbers(membership, root, "cpu", *files)
    return [math.ceil(quota / period) for quota, period in found if quota > 0]


def cgroup_memory_limits(membership: Path, root: Path) -> list[int]:
    """The same for the limits on memory, in bytes."""
    files = ["memory.max"], ["memory.limit_in_bytes"]
    return [limit for (limit,) in _cgroup_numbers(membership, root, "memory", *files)]


def _cgroup_numbers(
    membership: Path, root: Path, controller: str, version_2: list[str], version_1: list[str]
) -> Iterator[list[int]]:
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:
            top, files = root, version_2
        elif controller in controllers.split(","):
            top, files = root / controller, version_1
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            try:
                text = " ".join((top / folder / file).read_text() for file in files)
                yield [int(word) for word in text.split()]
            except (OSError, ValueError):  # No such group here, or a limit of "max".
                continue
