"""A small S3 server on loopback, which serves a folder with a delay and counts what it sends."""

import contextlib
import http.server
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlparse
from xml.sax.saxutils import escape

_ERRORS = {403: "AccessDenied", 404: "NoSuchKey", 503: "SlowDown"}


class StoreServer(http.server.ThreadingHTTPServer):
    """Serves the subfolders of `root` as buckets.

    `delay_s` and `refusal` are called with each request's path and query. They give the wait
    before the answer, and an HTTP status to fail with, or None.
    """

    request_queue_size = 256

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.delay_s: Callable[[str], float] = lambda _: 0
        self.refusal: Callable[[str], int | None] = lambda _: None
        self.lock = threading.Lock()
        self.in_flight = 0
        self.reset()

    def reset(self) -> None:
        """Starts the counts anew."""
        self.requests: list[str] = []
        self.bytes_sent = self.most_in_flight = 0

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead s3fs here, and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that goes away in the middle of an answer is no fault."""


@contextlib.contextmanager
def serving(root: Path) -> Iterator[StoreServer]:
    with StoreServer(root) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StoreServer

    def do_GET(self) -> None:
        server, url = self.server, urlparse(self.path)
        with server.lock:
            server.requests.append(self.path)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.delay_s(self.path))
        with server.lock:
            server.in_flight -= 1
        path, query = server.root / unquote(url.path).lstrip("/"), dict(parse_qsl(url.query))
        is_found = "list-type" in query or (path.is_file() and ".." not in path.parts)
        if status := server.refusal(self.path) or (None if is_found else 404):
            self._answer(status, f"<Error><Code>{_ERRORS[status]}</Code></Error>")
        elif "list-type" in query:
            self._list(path, query.get("prefix", ""))
        else:
            self._send_range(path)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _list(self, bucket: Path, prefix: str) -> None:
        items = [
            f"<CommonPrefixes><Prefix>{escape(prefix + path.name)}/</Prefix></CommonPrefixes>"
            if path.is_dir()
            else f"<Contents><Key>{escape(prefix + path.name)}</Key><Size>{path.stat().st_size}"
            f"</Size><ETag>{path.stat().st_mtime_ns}</ETag></Contents>"
            for path in sorted((bucket / prefix).glob("*"))
        ]
        self._answer(200, f"<ListBucketResult>{''.join(items)}</ListBucketResult>")

    def _send_range(self, path: Path) -> None:
        first, _, last = (self.headers["Range"] or "bytes=0-").removeprefix("bytes=").partition("-")
        size = path.stat().st_size
        count = min(size, int(last or size) + 1) - int(first)
        with self.server.lock:
            self.server.bytes_sent += count
        self._start_answer(206 if self.headers["Range"] else 200, count)
        with path.open("rb") as file:
            self.connection.sendfile(file, int(first), count or None)

    def _answer(self, status: int, text: str) -> None:
        self._start_answer(status, len(text.encode()))
        self.wfile.write(text.encode())

    def _start_answer(self, status: int, length: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
