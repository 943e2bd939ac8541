"""What was costly to find out about a data set, kept outside it. It can always be found again."""

import hashlib
import io
import logging
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.files.atomic import write_atomically

FORMAT_VERSION = 1


def cache_path(cache_dir: str | None, key: Iterable[str], suffix: str) -> Path:
    """The file in `cache_dir`, or in the user's cache folder, that is named by a hash of `key`."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "inception_input"
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, key)))
    return Path(os.path.expanduser(cache_dir or default)) / f"{digest.hexdigest()[:32]}{suffix}"


def keep(path: Path, content: bytes, what: str) -> None:
    """Writes the file if it can, and otherwise warns that it cannot keep `what`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        logging.getLogger(__name__).warning(
            "cannot keep %s (%s); set cache_dir to a writable folder", what, error
        )


def keep_arrays(path: Path, what: str, **arrays: Any) -> None:
    """As `keep`, for named arrays that `load_arrays` gives back."""
    np.savez(file := io.BytesIO(), version=FORMAT_VERSION, **arrays)
    keep(path, file.getvalue(), what)


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Empty if the file is missing, damaged or of another version."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive) if archive["version"] == FORMAT_VERSION else {}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return {}
