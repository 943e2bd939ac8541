"""Files inside a zip or another archive that fsspec knows. Its directory is parsed once."""

import contextlib
import functools
import io
import posixpath
import struct
import tarfile
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import fsspec

from inception_input.errors import DataError
from inception_input.storage import urls
from inception_input.storage.store import Damaged, Entry, OpenFiles, SeekableFile

_MOST_ARCHIVES = 8
_BUFFER_BYTES = 256 << 10  # A member's header and a photo then take one request.
_ZIP_HEADER = struct.Struct("<26xHH")  # It ends in the lengths of the two fields that follow it.

ReadRange = Callable[[str, int, int, OpenFiles], bytes]


class ArchiveStore:
    """A Store for paths such as zip://::set.zip!/cat/1.jpg. The archive may lie in any store."""

    def __init__(self, describe: Callable[[str], Entry | None], read: ReadRange) -> None:
        self._describe, self._read = describe, read
        self._archives: dict[tuple[str, str], _Archive] = {}
        self._lock = threading.Lock()

    def list_folder(self, folder: str) -> dict[str, Entry]:
        archive, inner = self._open(folder, check=True)
        return dict(archive.folders.get(inner, {}))

    def describe(self, path: str) -> Entry:
        archive, inner = self._open(path, check=True)
        folder, name = posixpath.split(inner)
        if entry := archive.folders.get(folder, {}).get(name) if inner else Entry(True, 0, ""):
            return entry
        raise FileNotFoundError(path)

    def read(self, path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        archive, inner = self._open(path, check=False)
        return archive.read(inner, offset, size, handles)

    def _open(self, path: str, check: bool) -> tuple["_Archive", str]:
        kind, where, inner = urls.split_archive(path)
        entry = self._describe(where) if check or (kind, where) not in self._archives else None
        with self._lock:
            archive = self._archives.pop((kind, where), None)
            if not archive or (check and archive.entry != entry):
                if not (entry := entry or self._describe(where)):
                    raise FileNotFoundError(where)
                handles = OpenFiles()
                archive = _Archive(
                    kind,
                    where,
                    entry,
                    lambda offset, size: self._read(where, offset, size, handles),
                )
            self._archives[kind, where] = archive
            for key in list(self._archives)[:-_MOST_ARCHIVES]:
                del self._archives[key]
        return archive, inner


class _Archive:
    def __init__(self, kind: str, path: str, entry: Entry, read: Callable[..., bytes]) -> None:
        self.entry, self._read = entry, read
        file = io.BufferedReader(SeekableFile(read, entry.size, path), _BUFFER_BYTES)
        try:
            self._client = fsspec.filesystem(kind, fo=file, skip_instance_cache=True)
        except (zipfile.BadZipFile, tarfile.ReadError) as error:
            raise DataError(
                f"{path} is no sound {kind} archive ({error}). Download it again.", shard=path
            ) from None
        # zipfile lets threads share an archive, and tarfile does not.
        self._turn: Any = contextlib.nullcontext() if kind == "zip" else threading.Lock()
        # The client's own listing of one folder goes through all members.
        self.folders: dict[str, dict[str, Entry]] = defaultdict(dict)
        for member, item in self._client.find("", withdirs=True, detail=True).items():
            folder, name = posixpath.split(member.strip("/"))
            if name:
                is_folder = item["type"] == "directory"
                self.folders[folder][name] = Entry(is_folder, item["size"], entry.stamp)

    def read(self, name: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        item = self._client.info(name)
        size = max(0, min(size, item["size"] - offset))
        is_plain = item.get("compress_type") == zipfile.ZIP_STORED and not item["flag_bits"] & 1
        if is_plain and size < item["size"]:  # zipfile would read all that precedes the range.
            header = _ZIP_HEADER.unpack(self._read(item["header_offset"], _ZIP_HEADER.size))
            return self._read(item["header_offset"] + _ZIP_HEADER.size + sum(header) + offset, size)
        try:
            with self._turn:
                return handles.read(functools.partial(self._client.open, name), offset, size)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise Damaged(f"it is damaged in its archive ({error})") from None
