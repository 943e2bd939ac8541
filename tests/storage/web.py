"""Python's own web server on loopback, with ranges added."""

import contextlib
import functools
import http.server
import re
import threading
from pathlib import Path


class Plain(http.server.SimpleHTTPRequestHandler):
    """It lists a folder as a page of links, and ignores ranges."""

    def log_message(self, *_):
        pass

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(b"" if self.command == "HEAD" else body)


class Files(Plain):
    def content(self, path):
        """A file's bytes, and headers to send with them."""
        return path.read_bytes(), {}

    def send_head(self):
        if not (path := Path(self.translate_path(self.path))).is_file():
            return super().send_head()
        data, headers = self.content(path)
        if not (wanted := re.findall(r"\d+", self.headers.get("Range", ""))):
            return self.answer(200, data, headers)
        start, stop = int(wanted[0]), min(int(wanted[1]) + 1, len(data))
        span = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
        return self.answer(206 if start < stop else 416, data[start:stop], headers | span)


@contextlib.contextmanager
def serving(folder, handler=Files):
    """Yields the server's address."""
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(handler, directory=folder), bind_and_activate=False
    )
    server.request_queue_size, server.handle_error = 128, lambda *_: None
    server.server_bind()
    server.server_activate()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
