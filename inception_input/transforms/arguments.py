"""The converters for the arguments of steps: the general ones, and those that only images need."""

from typing import Any

from inception_input.checks import (
    Converter,
    interval,
    number,
    optional,
    repeated,
    several,
    truth,
    word,
)

__all__ = ["Converter", "interval", "number", "optional", "repeated", "several", "truth", "word"]

# In the kernel's order, as are the padding modes. Pillow warps with the first three alone.
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")
RESIZES = (*FILTERS, "bicubic-across-first")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
LONGEST_SIDE = 16384
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def interpolation(*more: str, resizes: bool = False) -> Converter:
    """A filter's name, torchvision's InterpolationMode or Pillow's number."""
    filters = RESIZES if resizes else FILTERS[:3]

    def convert(value: Any) -> Any:
        value = getattr(value, "value", value)
        value = _PILLOW_FILTERS.get(value) if type(value) is int else value
        return word(*filters, *more)("nearest" if value == "nearest-exact" else value)

    return convert


def color(value: Any) -> tuple[int, ...]:
    """Red, green and blue levels. None is black."""
    return tuple(map(int, repeated(number(0, 255), 3)(0 if value is None else value)))


def padding(value: Any) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    sides: tuple[int, ...] = several(number(-LONGEST_SIDE, LONGEST_SIDE, int), 1, 2, 4)(value)
    return (sides * 4)[:4]


def packed(levels: tuple[int, ...]) -> int:
    """A colour as the kernel takes it."""
    return levels[0] | levels[1] << 8 | levels[2] << 16


probability = number(0, 1)
side = number(1, LONGEST_SIDE, int)
size = repeated(side, 2)
area_range = interval(number(0, 100))
ratio_range = interval(number(1e-3, 1e3))
padding_mode = word(*PADDING_MODES)
