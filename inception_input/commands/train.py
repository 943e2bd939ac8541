"""Trains an image classifier from shards or class folders.

  inception-input train photos --config=small --validation_fraction=0.1 --train_dir=run

If train_dir holds a checkpoint, the run goes on from there. To watch a run, install TensorBoard
with pip install tensorboard, and run tensorboard --logdir=run.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from inception_input.assembly import make_parser, open_dataset
from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import Config, load_config
from inception_input.config.fronts import PIPELINE_SECTIONS
from inception_input.config.loading import config_for_state
from inception_input.discovery.label_scan import all_labels
from inception_input.discovery.source import Source
from inception_input.discovery.splits import is_validation
from inception_input.errors import ConfigError, NoShardsError, log, printable, require_tensorflow
from inception_input.files.atomic import remove_partial_files
from inception_input.files.locking import locked
from inception_input.machine import require_memory
from inception_input.pipeline import Pipeline
from inception_input.training import inputs, saved_run, setup
from inception_input.training.checkpoints import Checkpoint, load_checkpoint, newest_checkpoint

FLAGS = config_flags(
    [*PIPELINE_SECTIONS, "model", "optimization", "training", "num_examples"],
    without=["features"],
)
_COMMON = (
    *("config", "train_dir", "validation_fraction", "model", "image_size", "batch_size"),
    *("max_steps", "num_epochs", "initial_learning_rate", "eval_every_steps"),
    *("pretrained_model_checkpoint_path", "fine_tune", "num_gpus"),
)


def main(argv: Sequence[str]) -> int:
    """Runs the command, and returns its exit status. Raises InputError and OSError."""
    given = parse_flags(argv, FLAGS, __doc__, _COMMON)
    if given.get("data_format") == "channels_first":
        raise ConfigError("the models that train builds have channels last. Leave data_format out.")
    require_tensorflow("train")
    config = inputs.for_keras(load_config(given.pop("config", None), **given))
    setup.require_classes(config)
    config = setup.with_cluster_rank(config)
    folder = setup.local_folder("train_dir", config.train_dir)
    setup.require_whole_urls(config)
    newest = newest_checkpoint(folder)
    resumed = load_checkpoint(newest) if newest else None
    pretrained = None if resumed else _find_pretrained(config)
    config = config_for_state(config, resumed and resumed.input_state(0))
    setup.check_model(config)
    source = open_dataset(config, config.subset)
    setup.require_classes(config, source)
    if not resumed:  # A stored run goes on as it began.
        _check_class_count(config, source)
    demands_evaluation = "eval_every_steps" in given and not resumed
    config = _plan_evaluation(_fit_to_data(config, source), demands_evaluation)
    with locked(folder) if config.rank == 0 else contextlib.nullcontext():
        if config.rank == 0:
            if newest_checkpoint(folder) != newest:
                raise ConfigError(f"another run has just written to {folder}. Run this one again.")
            saved_run.require_room(folder, resumed is not None)
            remove_partial_files(folder)
        pipeline = _resume_input(config, resumed, folder) if resumed else Pipeline(config)
        where = ", ".join(config.mixture or [str(config.data_dir)])
        print(f"{pipeline.num_records:,} training examples in {printable(where)}")
        if config.rank == 0 and not resumed:
            saved_run.write_run(config, source, folder)

        with setup.quiet_start(config):
            from inception_input.training.devices import Devices
            from inception_input.training.loop import Trainer

            devices = Devices(config)
        print(devices.description)
        devices.warn_if_no_gpu()
        with devices.explaining_failures():
            trainer = Trainer(config, devices, pipeline, folder, resumed, pretrained)
            if config.rank == 0 and resumed:  # Only now is it clear that the settings fit.
                saved_run.write_run(config, source, folder)
            return trainer.train()


def _fit_to_data(config: Config, source: Source) -> Config:
    parser = make_parser(config, source)
    num_classes = parser.num_classes
    if not num_classes and source.kind != "tfrecord" and not config.unlabelled:
        highest = int(all_labels(source.shards, parser, config.cache_dir).max(initial=-1))
        num_classes = max(0, highest + 1 - config.label_offset)
    if not num_classes:
        raise ConfigError(
            "the shards have no manifest to tell the number of classes. Set --num_classes to the "
            "highest label plus one; check_shards shows the labels."
        )
    # Weights, gradients, averages and the optimizer each hold a last layer of 128 features or more.
    size = 4 * num_classes * (4 * 128 + config.batch_size // config.world_size)
    require_memory(size, f"a last layer for {num_classes:,} classes", "Check num_classes.")
    return dataclasses.replace(config, num_classes=num_classes)


def _plan_evaluation(config: Config, is_asked_for: bool) -> Config:
    """A config's eval_every_steps applies where there is validation data. The flag demands some."""
    if not config.eval_every_steps:
        return config
    try:
        if is_validation(config.subset):
            raise NoShardsError("the subset validation is the one to train on.")
        open_dataset(config, "validation")
    except NoShardsError as error:
        if is_asked_for:
            raise ConfigError(f"eval_every_steps needs validation data: {error}") from None
        print("There is no validation data, so no evaluation. --validation_fraction makes some.")
        return dataclasses.replace(config, eval_every_steps=None)
    return config


def _check_class_count(config: Config, source: Source) -> None:
    needed = make_parser(dataclasses.replace(config, num_classes=None), source).num_classes
    if not needed or not config.num_classes or config.num_classes == needed:
        return
    problem = f"num_classes is {config.num_classes}, but the data's classes need {needed} outputs"
    if config.num_classes < needed:
        raise ConfigError(f"{problem}. Pass --num_classes={needed}.")
    log.warning(
        "%s. The others only cost memory; to save it, pass --num_classes=%d.", problem, needed
    )


def _resume_input(config: Config, checkpoint: Checkpoint, folder: Path) -> Pipeline:
    try:
        for name in ("model", "num_classes", "optimizer"):
            if (then := getattr(checkpoint, name)) != getattr(config, name):
                raise ConfigError(
                    f"{name} is {getattr(config, name)!r}, but was {then!r}. Set it back."
                )
        return Pipeline(config, state=checkpoint.input_state(config.rank))
    except ConfigError as error:
        raise ConfigError(
            f"{folder} holds a run with other data or settings: {error} For a new run, give "
            "another --train_dir; --pretrained_model_checkpoint_path can take the weights along."
        ) from None


def _find_pretrained(config: Config) -> Path | None:
    if not config.pretrained_model_checkpoint_path:
        if config.fine_tune:
            raise ConfigError(
                "fine_tune needs weights to start from. Give --pretrained_model_checkpoint_path, "
                "or leave fine_tune out to train from scratch."
            )
        return None
    path = newest_checkpoint(Path(config.pretrained_model_checkpoint_path).expanduser())
    if path is None or path.suffix not in (".npz", ".keras", ".h5"):
        raise ConfigError(
            f"pretrained_model_checkpoint_path is {config.pretrained_model_checkpoint_path}, but "
            "must be a train_dir with a checkpoint, a checkpoint's .npz, or a .keras or .h5 file"
        )
    return path
