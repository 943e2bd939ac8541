"""Reads text in the encodings that people save it in."""

import json
import os
import stat
from pathlib import Path
from typing import Any

import chardet

from inception_input.errors import ConfigError

_NEVER_MEANT = ("utf-7", "hz")  # Plain ASCII can look like these.
_LEAST_CONFIDENCE = 0.2  # Below it, chardet takes one code page for another.
MOST_TEXT_BYTES = 4 << 30
_SAMPLE_BYTES = 1 << 20


def file_encoding(path: str | Path) -> str:
    """The encoding of a file that may be too large to hold, judged by its start."""
    with open(path, "rb") as file:
        encoding = _encoding_of(file.read(_SAMPLE_BYTES).removesuffix(b"\x1a"), path)
    return "utf-8" if encoding == "ascii" else encoding


def decode_text(data: bytes, name: object) -> str:
    """Returns the text with plain line ends. `name` is for messages."""
    data = data.removesuffix(b"\x1a")  # The end of a file under DOS.
    try:
        text = data.decode(_encoding_of(data, name))
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{name}: byte {error.start} is not text in a known encoding. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | Path) -> str:
    """A whole local file, as `decode_text` gives it. Raises ConfigError if it is no such text."""
    return decode_text(read_bytes(path), path)


def read_bytes(path: str | Path) -> bytes:
    """A whole local file or pipe. Raises ConfigError if it is unreadable, too large or a device."""
    try:
        status = os.stat(path)
        if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise ConfigError(f"{path} is a device, and not a file. Check the path.")
        require_small(status.st_size, path)
        # A pipe may be one that the shell made, but one that nobody writes to must not block.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            os.set_blocking(file.fileno(), True)
            data = bytearray()
            while piece := file.read(_SAMPLE_BYTES):
                data += piece
                require_small(len(data), path)
        return bytes(data)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def require_small(size: int, name: object) -> None:
    """Refuses a file that is too large to be held whole as text."""
    if size > MOST_TEXT_BYTES:
        raise ConfigError(
            f"{name} has over {MOST_TEXT_BYTES >> 30} GiB, which is the limit for a table, a list "
            "or other text. Check the path, or split the data."
        )


def parse_json(text: str | bytes) -> Any:
    """As `json.loads`, but deep nesting and huge numbers raise JSONDecodeError like other flaws."""
    try:
        return json.loads(text)
    except RecursionError:
        raise json.JSONDecodeError("the brackets are nested too deeply", "", 0) from None
    except (json.JSONDecodeError, UnicodeError):
        raise
    except ValueError:
        raise json.JSONDecodeError("a number has too many digits", "", 0) from None


def _encoding_of(data: bytes, name: object) -> str:
    found = chardet.detect(data, exclude_encodings=_NEVER_MEANT, max_bytes=len(data) + 1)
    if found["encoding"] is None or (data and found["confidence"] < _LEAST_CONFIDENCE):
        raise ConfigError(
            f"{name} is not text in UTF-8 or UTF-16, and its bytes do not tell another encoding. "
            'Save the file as UTF-8, which Excel calls "CSV UTF-8".'
        )
    return found["encoding"]
