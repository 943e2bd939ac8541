"""What test_ray.py runs, each in namespaces of its own that have no route out."""

import itertools
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.training.checkpoints import list_checkpoints, load_checkpoint
from tests.containers.writers import WRITERS, make_items, write_container
from tests.support import (
    assert_same_batches,
    class_folders,
    command,
    config_for,
    execute,
    flip_byte,
    run,
    wait_until,
    write_shards,
)
from tests.targets.support import KINDS, maps_setting, write_rows
from tests.targets.test_tools import ROWS

HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
RAY = f"{sys.executable} -m ray.scripts.scripts"
START = "--disable-usage-stats --object-store-memory=200000000"


def shell(line):
    subprocess.run(["sh", "-ec", line], check=True, stdout=subprocess.DEVNULL)


def start_head():
    shell(
        "mkdir -p /run/netns; mount -t tmpfs none /run/netns; ip link add hub type bridge;"
        f"ip address add {HEAD}/24 dev hub; ip link set hub up;"
        f"{RAY} start --head --node-ip-address={HEAD} --num-cpus=0 "
        f"--include-dashboard=false {START}"
    )


def start_worker(number, setup="true"):
    name, address = f"node{number}", f"10.77.0.{number + 1}"
    shell(
        f"ip netns add {name}; ip link add {name} type veth peer name eth0 netns {name};"
        f"ip link set {name} master hub up; ip -n {name} address add {address}/24 dev eth0;"
        f"ip -n {name} link set eth0 up; ip -n {name} link set lo up;"
        # Each node needs its own /tmp/ray, where Ray notes the address of the machine.
        f"ip netns exec {name} sh -ec 'mount -t tmpfs none /tmp/ray; {setup};"
        f"{RAY} start --address={ADDRESS} --node-ip-address={address} --num-cpus=1 {START}'"
    )


def kill_worker(number):
    shell(f"ip netns pids node{number} | xargs kill -9 || true")


def about(pid, name):
    """It is empty if the process has ended."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def loaded_by_workers(number):
    """The files that the node's task workers have mapped."""
    pids = execute(["ip", "netns", "pids", f"node{number}"]).split()
    return "".join(about(pid, "maps") for pid in pids if about(pid, "cmdline").startswith("ray::"))


def local(folder):
    path = write_shards(folder / "shards", [40, 9, 30])[0]
    flip_byte(path, 5000)
    for shuffle, training in [("queue", True), ("global", True), ("none", False)]:
        settings = {
            "shuffle": shuffle,
            "training": training,
            "max_bad_records": 1,
            "num_epochs": 2,
            "batch_size": 12,
        }
        here, there = (
            run(path.parent, **settings),
            run(path.parent, ray_address="local", **settings),
        )
        assert_same_batches(here, there)
        assert [batch.state for batch in here] == [batch.state for batch in there]
        assert_same_batches(
            run(path.parent, ray_address="local", state=here[2].state, **settings), here[3:]
        )
        errors = set()
        for address in (None, "local"):
            with pytest.raises(ii.DataError) as caught:
                run(path.parent, shuffle=shuffle, ray_address=address)
            errors.add(str(caught.value))
        assert len(errors) == 1
    steps = [
        T.RandomResizedCrop(9),
        T.Map(lambda image, rng: rng.permutation(image)),
        T.RandAugment(),
    ]
    for settings in (
        {"transform": steps, "cutmix_alpha": 1, "num_classes": 80},
        {"transform": T.Views(steps, T.CenterCrop(5))},
    ):
        here, there = (
            run(path.parent, max_bad_records=1, ray_address=a, **settings) for a in (None, "local")
        )
        assert_same_batches(here, there)
    for kind in WRITERS:
        data = write_container(kind, folder / kind, make_items())
        settings = {
            "shuffle": "queue" if kind == "tar.gz" else "global",
            "features": "filename",
            "data_fraction": 0.8,
        }
        here, there = (run(data, ray_address=a, **settings) for a in (None, "local"))
        assert_same_batches(here, there)


def targets(folder):
    for kind in KINDS:
        data = write_rows(kind, folder / kind, ROWS)
        maps, steps = {"label_maps": maps_setting(kind, data)}, [T.RandomRotation(30)]
        for settings in (
            maps,
            {"label_type": "numbers", "label_key": "age"},
            {"label_type": "multilabel"},
        ):
            settings = settings | {"features": "text", "shuffle": "global", "transform": steps}
            there = run(data, ray_address="local", ray_timeout_s=100, **settings)
            assert_same_batches(there, run(data, **settings))
    flags = [f"--train_directory={folder / 'folder'}", f"--label_maps={folder / 'folder_seg'}"]
    for name, more in (("here", []), ("there", ["--ray_address=local", "--ray_timeout_s=100"])):
        execute(command("make_shards", *flags, f"--output_directory={folder / name}", *more))
    assert_same_batches(run(folder / "here"), run(folder / "there"))


def private(folder):
    """The program has imported Ray before, with no token and with tokens turned off."""
    del os.environ["RAY_AUTH_TOKEN_PATH"]
    os.environ.update(RAY_AUTH_MODE="disabled", HOME=str(folder))
    shell(f"ip link add hub type bridge; ip address add {HEAD}/24 dev hub; ip link set hub up")
    shell("ip route add default dev hub")  # It leads nowhere, but makes Ray choose this address.
    import grpc
    import ray

    write_shards(folder / "shards", [9])
    settings = {"ray_address": "local", "ray_timeout_s": 100}
    assert_same_batches(run(folder / "shards", **settings), run(folder / "shards"))
    sockets = [line.split()[3] for line in execute(["ss", "-ltnH"]).splitlines()]
    assert len(sockets) > 3
    assert {s.rpartition(":")[0] for s in sockets} <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}
    assert (os.environ["RAY_AUTH_MODE"], os.environ.get("RAY_AUTH_TOKEN")) == ("disabled", None)
    # ray.init would keep trying for minutes, so one request is made directly.
    with grpc.insecure_channel(ray.get_runtime_context().gcs_address) as channel:
        list_nodes = channel.unary_unary("/ray.rpc.NodeInfoGcsService/GetAllNodeInfo")
        with pytest.raises(grpc.RpcError) as caught:
            list_nodes(b"", timeout=20)
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
    assert "token" in caught.value.details().lower(), caught.value.details()


def dead_head(folder):
    """The trainer saves its last step, and exits with one message."""
    shards = write_shards(folder / "shards", [40])[0].parent
    start_head()
    start_worker(1)
    flags = ["--config=small", "--image_size=16", "--batch_size=4", "--num_classes=40"]
    flags += [f"--data_dir={shards}", f"--train_dir={folder}/run", f"--ray_address={ADDRESS}"]
    flags += ["--max_steps=1000000", "--checkpoint_every_steps=1000000", "--eval_every_steps=none"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command("train", *flags), **output) as process:
        assert any(line.startswith("step 50/") for line in process.stdout)
        for path in Path("/proc").glob("[0-9]*"):  # Only this namespace's processes show.
            if about(path.name, "comm") == "gcs_server\n":
                os.kill(int(path.name), signal.SIGKILL)
        text = process.communicate(timeout=100)[0]
    assert process.returncode == 1, text[-3000:]
    assert f"PipelineError: the head of the Ray cluster at {ADDRESS} has not answered" in text
    assert "Traceback" not in text
    assert load_checkpoint(list_checkpoints(folder / "run")[-1]).step >= 50


def sharding(folder):
    photos = class_folders(folder / "photos", 30)
    (photos / "cat" / "bad.jpg").write_bytes(b"no image")
    for name, flags in [("here", []), ("there", ["--ray_address=local"])]:
        execute(
            command(
                "make_shards",
                f"--train_directory={photos}",
                f"--output_directory={folder / name}",
                "--train_shards=3",
                *flags,
            )
        )
    here, there = (
        {path.name: path.read_bytes() for path in (folder / name).iterdir()}
        for name in ("here", "there")
    )
    assert here == there


def cluster(folder):
    shards = write_shards(folder / "shards", [300, 200, 100])[0].parent
    settings = {"shuffle": "global", "dtype": "uint8", "image_size": 299, "num_epochs": None}
    start_head()
    start_worker(1)
    with (
        ii.Pipeline(config_for(shards, **settings)) as here,
        ii.Pipeline(config_for(shards, ray_address=ADDRESS, **settings)) as there,
    ):

        def compare(count):
            assert_same_batches(
                [next(there) for _ in range(count)], [next(here) for _ in range(count)]
            )

        compare(10)
        start_worker(2)
        wait_until(lambda: compare(5) or "inception_input/_native" in loaded_by_workers(2), 60)
        assert "tensorflow" not in loaded_by_workers(1) + loaded_by_workers(2)
        if there.stats().batches % len(there) > len(there) - 20:
            compare(30)
        kill_worker(1)  # In the middle of an epoch, with batches in flight.
        compare(len(there))

    kill_worker(2)
    start_worker(3, f"mount -t tmpfs none {shards}")  # This one cannot see the shards.
    warnings = []
    logging.getLogger("inception_input").addFilter(warnings.append)
    assert_same_batches(
        run(shards, shuffle="global", ray_address=ADDRESS), run(shards, shuffle="global")
    )
    assert "cannot read the shards" in warnings[0].getMessage()


def mismatch(folder):
    write_shards(folder, [9])
    start_head()
    with pytest.raises(ii.PipelineError, match="has had no CPU"):
        run(folder, ray_address=ADDRESS, ray_timeout_s=8)
    (folder / "version.py").write_text('__version__ = "0.0.1"')
    start_worker(1, f"mount --bind {folder}/version.py {ii.version.__file__}")
    with pytest.raises(
        ii.PipelineError, match=r"worker at 10.77.0.2 has inception-input version 0\.0\.1"
    ):
        run(folder, ray_address=ADDRESS)


def unreachable(folder):
    write_shards(folder, [9])
    with socket.create_server(("127.0.0.1", 7001)):  # It accepts, and says nothing.
        for port, cause in zip(itertools.count(7000), ["refused", "no answer within 3 s"]):
            started = time.monotonic()
            with pytest.raises(ii.PipelineError, match=f"cannot reach the Ray cluster.*{cause}"):
                run(folder, ray_address=f"127.0.0.1:{port}", ray_timeout_s=3)
            assert time.monotonic() - started < 30


if __name__ == "__main__":
    assert not execute(["ip", "route"]), "Ray must run where there is no route out"
    (token := Path(sys.argv[2], "token")).write_text(secrets.token_hex(32))
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_TMPDIR="/tmp",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN_PATH=str(token),
    )
    globals()[sys.argv[1]](Path(sys.argv[2]))
    print("scenario passed")
