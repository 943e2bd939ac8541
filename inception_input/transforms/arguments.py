"""Checks the arguments of steps, and gives each one form.

Each function here, or the one that it returns, converts a value. It accepts its own result again,
and raises ValueError with the words for what it wants.
"""

import math
import numbers
from collections.abc import Callable
from typing import Any

Converter = Callable[[Any], Any]

# In the kernel's order, as are the padding modes. Pillow warps with the first three alone.
FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
LONGEST_SIDE = 16384
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def number(lowest: float, highest: float, kind: type = float) -> Converter:
    wanted = f"a {'whole ' * (kind is int)}number from {lowest:g} to {highest:g}"

    def convert(value: Any) -> Any:
        value = _plain(value)
        try:  # YAML takes 1e-3 for text.
            is_number = isinstance(value, numbers.Real | str) and not isinstance(value, bool)
            found = float(value) if is_number else math.nan
        except (ValueError, OverflowError):
            found = math.nan
        if not lowest <= found <= highest or (kind is int and not found.is_integer()):
            raise ValueError(wanted)
        return kind(found)

    return convert


def several(each: Converter, *lengths: int) -> Converter:
    """A tuple of one of these lengths. A single value counts as a tuple of one."""

    def convert(value: Any) -> tuple[Any, ...]:
        value = _plain(value)
        items = value if isinstance(value, list | tuple) else [value]
        if lengths and len(items) not in lengths:
            raise ValueError(f"{' or '.join(map(str, lengths))} numbers")
        return tuple(map(each, items))

    return convert


def repeated(each: Converter, length: int) -> Converter:
    """A tuple of this length, for all of whose places one value can stand."""
    return lambda value: (several(each, 1, length)(value) * length)[:length]


def interval(
    each: Converter, around: Callable[[float], tuple[float, float]] | None = None
) -> Converter:
    """The least and the most. `around` makes them of one number, which is otherwise both."""

    def convert(value: Any) -> tuple[Any, ...]:
        if around and not isinstance(_plain(value), list | tuple):
            value = around(number(0, 1e6)(value))
        low, high = repeated(each, 2)(value)
        if low > high:
            raise ValueError("two numbers with the smaller first")
        return low, high

    return convert


def optional(convert: Converter) -> Converter:
    return lambda value: None if value is None else convert(value)


def word(*choices: str) -> Converter:
    """One of these words, or an enum's member with one as its value."""

    def convert(value: Any) -> str:
        value = getattr(value, "value", value)
        if not isinstance(value, str) or value.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value.lower()

    return convert


def interpolation(*more: str, resizes: bool = False) -> Converter:
    """A filter's name, torchvision's InterpolationMode or Pillow's number."""
    filters = FILTERS if resizes else FILTERS[:3]

    def convert(value: Any) -> Any:
        value = getattr(value, "value", value)
        value = _PILLOW_FILTERS.get(value) if type(value) is int else value
        return word(*filters, *more)("nearest" if value == "nearest-exact" else value)

    return convert


def truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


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


def _plain(value: Any) -> Any:
    """An array's or a tensor's numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


probability = number(0, 1)
side = number(1, LONGEST_SIDE, int)
size = repeated(side, 2)
area_range = interval(number(0, 100))
ratio_range = interval(number(1e-3, 1e3))
padding_mode = word(*PADDING_MODES)
