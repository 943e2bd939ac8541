"""Every scheme that fsspec knows, with the retries of the S3 and GCS clients turned off."""

import functools
import posixpath
from typing import Any

import fsspec

from inception_input.storage.store import Entry, OpenFiles, describe_each

_STAMP_KEYS = (
    *("ETag", "etag", "generation", "blob_id", "xet_hash"),
    *("mtime", "LastModified", "last_modified", "modify", "created"),
)
_MOST_CONNECTIONS = 256


class FsspecStore:
    """A Store on fsspec."""

    def __init__(self, scheme: str) -> None:
        self._scheme = scheme
        # The clients that all threads can share, by bucket. Each listing renews its entry.
        self._shared: dict[str, Any] = {}

    def list_folder(self, folder: str) -> dict[str, Entry]:
        client, path = self._locate(folder, renew=True)
        client.invalidate_cache(path)
        items = {
            posixpath.basename(name): item
            for item in client.ls(path, detail=True)
            # A listing can include the folder's own marker, or be that of a file.
            if (name := item["name"].strip("/")) != path.strip("/")
        }
        unsized = [n for n, i in items.items() if i["size"] is None and i["type"] != "directory"]
        listed = {name: _entry(item) for name, item in items.items()}
        return listed | describe_each(
            unsized, lambda name: _entry(client.info(items[name]["name"]))
        )

    def describe(self, path: str) -> Entry:
        client, path = self._locate(path, renew=True)
        client.invalidate_cache(path)
        return _entry(client.info(path))

    def read(self, path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        kind = fsspec.get_filesystem_class(self._scheme.partition("::")[0])
        if kind.cat_file is fsspec.AbstractFileSystem.cat_file and not kind.async_impl:
            # This cat_file would open the file for each range, and fetch megabytes beyond it.
            return handles.read(functools.partial(self._open, path), offset, size)
        client, path = self._locate(path)
        return bytes(client.cat_file(path, start=offset, end=offset + size))

    def _open(self, url: str) -> Any:
        client, path = self._locate(url)
        return client.open(path, "rb", cache_type="none")

    def _locate(self, url: str, renew: bool = False) -> tuple[Any, str]:
        """The client for a URL, and a path that it accepts. Any client accepts a plain URL."""
        key = "/".join(url.split("/", 3)[:3])
        if not renew and key in self._shared:
            return self._shared[key], url
        try:
            client, path = self._connect(url)
        except FileNotFoundError as error:  # Such as a key file. The folder may well exist.
            raise OSError(f"cannot connect: {error!r}") from error
        if client.async_impl and "::" not in url:
            self._shared[key] = client
        return client, path

    def _connect(self, url: str) -> tuple[Any, str]:
        if self._scheme in ("gs", "gcs"):
            return _gcs_without_retries()(), url.partition("://")[2]
        if self._scheme not in ("s3", "s3a"):
            located: tuple[Any, str] = fsspec.url_to_fs(url)
            return located
        options = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        ours = {"max_pool_connections": _MOST_CONNECTIONS, "retries": {"total_max_attempts": 1}}
        # Without max_concurrency=1, s3fs asks for a file's size before it reads all of it.
        client = fsspec.filesystem("s3", config_kwargs=options | ours, max_concurrency=1)
        client.retries = 1  # It counts the first attempt.
        client.connect()  # Requests that start together would each make a session of their own.
        return client, url.partition("://")[2]


def _entry(item: dict[str, Any]) -> Entry:
    stamp = next((item[key] for key in _STAMP_KEYS if item.get(key)), "")
    return Entry(item["type"] == "directory", item["size"] or 0, str(stamp))


@functools.cache
def _gcs_without_retries() -> Any:
    """gcsfs has no option for this: a decorator makes six attempts at each request.

    If a later release hides it elsewhere, its attempts only come on top of ours.
    """
    from gcsfs.core import GCSFileSystem

    single = getattr(getattr(GCSFileSystem, "_request", None), "__wrapped__", None)
    return type("SingleAttemptGCS", (GCSFileSystem,), {"_request": single} if single else {})
