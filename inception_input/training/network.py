"""A backbone with its heads, and its variables by group."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from inception_input.config import Config
from inception_input.errors import ConfigError
from inception_input.training.backbones import (
    batch_norm_decay,
    build_backbone,
    conv_block,
    scale_input,
)
from inception_input.training.checkpoints import Checkpoint, Groups
from inception_input.training.inputs import describe_inputs
from inception_input.transforms.recipe import View

HEADS = ("logits", "aux_logits")


class Network:
    """The model that a config names, with `num_classes` outputs. Build it in the strategy's scope.

    Raises:
        ConfigError: The model cannot be built for the input that the transforms give.
    """

    def __init__(self, config: Config, num_classes: int) -> None:
        keras.utils.set_random_seed(config.seed)
        policy = (
            "float32" if config.mixed_precision == "none" else f"mixed_{config.mixed_precision}"
        )
        keras.config.set_dtype_policy(policy)
        self._config, self.num_classes = config, num_classes
        inputs = describe_inputs(config)
        backbone = build_backbone(config, inputs.side_lengths)
        self._logits = _dense(num_classes, 0.01, "logits")
        images, scaled = _input(inputs.evaluation, config)
        self.model = keras.Model(images, self._logits(backbone(scaled)), name=config.model)
        """From evaluation's images to logits, of Keras's own layers only."""
        self.groups: dict[str, list[keras.Variable]] = {
            "backbone": backbone.weights,
            "logits": self._logits.weights,
        }

        images, scaled = _input(inputs.training, config)
        trunk = keras.Model(backbone.input, {"features": backbone.output})
        if config.model == "inception_v3":
            mixed7 = backbone.get_layer("mixed7").output
            aux = _auxiliary_tower(
                keras.Model(backbone.input, mixed7).compute_output_shape(scaled.shape)[1:]
            )
            aux_logits = _dense(num_classes, 0.001, "aux_logits")
            trunk = keras.Model(
                backbone.input, {"features": backbone.output, "aux": aux_logits(aux(mixed7))}
            )
            self.groups |= {"aux": aux.weights, "aux_logits": aux_logits.weights}
        self._trunk = keras.Model(images, trunk(scaled))

        every_layer = [*leaves(trunk), self._logits]
        self.normalizations = [
            layer
            for layer in leaves(backbone)
            if isinstance(layer, layers.Normalization) and layer.weights
        ]
        """The layers that keep the input's mean and variance as weights, as EfficientNet's does."""
        if (decay := batch_norm_decay(config)) is not None:
            for layer in every_layer:
                if isinstance(layer, layers.BatchNormalization):
                    layer.momentum = decay
        self.weights = [variable for group in self.groups.values() for variable in group]
        self.kernels = [v for v in self.weights if v.trainable and v.name.endswith("kernel")]
        known = set(map(id, self.weights))
        self.seeds = [variable for variable in backbone.variables if id(variable) not in known]
        """The states of the random layers that some backbones have."""

    def apply_normalizations(self) -> None:
        """Call it after weights have been assigned, and before the model is first traced.

        A Normalization layer computes with constants, which it copies from its weights only now.
        """
        for layer in self.normalizations:
            layer.finalize_state()

    def load_averages(self, checkpoint: Checkpoint, source: object) -> None:
        """Gives `model` a checkpoint's averaged weights. Raises ConfigError unless they fit."""
        groups = {name: self.groups[name] for name in ("backbone", "logits")}
        assign(groups, checkpoint.groups("averages"), source)
        self.apply_normalizations()

    def training_logits(
        self, images: tf.Tensor, dropout_seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The main and the auxiliary logits. Dropout is a function of its seed, and so resumes."""
        outputs = self._trunk(images, training=True)
        features = tf.nn.experimental.stateless_dropout(
            outputs["features"], self._config.dropout_rate, dropout_seed
        )
        return self._logits(features), outputs.get("aux")


def assign(variables: Mapping[str, Sequence[Any]], values: Groups, source: object) -> None:
    """Sets every group of `variables`. Raises ConfigError unless all the values fit."""
    for name, group in variables.items():
        wanted, given = (
            [tuple(item.shape) for item in items] for items in (group, values.get(name, []))
        )
        if wanted != given:
            difference = next(
                (f"the shape {b} for {a}" for a, b in zip(wanted, given, strict=False) if a != b),
                f"{len(given)} arrays for {len(wanted)}",
            )
            raise ConfigError(
                f"{source} does not fit this model: its group {name} has {difference}. Set model, "
                "image_size and optimizer as they were, or use another folder or file."
            )
    for name, group in variables.items():
        for variable, value in zip(group, values.get(name, []), strict=True):
            variable.assign(value)


def _input(view: View, config: Config) -> tuple[Any, Any]:
    """A model's input, and the same in the backbone's range."""
    images = keras.Input((*(view.size or ()), view.channels), dtype=view.dtype, name="images")
    return images, scale_input(images, view, config)


def _dense(units: int, deviation: float, name: str) -> layers.Dense:
    initializer = keras.initializers.TruncatedNormal(stddev=deviation)
    return layers.Dense(units, kernel_initializer=initializer, dtype="float32", name=name)


def _auxiliary_tower(shape: tuple[int, ...]) -> keras.Model:
    """The original's at image_size 299. For smaller images, the windows shrink to fit."""
    features = keras.Input(shape)
    x = layers.AveragePooling2D(min(5, shape[0]), 3)(features)
    x = conv_block(x, 128, 1, kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.1))
    x = conv_block(
        x,
        768,
        x.shape[1],
        padding="valid",
        kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.01),
    )
    return keras.Model(features, layers.Flatten()(x), name="aux")


def leaves(model: keras.Model) -> list[keras.Layer]:
    """The layers of a model and of the models within it, in order."""
    return [
        leaf
        for layer in model.layers
        for leaf in (leaves(layer) if hasattr(layer, "layers") else [layer])
    ]
