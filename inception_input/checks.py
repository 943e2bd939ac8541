"""The one validator, for settings, the arguments of steps and those of queues.

A converter gives a value its one form, accepts its own result again, and raises ValueError with
the words for what it wants. `checked` makes the message of those words.
"""

import math
import numbers
import os
from collections.abc import Callable
from typing import Any

from inception_input.errors import ConfigError, brief, did_you_mean
from inception_input.machine import MOST_THREADS

Converter = Callable[[Any], Any]


def checked(name: str, value: object, convert: Converter) -> Any:
    """The converted value. Raises ConfigError, which names it."""
    try:
        return convert(value)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
    except ValueError as wanted:
        raise ConfigError(f"{name} is {brief(value)}, but must be {wanted}") from None


def require(convert: Converter, **values: object) -> None:
    """Raises ConfigError for the first value that the converter refuses."""
    for name, value in values.items():
        checked(name, value, convert)


def bounded(
    kind: type,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
) -> Converter:
    """A finite number, or its text: flags are text, and YAML takes 1e-3 for text."""

    def convert(value: Any) -> Any:
        value = _plain(value)
        try:
            is_number = isinstance(value, numbers.Real | str) and not isinstance(value, bool)
            found = float(value) if is_number else math.nan
        except (ValueError, OverflowError):
            found = math.nan
        if not math.isfinite(found) or (kind is int and not found.is_integer()):
            raise ValueError("a whole number" if kind is int else "a number")
        if at_least is not None and found < at_least:
            raise ValueError(f"at least {at_least}")
        if above is not None and found <= above:
            raise ValueError(f"above {above}")
        if at_most is not None and found > at_most:
            raise ValueError(f"at most {at_most}")
        return kind(found)

    return convert


def number(lowest: float, highest: float, kind: type = float) -> Converter:
    """As `bounded`, but a refusal gives the whole range."""
    within = bounded(kind, lowest, None, highest)

    def convert(value: Any) -> Any:
        try:
            return within(value)
        except ValueError:
            wanted = f"a {'whole ' * (kind is int)}number from {lowest:g} to {highest:g}"
            raise ValueError(wanted) from None

    return convert


def positive(value: Any) -> int:
    """An integer from 1, and nothing that would first need converting."""
    if not hasattr(value, "__index__") or value < 1:
        raise ValueError("a whole number of at least 1")
    return int(value)


def thread_count(value: Any) -> Any:
    return bounded(int, at_most=MOST_THREADS)(positive(value))


def text(value: Any) -> str:
    """Text or a path."""
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("text (in YAML, put it in quotes)")
    return value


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
        found = value.strip().lower() if isinstance(value, str) else ""
        if found not in choices:
            raise ValueError(f"one of {', '.join(choices)}{did_you_mean(found, choices)}")
        return found

    return convert


def truth(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _plain(value: Any) -> Any:
    """An array's or a tensor's numbers."""
    return value.tolist() if hasattr(value, "tolist") else value
