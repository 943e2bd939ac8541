"""The errors that users see. Each message says where, what, and what to do."""

import difflib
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


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` is most likely a slip for."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def some_of(items: Iterable[object], most: int = 5) -> str:
    """Lists the first few items for a message, and counts the rest."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
