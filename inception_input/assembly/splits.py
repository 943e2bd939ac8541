"""Keeps a process's validation on the other side of the very split that it trains on."""

import weakref
from typing import Any

from inception_input.config import Config
from inception_input.discovery.splits import is_validation
from inception_input.errors import ConfigError

_trained: "weakref.WeakKeyDictionary[object, Config]" = weakref.WeakKeyDictionary()


def take_side(front: object, config: Config, subset: str, training: bool) -> dict[str, Any]:
    """Notes a front that reads one side of what `config` divides, for as long as it lives.

    Returns:
        The settings that make validation hold out what training has left alone. A training run that
        resumes from an earlier release's state has that release's split, and its validation has no
        state to tell it so.
    """
    if not is_validation(subset):
        if training:
            _trained[front] = config
    elif (alike := _trained_on(config)) and all(other.defaults_version == 1 for other in alike):
        return {"defaults_version": 1, "seed": alike[-1].seed}
    return {}


def require_unseen(config: Config, subset: str) -> None:
    """Raises ConfigError if this is validation, and `config` holds out more than training does."""
    most = max((other.validation_fraction for other in _trained_on(config)), default=1)
    if is_validation(subset) and most < config.validation_fraction:
        raise ConfigError(
            f"validation_fraction is {config.validation_fraction}, but training holds out only "
            f"{most}, and so has seen some of these images. Give both the same."
        )


def _trained_on(config: Config) -> list[Config]:
    return [other for other in list(_trained.values()) if other.data_dir == config.data_dir]
