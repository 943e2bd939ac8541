"""Web servers as they come, each of which must give the batches of the files on disk."""

import base64
import gzip
import json
import logging
import os
import time

import pytest

import inception_input as ii
from inception_input.storage import backends
from tests.containers.writers import make_items, write_container
from tests.storage.web import Files, Plain, serving
from tests.support import assert_same_batches, class_folders, config_for, labels_of, run, small_jpeg

pytest.importorskip("aiohttp")


class NoLength(Plain):
    def send_header(self, name, value):
        if name != "Content-Length":
            super().send_header(name, value)


class NoHead(Files):
    def do_HEAD(self):
        self.send_error(405)


class Compressing(Files):
    def content(self, path):
        return gzip.compress(path.read_bytes(), mtime=0), {"Content-Encoding": "gzip"}


class Redirecting(Files):
    def send_head(self):
        if "?" in self.path or self.path.endswith("/"):
            return super().send_head()
        return self.answer(302, b"", {"Location": f"{self.path}?from=mirror"})


@pytest.fixture
def tars(tmp_path):
    return write_container("tar", tmp_path / "site" / "set", make_items())


@pytest.mark.parametrize("kind", ["tar", "parquet", "folder"])
@pytest.mark.parametrize("handler", [Files, Plain, NoLength, NoHead, Compressing, Redirecting])
def test_any_server_gives_the_local_batches(tmp_path, monkeypatch, kind, handler):
    monkeypatch.setattr("inception_input.engine.memory._SMALLEST_PIECE_BYTES", 9000)
    local = write_container(kind, tmp_path / "set", make_items((4, 3, 2)))
    with serving(tmp_path, handler) as address:
        assert_same_batches(run(f"{address}/set", read_retries=0), run(local))


def test_names_are_those_on_disk(tmp_path):
    names = sorted(["great dane", "écureuil", "50%25", "a+b", "why?", "no#1", "x&y"])
    for name in names:
        (tmp_path / name).mkdir()
        for number in range(2):
            (tmp_path / name / f"{name} {number}.jpg").write_bytes(small_jpeg())
    with serving(tmp_path) as address:
        assert ii.Pipeline(config_for(address)).class_names == names
        assert_same_batches(run(address, features="filename"), run(tmp_path, features="filename"))


def test_a_server_without_ranges_sends_a_file_only_a_few_times(tmp_path, caplog, monkeypatch):
    class Counting(Plain):
        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

    monkeypatch.setattr("inception_input.errors._warned_of", set())
    (tmp_path / "a").write_bytes(content := os.urandom(50_000))
    requests, handles = [], backends.OpenFiles()
    with serving(tmp_path, Counting) as address:
        pieces = [backends.read_remote(f"{address}/a", n * 1000, 1000, handles) for n in range(50)]
    assert b"".join(pieces) == content
    assert len(requests) == 3
    assert caplog.text.count("ignores ranges") == 1


def test_a_dead_link_beside_the_shards_does_no_harm(tars):
    expected = run(tars)
    (tars / "LICENSE").symlink_to("gone")
    with serving(tars.parent) as address:
        assert_same_batches(run(f"{address}/set", read_retries=0), expected)


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(tars):
    class Busy(Files):
        def send_head(self):
            times.append(time.monotonic())
            is_first = len(times) == 1
            return self.answer(429, b"", {"Retry-After": 1}) if is_first else super().send_head()

    times = []
    with serving(tars.parent, Busy) as address:
        assert_same_batches(run(f"{address}/set", read_retries=1), run(tars))
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_loss_of_access_is_never_a_bad_record(tmp_path, status):
    class Closing(Files):
        def send_head(self):
            return self.send_error(status) if closed else super().send_head()

    closed = False
    with serving(class_folders(tmp_path), Closing) as address:
        config = config_for(address, max_bad_records=1000, read_retries=0, num_epochs=None)
        with ii.Pipeline(config) as pipeline:
            next(pipeline)
            closed = True
            with pytest.raises(ii.DataError, match=f"cannot read .*{status}"):
                any(batch is None for batch in pipeline)
            assert pipeline.stats().bad_records == 0


def test_an_image_that_has_gone_is_a_bad_record(tmp_path):
    next(class_folders(tmp_path).glob("*/")).joinpath("gone.jpg").symlink_to("nowhere")
    with serving(tmp_path) as address:
        with pytest.raises(ii.DataError, match=r"gone\.jpg.* max_bad_records"):
            run(address)
        assert len(labels_of(run(address, max_bad_records=1))) == 18


@pytest.mark.parametrize("form", ["http://ana:hush1@{}/set", "http://{}/set?sig=hush1%2B&v=2"])
def test_a_password_or_signature_reaches_the_server_and_nothing_else(tars, tmp_path, caplog, form):
    class Guarded(Files):
        def send_head(self):
            login = f"Basic {base64.b64encode(b'ana:hush1').decode()}"
            if self.headers["Authorization"] == login or self.path.endswith("?sig=hush1%2B&v=2"):
                return super().send_head()
            return self.send_error(403)

    caplog.set_level(logging.INFO, "inception_input")
    with serving(tars.parent, Guarded) as address:
        url = form.format(address.removeprefix("http://"))
        config = config_for(url, cache_dir=tmp_path / "cache", shuffle="global", read_retries=1)
        with ii.Pipeline(config) as pipeline:
            shown = [repr(config), repr(pipeline), json.dumps(next(pipeline).state)]
    with pytest.raises(ii.DataError) as caught:
        ii.Pipeline(config)
    shown += [str(caught.getrepr(style="native")), caplog.text]
    stored = [path.read_text("latin-1") for path in (tmp_path / "cache").rglob("*.*")]
    assert stored
    assert not [text for text in shown + stored if "hush1" in text]
