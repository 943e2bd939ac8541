"""Turns the arguments of PyTorch's DataLoader into our settings, or refuses them."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import data

from inception_input.adapters.pytorch import process_group
from inception_input.errors import ConfigError, brief
from inception_input.machine import usable_cores

_log = logging.getLogger(__name__)

_INSTEAD = {
    "collate_fn": (
        "batches are put together in native code. Use mixup_alpha and cutmix_alpha for mixing, "
        "transforms.Views for several crops and features for further values, or call the "
        "function on each batch in your loop"
    ),
    "worker_init_fn": "there are no worker processes. Leave it out, and use seed for repeatability",
    "multiprocessing_context": "the workers are threads. Leave it out",
}
_INSTEAD_OF_SAMPLER = {
    "WeightedRandomSampler": "Use shuffle=True with class_balance",
    "SubsetRandomSampler": "Use shuffle=True on a Subset, or validation_fraction",
    "RandomSampler": "Use shuffle=True, with data_fraction for a part of the data",
    "RASampler": "Use shuffle=True with repeats",
    "RepeatAugSampler": "Use shuffle=True with repeats",
}
_INSTEAD_OF_ANY_SAMPLER = (
    "Use shuffle, a DistributedSampler or a Subset, or the settings class_balance, "
    "data_fraction and repeats"
)


def refuse_unsupported(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and value is not data.default_collate:
            raise ConfigError(f"{name} cannot be honoured, because {_INSTEAD[name]}.")


def unpack_batch_sampler(batch_sampler: Any, has_others: bool) -> tuple[Any, int, bool]:
    """Its sampler, batch size and drop_last."""
    if type(batch_sampler) is not data.BatchSampler:
        raise ConfigError(
            f"the batch_sampler {type(batch_sampler).__name__} cannot be honoured. Use batch_size "
            "and drop_last, with shuffle or a DistributedSampler."
        )
    if has_others:
        raise ConfigError(
            "batch_sampler already decides batch_size, shuffle, sampler and drop_last. Leave "
            "those out, or leave it out."
        )
    return batch_sampler.sampler, batch_sampler.batch_size, batch_sampler.drop_last


def is_distributed(sampler: object) -> bool:
    return getattr(type(sampler), "__iter__", None) is data.DistributedSampler.__iter__


def choose_shuffle(shuffle: bool | str | None, sampler: Any, size: int | None) -> bool | str:
    """A value for our setting. `size` is the length of PyTorch's data set, if there is one."""
    if sampler is None:
        return shuffle if isinstance(shuffle, str) else "queue" if shuffle else "none"
    name = type(sampler).__name__
    if is_distributed(sampler):
        shuffles, sampled = sampler.shuffle, len(sampler.dataset)
    elif type(sampler) is data.SequentialSampler:
        shuffles, sampled = False, len(sampler)
    elif type(sampler) is data.RandomSampler and not sampler.replacement:
        shuffles, sampled = True, len(sampler)
    else:
        shuffles = sampled = None
    if is_distributed(sampler) and size not in (None, sampled):
        raise ConfigError(
            f"the sampler was made for {sampled} examples, but the data set has {size}. Make it "
            "from the data set that the loader gets."
        )
    if sampled is None or size not in (None, sampled):
        raise ConfigError(
            f"this sampler ({name}) cannot be honoured, because the loader orders the whole data "
            f"set itself. {_INSTEAD_OF_SAMPLER.get(name, _INSTEAD_OF_ANY_SAMPLER)}."
        )
    if isinstance(shuffle, str) and shuffles == (shuffle != "none"):
        return shuffle
    if shuffle:
        raise ConfigError("the sampler already decides whether to shuffle. Leave shuffle out.")
    return "queue" if shuffles else "none"


def worker_settings(
    num_workers: int, prefetch_factor: int | None, timeout: float
) -> dict[str, Any]:
    if num_workers < 0:
        raise ConfigError(f"num_workers is {num_workers}, but must be at least 0.")
    ranks_on_host = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    settings: dict[str, Any] = {
        "num_preprocess_threads": num_workers or max(1, usable_cores() // ranks_on_host)
    }
    if prefetch_factor is not None:
        settings["prefetch_batches"] = prefetch_factor * max(1, num_workers)
    return settings | ({"stall_timeout_s": timeout} if timeout else {})


def check_settings(settings: Mapping[str, Any]) -> None:
    if settings["batch_size"] is None:
        raise ConfigError("batch_size=None cannot be honoured. Use batch_size=1.")
    if settings.get("num_epochs") not in (None, 1):
        raise ConfigError(
            f"num_epochs is {brief(settings['num_epochs'])}, but each pass over the loader is one "
            "epoch. Leave it out, and loop over the loader that many times."
        )


def choose_rank(settings: Mapping[str, Any], sampler: Any) -> tuple[int, int]:
    """The rank and world size: as given, or the sampler's, or those of torch.distributed."""
    given = settings.get("rank"), settings.get("world_size")
    known = (sampler.rank, sampler.num_replicas) if is_distributed(sampler) else None
    if known and any(mine not in (None, its) for mine, its in zip(given, known, strict=True)):
        raise ConfigError("rank and world_size differ from the sampler's. Leave them out.")
    rank, world_size = known or process_group() or (0, 1)
    if given[0] is None and given[1] not in (None, 1, world_size):
        raise ConfigError(f"world_size is {given[1]}, but no rank is given. Give both, or neither.")
    if given[1] == 1:
        rank = 0
    return rank if given[0] is None else given[0], world_size if given[1] is None else given[1]


def draw_seed(generator: Any) -> int | None:
    """It advances the generator, so that the next loader made with it has another order."""
    return None if generator is None else int(torch.randint(2**32, (), generator=generator))


def choose_seed(
    settings: Mapping[str, Any], sampler: Any, drawn: int | None, world_size: int
) -> int:
    if "seed" in settings:
        return settings["seed"]  # type: ignore[no-any-return]
    if is_distributed(sampler):
        return int(sampler.seed) % 2**32
    if drawn is not None and world_size > 1:
        _log.warning(
            "generator is not used with several ranks, which must agree on one order. Give them "
            "all the same seed instead."
        )
    return drawn if drawn is not None and world_size == 1 else 0
