"""Starts a network from one of our checkpoints, or from a Keras file."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import keras

from inception_input.config import Config
from inception_input.errors import ConfigError
from inception_input.training.backbones import application, build_backbone
from inception_input.training.checkpoints import Groups, load_checkpoint
from inception_input.training.inputs import describe_inputs
from inception_input.training.network import HEADS, Network, assign

_IMAGENET_CLASSES = 1000


def load_pretrained(network: Network, config: Config, path: Path) -> str:
    """Returns a line that says what was taken."""
    if path.suffix == ".npz":
        values = load_checkpoint(path).groups("weights")
    else:
        values = _read_keras_file(network, config, path)

    def usable(name: str) -> bool:
        fits = [tuple(v.shape) for v in network.groups[name]] == [
            a.shape for a in values.get(name, [])
        ]
        return fits and not (config.fine_tune and name in HEADS)

    taken = [name for name in network.groups if name == "backbone" or usable(name)]
    assign({name: network.groups[name] for name in taken}, values, path)
    head = "its own head" if "logits" in taken else f"a new head for {network.num_classes} classes"
    return f"Starting from {path}, with {head}"


def _read_keras_file(network: Network, config: Config, path: Path) -> Groups:
    """Such a file has the backbone's weights first, and may have a head after them."""
    count = len(network.groups["backbone"])
    failure: Exception | None = None
    for model in [None] if path.suffix == ".keras" else _candidates(network, config):
        try:
            with warnings.catch_warnings(action="ignore"):
                if model is None:
                    model = keras.saving.load_model(path, compile=False, safe_mode=True)
                else:
                    model.load_weights(path)
        except Exception as error:  # Keras and HDF5 raise many types.
            failure = error
            continue
        weights = model.get_weights()
        # Some models end in a 1x1 convolution, which is a dense layer with two more axes.
        head = [array[0, 0] if array.shape[:-2] == (1, 1) else array for array in weights[count:]]
        return {"backbone": weights[:count], "logits": head}
    raise ConfigError(
        f"{path} holds no weights for {config.model}: {str(failure).strip().splitlines()[0][:300]} "
        "Check model and pretrained_model_checkpoint_path."
    )


def _candidates(network: Network, config: Config) -> Iterator[keras.Model]:
    """A file of weights alone must be loaded into the very model that it came from."""
    constructor = application(config.model)
    if constructor:
        yield constructor(weights=None, classes=network.num_classes)
    yield build_backbone(config, describe_inputs(config).side_lengths)
    if constructor:
        yield constructor(weights=None, classes=_IMAGENET_CLASSES)
    yield network.model
