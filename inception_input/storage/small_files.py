"""Reads the tables, lists and descriptions that lie beside data, whether local or remote."""

from inception_input.files.text import decode_text, read_bytes, require_small
from inception_input.storage import backends
from inception_input.storage.reads import Reads


def read_small_bytes(path: str, reads: Reads | None = None) -> bytes:
    """A whole file. Raises ConfigError, or DataError if a store fails."""
    reads = reads or Reads()
    if backends.is_local(path):
        return reads(path, lambda: read_bytes(path))
    data = reads(path, lambda: backends.read_remote(path))
    require_small(len(data), path)
    return data


def read_small_text(path: str, reads: Reads | None = None) -> str:
    """As `read_text`, for a path that may be a URL."""
    return decode_text(read_small_bytes(path, reads), path)
