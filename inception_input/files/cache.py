"""What was costly to find out about a data set, kept outside it. It can always be found again."""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import platformdirs
from numpy.typing import NDArray

from inception_input.errors import log
from inception_input.files.atomic import atomic_file

FORMAT_VERSION = 1


def cache_folder(cache_dir: str | None) -> Path:
    """The folder that the setting cache_dir names, or by default the user's own."""
    return Path(os.path.expanduser(cache_dir or platformdirs.user_cache_dir("inception_input")))


def cache_path(cache_dir: str | None, key: Iterable[str], suffix: str) -> Path:
    """The file in the cache's folder that is named by a hash of `key`."""
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, key)))
    return cache_folder(cache_dir) / f"{digest.hexdigest()[:32]}{suffix}"


def make_private_folder(folder: Path) -> None:
    """Makes a cache's folder with the mode 0700. One that the user has made keeps its mode."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder == cache_folder(None):  # Earlier releases left it open to all.
        folder.chmod(0o700)


@contextlib.contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """As `atomic_file`, for a file in the cache, which only its owner may read."""
    make_private_folder(path.parent)
    with atomic_file(path, 0o600) as file:
        yield file


def keep(path: Path, content: bytes, what: str) -> None:
    """Writes the file if it can, and otherwise warns that it cannot keep `what`."""
    try:
        with private_file(path) as file:
            file.write(content)
    except OSError as error:
        log.warning("cannot keep %s (%s); set cache_dir to a writable folder", what, error)


def keep_arrays(path: Path, what: str, version: int = FORMAT_VERSION, **arrays: Any) -> None:
    """As `keep`, for named arrays that `load_arrays` gives back."""
    np.savez(file := io.BytesIO(), version=version, **arrays)
    keep(path, file.getvalue(), what)


def load_arrays(path: Path, version: int = FORMAT_VERSION) -> dict[str, NDArray[Any]]:
    """Empty if the file is missing, damaged or of another version."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            is_sound = archive.zip.testzip() is None and archive["version"] == version
            return dict(archive) if is_sound else {}
    except Exception:  # Damage makes zipfile and NumPy raise errors of a dozen kinds.
        return {}
