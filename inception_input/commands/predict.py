"""Names the classes of images, with a run's own evaluation steps and averaged weights.

  inception-input predict photo.jpg more_photos --checkpoint_dir=run

A path is an image file, a folder, or a shard of any container, and may be remote. A folder is
searched with all that lies below it. A bad file is named and the others go on; the exit status is
then 1.
"""

import contextlib
import dataclasses
import itertools
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from inception_input.commands.flags import config_flags, parse_flags_and_paths
from inception_input.config import Config
from inception_input.config.fronts import SOURCE_SETTINGS
from inception_input.errors import ConfigError, InputError, printable, require_tensorflow
from inception_input.files.atomic import atomic_file, require_ours
from inception_input.schema import Settings, setting, settings_of
from inception_input.training import saved_run, setup
from inception_input.training.checkpoints import load_checkpoint, newest_checkpoint
from inception_input.training.found_images import ImageFinder
from inception_input.training.predictions import Model, Prediction, csv_header, predict

_MOST_ROWS = 32  # A run's own batch_size is shared among all its devices.
_FLAGS = config_flags(
    [*saved_run.SETTINGS, "data", "faults", "num_readers", "num_preprocess_threads"],
    without=["data_dir", "subset", "features", "num_classes", "label_offset", *SOURCE_SETTINGS],
)
_COMMON = ("checkpoint_dir", "top_k", "json", "output", "subset")


@dataclass(frozen=True, kw_only=True)
class _Options(Settings):
    SECTION = "prediction"
    top_k: int = setting(5, "How many classes to give for each image.", at_least=1)
    json: bool = setting(False, "Print a line of JSON for each image.")
    output: str | None = setting(None, "Also write the results to this CSV file.")
    subset: str | None = setting(
        None, "Take each path as a data_dir, and read only this subset.", unset="all images"
    )


def main(argv: Sequence[str]) -> int:
    """Runs the command, and returns its exit status. Raises InputError and OSError."""
    own = settings_of(_Options)
    given, paths = parse_flags_and_paths(argv, [*own.values(), *_FLAGS], __doc__, _COMMON)
    options = _Options(**{name: given.pop(name) for name in own if name in given})
    require_tensorflow("predict")
    if not paths:
        raise ConfigError("there is nothing to classify. Name image files, folders or shards.")
    _, path, folder = saved_run.find_run(given)
    source = _find_weights(path, folder)
    config, _ = saved_run.read_run(given, folder)
    config = dataclasses.replace(
        config,
        data_format="channels_last",
        num_gpus=min(1, config.num_gpus),
        batch_size=given.get("batch_size", min(config.batch_size, _MOST_ROWS)),
        rank=0,
        world_size=1,
    )
    with contextlib.ExitStack() as stack:
        # It is opened first, so that a wrong path costs no work.
        table = stack.enter_context(atomic_file(_check(options.output))) if options.output else None
        model, num_classes = _load_model(config, source)
        description = saved_run.find_description(config, folder, num_classes)
        finder = ImageFinder(config, given.get("image_key"))
        images = (
            itertools.chain.from_iterable(finder.in_subset(p, options.subset) for p in paths)
            if options.subset
            else finder.in_paths(paths)
        )
        if config.defaults_version == 1 and "exif" not in given:
            config = dataclasses.replace(config, exif=description.exif)
        count = min(options.top_k, sum(map(bool, description.classes)))
        if table:
            table.write(csv_header(count))
        results = predict(images, config, model, description.classes, count)
        return _report(results, options.json, table)


def _find_weights(path: Path, folder: Path) -> Path:
    exported = folder / saved_run.MODEL_NAME
    source = newest_checkpoint(path) or (exported if exported.exists() else None)
    if source is None:
        raise saved_run.no_checkpoint_error(path)
    return source


def _check(output: str) -> Path:
    path = setup.local_folder("output", output)
    require_ours(path, "output", lambda start: start.startswith(csv_header(1).strip()))
    return path


def _load_model(config: Config, source: Path) -> tuple[Model, int]:
    """The model with its averaged weights, and its number of outputs."""
    checkpoint = None if source.suffix == ".keras" else load_checkpoint(source)
    config = dataclasses.replace(config, model=checkpoint.model if checkpoint else config.model)
    setup.check_model(config)
    with setup.quiet_start(config):
        import tensorflow as tf

        from inception_input.training.devices import Devices
        from inception_input.training.network import Network
        from inception_input.training.pretrained import load_exported

        devices = Devices(config)
        if checkpoint:
            network = Network(config, checkpoint.num_classes)
            network.load_averages(checkpoint, source)
        model: Any = network.model if checkpoint else load_exported(source, config)
        logits = tf.function(lambda images: model(images, training=False))
    devices.warn_if_no_gpu()
    return lambda images: logits(images).numpy(), model.output_shape[-1]


def _report(
    results: Iterable[Prediction | InputError], as_json: bool, table: BinaryIO | None
) -> int:
    good = bad = 0
    for result in results:
        if isinstance(result, InputError):
            bad += 1
            print(f"skipped {printable(result)}", file=sys.stderr)
            continue
        good += 1
        print(result.as_json() if as_json else result.as_text())
        if table:
            table.write(result.as_csv())
    if bad or not good:
        print(f"Classified {good:,} images, and skipped {bad:,}.", file=sys.stderr)
    return int(bad > 0 or not good)
