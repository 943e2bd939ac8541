"""Typed settings: a frozen dataclass whose fields carry their help, bounds and choices.

YAML, keywords and flags all pass through `Setting.convert`, so they accept and refuse alike.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import os
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from inception_input.errors import ConfigError, brief, did_you_mean

LONGEST_WAIT_S = 10**9
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_UNSET = ("", "none", "null", "endless")


class Implied(int):
    """A number that nobody has chosen. It stays one through `dataclasses.replace`."""


def setting(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    unset: str = "none",
    parse: Callable[[Any], Any] | None = None,
) -> Any:
    """Declares a field. `unset` words a default that is None, or a function that computes it.

    `parse` converts a value of a type that the schema does not know. It raises ConfigError.
    """
    metadata = {"help": help, "bounds": (at_least, above, at_most), "unset": unset, "parse": parse}
    if callable(default):
        return dataclasses.field(default_factory=default, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Setting:
    name: str
    section: str
    type: Any  # Without its `| None`.
    optional: bool
    default_text: str
    help: str
    bounds: tuple[float | None, float | None, float | None]
    parse: Callable[[Any], Any] | None = None

    @property
    def choices(self) -> tuple[str, ...]:
        return typing.get_args(self.type) if typing.get_origin(self.type) is Literal else ()

    @property
    def description(self) -> str:
        choices = f" One of: {', '.join(self.choices)}." if self.choices else ""
        most = self.bounds[2]
        return self.help + choices + (f" At most {most:,}." if most and most > 1 else "")

    def convert(self, value: object) -> Any:
        """Returns the value in its proper type, or raises ConfigError."""
        if isinstance(value, Implied):
            return value
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if self.choices and not (self.optional and value is None):
            return self._choice(value)
        if self.optional and (value is None or self._means_unset(value)):
            return None
        if self.parse:
            try:
                return self.parse(value)
            except ConfigError as error:
                raise ConfigError(f"{self.name}: {error}") from None
        if self.type is bool:
            if (truth := _TRUTH.get(_word(value))) is None:
                raise self._refusal(value, "true or false")
            return truth
        if self.type in (int, float):
            return self._number(value, self.type)
        if self.type == tuple[float, float]:
            return self._range(value)
        if self.type is not str and isinstance(value, list | tuple) and value:
            return tuple(self._text(item) for item in value)
        return self._text(value)

    def _refusal(self, value: object, wanted: str) -> ConfigError:
        return ConfigError(f"{self.name} is {brief(value)}, but must be {wanted}")

    def _means_unset(self, value: object) -> bool:
        words = _UNSET if self.type in (int, float) or self.parse else ("",)
        return isinstance(value, str) and value.strip().lower() in words

    def _choice(self, value: object) -> str:
        if (word := _word(value)) in self.choices:
            return word
        hint = did_you_mean(word, self.choices)
        if word in _TRUTH and "none" in self.choices:  # Other loaders have a switch here.
            on = next(choice for choice in self.choices if choice != "none")
            hint = f"; for {word}, write {on if _TRUTH[word] else 'none'!r}"
        raise self._refusal(value, f"one of {', '.join(self.choices)}{hint}")

    def _text(self, value: object) -> str:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str) or not value or "\0" in value:
            raise self._refusal(value, "text (in YAML, put it in quotes)")
        return value

    def _number(self, value: object, kind: type) -> Any:
        wanted = "a whole number" if kind is int else "a number"
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise self._refusal(value, wanted)
        try:
            number = float(value)
        except (ValueError, OverflowError):
            raise self._refusal(value, wanted) from None
        if not math.isfinite(number) or (kind is int and not number.is_integer()):
            raise self._refusal(value, wanted)
        at_least, above, at_most = self.bounds
        if at_least is not None and number < at_least:
            raise self._refusal(value, f"at least {at_least}")
        if above is not None and number <= above:
            raise self._refusal(value, f"above {above}")
        if at_most is not None and number > at_most:
            raise self._refusal(value, f"at most {at_most}")
        return kind(number)

    def _range(self, value: object) -> tuple[float, float]:
        parts = value.strip("[]() ").split(",") if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != 2:
            raise self._refusal(value, "two numbers, such as [0.5, 1.0]")
        low, high = (self._number(part, float) for part in parts)
        if low > high:
            raise self._refusal(value, "two numbers with the smaller first")
        return low, high


def _word(value: object) -> str:
    return "" if isinstance(value, list | tuple | dict) else str(value).strip().lower()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of a schema. A subclass's `SECTION` names the section of the fields it declares."""

    SECTION: typing.ClassVar[str] = "options"

    def __post_init__(self) -> None:
        schema: type = type(self)
        for name, declared in settings_of(schema).items():
            object.__setattr__(self, name, declared.convert(getattr(self, name)))


@functools.cache
def settings_of(schema: type) -> dict[str, Setting]:
    """Every setting of a schema, section by section."""
    found = {}
    fields = {field.name: field for field in dataclasses.fields(schema)}
    for section in schema.__mro__:
        for name, annotation in inspect.get_annotations(section).items():
            if name in fields:
                found[name] = _describe(fields[name], annotation, section.SECTION)  # type: ignore[attr-defined]
    return found


def _describe(field: dataclasses.Field[Any], annotation: Any, section: str) -> Setting:
    optional = False
    if typing.get_origin(annotation) in (types.UnionType, typing.Union):
        members = typing.get_args(annotation)
        optional = types.NoneType in members
        annotation = [member for member in members if member is not types.NoneType][-1]
    default, about = field.default, field.metadata
    if default is None or default is dataclasses.MISSING:
        text = about["unset"]
    elif isinstance(default, tuple):
        text = ",".join(map(str, default))
    else:
        text = str(default).lower() if isinstance(default, bool) else str(default)
    return Setting(
        field.name,
        section,
        annotation,
        optional,
        text,
        about["help"],
        about["bounds"],
        about["parse"],
    )
