"""Typed settings: a frozen dataclass whose fields carry their help, bounds and choices.

YAML, keywords and flags all pass through `Setting.convert`, so they accept and refuse alike.
"""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from inception_input import checks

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
        if self.optional and (value is None or self._means_unset(value)):
            return None
        return checks.checked(self.name, value, self._converter)

    @functools.cached_property
    def _converter(self) -> checks.Converter:
        if self.parse:
            return self.parse
        if self.choices:
            return self._choice
        if self.type in (int, float):
            return checks.bounded(self.type, *self.bounds)
        if self.type == tuple[float, float]:
            return self._range
        return {bool: _switch, str: checks.text}.get(self.type, _texts)

    def _means_unset(self, value: object) -> bool:
        words = _UNSET if self.type in (int, float) or self.parse else ("",)
        return isinstance(value, str) and _word(value) in words and not self.choices

    def _choice(self, value: object) -> Any:
        word = _word(value)
        if word in _TRUTH and "none" in self.choices:  # Other loaders have a switch here.
            on = next(choice for choice in self.choices if choice != "none")
            hint = f"for {word}, write {on if _TRUTH[word] else 'none'!r}"
            raise ValueError(f"one of {', '.join(self.choices)}; {hint}")
        return checks.word(*self.choices)(word)

    def _range(self, value: object) -> Any:
        parts = value.strip("[]() ").split(",") if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != 2:
            raise ValueError("two numbers, such as [0.5, 1.0]")
        return checks.interval(checks.bounded(float, *self.bounds))(parts)


def _switch(value: object) -> bool:
    return checks.truth(_TRUTH.get(_word(value)))


def _texts(value: object) -> Any:
    is_list = isinstance(value, list | tuple) and value
    return checks.several(checks.text)(value) if is_list else checks.text(value)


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
