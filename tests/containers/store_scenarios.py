"""What test_stores.py runs, each in namespaces of its own that have no route out."""

import functools
import http.server
import json
import os
import sys
import threading
import urllib.parse
from pathlib import Path

import numpy as np
import pytest

import inception_input as ii
from tests.containers.writers import make_items, write_container
from tests.storage.web import Files
from tests.support import (
    assert_same_batches,
    class_folders,
    example,
    execute,
    run,
    write_shard,
    write_shards,
)
from tools.benchmarks.store_server import serving

GCS_ENVIRONMENT = {"FSSPEC_GS_TOKEN": "anon", "NO_GCE_CHECK": "true", "NO_PROXY": "127.0.0.1"}


def serve(handler):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def s3_requests_in_flight(folder):
    padding = np.random.default_rng(0).bytes(200_000)
    for number in range(2):
        payloads = [example(n, padding=padding) for n in range(40)]
        write_shard(folder / "bucket" / "set" / f"train-0000{number}-of-00002", payloads)
    class_folders(folder / "bucket" / "photos", 16)
    with serving(folder) as server:
        os.environ.update(server.environment)
        run("s3://bucket/set", shuffle="global")  # It scans the shards, once for all.
        server.delay_s = lambda _: 0.15
        for name, settings in [
            ("set", {"training": False}),
            ("set", {}),
            ("set", {"shuffle": "global"}),
            ("photos", {"training": False}),
        ]:
            server.reset()
            local = folder / "bucket" / name
            batches = run(f"s3://bucket/{name}", num_readers=12, **settings)
            assert_same_batches(batches, run(local, **settings))
            assert server.most_in_flight == 12, (name, settings, server.most_in_flight)
            if name == "set":
                assert server.bytes_sent < 1.05 * sum(p.stat().st_size for p in local.iterdir())
                assert sum("list-type" in request for request in server.requests) == 1


def s3_failures(folder):
    write_shards(folder / "bucket" / "set", [9])
    with serving(folder) as server:
        os.environ.update(server.environment)
        server.refusal = lambda request: 503 if "train-0" in request else None
        for retries in (0, 2):
            server.reset()
            with pytest.raises(ii.DataError, match="cannot read s3://bucket/set/train-"):
                run("s3://bucket/set", read_retries=retries)
            assert sum("train-0" in request for request in server.requests) == 1 + retries
        server.refusal = lambda _: 403
        server.reset()
        with pytest.raises(ii.DataError, match=r"cannot read s3://bucket/set: .*access"):
            run("s3://bucket/set")
        assert len(server.requests) == 1
    import s3fs

    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(ii.DataError, match=r"cannot read s3://bucket/set: .*connect"):
        run("s3://bucket/set", read_retries=0)


def gcs_emulator(folder):
    from gcp_storage_emulator.server import create_server
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    os.environ.update(GCS_ENVIRONMENT, STORAGE_EMULATOR_HOST="http://127.0.0.1:9023")
    server = create_server("127.0.0.1", 9023, in_memory=True, default_bucket="bucket")
    server.start()
    try:
        write_shards(folder / "set", [700, 3, 20])
        class_folders(folder / "photos")
        bucket = storage.Client("test", AnonymousCredentials()).bucket("bucket")
        for path in filter(Path.is_file, folder.rglob("*")):
            bucket.blob(str(path.relative_to(folder))).upload_from_string(path.read_bytes())
        for name, shuffle in [("set", "queue"), ("set", "global"), ("photos", "queue")]:
            batches = run(f"gs://bucket/{name}", shuffle=shuffle)
            assert_same_batches(batches, run(folder / name, shuffle=shuffle))
            resumed = run(f"gs://bucket/{name}", shuffle=shuffle, state=batches[-3].state)
            assert_same_batches(resumed, batches[-2:])
        with pytest.raises(ii.ConfigError, match="holds no images or shards"):
            run("gs://bucket/nothing")
    finally:
        server.stop()


def gcs_failures(folder):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(status, explain=reason)

    os.environ.update(GCS_ENVIRONMENT, STORAGE_EMULATOR_HOST=serve(Refusing))
    answers = [(503, "", 2), (403, "", 1), (401, "", 1), (401, "Invalid Credentials", 2)]
    for status, reason, attempts in answers:  # noqa: B007
        requests = []
        with pytest.raises(ii.DataError, match="cannot read gs://bucket/set: "):
            run("gs://bucket/set", read_retries=1)
        assert len(requests) == attempts
    os.environ["STORAGE_EMULATOR_HOST"] = "http://127.0.0.1:9"
    with pytest.raises(ii.DataError, match=r"cannot read gs://bucket/set: .*[cC]onnect"):
        run("gs://bucket/set", read_retries=0)


def hf_hub(folder):
    """A server with the three calls of the Hub that its file system makes."""

    class Hub(Files):
        def do_GET(self):
            path = urllib.parse.unquote(self.path.partition("?")[0])
            if path.startswith("/api/datasets/us/private"):
                return self.send_error(401)
            if "/resolve/main/" in path:
                self.path = path.partition("/resolve/main")[2]
                return super().do_GET()
            answer = {"id": "us/set"}
            if "/tree/main" in path:
                if not (below := folder / path.partition("/tree/main")[2].strip("/")).is_dir():
                    return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
                answer = [
                    {"path": str(entry.relative_to(folder)), "oid": "1"}
                    | {"type": "directory" if entry.is_dir() else "file"}
                    | {"size": entry.stat().st_size}
                    for entry in below.iterdir()
                ]
            return self.answer(200, json.dumps(answer).encode())

    write_container("parquet", folder, make_items())
    address = serve(functools.partial(Hub, directory=folder))
    os.environ.update(HF_ENDPOINT=address, HF_HOME=f"{folder}/.home", NO_PROXY="127.0.0.1")
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="0")
    assert_same_batches(run("hf://datasets/us/set", num_epochs=2), run(folder, num_epochs=2))
    with pytest.raises(ii.DataError, match="cannot read hf://datasets/us/private"):
        run("hf://datasets/us/private", read_retries=0)


if __name__ == "__main__":
    assert not execute(["ip", "route"]), "cloud clients must run where there is no route out"
    globals()[sys.argv[1]](Path(sys.argv[2]))
    assert "tensorflow" not in sys.modules
    print("scenario passed")
