"""Web servers, through the session and the configuration of fsspec's HTTP file system.

Its own calls will not do: they keep names escaped, call every failure a missing file, give no size
without Content-Length, and hold a whole file if the server ignores a range.
"""

import contextlib
import html.parser
import io
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Awaitable, Callable
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote, urljoin, urlsplit

import aiohttp
import fsspec
import fsspec.asyn
import yarl

from inception_input.errors import ConfigError, warn_once
from inception_input.storage import urls
from inception_input.storage.store import Entry, OpenFiles, describe_each, status_of

T = TypeVar("T")

_MOST_PAGE_BYTES = 256 << 20
_MOST_UNSIZED_BYTES = 16 << 30
_MOST_COPIES = 128
_DEAD_LINK = (401, 403, 404, 410)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=300)  # A whole file may take hours.


class HttpStore:
    """A Store for http:// and https://."""

    def __init__(self) -> None:
        self._client = fsspec.filesystem("http", skip_instance_cache=True)
        self._described: dict[str, dict[str, Entry]] = {}  # For the retry of a listing that failed.
        self._without_ranges: set[str] = set()  # Hosts, and files that come compressed.
        self._copies: weakref.WeakKeyDictionary[OpenFiles, _Copy] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def list_folder(self, folder: str) -> dict[str, Entry]:
        async def read_page(response: Any) -> tuple[str, str]:
            if response.headers.get("Content-Type") and "html" not in response.content_type:
                raise NotADirectoryError(folder)
            page = io.BytesIO()
            if await _receive(response, page, _MOST_PAGE_BYTES) == _MOST_PAGE_BYTES:
                raise ConfigError(
                    f"the page of {folder} has over 256 MiB. Name the shards with braces."
                )
            text = page.getvalue().decode(response.charset or "utf-8", "surrogateescape")
            return str(response.url), text

        def describe(name: str) -> Entry:
            try:
                if name not in known:
                    known[name] = self.describe(urls.join(folder, name))
            except Exception as error:
                if status_of(error) not in _DEAD_LINK:
                    raise
            return known.get(name, Entry(False, 0, ""))  # Reading a dead link then fails by name.

        links = _names_linked(*self._request("GET", f"{folder}/", {}, read_page))
        known = self._described.setdefault(folder, {})
        files = describe_each(
            [name for name, is_folder in links.items() if not is_folder], describe
        )
        self._described.pop(folder, None)
        return dict.fromkeys(links, Entry(True, 0, "")) | files

    def describe(self, path: str) -> Entry:
        async def measure(response: Any) -> Entry | None:
            headers = response.headers
            if response.url.path.endswith("/"):
                return Entry(True, 0, "")
            size = response.content_length
            if _is_encoded(response):
                size = None
            elif response.status == 206:
                total = re.search(r"/(\d{1,18})$", headers.get("Content-Range", ""))
                size = int(total[1]) if total else None
            if not size and response.method == "GET" and response.status == 200:
                size = await _receive(response, None, _MOST_UNSIZED_BYTES)
                if size == _MOST_UNSIZED_BYTES:
                    raise ConfigError(
                        f"{path} comes with no length, and has over 16 GiB. Download it."
                    )
            elif not size:
                return None
            return Entry(False, size, headers.get("ETag") or headers.get("Last-Modified", ""))

        # Many servers and all signed URLs refuse HEAD, and a server need not tell a length.
        for method, headers, refusals in (
            ("HEAD", {}, (400, 403, 404, 405, 501)),
            ("GET", {"Range": "bytes=0-0"}, (416,)),
            ("GET", {}, ()),
        ):
            try:
                if entry := self._request(method, path, headers, measure):
                    return entry
            except Exception as error:
                if status_of(error) not in refusals:
                    raise
        raise OSError("the server tells no size")

    def read(self, path: str, offset: int, size: int, handles: OpenFiles) -> bytes:
        async def read_range(response: Any) -> bytes | None:
            start = re.search(r"\d+", response.headers.get("Content-Range", ""))
            if response.status == 206 and start and int(start[0]) != offset:
                raise OSError("the server sent another range than was asked for")
            if _is_encoded(response) and (offset or response.status == 206):
                self._without_ranges.add(path)
                return None
            if response.status != 206 and offset:
                self._without_ranges.add(host)
                return None
            await _receive(response, content := io.BytesIO(), size)
            return content.getvalue()

        host = urlsplit(path).netloc
        if path not in self._without_ranges and not (offset and host in self._without_ranges):
            wanted = {"Range": f"bytes={offset}-{offset + size - 1}"}
            if (data := self._request("GET", path, wanted, read_range)) is not None:
                return data
            warn_once(
                "the server of %s ignores ranges, so its files are copied whole into %s as they "
                "are needed, which is slow. Download them, or use a server that supports ranges.",
                path,
                tempfile.gettempdir(),
            )
        file = self._copy_of(path, handles)
        return os.pread(file.fileno(), size, offset)

    def _copy_of(self, path: str, handles: OpenFiles) -> IO[bytes]:
        """A copy lasts as long as `handles`, or until newer ones need its room."""
        with self._lock:
            copy = self._copies[handles] = self._copies.pop(handles, _Copy())
            disk = shutil.disk_usage(tempfile.gettempdir())
            older = [(key, kept) for key, kept in self._copies.items() if kept is not copy]
            room, held = disk.free, sum(kept.size for _, kept in older)
            for key, kept in older if not copy.file else ():
                if held > room or len(self._copies) > _MOST_COPIES:
                    del self._copies[key]
                    room, held = room + kept.size, held - kept.size
        with copy.lock:
            if not copy.file:
                with contextlib.ExitStack() as on_failure:
                    file = on_failure.enter_context(tempfile.TemporaryFile())
                    copy.size = self._request(
                        "GET", path, {}, lambda got: _receive(got, file, 2**62)
                    )
                    file.flush()
                    copy.file, _ = file, on_failure.pop_all()
            return copy.file

    def _request(
        self, method: str, path: str, headers: dict[str, str], use: Callable[[Any], Awaitable[T]]
    ) -> T:
        """Makes one request, with its redirections, and returns what `use` makes of the answer."""

        async def request() -> T:
            session, options = await self._client.set_session(), dict(self._client.kwargs)
            options["headers"] = (
                options.get("headers", {}) | headers | {"Accept-Encoding": "identity"}
            )
            if "timeout" not in self._client.client_kwargs:
                options.setdefault("timeout", _TIMEOUT)
            url = yarl.URL(_escaped(urls.with_query(path)), encoded=True)
            async with session.request(method, url, **options) as response:
                response.raise_for_status()
                return await use(response)

        result: T = fsspec.asyn.sync(self._client.loop, request)
        return result


class _Copy:
    def __init__(self) -> None:
        self.lock, self.size = threading.Lock(), 0
        self.file: IO[bytes] | None = None


async def _receive(response: Any, file: IO[bytes] | None, most: int) -> int:
    """Writes up to `most` bytes of the body, or only counts them. Returns their number."""
    size = 0
    async for piece in response.content.iter_any():
        if file:
            file.write(piece[: most - size])
        if (size := size + len(piece)) > most:
            return most
    return size


def _is_encoded(response: Any) -> bool:
    """Whether it is compressed for the journey. Its length and ranges then count other bytes."""
    return bool(response.headers.get("Content-Encoding", "identity") != "identity")


def _escaped(url: str) -> str:
    """Escapes what a URL may not hold. What is escaped already stays, as a signature needs."""
    url = re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", url)
    return quote(url, "%/:?=&@!$'()*+,;[]", errors="surrogateescape")


def _names_linked(page_url: str, page: str) -> dict[str, bool]:
    """The names in a folder to which its page has links, and whether each is a folder."""
    names: dict[str, bool] = {}
    here = urlsplit(page_url)
    folder = unquote(here.path, errors="surrogateescape").rstrip("/") + "/"

    class Parser(html.parser.HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            with contextlib.suppress(ValueError):
                link = urlsplit(urljoin(base, dict(attrs).get("href") or ""))
                path = unquote(link.path, errors="surrogateescape")
                name, slash, _ = path.removeprefix(folder).partition("/")
                is_inside = link.hostname == here.hostname and path.startswith(folder)
                if tag == "a" and is_inside and name not in ("", ".", ".."):
                    names[name] = names.get(name, False) or bool(slash)

    base = here._replace(path=here.path.rstrip("/") + "/").geturl()
    Parser().feed(page)
    return names
