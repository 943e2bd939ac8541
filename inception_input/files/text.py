"""Reads text in the encodings that people save it in."""

import codecs
from pathlib import Path

from inception_input.errors import ConfigError

_SNIFFED_BYTES = 1 << 20


def detect_encoding(start: bytes) -> str:
    """The encoding of text that begins with `start`. The codec named drops any byte order mark."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start, final=len(start) < _SNIFFED_BYTES)
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8-sig"


def file_encoding(path: str | Path) -> str:
    with open(path, "rb") as file:
        return detect_encoding(file.read(_SNIFFED_BYTES))


def decode_text(data: bytes, name: object) -> str:
    """Returns the text with plain line ends. `name` is for messages."""
    try:
        text = data.decode(detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ConfigError(
            f"{name}: byte {error.start} is not text in a known encoding. Save the file as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_text(path: str | Path) -> str:
    try:
        return decode_text(Path(path).read_bytes(), path)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
