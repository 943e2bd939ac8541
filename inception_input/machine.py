"""Counts the cores that this process may really use."""

import math
import os
from pathlib import Path


def usable_cores() -> int:
    """The processor affinity, lowered to the control group's quota if there is one."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return min([cores, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """The quota, in cores, of each group that has one, from this process's up to the root."""
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return []
    quotas = []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers:  # Version 2.
            top, files = root, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            top, files = root / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            try:
                text = " ".join((top / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
            except (OSError, ValueError):  # No such group here, or a quota of "max".
                continue
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return quotas
