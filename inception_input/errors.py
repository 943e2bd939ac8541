"""The errors and warnings that users see. Each message says where, what, and what to do.

Our errors and `log` clean their own text, so it shows no secret and cannot steer a terminal.
"""

import difflib
import importlib.metadata
import importlib.util
import logging
import re
import reprlib
import shlex
import weakref
from collections.abc import Container, Iterable

HIDDEN = "***"  # What stands for a secret.
_SECRETS = (
    # A password, which people type with "/" and "@" unescaped. Digits before a slash are a port.
    re.compile(r"(://[^\s/:\[]{0,256}:)(?!:|\d*/)\S{1,4096}?(?=@[^\s/@]*(?:[\s/]|$))"),
    re.compile(r"(https?://)[^\s/:@]{1,4096}(?=@[^\s/@:]*(?:[\s/:]|$))(?![^\s/]*:[^\s/]*@)"),
    # A query, where signatures and tokens go under many names.
    re.compile(r"(://[^\s?]{1,4096}\?)[\w.%-]{1,64}=[^\s'\"]*[^\s'\".,:;)]"),
)
# Control characters, those that reorder or break a line, and the bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile(r"[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """The base class of `ConfigError`, `DataError` and `PipelineError`.

    Its `message` shows no URL's secret, and control characters only as escapes.
    """

    def __init__(self, message: str) -> None:
        super().__init__(_printable_lines(message))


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
        self.shard = shard and without_secrets(shard)
        self.record = record
        self.offset = offset
        self.filename = filename


class PipelineError(InputError, RuntimeError):
    """The work cannot go on, although the settings and the data may be sound.

    The causes include a stall, a failing cluster, and the use of a pipeline after `close()` or
    after a fork.
    """


def without_secrets(text: str) -> str:
    """Hides the password, token and query of every URL in the text. Store no URL without it."""
    if "://" in text:
        for secret in _SECRETS:
            text = secret.sub(rf"\1{HIDDEN}", text)
    return text


def printable(name: object) -> str:
    """A name or path as one harmless line: without secrets, and with control characters escaped."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], without_secrets(str(name)))


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def as_flag(name: str, value: object) -> str:
    """A flag to suggest, which reaches the command unchanged when it is pasted into a shell."""
    return f"--{name}={shlex.quote(str(value))}"


def _clean(record: logging.LogRecord) -> bool:
    """Only the format of a logged message may break lines, and never its arguments."""
    if isinstance(record.args, tuple):
        record.args = tuple(a if isinstance(a, int | float) else printable(a) for a in record.args)
    record.msg, record.args = _printable_lines(record.getMessage()), None
    return True


# The only logger, since a child would skip the filter.
log = logging.getLogger("inception_input")  # noqa: TID251
log.addFilter(_clean)
_warned_of: set[str] = set()
_warned_by_owner: "weakref.WeakKeyDictionary[object, set[str]]" = weakref.WeakKeyDictionary()


def warn_once(message: str, *args: object, owner: object = None) -> None:
    """As `log.warning`, but once in the life of `owner` or else of the process, whatever `args`."""
    given = _warned_of if owner is None else _warned_by_owner.setdefault(owner, set())
    if message not in given:
        given.add(message)
        log.warning(message, *args)


def require_version(found: object, known: Container[object], what: object) -> None:
    """Refuses something stored, which `what` names, in a version that this release cannot read."""
    if found not in known:
        raise ConfigError(
            f"{what} has version {brief(found)}, which this release does not know. Upgrade "
            "inception-input to read it."
        )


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
    names = list(items)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(printable, names[:most])) + more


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
