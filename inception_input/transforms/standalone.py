"""The kernel as a plain function of one image file."""

import dataclasses
import functools
import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input._native import BadImage, Misfit
from inception_input.checks import bounded, checked, interval, optional, word
from inception_input.errors import ConfigError, DataError, brief
from inception_input.images.levels import Levels, parse_color, require_spread
from inception_input.transforms.compiling import compile_transform
from inception_input.transforms.composition import Views
from inception_input.transforms.recipe import DTYPES, Function, Key, Node, Recipe, Size, View
from inception_input.transforms.translation import translate


def compile(
    steps: Any,
    *,
    dtype: str = "float32",
    data_format: str = "channels_last",
    exif: str = "apply",
    pixel_range: tuple[float, float] | None = None,
    background_color: Any = None,
) -> "CompiledTransform":
    """Makes a thread-safe, picklable function that decodes one image and runs the steps on it.

    `function(source, seed=0)` takes a local path or an image file's bytes. It returns a new NumPy
    image, or a tuple of them for `Views`. The seed is a whole number from 0 to 2**64 - 1, and
    decides every draw. A file that cannot be read or decoded raises `DataError`.

    Args:
        steps: Whatever the setting `transform` takes.
        dtype: As the setting of this name.
        data_format: As the setting of this name.
        exif: "apply" turns photos upright, and "ignore" takes them as they are stored.
        pixel_range: As the setting of this name.
        background_color: As the setting of this name.

    Raises:
        ConfigError: If a step or an argument is wrong.
    """
    layout = checked("data_format", data_format, word("channels_last", "channels_first"))
    dtype = checked("dtype", dtype, word(*DTYPES))
    translated = translate(steps)
    recipe = dataclasses.replace(
        compile_transform(translated, dtype, layout == "channels_first"),
        apply_exif=checked("exif", exif, word("apply", "ignore")) == "apply",
        levels=Levels(
            checked("pixel_range", pixel_range, optional(interval(bounded(float)))),
            checked("background_color", background_color, optional(parse_color)),
        ),
    )
    require_spread(recipe.levels.pixel_range)
    return CompiledTransform(recipe, any(isinstance(s, Views) for s in translated.transforms))


@dataclasses.dataclass(frozen=True)
class CompiledTransform:
    _recipe: Recipe
    _has_views: bool

    def __call__(self, source: str | os.PathLike[str] | bytes, seed: int = 0) -> Any:
        key, (name, file) = _key_of(seed), _read(source)
        try:
            if self._recipe.has_sizes:
                images = [image for image, _ in self._recipe.render_views(key, file)]
            else:
                images = _render_at_any_size(self._recipe, key, file)
        except (BadImage, Misfit) as error:
            raise DataError(f"{name or 'the given bytes'}: {error}.", filename=name) from None
        return tuple(images) if self._has_views else images[0]


def _key_of(seed: Any) -> Key:
    if not (hasattr(seed, "__index__") and 0 <= operator.index(seed) < 2**64):
        raise ConfigError(f"seed is {brief(seed)}, but must be a whole number from 0 to 2**64 - 1.")
    high, low = divmod(operator.index(seed), 2**32)
    return low, high, 0


def _read(source: Any) -> tuple[str | None, bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return None, bytes(source)
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"the source is {brief(source)}, but must be a path or a file's bytes.")
    name = os.fsdecode(source)
    try:
        return name, Path(name).read_bytes()
    except (OSError, ValueError) as error:
        raise DataError(f"{name} cannot be read: {error}.", filename=name) from error


def _render_at_any_size(recipe: Recipe, key: Key, file: bytes) -> list[NDArray[Any]]:
    """No array can be made beforehand, so each view ends with a call that keeps what it gets."""
    images: list[NDArray[Any]] = []

    def keep(make: Function, *arguments: Any) -> NDArray[Any]:
        images.append(np.ascontiguousarray(make(*arguments)))
        return images[-1]

    views, functions = [], [*recipe.functions]
    for view in recipe.views:
        if view.ends_in_python:
            number = int(view.nodes[-1].values[0])
        else:
            number = len(functions)
            functions.append(functools.partial(_as_array, view, recipe.channels_first))
            call = Node("function", (number, True, DTYPES.index(view.dtype), recipe.channels_first))
            view = dataclasses.replace(view, nodes=(*view.nodes, call))
        functions[number] = functools.partial(keep, functions[number])
        views.append(view)
    dataclasses.replace(recipe, views=tuple(views), functions=tuple(functions)).sized_by(key, file)
    return images


def _as_array(
    view: View, channels_first: bool, data: bytearray, size: Size, *_: Any
) -> NDArray[Any]:
    values = np.frombuffer(data, view.dtype)
    if channels_first:
        return values.reshape(3, *size)[: view.channels]
    return values.reshape(*size, 3)[..., : view.channels]
