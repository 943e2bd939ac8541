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
    """Gives floats from 0 to 1. The layout stays that of the setting `data_format`."""

    KIND = "values"


@step
class PILToTensor(Step):
    """Gives bytes, whatever the setting `dtype` is."""

    KIND = "values"


@step
class ToDtype(Step):
    """Gives "float32", "float16" or "uint8". Floats reach to 1 with `scale`, or else to 255."""

    KIND = "values"
    dtype: Any = argument(_dtype)
    scale: bool = argument(check.truth, default=False)


@step
class Normalize(Step):
    """Gives (value - mean) / std for each channel. It first scales bytes to values from 0 to 1."""

    KIND = "values"
    mean: Any = argument(_three_values)
    std: Any = argument(check.repeated(check.number(1e-6, 1e4), 3))
    inplace: bool = argument(check.truth, default=False)  # It makes no difference here.


@step
class RandomErasing(Step):
    """With the probability `p`, overwrites a box whose area is a share `scale` of the image.

    `ratio` bounds its height over its width. `value` is in the units that the image has at this
    point: one or three numbers, "random" for normal noise, or "color" for one normal colour.
    As in timm, a `count` of boxes can share the area; two numbers are its bounds.
    """

    KIND = "values"
    p: float = argument(check.probability, default=0.5)
    scale: Any = argument(check.interval(check.probability), default=(0.02, 0.33))
    ratio: Any = argument(check.ratio_range, default=(0.3, 3.3))
    value: Any = argument(_erased_value, default=0)
    inplace: bool = argument(check.truth, default=False)  # It makes no difference here.
    count: Any = argument(check.interval(check.number(1, 100, int)), default=1)

    @property
    def is_noise(self) -> bool:
        return isinstance(self.value, str)

    def node_between(self, here: Scaling, output: Scaling) -> Node:
        """The kernel erases last of all, so the value goes through any scaling that follows."""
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
