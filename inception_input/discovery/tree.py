"""The folders and files under one root, each listed once and kept in the cache."""

import functools
import json
import os
import posixpath
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from inception_input.containers.folder import Member
from inception_input.discovery.names import has_image_suffix, is_clutter, is_hidden
from inception_input.errors import ConfigError, DataError
from inception_input.files.cache import cache_path, keep_arrays, load_arrays
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher, map_in_threads
from inception_input.storage import backends
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.small_files import read_loose_file
from inception_input.storage.stalls import RetryPolicy
from inception_input.storage.stored_file import StoredFile

UNLISTED = "we have no permission to list it"
LINKED = "it is a link to a folder that is reached by another way"
_VERSION = 2  # Of the listing in the cache.
_DEEPEST_FOLDER = 100
_THREADS = 16  # Listing waits for the storage, and hardly for the processor.
# A folder that changed so lately could change again at the same time stamp.
_SETTLED_NS = 2 * 10**9


class Listing(NamedTuple):
    """One folder. Its sorted names are joined by slashes, which takes far less memory."""

    files: str = ""
    folders: str = ""
    hidden: str = ""  # Both files and folders.
    links: str = ""  # JSON, from the name of each link among the files to its real path.
    stamp: str = ""  # It changes when a name is added or removed. Empty if it cannot be relied on.


def split(joined: str) -> list[str]:
    """The names that one field of a listing holds."""
    return joined.split("/") if joined else []


def divide_images(listing: Listing) -> tuple[str, list[str]]:
    """The files that are named as images are, still joined, and the others."""
    suffix = listing.files[listing.files.rfind(".") :]
    if has_image_suffix(suffix) and listing.files.count(f"{suffix}/") == listing.files.count("/"):
        return listing.files, []  # This spares ImageNet a million regular expressions.
    images, others = list[str](), list[str]()
    for name in split(listing.files):
        (images if has_image_suffix(name) else others).append(name)
    return "/".join(images), others


class Tree:
    """Names start from the root, which is "", unless they are whole paths. It is not thread-safe.

    Attributes:
        listed: every folder that has been listed so far.
        passed_over: the folders that a walk did not enter, each with the reason.
        opened: the archives that count as folders.
        members: the files that lie in those.
    """

    def __init__(self, root: str, watcher: Watcher, cache_dir: str | None) -> None:
        self.root, self.watcher = root, watcher
        self.listed: dict[str, Listing] = {}
        self.passed_over: dict[str, str] = {}
        self.opened: set[str] = set()
        self.members: dict[str, Member] = {}
        self._cache = cache_path(cache_dir, [root], ".listing")
        self._remote_files: dict[str, backends.Entry] = {}  # Of all but images.
        self._stored: dict[str, StoredFile] = {}
        self._real_folder = functools.cache(self._resolve)
        self._links = functools.cache(lambda folder: json.loads(self.listing(folder).links or "{}"))

    def path(self, name: str) -> str:
        if name.startswith("/") or not backends.is_local(name):
            return name
        path = backends.join(self.root, name) if name else self.root
        return backends.normalise(path) if name.startswith("..") else path

    def real_path(self, name: str) -> str:
        """The same for all names of one file, whichever links lead to it."""
        folder, filename = posixpath.split(name)
        return self._links(folder).get(filename) or f"{self._real_folder(folder)}/{filename}"

    def has_links(self) -> bool:
        """Whether one of the files that were listed may have several names."""
        root = self._real_folder("")
        return any(
            listing.links or (folder and self._real_folder(folder) != f"{root}/{folder}")
            for folder, listing in self.listed.items()
        )

    def listing(self, folder: str) -> Listing:
        """It is empty if there is no such folder. Raises DataError if it cannot be read."""
        if folder not in self.listed:
            self.listed[folder] = self.watcher.run(functools.partial(self._list, folder, None))
        return self.listed[folder]

    def walk(
        self, start: str, passes_over: Callable[[str], str] | None = None, lenient: bool = False
    ) -> dict[str, Listing]:
        """`start` and the folders below it, in torchvision's order, and each real folder once.

        Args:
            start: a folder.
            passes_over: gives the reason not to enter a folder, if there is one.
            lenient: whether to pass over a folder that may not be listed, or raise DataError.
        """
        found = self.watcher.run(functools.partial(self._walk, start, passes_over, lenient))
        below = len(start) + bool(start)
        return {name: found[name] for name in sorted(found, key=lambda n: n[below:].partition("/"))}

    def stored_files(self, names: Sequence[str]) -> dict[str, StoredFile]:
        """Those of the names that are files, with their sizes. No folder is listed for this."""

        def describe_all(reads: Reads) -> list[backends.Entry | None]:
            def describe(name: str) -> backends.Entry | None:
                path = self.path(name)
                return self._remote_files.get(name) or reads(path, lambda: backends.describe(path))

            if all(n in self._remote_files or backends.is_local(self.path(n)) for n in new):
                return list(map(describe, new))
            return map_in_threads(describe, new, _THREADS)

        new = [name for name in names if name not in self._stored]
        for name, entry in zip(new, self.watcher.run(describe_all) if new else (), strict=True):
            if entry and not entry.is_folder:
                path = self.path(name)
                short = posixpath.basename(name) if path == name else name
                self._stored[name] = StoredFile(path, short, entry.size, entry.stamp)
        return {name: self._stored[name] for name in names if name in self._stored}

    def beside(self, name: str, filename: str) -> str | None:
        """The file called `filename` in the folder of `name`, if there is one."""
        folder = posixpath.dirname(name)
        files = self.listing(folder).files
        other = posixpath.join(folder, filename)
        # A web server need not list its folders.
        is_there = f"/{filename}/" in f"/{files}/" if files else self.stored_files([other])
        return other if is_there else None

    def read(self, name: str, most: int) -> bytes:
        """The first bytes of a file. There are none if it has gone."""
        if member := self.members.get(name):
            return member.read(most)
        file = self.stored_files([name]).get(name)
        return (
            self.watcher.run(functools.partial(file.read, 0, most)) if file and file.size else b""
        )

    def read_all(self, names: Sequence[str], most: int) -> list[bytes]:
        """Many small files, side by side. One that has gone or is too long comes as empty."""

        def read(reads: Reads, name: str) -> bytes:
            if member := self.members.get(name):
                return member.read(most)
            data = reads(path := self.path(name), lambda: read_loose_file(path, most))
            return data if isinstance(data, bytes) else b""

        def read_each(reads: Reads) -> list[bytes]:
            if backends.is_local(self.root):
                return [read(reads, name) for name in names]
            return map_in_threads(functools.partial(read, reads), names, _THREADS)

        return self.watcher.run(read_each)

    def graft(self, members: Mapping[str, Member], archives: Iterable[str]) -> None:
        """Puts the members of some archives at the root in the place of those archives."""
        self.members |= members
        self.opened.update(archives)
        top = self.listing("")
        self.listed[""] = top._replace(files="/".join(sorted({*split(top.files)} - self.opened)))
        added: dict[str, tuple[set[str], set[str]]] = {}
        for name in members:
            is_folder = False
            while name:
                name, last = posixpath.split(name)
                added.setdefault(name, (set(), set()))[is_folder].add(last)
                is_folder = True
        for folder, (files, folders) in added.items():
            old = self.listing(folder)
            self.listed[folder] = old._replace(
                files="/".join(sorted(files.union(split(old.files)))),
                folders="/".join(sorted(folders.union(split(old.folders)))),
                stamp="",
            )

    def _walk(
        self, start: str, passes_over: Callable[[str], str] | None, lenient: bool, reads: Reads
    ) -> dict[str, Listing]:
        def visit(folder: str) -> Listing | None:
            try:
                return self._list(folder, kept.get(folder), reads)
            except DataError as error:
                if lenient and folder != start and isinstance(error.__cause__, PermissionError):
                    return None
                raise

        found: dict[str, Listing] = {}
        kept, level, followed = self._kept, [start], set[str]()
        with progress_bar("Listing", "folders") as bar:
            while level:
                if new := [folder for folder in level if folder not in self.listed]:
                    with Prefetcher(new, visit, min(_THREADS, len(new)), "scanner") as listings:
                        for folder, listing in zip(new, listings, strict=True):
                            bar.update()
                            if listing is None:
                                self.passed_over[folder] = UNLISTED
                            else:
                                self.listed[folder] = listing
                found |= (
                    done := {name: self.listed[name] for name in level if name in self.listed}
                )
                level = [
                    inner
                    for folder, listing in done.items()
                    for name in split(listing.folders)
                    if self._is_new(inner := posixpath.join(folder, name), start, followed)
                    if not (passes_over and self._pass_over(inner, passes_over(inner)))
                ]
        self._keep()
        return found

    def _pass_over(self, folder: str, reason: str) -> bool:
        if reason:
            self.passed_over[folder] = reason
        return bool(reason)

    def _is_new(self, folder: str, start: str, followed: set[str]) -> bool:
        """A link is followed only if it leads out of the walk, and to where no other has led."""
        if folder.count("/") >= _DEEPEST_FOLDER:
            raise ConfigError(
                f"{self.path(folder)} lies over {_DEEPEST_FOLDER} folders deep. Move its files up."
            )
        real, top = f"{self._real_folder(folder)}/", f"{self._real_folder(start)}/"
        is_link = real != f"{top}{folder[len(start) :].lstrip('/')}/"
        is_inside = real.startswith(top) and not is_clutter(real[len(top) :])
        if real in followed or (is_link and (is_inside or top.startswith(real))):
            self.passed_over[folder] = LINKED
            return False
        followed.add(real)
        return True

    def _resolve(self, folder: str) -> str:
        path = self.path(folder)
        parent, name = posixpath.split(folder)
        if not backends.is_local(path):  # A web address escapes some names, which makes no link.
            return path if folder in ("", path) else f"{self.root.removesuffix('/')}/{folder}"
        if name in ("", "..") or os.path.islink(path):
            return os.path.realpath(path).rstrip("/")
        return f"{self._real_folder(parent)}/{name}"

    def _list(self, folder: str, kept: Listing | None, reads: Reads) -> Listing:
        path = self.path(folder)
        if backends.is_local(path):
            return reads(path, lambda: _list_local(path, kept))
        entries = reads(path, lambda: backends.list_folder(path))
        for name, entry in entries.items():
            if not has_image_suffix(name):
                self._remote_files[posixpath.join(folder, name)] = entry
        return _as_listing({name: entry.is_folder for name, entry in entries.items()})

    @functools.cached_property
    def _kept(self) -> dict[str, Listing]:
        if "folders" not in (arrays := load_arrays(self._cache, _VERSION)):
            return {}
        parts, step = os.fsdecode(arrays["folders"].tobytes()).split("\0"), 1 + len(Listing._fields)
        return {parts[n]: Listing(*parts[n + 1 : n + step]) for n in range(0, len(parts), step)}

    def _keep(self) -> None:
        """Only folders of images are worth a file in the cache."""
        has_images = (divide_images(listing)[0] for listing in self.listed.values())
        is_new = any(self._kept.get(name) != listing for name, listing in self.listed.items())
        if backends.is_local(self.root) and is_new and any(has_images):
            self._kept.update(self.listed)
            text = "\0".join(part for name, kept in self._kept.items() for part in (name, *kept))
            folders = np.frombuffer(os.fsencode(text), np.uint8)
            keep_arrays(self._cache, "the folder's listing", _VERSION, folders=folders)


def list_files(root: str) -> list[str]:
    """The names of all files below a folder that are not hidden, sorted."""
    walked = Tree(root, Watcher(RetryPolicy()), None).walk("")
    return sorted(
        posixpath.join(f, name) for f, each in walked.items() for name in split(each.files)
    )


def _list_local(path: str, kept: Listing | None) -> Listing:
    try:
        status = os.stat(path)
        stamp = f"{status.st_ino}/{status.st_mtime_ns}/{status.st_ctime_ns}"
        if kept and kept.stamp == stamp:
            return kept
        with os.scandir(path) as scan:
            entries = list(scan)
    except (FileNotFoundError, NotADirectoryError):
        return Listing()
    links = {entry.name: entry.path for entry in entries if entry.is_symlink()}
    kinds = {e.name: os.path.isdir(e) if e.name in links else e.is_dir() for e in entries}
    targets = {name: os.path.realpath(link) for name, link in links.items() if not kinds[name]}
    return _as_listing(kinds)._replace(
        links=json.dumps(targets, sort_keys=True) if targets else "",
        stamp=stamp if time.time_ns() - status.st_ctime_ns > _SETTLED_NS else "",
    )


def _as_listing(is_folder: dict[str, bool]) -> Listing:
    files, folders, hidden = list[str](), list[str](), list[str]()
    for name in sorted(is_folder):
        (hidden if is_hidden(name) else folders if is_folder[name] else files).append(name)
    return Listing("/".join(files), "/".join(folders), "/".join(hidden))
