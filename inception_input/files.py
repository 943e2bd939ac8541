"""Writes local files atomically, and reads text in the encodings that people save it in."""

import codecs
import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from inception_input.errors import ConfigError

PARTIAL_SUFFIX = ".partial"
_SNIFFED_BYTES = 1 << 20


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write to, which becomes `path` if the block ends well."""
    # It has nothing of the final name but the suffix, so no shard pattern can match it.
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}{path.suffix}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file


def start_writeback(file: BinaryIO, size: int) -> None:
    """Sends the last `size` bytes to disk in the background, so that the final sync is short."""
    if hasattr(os, "posix_fadvise") and size:
        file.flush()
        os.posix_fadvise(file.fileno(), file.tell() - size, size, os.POSIX_FADV_DONTNEED)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def remove_partial_files(folder: Path) -> None:
    """Removes what killed writers left. No other process may be writing to the folder."""
    for path in folder.glob(f".*{PARTIAL_SUFFIX}*"):
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps out any other process that asks the same."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(
                f"another process is writing to {folder}. Wait for it, or choose another folder."
            ) from None
        except OSError:  # Some network file systems have no locks.
            pass
        yield
    finally:
        os.close(descriptor)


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
