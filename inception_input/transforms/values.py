"""Steps that decide the output's type and range, and erasing, which works on its values.

They come last in a list. Only flips may follow them, and crops may follow ToTensor too.
"""

from typing import Any

import numpy as np

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import DTYPES, Node, Scaling
from inception_input.transforms.step import Step, argument, sometimes, step

_NOISES = ("random", "color")  # The kernel counts a constant as 0, and these from 1.
_three_values = check.repeated(check.number(-1e4, 1e4), 3)


def _dtype(value: Any) -> Any:
    """A name, or NumPy's or PyTorch's type."""
    name = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
    return check.word(*DTYPES)(name)


def _erased_value(value: Any) -> Any:
    if isinstance(value, str) and value in _NOISES:
        return value
    try:
        return _three_values(value)
    except ValueError:
        raise ValueError("one or three numbers, 'random' or 'color'") from None


@step
class ToTensor(Step):
    """Makes the output floats from 0 to 1. The setting `data_format` still decides the layout."""

    KIND = "values"


@step
class PILToTensor(Step):
    """Makes the output bytes from 0 to 255, whatever the setting `dtype` is."""

    KIND = "values"


@step
class ToDtype(Step):
    """Chooses the type of the output.

    Args:
        dtype: "float32", "float16" or "uint8", or NumPy's or PyTorch's type of that name. "uint8"
            cannot follow a step that has made floats.
        scale: Whether bytes become floats from 0 to 1. Otherwise they keep their values, from 0 to
            255. It has no effect on values that are floats already.
    """

    KIND = "values"
    dtype: Any = argument(_dtype)
    scale: bool = argument(check.truth, default=False)


@step
class Normalize(Step):
    """Computes `(value - mean) / std` in each channel. Bytes are first scaled to 0 to 1.

    Args:
        mean: One number for all channels, or one for each of the three.
        std: One number or three, each above 0.
        inplace: It has no effect.
    """

    KIND = "values"
    mean: Any = argument(_three_values)
    std: Any = argument(check.repeated(check.number(1e-6, 1e4), 3))
    inplace: bool = argument(check.truth, default=False)


@step
class RandomErasing(Step):
    """Overwrites random boxes in some images.

    Args:
        p: The probability that an image is erased.
        scale: The range of the erased area, as a share of the image's, within 0 to 1.
        ratio: The range of a box's height over its width.
        value: What the box is filled with, in the units that the image has at this point. It is one
            number, or three for the channels. "random" draws every value from the standard normal
            distribution, and "color" draws one such colour for the box. Both need floats.
        inplace: It has no effect.
        count: The number of boxes, from 1 to 100, or a range for it. As in timm, they share the
            area.
    """

    KIND = "values"
    p: float = argument(check.probability, default=0.5)
    scale: Any = argument(check.interval(check.probability), default=(0.02, 0.33))
    ratio: Any = argument(check.ratio_range, default=(0.3, 3.3))
    value: Any = argument(_erased_value, default=0)
    inplace: bool = argument(check.truth, default=False)
    count: Any = argument(check.interval(check.number(1, 100, int)), default=1)

    @property
    def is_noise(self) -> bool:
        """Whether the boxes are filled with random values."""
        return isinstance(self.value, str)

    def node_between(self, here: Scaling, output: Scaling) -> Node:
        """Returns the kernel's form of this step, given the scaling `here` and in the `output`.

        The kernel erases last of all, so the value goes through any scaling that follows.
        """
        stretch, mean = (
            output.per_level / here.per_level,
            np.zeros(3) if self.is_noise else self.value,
        )
        means = mean if here == output else output.black + (mean - here.black) * stretch
        erasure = 1 + _NOISES.index(self.value) if self.is_noise else 0
        values = (
            *self.scale,
            *self.ratio,
            *self.count,
            erasure,
            *means,
            *(stretch * self.is_noise),
        )
        return sometimes(self.p, Node("erasing", tuple(map(float, values))))
