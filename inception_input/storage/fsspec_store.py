"""Every scheme that fsspec knows, with the retries of the S3 and GCS clients turned off."""

import functools
import os
import posixpath
from typing import Any

import fsspec

from inception_input.storage.store import ARCHIVE_END, Entry, OpenFiles, describe_each

_STAMP_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
_MOST_CONNECTIONS = 256

# The clients that all threads can share, by process and bucket. Each listing renews its entry.
_shared: dict[tuple[int, str], Any] = {}


class FsspecStore:
    """A Store on fsspec.

    Making one raises ImportError if the scheme's own package is not installed, and
    ValueError if fsspec does not know the scheme.
    """

    def __init__(self, scheme: str) -> None:
        for link in scheme.split("::"):
            fsspec.get_filesystem_class(link)
        self._scheme = scheme

    def list_folder(self, folder: str) -> dict[str, Entry]:
        client, path = self._locate(folder, renew=True)
        client.invalidate_cache(path)
        items = {
            posixpath.basename(name): item
            for item in client.ls(path, detail=True)
            # A listing can include the folder's own marker, or be that of a file.
            if (name := item["name"].strip("/")) != path.strip("/")
        }

        def describe(name: str) -> Entry:
            try:
                return _entry(client.info(items[name]["name"]))
            except FileNotFoundError as error:  # HTTP gives every failure this name.
                if error.__cause__ and not isinstance(error.__cause__, FileNotFoundError):
                    raise error.__cause__ from None
                return Entry(False, 0, "")  # A dead link.

        unsized = [n for n, i in items.items() if i["size"] is None and i["type"] != "directory"]
        listed = {name: _entry(item) for name, item in items.items()}
        return listed | describe_each(unsized, describe)

    def read(self, path: str, offset: int, size: int | None, handles: OpenFiles) -> bytes:
        kind = fsspec.get_filesystem_class(self._scheme.partition("::")[0])
        if kind.cat_file is fsspec.AbstractFileSystem.cat_file and not kind.async_impl:
            # This cat_file would open the file for each range, and fetch megabytes beyond it.
            return handles.read(functools.partial(self._open, path), offset, size)
        client, path = self._locate(path)
        limits = {} if size is None else {"start": offset, "end": offset + size}
        return bytes(client.cat_file(path, **limits))

    def _open(self, url: str) -> "_OwnedFile":
        client, path = self._locate(url)
        return _OwnedFile(client, client.open(path, "rb", cache_type="none"))

    def _locate(self, url: str, renew: bool = False) -> tuple[Any, str]:
        """The client for a URL, and a path that it accepts. Any client accepts a plain URL."""
        key = (os.getpid(), "/".join(url.split("/", 3)[:3]))
        if not renew and key in _shared:
            return _shared[key], url
        try:
            client, path = self._connect(url)
        except FileNotFoundError as error:  # Such as a key file. The folder may well exist.
            raise OSError(f"cannot connect: {error!r}") from error
        if client.async_impl and "::" not in url:
            _shared[key] = client
        return client, path

    def _connect(self, url: str) -> tuple[Any, str]:
        if self._scheme in ("gs", "gcs"):
            return _gcs_without_retries()(), url.partition("://")[2]
        if self._scheme not in ("s3", "s3a"):
            located: tuple[Any, str] = fsspec.url_to_fs(_as_chain(url))
            return located
        options = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        ours = {"max_pool_connections": _MOST_CONNECTIONS, "retries": {"total_max_attempts": 1}}
        # Without max_concurrency=1, s3fs asks for a file's size before it reads all of it.
        client = fsspec.filesystem("s3", config_kwargs=options | ours, max_concurrency=1)
        client.retries = 1  # It counts the first attempt.
        client.connect()  # Requests that start together would each make a session of their own.
        return client, url.partition("://")[2]


class _OwnedFile:
    """A file that keeps its client alive, since an archive closes when its client is dropped."""

    def __init__(self, client: Any, file: Any) -> None:
        self.client, self.seek, self.read = client, file.seek, file.read


def _as_chain(url: str) -> str:
    """Moves the path within an archive to where fsspec expects it, after the first scheme."""
    first, chained, rest = url.partition("::")
    if not chained or "://" not in first:
        return url
    archive, _, inner = f"{rest}/".partition(f"{ARCHIVE_END}/")
    return f"{posixpath.join(first, inner.rstrip('/'))}::{archive}"


def _entry(item: dict[str, Any]) -> Entry:
    stamp = next((item[key] for key in _STAMP_KEYS if item.get(key)), "")
    return Entry(item["type"] == "directory", item["size"] or 0, str(stamp))


@functools.cache
def _gcs_without_retries() -> Any:
    """gcsfs has no option for this: a decorator makes six attempts at each request."""
    from gcsfs.core import GCSFileSystem

    class SingleAttemptGCS(GCSFileSystem):
        _request = GCSFileSystem._request.__wrapped__

    return SingleAttemptGCS
