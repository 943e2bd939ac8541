"""The files of a train_dir, as train writes them and the others read them. It needs no Keras."""

import dataclasses
import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inception_input.assembly import open_dataset
from inception_input.config import Config, dump_config, load_config
from inception_input.config.loading import is_dump, read_settings
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, InputError, log
from inception_input.files.atomic import require_ours, write_atomically
from inception_input.schema import Implied
from inception_input.training import setup
from inception_input.training.description import (
    FILE_NAME,
    Description,
    describe,
    is_description,
    read_description,
    write_description,
)

CONFIG_NAME, MODEL_NAME, METRICS_NAME = "config.yaml", "model.keras", "metrics.jsonl"
# What finds a run's model, prepares images for it and runs it.
SETTINGS = (
    *("checkpoint_dir", "train_dir", "batch_size"),
    *("eval_transform", "image_size", "dtype", "central_fraction", "resize_grid"),
    *("dct_method", "scaled_decode", "num_gpus", "mixed_precision", "log_device_placement"),
)


def is_metrics(start: bytes) -> bool:
    """Whether a file that starts so is a metrics.jsonl of ours."""
    return re.match(rb'\{"version": \d+, "kind": ', start) is not None


def require_room(folder: Path, resumes: bool) -> None:
    """Raises ConfigError if training would replace a file that is not this run's."""
    require_ours(folder / METRICS_NAME, "train_dir", is_metrics)
    require_ours(folder / FILE_NAME, "train_dir", is_description)
    if resumes and any((folder / name).exists() for name in (METRICS_NAME, FILE_NAME)):
        return  # The checkpoint was saved here, and not brought from elsewhere.
    require_ours(folder / CONFIG_NAME, "train_dir", is_dump)
    require_ours(folder / MODEL_NAME, "train_dir", lambda _: False)


def write_run(config: Config, dataset: Source, folder: Path) -> None:
    """Writes config.yaml and model.json. A config.yaml with someone's notes is kept beside them."""
    path = folder / CONFIG_NAME
    if path.is_file() and not is_dump(path.read_bytes()):
        names = (folder / f"config.edited-{number}.yaml" for number in itertools.count(1))
        path.rename(next(name for name in names if not os.path.lexists(name)))
    write_atomically(path, dump_config(dataclasses.replace(config, world_size=Implied(1))))
    write_description(folder, describe(config, dataset, config.num_classes or 0), config)


def find_run(flags: Mapping[str, Any]) -> tuple[Config, Path, Path]:
    """The flags as a config, the path that they name, which may be a file, and the run's folder."""
    given = dict(flags)
    config = load_config(given.pop("config", None), **given)
    path = setup.local_folder("checkpoint_dir", config.checkpoint_dir or config.train_dir)
    return config, path, path.parent if path.is_file() else path


def read_run(flags: Mapping[str, Any], folder: Path) -> tuple[Config, Config | None]:
    """The settings to use, and those of training if the folder has them.

    The flags outrank --config, which outranks the run's own settings.

    Raises:
        ConfigError: The run's settings are unknown, or --config describes another run.
    """
    given, stored = dict(flags), folder / CONFIG_NAME
    source = given.pop("config", None)
    if not stored.exists():
        if source is None:
            raise ConfigError(
                f"{folder} has no {CONFIG_NAME}, so the steps that prepare an image are not "
                "known. Copy it from the train_dir, or give the run's --config."
            )
        return load_config(source, **given), None
    trained, chosen = load_config(stored), read_settings(source) if source else {}
    chosen.pop("defaults_version", None)
    if "data_dir" in chosen | given:  # Other data takes the place of the run's sources.
        chosen = {"mixture": None, "index_file": None} | chosen
    for name in {"image_size", "transform"} & chosen.keys() - given.keys():
        if chosen[name] != getattr(trained, name):
            raise ConfigError(
                f"{name} is {chosen[name]} in {source}, but the run was trained with "
                f"{getattr(trained, name)}. Leave out --config, since {stored} has the settings."
            )
    return load_config(stored, **{"num_gpus": Config.num_gpus} | chosen | given), trained


def no_checkpoint_error(path: Path) -> ConfigError:
    """The error for a checkpoint_dir that holds no checkpoint."""
    return ConfigError(
        f"there is no checkpoint in {path}. Set --checkpoint_dir to training's train_dir."
    )


def find_description(config: Config, folder: Path, num_classes: int) -> Description:
    """The run's description. For a run that has none, the names come from its training data.

    Raises:
        ConfigError: The description is that of another model.
        DataError: It is damaged.
    """
    if (found := read_description(folder)) is None:
        try:
            return describe(config, open_dataset(config, config.subset), num_classes)
        except InputError as error:
            log.warning(
                "the classes are named by their numbers, since %s has no %s and the training data "
                "cannot be opened: %s",
                folder,
                FILE_NAME,
                error,
            )
            return describe(config, None, num_classes)
    if len(found.classes) != num_classes:
        raise ConfigError(
            f"{folder / FILE_NAME} describes {len(found.classes)} outputs, but the model has "
            f"{num_classes}. Keep each run's files in a folder of their own."
        )
    return found
