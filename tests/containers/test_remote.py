"""S3 against moto's server on loopback, and tf.io.gfile on ram://."""

import contextlib
import gzip
import itertools
import select
import socket
import socketserver
import threading

import pytest

import inception_input as ii
from tests.support import assert_same_batches, run, write_shards


class Proxy(socketserver.ThreadingTCPServer):
    """Stands before the server, notes the requests, and cuts chosen answers short."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.gets, self.drops, self.dropped = port, [], iter(()), 0

    def finish_request(self, client, _):
        with (
            socket.create_connection(("127.0.0.1", self.port)) as server,
            contextlib.suppress(OSError),
        ):
            budget = float("inf")
            while ready := select.select([client, server], [], [], 5)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                if ready[0] is client:
                    if data.startswith(b"GET /bucket/"):
                        self.gets.append(data)
                        budget = 900 if next(self.drops, False) else float("inf")
                    server.sendall(data)
                elif (budget := budget - len(data)) < 0:
                    self.dropped += 1
                    client.sendall(data[: len(data) // 2])
                    return
                else:
                    client.sendall(data)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    proxy = Proxy(server.get_host_and_port()[1])
    threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_address[1]}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3fs.S3FileSystem.clear_instance_cache()
    client = s3fs.S3FileSystem()
    client.mkdirs("bucket", exist_ok=True)
    for path in write_shards(tmp_path, [70, 3, 20]):
        client.pipe(f"bucket/set/{path.name}", path.read_bytes())
    yield proxy
    proxy.shutdown()
    proxy.server_close()
    server.stop()


def test_s3_gives_the_local_batches_in_few_large_reads(s3, tmp_path):
    batches = run("s3://bucket/set")
    assert_same_batches(batches, run(tmp_path))
    assert len(s3.gets) <= 2 * 3
    assert_same_batches(run("s3://bucket/set", state=batches[5].state), batches[6:])
    assert_same_batches(run("s3://bucket/set", shuffle="global"), run(tmp_path, shuffle="global"))
    with pytest.raises(ii.ConfigError, match="holds no images or shards"):
        run("s3://bucket/nothing")


def test_s3_survives_dropped_connections(s3, tmp_path, caplog):
    s3.drops = itertools.cycle([True, False])
    assert_same_batches(run("s3://bucket/set", num_readers=1), run(tmp_path))
    assert s3.dropped >= 3
    assert "trying again" in caplog.text
    s3.drops = itertools.repeat(True)
    with pytest.raises(ii.DataError, match=r"cannot read s3://bucket/set/train-.*read_retries"):
        run("s3://bucket/set", read_retries=1)


def test_gfile_gives_the_local_batches(tf, tmp_path):
    tf.io.gfile.makedirs("ram://shards")
    for path in write_shards(tmp_path, [70, 3, 20]):
        with tf.io.gfile.GFile(f"ram://shards/{path.name}", "wb") as file:
            file.write(
                gzip.compress(path.read_bytes()) if "00001" in path.name else path.read_bytes()
            )
    for settings in ({}, {"rank": 1, "world_size": 2}):
        assert_same_batches(run("ram://shards", **settings), run(tmp_path, **settings))
    with pytest.raises(ii.ConfigError, match="scheme"):
        run("nosuch://shards")
