"""Evaluates checkpoints with their averaged weights, counting each example once.

  python -m inception_input.evaluate --config=imagenet --data_dir=shards --checkpoint_dir=run \\
      --run_once

Without --run_once it watches for new checkpoints. Without --config it takes the one that training
left in checkpoint_dir. The subset is validation unless --subset names another.
"""

import dataclasses
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from inception_input.assembly import evaluation_subset
from inception_input.config import Config, load_config
from inception_input.errors import ConfigError
from inception_input.flags import config_flags, parse_flags, run_command
from inception_input.pipeline import Pipeline
from inception_input.training import inputs, setup
from inception_input.training.checkpoints import Checkpoint, load_checkpoint, newest_checkpoint


def main(argv: Sequence[str]) -> None:
    given = parse_flags(argv, config_flags(), __doc__)
    subset = given.pop("subset", None)
    source = given.pop("config", None)
    config = load_config(source, **given)
    subset = subset or evaluation_subset(config)
    path = setup.local_folder("checkpoint_dir", config.checkpoint_dir or config.train_dir)
    folder = path.parent if path.is_file() else path
    if source is None and (folder / setup.CONFIG_NAME).exists():
        config = load_config(folder / setup.CONFIG_NAME, **{"num_gpus": config.num_gpus} | given)
    config = dataclasses.replace(setup.with_cluster_rank(config), data_format="channels_last")
    inputs.require_evaluation(config)
    Pipeline(config, subset=subset, training=False)  # Finds the shards, or says why not.
    checkpoints = _watch(config, path)
    checkpoint = next(checkpoints)
    config = dataclasses.replace(config, model=checkpoint.model)
    setup.check_model(config)
    results = setup.local_folder("eval_dir", config.eval_dir or str(folder / "eval"))

    with setup.quiet_start(config):
        from inception_input.training.devices import Devices
        from inception_input.training.evaluator import Evaluator
        from inception_input.training.network import Network, assign
        from inception_input.training.reports import Records, describe_evaluation

        devices = Devices(config)
        print(devices.description)
        with devices.strategy.scope():
            network = Network(config, checkpoint.num_classes)
        evaluator = Evaluator(config, subset, devices, network, {})
        results.mkdir(parents=True, exist_ok=True)
        records = Records(results if config.rank == 0 else None)
    while True:
        if len({steps[0] for steps in devices.gather([checkpoint.step])}) > 1:
            raise ConfigError(
                f"the hosts found different checkpoints in {path}. Name one file in checkpoint_dir."
            )
        assign(
            {name: network.groups[name] for name in ("backbone", "logits")},
            checkpoint.groups("averages"),
            path,
        )
        result = evaluator.run(checkpoint.step)
        records.add_evaluation(result)
        print(describe_evaluation(result, subset))
        print(json.dumps(result))
        if config.run_once:
            return
        checkpoint = next(checkpoints)


def _watch(config: Config, path: Path) -> Iterator[Checkpoint]:
    """Yields the newest checkpoint, and then each time there is a newer one."""
    if newest_checkpoint(path) is None:
        if config.run_once:
            raise ConfigError(
                f"there is no checkpoint in {path}. Set --checkpoint_dir to training's train_dir."
            )
        print(f"Waiting for a checkpoint in {path}")
    seen = None
    while True:
        newest = newest_checkpoint(path)
        if newest is None or newest == seen:
            time.sleep(config.eval_interval_secs)
            continue
        try:
            checkpoint = load_checkpoint(newest)
        except FileNotFoundError:  # Training has just replaced it.
            continue
        seen = newest
        yield checkpoint


if __name__ == "__main__":
    run_command(main)
