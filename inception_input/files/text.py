"""Reads text in the encodings that people save it in."""

import json
from pathlib import Path
from typing import Any

import chardet

from inception_input.errors import ConfigError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 1 << 20
_FEWEST_BYTES = 64


def file_encoding(path: str | Path) -> str:
    """The encoding of a file that may be too large to hold, judged by its start."""
    with open(path, "rb") as file:
        return _encoding_of(file.read(_SAMPLE_BYTES), path)


def decode_text(data: bytes, name: object) -> str:
    """Returns the text with plain line ends. `name` is for messages."""
    try:
        text = data.decode(_encoding_of(data, name))
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{name}: byte {error.start} is not text in a known encoding. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: str | Path) -> str:
    """A whole file, as `decode_text` gives it. Raises ConfigError if it is no readable text."""
    try:
        return decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None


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
    # chardet takes a very short text, or one with the end-of-file byte of DOS, for binary data.
    sample = data.removesuffix(b"\x1a") * (1 + _FEWEST_BYTES // (len(data) + 1))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)
    if found["encoding"] is None:
        raise ConfigError(f"{name} is not text in a known encoding. Save the file as UTF-8.")
    return found["encoding"]
