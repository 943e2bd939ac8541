"""Reads text in the encodings that people save it in."""

import json
import os
import re
import stat
from pathlib import Path
from typing import Any

import chardet

from inception_input.errors import ConfigError

# Of the code pages only Windows-1252 is read. Its look-alikes are here to be told from it.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1257"),
)
# A table has too few words for statistics, but other scripts do not look Western when misread.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7fÀ-ÏÑ-Üß-ïñ-üŒœ€‘’“”–—…°«»¿¡£©®µ²\xa0]"  # noqa: RUF001
    r"|[^\0-\x7f]{4}|(?<![A-Za-z])[^\0-\x7f]{2}(?![^\0-\x7f]?[a-z])"
    r"|[A-Za-z][^\0-\x7fÀ-ÿŒœ’\xa0][A-Za-z]|[”–—…»][A-Za-z]"  # noqa: RUF001
)
MOST_TEXT_BYTES = 4 << 30
_SAMPLE_BYTES = 1 << 20


def file_encoding(path: str | Path) -> str:
    """The encoding of a file that may be too large to hold, judged by its start."""
    with open(path, "rb") as file:
        return _encoding_of(file.read(_SAMPLE_BYTES).removesuffix(b"\x1a"), path)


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
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)[
        "encoding"
    ]
    if encoding is None:
        raise ConfigError(f"{name} is not text in a known encoding. Save the file as UTF-8.")
    if not encoding.lower().startswith("utf"):
        text = data.decode("cp1252", "replace")
        if text != data.decode(encoding, "replace") or _NOT_WESTERN.search(text):
            raise ConfigError(
                f"{name} is not in UTF-8, and its bytes do not tell which code page it has. Save "
                "the file as UTF-8."
            )
    return encoding
