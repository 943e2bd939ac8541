"""What is settled before TensorFlow loads, so that mistakes show at once; and its quiet start."""

import contextlib
import dataclasses
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from inception_input.config import Config
from inception_input.discovery.source import Source
from inception_input.errors import HIDDEN, ConfigError
from inception_input.files.text import parse_json
from inception_input.training.inputs import describe_inputs

OWN_MODELS = ("inception_v3", "small")
_SMALLEST_INCEPTION_INPUT = 75


def with_cluster_rank(config: Config) -> Config:
    """Gives each host of TF_CONFIG its share of the data. Raises ConfigError."""
    rank, world_size = 0, 1
    try:
        cluster = parse_json(os.environ.get("TF_CONFIG") or "{}")
        if cluster.get("cluster"):
            hosts = [
                (kind, n)
                for kind in ("chief", "worker")
                for n in range(len(cluster["cluster"].get(kind, ())))
            ]
            rank = hosts.index((cluster["task"]["type"], int(cluster["task"]["index"])))
            world_size = len(hosts)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG cannot be used ({error!r}). Expected JSON such as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
    if config.world_size > 1 and (config.rank, config.world_size) != (rank, world_size):
        raise ConfigError(
            "train and evaluate take rank and world_size from TF_CONFIG: set that, and "
            "leave these out"
        )
    replicas = world_size * max(1, config.num_gpus)
    if config.batch_size % replicas:
        raise ConfigError(
            f"batch_size ({config.batch_size}) must be a multiple of hosts times num_gpus "
            f"({replicas})"
        )
    return dataclasses.replace(config, rank=rank, world_size=world_size)


def require_classes(config: Config, source: Source | None = None) -> None:
    """Raises ConfigError for any other target than one class for each image."""
    stored = source.manifest.targets if source and source.manifest and not config.label_key else ()
    if (name := config.other_targets) or stored:
        cause = f"{name} is {getattr(config, name)}" if name else f"the shards hold {stored[0]}"
        raise ConfigError(
            f"{cause}, but train and evaluate work only with one class "
            "for each image. For other targets, feed a model of your own from a Pipeline or our "
            "DataLoader, as docs/targets.md shows."
        )


def check_model(config: Config) -> None:
    """Raises ConfigError if there is no such model, or the images are too small for it."""
    shortest_side = describe_inputs(config).shortest_side
    if config.model == "inception_v3" and shortest_side < _SMALLEST_INCEPTION_INPUT:
        raise ConfigError(
            f"inception_v3 needs an image_size of at least {_SMALLEST_INCEPTION_INPUT}; or set "
            "model: small"
        )
    if config.model not in OWN_MODELS:  # Only Keras knows the other names.
        with quiet_start(config):
            from inception_input.training.backbones import application

        application(config.model)


def require_whole_urls(config: Config) -> None:
    """Raises ConfigError for a URL that was stored without its secret."""
    for name, value in vars(config).items():
        if "://" in str(value) and HIDDEN in str(value):
            raise ConfigError(
                f"{name} is {value}, since a run stores no password or signature. Give the whole "
                f"URL with --{name}."
            )


def local_folder(name: str, path: str) -> Path:
    """The value of the setting `name` as a path. Raises ConfigError if it is remote."""
    if "://" in path:
        raise ConfigError(
            f"{name} is {path}, but must be a local or mounted folder, where files can be renamed"
        )
    return Path(path).expanduser()


@contextlib.contextmanager
def quiet_start(config: Config) -> Iterator[None]:
    """Holds back what TensorFlow's C++ writes as it starts, and shows it only after a failure."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if config.log_device_placement or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception as error:
            if not isinstance(error, ConfigError):
                held.seek(0)
                os.write(terminal, held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal, 2)
            os.close(terminal)
