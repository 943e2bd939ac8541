"""Checks the settings that choose records and sources: filters and mixture."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import yaml

from inception_input.errors import ConfigError, brief, did_you_mean
from inception_input.schema import Setting

OPERATORS = ("==", "=", "!=", "<", "<=", ">", ">=", "in", "not in")
Filter = tuple[str, str, Any]
Filters = tuple[tuple[Filter, ...], ...]  # A record must pass all filters of one group.
Mixture = dict[str, dict[str, Any]]

# They describe the batches, and so are the same for all sources.
_COMMON = ("mixture", "features", "num_classes", "cache_dir", "label_type", "defaults_version")


def parse_filters(value: Any) -> Filters | None:
    """As pyarrow takes them: a list of (column, operator, value), or a list of such lists."""
    value = _from_text(value)
    if not _is_list(value) or not all(_is_list(item) and item for item in value):
        raise ConfigError(f'{brief(value)} is no list such as [[width, ">=", 256]]')
    groups = value if all(_is_list(item[0]) for item in value) else [value]
    return tuple(tuple(map(_parse_filter, group)) for group in groups) or None


def _parse_filter(item: Any) -> Filter:
    if not _is_list(item) or len(item) != 3 or not isinstance(item[0], str):
        raise ConfigError(f"{brief(item)} must be a column, an operator and a value")
    column, operator, value = item
    if not isinstance(operator, str) or operator not in OPERATORS:
        raise ConfigError(f"{brief(operator)} is none of the operators {', '.join(OPERATORS)}")
    if operator.endswith("in") != (_is_list(value) or isinstance(value, set | frozenset | range)):
        raise ConfigError(f"in {brief(item)}, only in and not in take a list, and they need one")
    if not operator.endswith("in"):
        return column, operator, _plain(value)
    values = tuple(sorted(map(_plain, value), key=repr))
    if len({isinstance(each, str) for each in values}) > 1:
        raise ConfigError(f"{brief(item)} lists both text and numbers. Choose one")
    return column, operator, values


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str | int | float):
        raise ConfigError(f"a filter compares with text, a number or a truth, not {brief(value)}")
    return value


def parse_mixture(value: Any, settings: Mapping[str, Setting]) -> Mixture:
    """`settings` are those of the data. A source has a weight, and any of them."""
    value = _from_text(value)
    if not isinstance(value, Mapping) or not value:
        raise ConfigError(f"{brief(value)} must map names to settings, as in {{web: {{...}}}}")
    known = [name for name in settings if name not in _COMMON]
    mixture: Mixture = {}
    for source, given in value.items():
        if not isinstance(source, str) or not source or not isinstance(given, Mapping):
            raise ConfigError(f"{brief(source)} must be a name, with a data_dir and a weight")
        own = mixture[source] = {"weight": _weight(source, given.get("weight"))}
        for name in [name for name in given if name != "weight"]:
            if name not in known:
                advice = "; set it for all" if name in _COMMON else did_you_mean(str(name), known)
                raise ConfigError(f"the source {source} cannot have the setting {name!r}{advice}")
            try:
                own[name] = settings[name].convert(given[name])
            except ConfigError as error:
                raise ConfigError(f"in the source {source}, {error}") from None
    if not any(own["weight"] for own in mixture.values()):
        raise ConfigError("all weights are 0. Raise one")
    return mixture


def _weight(source: str, value: Any) -> float:
    try:
        is_number = isinstance(value, str | numbers.Real) and not isinstance(value, bool)
        weight = float(value) if is_number else math.nan
    except (ValueError, OverflowError):
        weight = math.nan
    if not 0 <= weight <= 1e18:
        raise ConfigError(
            f"the source {source} needs a weight of at least 0, which is its share, but has "
            f"{brief(value)}"
        )
    return weight


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _from_text(value: Any) -> Any:
    """A flag gives the YAML as text."""
    try:
        return yaml.safe_load(value) if isinstance(value, str) else value
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{brief(value)} is no YAML. Put operators in quotes") from None
