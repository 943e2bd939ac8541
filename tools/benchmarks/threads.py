"""Python's share of the work, and how speed grows with threads."""

import importlib.util
import io
import itertools
import tarfile
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from inception_input import load_config
from inception_input import transforms as T
from inception_input.assembly import make_recipe
from inception_input.machine import usable_cores
from tools.benchmarks import peers
from tools.benchmarks.recipes import count_for_ever
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace, our_batches, write_plain_shards


def _beside_busy_python(data_dir: str) -> Iterator[int]:
    def spin() -> None:
        while True:
            sum(number * number for number in range(1000))

    threading.Thread(target=spin, daemon=True).start()
    return our_batches(data_dir=data_dir)


def _bare_kernel(photos: list[bytes], threads: int) -> Iterator[int]:
    """No reading and no queues: what the hardware itself gives to a second thread."""
    recipe, done = make_recipe(load_config(), True), SimpleQueue[int]()

    def work() -> None:
        out = np.empty((32, 299, 299, 3), np.float32)
        for number, photo in enumerate(itertools.cycle(photos)):
            recipe.render((0, 0, number), photo, out[number % 32])
            if number % 32 == 31:
                done.put(32)

    for _ in range(threads):
        threading.Thread(target=work, daemon=True).start()
    return iter(done.get, None)


def _write_tars(folder: Path, photos: list[bytes], count: int, shards: int) -> str:
    folder.mkdir()
    for shard in range(shards):
        with tarfile.open(folder / f"train-{shard}.tar", "w") as archive:
            for number in range(shard, count, shards):
                for field, data in (
                    ("cls", b"%d" % (number % 10)),
                    ("jpg", photos[number % len(photos)]),
                ):
                    member = tarfile.TarInfo(f"{number}.{field}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    return str(folder)


def _tiny_loader(data_dir: str) -> Iterator[int]:
    from inception_input.pytorch import DataLoader

    steps = [T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.Normalize([0.5] * 3, [0.2] * 3)]
    loader = DataLoader(
        data_dir, peers.BATCH, True, transform=steps, min_after_dequeue=peers.SHUFFLE
    )
    return count_for_ever(loader)


def run(workspace: Workspace) -> None:
    tiny = write_plain_shards(workspace.folder / "tiny", workspace.tiny, 100_000, 8)
    task = peers.Task(sorted(map(str, Path(tiny).iterdir())), "image/encoded", 16, True, True)
    print("16x16 JPEGs")
    records = partial(our_batches, data_dir=tiny, image_size=16)
    compare({"inception-input": records, "tf.data": partial(peers.tf_data, task)}, workspace.rounds)
    if importlib.util.find_spec("torch"):
        tars = _write_tars(workspace.folder / "tiny tars", workspace.tiny, 100_000, 8)
        compare(
            {"tars through DataLoader": partial(_tiny_loader, tars), "TFRecords": records},
            workspace.rounds,
        )
    ours = partial(our_batches, data_dir=workspace.plain)
    bare = partial(_bare_kernel, workspace.photos)
    compare(
        {"bare kernel, two threads": partial(bare, 2), "bare kernel, one": partial(bare, 1)},
        workspace.rounds,
    )
    compare(
        {
            "two threads": partial(ours, num_preprocess_threads=2),
            "one thread": partial(ours, num_preprocess_threads=1),
        },
        workspace.rounds,
    )
    compare(
        {
            "beside a busy Python thread": partial(_beside_busy_python, workspace.plain),
            "alone": ours,
        },
        workspace.rounds,
    )


def run_scaling(workspace: Workspace) -> None:
    counts = sorted(
        {usable_cores(), *(2**n for n in range(usable_cores().bit_length()))}, reverse=True
    )
    for dtype in ("float32", "uint8"):
        print(f"{dtype}, indexed shards, batches of 256")
        ours = partial(our_batches, data_dir=workspace.indexed, dtype=dtype, batch_size=256)
        compare(
            {f"{n} thread(s)": partial(ours, num_preprocess_threads=n) for n in counts},
            workspace.rounds,
        )
