"""A train_dir as evaluate and predict see it. It loads without TensorFlow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inception_input.assembly import open_dataset
from inception_input.config import Config, load_config
from inception_input.errors import ConfigError, InputError, log
from inception_input.training import setup
from inception_input.training.description import FILE_NAME, Description, describe, read_description

# What finds a run's model, prepares images for it and runs it.
SETTINGS = (
    *("checkpoint_dir", "train_dir", "batch_size"),
    *("eval_transform", "image_size", "dtype", "central_fraction", "resize_grid"),
    *("dct_method", "scaled_decode", "num_gpus", "mixed_precision", "log_device_placement"),
)


def find_run(flags: Mapping[str, Any]) -> tuple[Config, Path, Path]:
    """Finds the run that a command's flags name.

    Returns:
        Its settings, which the flags outrank; the path given as checkpoint_dir, which may be one
        file; and the run's folder.

    Raises:
        ConfigError: A setting is wrong.
    """
    given = dict(flags)
    source = given.pop("config", None)
    config = load_config(source, **given)
    path = setup.local_folder("checkpoint_dir", config.checkpoint_dir or config.train_dir)
    folder = path.parent if path.is_file() else path
    if source is None and (folder / setup.CONFIG_NAME).exists():
        config = load_config(folder / setup.CONFIG_NAME, **{"num_gpus": config.num_gpus} | given)
    return config, path, folder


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
