"""shuffle: streams at a billion records, from a slow store, and on shards sorted by class."""

import functools
import io
import itertools
import json
import os
import statistics
import tarfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fsspec
import numpy as np

import inception_input as ii
from inception_input.engine.variety import ShuffleQuality
from tools.benchmarks.scale import in_new_process, peak_megabytes
from tools.benchmarks.store_server import serving
from tools.benchmarks.workspace import CLASSES, Workspace, generate_photo

TARS, SAMPLES, RANK, RANKS = 100_000, 10_000, 700, 1024
_DELAY_S = 0.05
_PHOTO_TARS, _PHOTOS_IN_A_TAR = 32, 400
_END = bytes(1024)


def _sample(number: int, photo: bytes, label: int) -> bytes:
    file = io.BytesIO()
    for suffix, data in (("cls", b"%d" % label), ("jpg", photo)):
        member = tarfile.TarInfo(f"{number:09d}.{suffix}")
        member.size = len(data)
        file.write(member.tobuf(tarfile.USTAR_FORMAT) + data + bytes(-len(data) % 512))
    return file.getvalue()


def _write_tars(folder: Path, shards: Iterable[list[tuple[bytes, int]]]) -> str:
    """With the sizes.json that open_clip reads."""
    folder.mkdir(parents=True)
    sizes = {}
    for number, samples in enumerate(shards):
        content = b"".join(_sample(n, *sample) for n, sample in enumerate(samples))
        (folder / f"{number:05d}.tar").write_bytes(content + _END)
        sizes[f"{number:05d}.tar"] = len(samples)
    (folder / "sizes.json").write_text(json.dumps(sizes))
    return str(folder)


class _Web(fsspec.AbstractFileSystem):
    """As img2dataset leaves LAION at 256 pixels: tars of 250 MB, each with its _stats.json.

    Every tar repeats the same hundred samples, so the store itself takes no memory.
    """

    protocol, fetched, cycle = "web", 0, b""
    stats = json.dumps({"count": SAMPLES + 200, "successes": SAMPLES}).encode()

    @property
    def _tar_bytes(self) -> int:
        return len(self.cycle) * SAMPLES // 100 + len(_END)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        return [
            {"name": f"/set/{number:06d}{ending}", "size": size, "type": "file", "ETag": "1"}
            for number in range(TARS if path.strip("/") == "set" else 0)
            for ending, size in ((".tar", self._tar_bytes), ("_stats.json", len(self.stats)))
        ]

    def cat_file(self, path: str, start: int = 0, end: int = 0, **_: Any) -> bytes:
        _Web.fetched += end - start
        if path.endswith(".json"):
            return self.stats[start:end]
        size, offset = (
            max(0, min(end, self._tar_bytes - len(_END)) - start),
            start % len(self.cycle),
        )
        parts = [self.cycle[offset : offset + size]]
        whole, rest = divmod(size - len(parts[0]), len(self.cycle))
        return b"".join(
            [*parts, *[self.cycle] * whole, self.cycle[:rest], bytes(end - start - size)]
        )


def _first_batch(cache_dir: str, share: float, state: Any) -> tuple[str, dict[str, Any]]:
    photos = [generate_photo(4 * seed + 1, 256, 256, 89) for seed in range(100)]
    _Web.cycle = b"".join(_sample(n, photo, n % CLASSES) for n, photo in enumerate(photos))
    fsspec.register_implementation("web", _Web)
    started, batch_size = time.process_time(), 32 * RANKS
    config = ii.load_config(
        data_dir="web://set",
        cache_dir=cache_dir,
        shuffle="streams",
        batch_size=batch_size,
        image_size=224,
        rank=RANK,
        world_size=RANKS,
    )
    position = int(share * TARS * SAMPLES) // batch_size * batch_size
    with ii.Pipeline(config, state=state and state | {"position": position}) as pipeline:
        state = next(pipeline).state
        return (
            f"{time.process_time() - started:4.1f} CPU seconds, {_Web.fetched / 1e6:4,.0f} MB "
            f"fetched, {peak_megabytes():,.0f} MB of memory, a state of {len(json.dumps(state))} "
            f"bytes ({len(_Web.cycle) / 1e5:.0f} kB a sample)"
        ), state


def run_billion(workspace: Workspace) -> None:
    """Each start has a new process and an empty cache. The store's own work is counted too."""
    state = None
    for share in (0, 0.9):
        cache_dir = str(workspace.folder / f"cache-{share}")
        line, state = in_new_process(_first_batch, cache_dir, share, state)
        print(f"rank {RANK} of {RANKS}, first batch at {share:3.0%} of {TARS * SAMPLES:,}: {line}")


def _one_pass(data_dir: str, **settings: Any) -> float:
    """Images a second, from making the Pipeline to its last batch."""
    started = time.perf_counter()
    config = ii.load_config(
        data_dir=data_dir, shuffle="streams", num_epochs=1, min_after_dequeue=1024, **settings
    )
    images = sum(int(batch.mask.sum()) for batch in ii.Pipeline(config))
    return images / (time.perf_counter() - started)


def run_store(workspace: Workspace) -> None:
    """The store is an S3 server in this process, so it shares the cores with the pipeline."""
    samples = zip(itertools.cycle(workspace.photos), itertools.cycle(range(CLASSES)))
    shards = (list(itertools.islice(samples, _PHOTOS_IN_A_TAR)) for _ in range(_PHOTO_TARS))
    local = _write_tars(workspace.folder / "streamed" / "bucket" / "tars", shards)
    size = sum(path.stat().st_size for path in Path(local).iterdir())
    with serving(workspace.folder / "streamed") as server:
        os.environ.update(server.environment)
        server.delay_s = lambda _: _DELAY_S
        remote = functools.partial(_one_pass, "s3://bucket/tars")
        ways = {"store": remote, "warm cache": functools.partial(remote, disk_cache_bytes=2 * size)}
        ways["warm cache"]()
        os.sync()
        speeds, ratios, fetched = list[float](), dict[str, list[float]](), dict[str, float]()
        for _ in range(workspace.rounds):
            speeds.append(_one_pass(local))
            for name, read in ways.items():
                server.reset()
                ratios.setdefault(name, []).append(read() / speeds[-1])
                fetched[name] = max(fetched.get(name, 0), server.bytes_sent / size)
    print(f"from disk: {statistics.median(speeds):,.0f} images/s")
    for name, each in ratios.items():
        print(
            f"{name}: {statistics.median(each):.2f} of that, with {fetched[name]:.3f} of the bytes"
        )


def run_mixing(workspace: Workspace) -> None:
    """256,000 records of 1,000 classes, sorted, in 256 shards. A batch has 256."""
    tiny = workspace.tiny[0]
    shards = ([(tiny, (1000 * n + i) // 256) for i in range(1000)] for n in range(256))
    folder = _write_tars(workspace.folder / "sorted", shards)
    orders: list[dict[str, Any]] = [
        {"shuffle": "global"},
        {"shuffle": "queue"},
        {"shuffle": "streams"},
        {"shuffle": "streams", "interleave_width": 64},
        {"shuffle": "streams", "num_streams": 256},
    ]
    for order in orders:
        config = ii.load_config(
            data_dir=folder, batch_size=256, image_size=4, num_epochs=1, **order
        )
        quality, classes = ShuffleQuality(), []
        for batch in ii.Pipeline(config):
            quality.add(batch.labels.tolist())
            classes.append(len(np.unique(batch.labels)))
        print(
            f"{order}: {statistics.mean(classes):.0f} classes in a batch, and "
            f"{quality.observed:.2%} of its pairs share one"
        )
