"""The errors that users see. Each message says where, what, and what to do."""

import difflib
import reprlib
from collections.abc import Iterable


class InputError(Exception):
    """The base of every error that this package words for its users."""


class ConfigError(InputError, ValueError):
    """A setting, argument or resume state is wrong, or names no files."""


class NoShardsError(ConfigError):
    """A pattern matches no shards."""


class DataError(InputError):
    """Data is damaged or unreadable. For a record, the attributes say which."""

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
    """The work cannot go on, though settings and data may be sound: a stall, a fork, a cluster."""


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
