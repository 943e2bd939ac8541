"""Networks from pixels to features, each with the input scaling that its weights expect."""

import sys
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.errors import ConfigError, did_you_mean
from inception_input.transforms.recipe import LEVELS, View

_INCEPTION_BATCH_NORM_DECAY = 0.9997


def conv_block(
    x: Any, filters: int, size: Any, strides: int = 1, padding: str = "same", **options: Any
) -> Any:
    """Inception's unit: convolution, batch norm without scale, ReLU."""
    x = layers.Conv2D(filters, size, strides, padding, use_bias=False, **options)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9, scale=False)(x))


def application(name: str) -> Callable[..., keras.Model] | None:
    """The constructor in keras.applications, or None for `small`. Raises ConfigError."""
    if name == "small":
        return None
    names = [known for known in dir(keras.applications) if known[0].isupper()]
    if (name := "InceptionV3" if name == "inception_v3" else name) not in names:
        raise ConfigError(
            f"model is {name!r}, but must be inception_v3, small or a name in keras.applications"
            + did_you_mean(name, [*names, "inception_v3", "small"])
        )
    constructor: Callable[..., keras.Model] = getattr(keras.applications, name)
    return constructor


def build_backbone(config: Config, size: tuple[int | None, int | None]) -> keras.Model:
    """From scaled images of this size to pooled features. Raises ConfigError."""
    shape = (*size, 3)
    constructor = application(config.model)
    if constructor is None:
        return _small_inception(shape)
    try:
        backbone = constructor(include_top=False, weights=None, input_shape=shape, pooling="avg")
    except ValueError as error:
        raise ConfigError(
            f"cannot build {config.model} for images of the shape {shape}: {error}"
        ) from None
    if config.model == "inception_v3":
        for layer in backbone.layers:
            if isinstance(layer, layers.Conv2D):
                layer.kernel.assign(
                    keras.initializers.TruncatedNormal(stddev=0.1)(layer.kernel.shape)
                )
    return backbone


def batch_norm_decay(config: Config) -> float | None:
    """The momentum to give every batch-norm layer, or None to keep the model's own."""
    if config.batch_norm_decay is None and config.model == "inception_v3":
        return _INCEPTION_BATCH_NORM_DECAY
    return config.batch_norm_decay


def expects_input(view: View, config: Config) -> bool:
    """Whether the model will get the values that Keras's own weights for it were trained on."""
    matrix, black = _expected_scaling(config)
    return (
        not view.is_normalised
        or _takes_levels(matrix, black)
        or (
            np.allclose(matrix, np.eye(3) * view.scaling.per_level, atol=1e-5)
            and np.allclose(black, view.scaling.black, atol=1e-3)
        )
    )


def scale_input(images: Any, view: View, config: Config) -> Any:
    """Maps the pipeline's values to the model's, on the device. Normalised ones stay so."""
    if view.channels == 1:
        images = layers.Concatenate()([images] * 3)
    matrix, black = _expected_scaling(config)
    # A family such as EfficientNet takes levels and normalises them itself. For it, a Normalize is
    # undone, so that the input is still scaled only once.
    if view.is_normalised and not _takes_levels(matrix, black):
        return images
    given = LEVELS if view.dtype == "uint8" else view.scaling
    if not matrix[0, 0]:
        images, matrix = keras.ops.flip(images, axis=-1), matrix[::-1]
    scale = np.diagonal(matrix) / given.per_level
    shift = black - scale * given.black
    if view.dtype != "uint8" and np.allclose([scale - 1, shift], 0):
        return images
    return layers.Rescaling(scale.tolist(), shift.tolist())(images)


def _expected_scaling(config: Config) -> tuple[NDArray[Any], NDArray[Any]]:
    """The model expects `levels @ matrix + black`."""
    # Every preprocess_input is a scale and shift for each channel, at most after a swap to BGR.
    # Passing black and the three primaries through it shows which.
    probes = np.vstack([np.zeros(3), 255 * np.eye(3)]).astype(np.float32)
    if constructor := application(config.model):
        black, *primaries = np.asarray(
            sys.modules[constructor.__module__].preprocess_input(probes[None, None])
        )[0, 0]
    else:
        black, *primaries = probes / 127.5 - 1
    return (np.array(primaries, np.float64) - black) / 255, black


def _takes_levels(matrix: NDArray[Any], black: NDArray[Any]) -> bool:
    return np.allclose(matrix, np.eye(3)) and not black.any()


def _small_inception(shape: tuple[int | None, ...]) -> keras.Model:
    images = keras.Input(shape)
    x = conv_block(images, 24, 3, strides=2)
    for width in (16, 32, 48):
        x = layers.MaxPooling2D(3, 2, "same")(x) if width < 48 else x
        branches = [
            conv_block(x, width, 1),
            conv_block(conv_block(x, width, 1), width, 3),
            conv_block(conv_block(conv_block(x, width // 2, 1), width, 3), width, 3),
            conv_block(layers.MaxPooling2D(3, 1, "same")(x), width // 2, 1),
        ]
        x = layers.Concatenate()(branches)
    return keras.Model(images, layers.GlobalAveragePooling2D()(x), name="small")
