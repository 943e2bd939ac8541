"""Reading from an object store that takes 50 ms for each request, against reading from disk.

The store is an S3 server in this process, so it shares the cores with the pipeline.
"""

import functools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inception_input as ii
from tools.benchmarks.store_server import StoreServer, serving
from tools.benchmarks.workspace import Workspace, write_plain_shards

_DELAY_S = 0.05
_RECORDS, _SHARDS = 12_800, 16
_READERS = (16,)


def _one_pass(data_dir: str, training: bool, **settings: Any) -> float:
    """Images a second, from making the Pipeline to its last batch."""
    started = time.perf_counter()
    config = ii.load_config(data_dir=data_dir, num_epochs=1, min_after_dequeue=1024, **settings)
    batches = ii.Pipeline(config, subset="train", training=training)
    return sum(int(batch.mask.sum()) for batch in batches) / (time.perf_counter() - started)


def _delay(slow_shard: str | None, request: str) -> float:
    return _DELAY_S * (10 if slow_shard and slow_shard in request else 1)


def _compare(server: StoreServer, folder: Path, read: Callable[[str], float], rounds: int) -> str:
    """Each round makes a pass from disk, one from the store, and one with a slow shard."""
    local, remote, slowed, fetched = (list[float]() for _ in range(4))
    for _ in range(rounds):
        local.append(read(str(folder)))
        for speeds, slow_shard in ((slowed, "train-00005"), (remote, None)):
            server.reset()
            server.delay_s = functools.partial(_delay, slow_shard)
            speeds.append(read(f"s3://{folder.parent.name}/{folder.name}"))
        fetched.append(server.bytes_sent / sum(path.stat().st_size for path in folder.iterdir()))

    def ratio(ours: list[float], theirs: list[float]) -> float:
        return statistics.median(a / b for a, b in zip(ours, theirs, strict=True))

    return (
        f"{statistics.median(local):6,.0f} images/s from disk; the store gives "
        f"{ratio(remote, local):.0%} of that, with {max(fetched):.2f} times the bytes; "
        "a slow shard costs "
        f"{1 - ratio(slowed, remote):.0%}"
    )


def run(workspace: Workspace) -> None:
    (bucket := workspace.folder / "store" / "bucket").mkdir(parents=True)
    write_plain_shards(folder := bucket / "shards", workspace.photos, _RECORDS, _SHARDS)
    os.sync()
    with serving(bucket.parent) as server:
        os.environ.update(server.environment)
        _one_pass("s3://bucket/shards", False)  # Importing s3fs is not part of any round.
        for readers in _READERS:
            for name, training in (("training", True), ("evaluation", False)):
                read = functools.partial(_one_pass, training=training, num_readers=readers)
                line = _compare(server, folder, read, workspace.rounds)
                print(f"{name:10} with {readers:2} readers: {line}")
