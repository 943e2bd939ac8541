"""The errors that users see. Each message says where, what, and what to do."""

import difflib
import importlib.metadata
import importlib.util
import reprlib
from collections.abc import Iterable


class InputError(Exception):
    """The base class of `ConfigError`, `DataError` and `PipelineError`."""


class ConfigError(InputError, ValueError):
    """A setting, an argument or a saved state is wrong, or a path names no files."""


class NoShardsError(ConfigError):
    """A pattern matches no shards."""


class DataError(InputError):
    """Data is damaged or cannot be read.

    The keyword arguments become attributes of the same names. Each is None if it is unknown or does
    not apply.

    Args:
        message: What is wrong, where, and what to do about it.
        shard: The path of the shard that holds the bad record.
        record: The record's number in its shard, counted from 0.
        offset: The position of the record in its shard, in bytes.
        filename: The name of the image's file.
    """

    def __init__(
        self,
        message: str,
        *,
        shard: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        filename: str | None = None,
    ) -> None:
        super().__init__(message)
        self.shard = shard
        self.record = record
        self.offset = offset
        self.filename = filename


class PipelineError(InputError, RuntimeError):
    """The work cannot go on, although the settings and the data may be sound.

    The causes include a stall, a failing cluster, and the use of a pipeline after `close()` or
    after a fork.
    """


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` seems a slip for, if any is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].lower(), list(by_lower), n=1, cutoff=0.7)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str], form: str = "{!r}") -> str:
    """A question to end a message with, or nothing if no choice is close."""
    close = nearest(word, choices)
    return f"; did you mean {form.format(close)}?" if close else ""


def sentence(text: str) -> str:
    """Adds a full stop, unless the text ends in a question."""
    return text if text.endswith("?") else f"{text}."


def brief(value: object) -> str:
    """A repr that stays short and quick, however large or deeply nested the value is."""
    short = reprlib.Repr()
    short.maxlevel, short.maxstring, short.maxother = 3, 200, 200
    return short.repr(value)


def some_of(items: Iterable[object], most: int = 5) -> str:
    """Lists the first few items for a message, and counts the rest."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def how_to_install(extra: str) -> str:
    """The advice for a missing extra, which differs between the two distributions."""
    is_light = any(importlib.metadata.distributions(name="inception-input-light"))
    return f"in the project's folder, run pip install '{'./light' if is_light else '.'}[{extra}]'"


def require_keras(what: str) -> None:
    """Imports Keras, or raises ConfigError if it or its back end is not installed."""
    try:
        importlib.import_module("keras")
    except ImportError as error:
        raise ConfigError(
            f"{what} needs Keras and one of its back ends ({error}). Run pip install keras, and "
            "set KERAS_BACKEND to jax, torch or tensorflow, whichever you have."
        ) from None


def require_tensorflow(what: str) -> None:
    """Raises ConfigError in the light install, which has neither TensorFlow nor Keras."""
    try:
        is_installed = all(map(importlib.util.find_spec, ("tensorflow", "keras")))
    except ImportError:
        is_installed = False
    if not is_installed:
        raise ConfigError(
            f"{what} needs TensorFlow and Keras, which only the full install has. Run pip "
            "uninstall inception-input-light, and then, in the project's folder, pip install ."
        )
