"""Evaluates checkpoints with their averaged weights, counting each example once.

  inception-input evaluate photos --checkpoint_dir=run --run_once

The settings, and the data unless you name other data, are those that training left in
checkpoint_dir. The subset is validation unless --subset names another. The accuracy of each class
and a picture of the confusion matrix are written to eval_dir.
"""

import dataclasses
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from inception_input.assembly import evaluation_subset, open_dataset
from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import Config
from inception_input.config.loading import config_for_state
from inception_input.discovery.names import is_id
from inception_input.discovery.shard_classes import match_classes
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, require_tensorflow
from inception_input.files.atomic import require_ours
from inception_input.training import saved_run, setup
from inception_input.training.checkpoints import Checkpoint, load_checkpoint, newest_checkpoint
from inception_input.training.confusion import require_room_for_reports, write_class_reports
from inception_input.training.description import Classes

FLAGS = config_flags(
    [*saved_run.SETTINGS, "data", "workers", "faults", "evaluation", "seed", "rank", "world_size"],
    without=["features", "num_classes"],
)
_COMMON = ("checkpoint_dir", "run_once", "subset", "num_examples", "batch_size", "eval_dir")


def main(argv: Sequence[str]) -> None:
    """Runs the command. Raises InputError and OSError."""
    given = parse_flags(argv, FLAGS, __doc__, _COMMON)
    require_tensorflow("evaluate")
    subset = given.pop("subset", None)
    config, path, folder = saved_run.find_run(given)
    setup.require_classes(config)
    if path.suffix == ".keras":
        raise ConfigError(f"evaluate reads checkpoints, and not {path}. Name the run's train_dir.")
    checkpoints = _watch(config, path)
    checkpoint = next(checkpoints)  # Only now is it sure that training has stored its settings.
    config, trained = saved_run.read_run(given, folder)
    if not subset:
        is_trained_on = trained and trained.subset == config.subset
        subset = "validation" if is_trained_on else evaluation_subset(config)
    config = config_for_state(setup.with_cluster_rank(config), checkpoint.input_state(0))
    config = dataclasses.replace(config, data_format="channels_last", model=checkpoint.model)
    setup.require_whole_urls(config)
    setup.check_model(config)
    dataset = open_dataset(config, subset)
    setup.require_classes(config, dataset)
    if trained and dataset.is_split:
        _require_same_split(config, trained)
    classes = saved_run.find_description(trained or config, folder, checkpoint.num_classes).classes
    outputs = _match_outputs(config, dataset, classes)
    if outputs and config.label_offset:  # The offset may have numbered the classes of a list.
        config = dataclasses.replace(config, label_offset=0)
        outputs = _match_outputs(config, open_dataset(config, subset), classes)
    names = [known.name if known else str(output) for output, known in enumerate(classes)]
    results = setup.local_folder("eval_dir", config.eval_dir or str(folder / "eval"))
    require_ours(results / saved_run.METRICS_NAME, "eval_dir", saved_run.is_metrics)
    require_room_for_reports(results)

    with setup.quiet_start(config):
        from inception_input.training.devices import Devices
        from inception_input.training.evaluator import Evaluator
        from inception_input.training.network import Network
        from inception_input.training.reports import MetricsLog, describe_evaluation

        devices = Devices(config)
        with devices.strategy.scope():
            network = Network(config, checkpoint.num_classes)
    print(devices.description)
    devices.warn_if_no_gpu()
    evaluator = Evaluator(config, subset, devices, network, {}, outputs)
    results.mkdir(parents=True, exist_ok=True)
    metrics = MetricsLog(results if config.rank == 0 else None)
    with devices.explaining_failures():
        while True:
            if len({steps[0] for steps in devices.gather([checkpoint.step])}) > 1:
                raise ConfigError(
                    f"the hosts found different checkpoints in {path}. Name one file in "
                    "checkpoint_dir."
                )
            network.load_averages(checkpoint, path)
            evaluation = evaluator.run(checkpoint.step)
            assert evaluation is not None  # Nothing asks it to stop.
            metrics.add_evaluation(evaluation.metrics)
            if config.rank == 0:
                write_class_reports(results, evaluation.confusion, names, checkpoint.step)
            print(describe_evaluation(evaluation.metrics, subset))
            print(json.dumps(evaluation.metrics))
            if config.run_once:
                return
            checkpoint = next(checkpoints)


def _require_same_split(config: Config, trained: Config) -> None:
    """Another way of holding out would choose images that the model has learned."""
    if not trained.validation_fraction and trained.data_dir != config.data_dir:
        return
    seed = ["seed"] if trained.defaults_version == 1 else []
    for name in ("validation_fraction", "defaults_version", *seed):
        if (now := getattr(config, name)) != (then := getattr(trained, name)):
            raise ConfigError(
                f"{name} is {now}, but was {then} in training, so the model has learned some of "
                "the images that would be held out. Set it back, or evaluate other data."
            )


def _match_outputs(config: Config, source: Source, classes: Classes) -> dict[int, int] | None:
    """The model's output for each stored label, by name, or None if the labels serve."""
    known = {output: name for output, name in enumerate(classes) if name}
    has_names = any(name != str(output) for output, (name, _) in known.items())
    if not has_names and not all(is_id(name) for name, _ in source.classes.values()):
        return None
    cure = "Rename those classes, or leave them out of the data."
    outputs = match_classes(source, known, "the model", cure)
    is_same = all(label - config.label_offset == output for label, output in outputs.items())
    return None if is_same else outputs


def _watch(config: Config, path: Path) -> Iterator[Checkpoint]:
    """Yields the newest checkpoint, and then each time there is a newer one."""
    if newest_checkpoint(path) is None:
        if config.run_once:
            raise saved_run.no_checkpoint_error(path)
        print(f"Waiting for a checkpoint in {path}")
    seen = None
    while True:
        newest = newest_checkpoint(path)
        if newest is None or newest == seen:
            time.sleep(config.eval_interval_secs)
            continue
        try:
            checkpoint = load_checkpoint(newest)
        except FileNotFoundError:
            if newest_checkpoint(path) == newest:  # Otherwise training has just replaced it.
                raise
            continue
        seen = newest
        yield checkpoint
