"""Lists a tree of folders, several at a time, and can remember the result."""

import os
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inception_input.errors import ConfigError
from inception_input.files.cache import keep_arrays, load_arrays
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage import backends
from inception_input.storage.reads import Reads

_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", "desktop.ini"),  # Windows
    *("$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "network trash folder", "temporary items"),  # macOS
    *("lost+found", "__pycache__", "_ipynb_checkpoints"),  # Linux and notebooks
    *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),  # QNAP and NetApp
}
_DEEPEST_FOLDER = 100
_THREADS = 16  # Listing waits for the storage, and hardly for the processor.
_SETTLED_NS = (
    2 * 10**9
)  # A folder that changed so lately could change again at the same time stamp.


class Listing(NamedTuple):
    """One folder. Its sorted names are joined by slashes, which takes far less memory."""

    files: str
    folders: str
    stamp: str  # It changes when a name is added or removed. Empty if that cannot be relied on.

    def file_names(self) -> list[str]:
        return self.files.split("/") if self.files else []

    def folder_names(self) -> list[str]:
        return self.folders.split("/") if self.folders else []


def is_clutter(name: str) -> bool:
    """Whether a path has a hidden part, or one that a system or a storage box left."""
    parts = [part for part in name.split("/") if part not in (".", "..")]
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in parts)


def list_tree(
    root: str, reads: Reads, cache: Path | None = None, leave_out: str | None = None
) -> dict[str, Listing]:
    """Every folder by its path from the root, which is "", in torchvision's order.

    Links are followed, except those that lead back up. Raises DataError if one cannot be read.
    """
    known = _load(cache) if cache else {}
    tree: dict[str, Listing] = {}
    level = [("", frozenset([os.path.realpath(leave_out)] if leave_out else []))]

    def visit(place: tuple[str, frozenset[str]]) -> tuple[str, Listing | None]:
        path = backends.join(root, place[0]) if place[0] else root
        real = os.path.realpath(path) if backends.is_local(path) else path
        if place[0].count("/") >= _DEEPEST_FOLDER:
            raise ConfigError(
                f"{path} lies over {_DEEPEST_FOLDER} folders deep. Move its files up."
            )
        return real, None if real in place[1] else reads(
            path, lambda: list_one(path, known.get(place[0]))
        )

    with progress_bar("Listing", "folders") as bar:
        while level:
            above, level = level, []
            with Prefetcher(above, visit, min(_THREADS, len(above)), "scanner") as listed:
                for (name, parents), (real, listing) in zip(above, listed, strict=True):
                    bar.update()
                    if listing:
                        tree[name] = listing
                        level += [
                            (f"{name}/{n}".removeprefix("/"), parents | {real})
                            for n in listing.folder_names()
                        ]
    if cache and tree != known:
        text = "\0".join(part for name, listing in tree.items() for part in (name, *listing))
        keep_arrays(cache, "the folder's listing", text=np.frombuffer(os.fsencode(text), np.uint8))
    return {name: tree[name] for name in sorted(tree, key=lambda name: name.partition("/")[::2])}


def list_one(path: str, known: Listing | None = None) -> Listing:
    """Raises OSError."""
    stamp = ""
    if backends.is_local(path):
        status = os.stat(path)
        if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
            stamp = f"{status.st_ino}/{status.st_mtime_ns}/{status.st_ctime_ns}"
        if known and stamp and known.stamp == stamp:
            return known
        with os.scandir(path) as entries:
            kinds = {e.name: os.path.isdir(e) if e.is_symlink() else e.is_dir() for e in entries}
    else:
        kinds = {name: entry.is_folder for name, entry in backends.list_folder(path).items()}
    names = sorted(name for name in kinds if name[0] != "." and name.lower() not in _CLUTTER)
    return Listing(
        "/".join(n for n in names if not kinds[n]), "/".join(n for n in names if kinds[n]), stamp
    )


def _load(cache: Path) -> dict[str, Listing]:
    if "text" not in (arrays := load_arrays(cache)):
        return {}
    parts = os.fsdecode(arrays["text"].tobytes()).split("\0")
    return {parts[n]: Listing(*parts[n + 1 : n + 4]) for n in range(0, len(parts) - 3, 4)}
