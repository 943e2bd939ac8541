"""Starts a network from one of our checkpoints, or from a Keras file."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.errors import ConfigError, DataError
from inception_input.training.backbones import application, build_backbone, expects_input
from inception_input.training.checkpoints import Groups, load_checkpoint
from inception_input.training.description import read_description
from inception_input.training.inputs import describe_inputs
from inception_input.training.network import HEADS, Network, assign, leaves
from inception_input.training.saved_run import MODEL_NAME

_IMAGENET_CLASSES = 1000
_IMAGENET_DEVIATIONS = (0.229, 0.224, 0.225)


def load_pretrained(network: Network, config: Config, path: Path) -> str:
    """Loads a file's weights into the network, and returns a line that says what was taken.

    Raises:
        ConfigError: The file holds no weights for this model.
        DataError: It is a damaged checkpoint.
    """
    if path.suffix == ".npz":
        values = load_checkpoint(path).groups("weights")
    else:
        values = _read_keras_file(network, config, path)
        is_a_run = path.name == MODEL_NAME and read_description(path.parent)
        if not is_a_run and not expects_input(describe_inputs(config).training, config):
            raise ConfigError(
                f"transform ends in a Normalize, whose values would reach {config.model} as they "
                "are, but Keras's weights for it expect others. Remove the Normalize from "
                "transform and eval_transform; the input is then scaled as they expect."
            )

    def usable(name: str) -> bool:
        fits = [tuple(v.shape) for v in network.groups[name]] == [
            a.shape for a in values.get(name, [])
        ]
        return fits and not (config.fine_tune and name in HEADS)

    taken = [name for name in network.groups if name == "backbone" or usable(name)]
    assign({name: network.groups[name] for name in taken}, values, path)
    network.apply_normalizations()
    head = "its own head" if "logits" in taken else f"a new head for {network.num_classes} classes"
    return f"Starting from {path}, with {head}"


def load_exported(path: Path, config: Config) -> keras.Model:
    """Opens the model.keras of a run.

    Raises:
        DataError: The file is damaged.
        ConfigError: The model takes other images than the evaluation's steps give.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
    except Exception as error:  # Keras and HDF5 raise many types.
        raise DataError(
            f"{path} is damaged, or no Keras model ({type(error).__name__}). Copy it again, or "
            "name a checkpoint."
        ) from error
    view = describe_inputs(config).evaluation
    given = (*(view.size or ()), view.channels), view.dtype
    if (taken := (model.input_shape[1:], model.inputs[0].dtype)) != given:
        raise ConfigError(
            f"{path} takes images of {taken}, but the settings give {given}. Use the run's own."
        )
    return model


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
        if network.normalizations and len(weights) > 1:
            weights[1] = _whole_variance(model, weights[1], has_layers=path.suffix == ".keras")
        # Some models end in a 1x1 convolution, which is a dense layer with two more axes.
        head = [array[0, 0] if array.shape[:-2] == (1, 1) else array for array in weights[count:]]
        return {"backbone": weights[:count], "logits": head}
    raise ConfigError(
        f"{path} holds no weights for {config.model}: {str(failure).strip().splitlines()[0][:300]} "
        "Check model and pretrained_model_checkpoint_path."
    )


def _whole_variance(model: keras.Model, stored: NDArray[Any], has_layers: bool) -> NDArray[Any]:
    """The variance with which EfficientNet's Normalization alone does what the file's model did.

    Keras's ImageNet weights hold the standard deviation where the variance belongs. To make up for
    it, Keras adds a Rescaling layer, but only to a model that it builds with weights="imagenet". A
    file of weights alone does not show that layer, so such a file is known by its values.
    """
    if not has_layers:
        is_imagenet = stored.shape == (3,) and np.allclose(stored, _IMAGENET_DEVIATIONS, atol=1e-4)
        return stored**2 if is_imagenet else stored
    for first, second in itertools.pairwise(leaves(model)):
        if isinstance(first, layers.Normalization) and isinstance(second, layers.Rescaling):
            return np.asarray(stored / np.square(second.scale), stored.dtype)
    return stored


def _candidates(network: Network, config: Config) -> Iterator[keras.Model]:
    """A file of weights alone must be loaded into the very model that it came from."""
    constructor = application(config.model)
    if constructor:
        yield constructor(weights=None, classes=network.num_classes)
    yield build_backbone(config, describe_inputs(config).side_lengths)
    if constructor:
        yield constructor(weights=None, classes=_IMAGENET_CLASSES)
    yield network.model
