"""What the processes of one job have to settle: their ranks, their seed and their cores."""

import collections
import datetime
import os
from collections.abc import Mapping
from typing import Any

import torch

from inception_input.adapters.pytorch import process_group
from inception_input.errors import ConfigError, PipelineError
from inception_input.machine import usable_cores

_LONGEST_WAIT_S = 1800
_agreements: collections.Counter[str] = collections.Counter()


def choose_rank(settings: Mapping[str, Any], default: tuple[int, int]) -> tuple[int, int]:
    """The rank and world size, as far as the settings give them."""
    rank, world_size = settings.get("rank"), settings.get("world_size")
    known = default if rank is None and world_size is None else process_group() or default
    if rank is None and world_size not in (None, 1, known[1]):
        raise ConfigError(
            f"world_size is {world_size}, but no rank is given. Give both, or neither."
        )
    if rank is None:
        rank = 0 if world_size == 1 else known[0]
    return rank, known[1] if world_size is None else world_size


def agree_on_seed(seed: int, world_size: int, loader: str, timeout_s: float | None) -> int | None:
    """Rank 0's seed, or None if these ranks are not those of torch.distributed.

    It goes through the group's store and is no collective, so rank 0 never waits, and a loader
    that only it makes holds nobody up. `loader` tells one loader from others.
    """
    rank, size = process_group() or (0, 1)
    if size != world_size or torch.distributed.get_backend() == "fake":
        return None
    _agreements[loader] += 1
    key = f"inception_input/seed/{loader}/{_agreements[loader]}"
    store = torch.distributed.distributed_c10d._get_default_store()
    if rank == 0:  # After an elastic restart, the others may have read the former seed already.
        return int(store.compare_set(key, "", str(seed)))
    try:
        store.wait([key], datetime.timedelta(seconds=timeout_s or _LONGEST_WAIT_S))
    except RuntimeError as error:
        raise PipelineError(
            f"rank {rank} has waited in vain for rank 0 to start the same DataLoader and share its "
            "seed. Give seed, or world_size=1 if this process is to read everything."
        ) from error
    return int(store.get(key))


def share_of_cores() -> int:
    """For one of the ranks on this host."""
    env = os.environ
    if "LOCAL_WORLD_SIZE" in env:
        ranks = int(env["LOCAL_WORLD_SIZE"])
    elif "SLURM_CPUS_PER_TASK" in env and env.get("SLURM_NTASKS", "1") != "1":
        ranks = 1  # It has been given its own.
    else:
        ranks = (process_group() or (0, int(env.get("WORLD_SIZE", "1"))))[1]
        ranks = min(ranks, (ranks > 1 and torch.cuda.device_count()) or ranks)
    return max(1, usable_cores() // ranks)
