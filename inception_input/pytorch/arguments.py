"""Turns the arguments of PyTorch's DataLoader into our settings, or refuses them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.utils import data

from inception_input.config.fronts import PIPELINE_SECTIONS, Front
from inception_input.errors import ConfigError, brief
from inception_input.pytorch.samplers import Sampling

FRONT = Front(
    "DataLoader",
    PIPELINE_SECTIONS,
    instead={
        "label_smoothing": "Give it to the loss, as in CrossEntropyLoss(label_smoothing=0.1)."
    },
)
# What a sampler decides, with the values that leave it to the sampler.
_ORDERING = {"shuffle": None, "class_balance": 0, "repeats": 1, "data_fraction": 1}


def refuse_processes(worker_init_fn: object, multiprocessing_context: object) -> None:
    if worker_init_fn is not None or multiprocessing_context is not None:
        name = "multiprocessing_context" if worker_init_fn is None else "worker_init_fn"
        raise ConfigError(
            f"{name} cannot be honoured, because the workers are threads. Leave it out. The seed "
            "makes the run repeatable without it."
        )


def choose_sampling(
    sampler: Any, batch_sampler: Any, generator: Any, settings: Mapping[str, Any]
) -> Sampling | None:
    """None if the loader is to make its own order."""
    if sampler is None and batch_sampler is None:
        return None
    if batch_sampler is None:
        check_settings(settings)
        size = FRONT.load_config(batch_size=settings["batch_size"]).batch_size
        batch_sampler = data.BatchSampler(sampler, size, bool(settings["drop_remainder"]))
    elif sampler is not None or settings["batch_size"] != 1 or settings["drop_remainder"]:
        raise ConfigError(
            "batch_sampler already decides batch_size, sampler and drop_last. Leave those out, or "
            "leave it out."
        )
    sampling = Sampling(batch_sampler, generator)
    ranks = {"rank": sampling.attribute("rank", 0), "world_size": sampling.num_replicas}
    for name, neutral in (_ORDERING | ranks).items():
        if settings.get(name) not in (None, neutral) and settings[name] is not False:
            raise ConfigError(f"the sampler already decides the order. Leave {name} out.")
    return sampling


def worker_settings(
    num_workers: int, prefetch_factor: int | None, timeout: float
) -> dict[str, Any]:
    if num_workers < 0:
        raise ConfigError(f"num_workers is {num_workers}, but must be at least 0.")
    settings: dict[str, Any] = {"num_preprocess_threads": num_workers} if num_workers else {}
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


def draw_seed(generator: Any) -> int:
    """It advances the generator, or PyTorch's own, so that the next loader has another order."""
    return int(torch.randint(2**32, (), generator=generator, device="cpu"))
