"""Order, start-up and memory at ImageNet's number of records."""

import itertools
import json
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import inception_input as ii
from tools.benchmarks.workspace import Workspace, generate_photo, write_plain_shards

T = TypeVar("T")

RECORDS, SHARDS = 1_281_167, 1024
_MB = 1e6


def in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """This process's highest resident memory so far, in MB."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / _MB


def _first_batch(config: ii.Config, state: dict[str, Any] | None) -> list[int]:
    ids: list[int] = next(ii.Pipeline(config, state=state)).ids.tolist()
    return ids


def run(workspace: Workspace) -> None:
    folder = write_plain_shards(workspace.folder / "many", workspace.tiny, RECORDS, SHARDS)
    started = time.perf_counter()
    count = ii.Pipeline(ii.load_config(data_dir=folder)).num_records
    print(f"scanned {count:,} records in {SHARDS} shards in {time.perf_counter() - started:.1f} s")
    every_id = np.concatenate(
        [(n << 32) + np.arange(len(range(n, RECORDS, SHARDS))) for n in range(SHARDS)]
    )
    for shuffle in ("queue", "global"):
        config = ii.load_config(
            data_dir=folder, shuffle=shuffle, image_size=8, batch_size=256, num_epochs=2
        )
        late = int(0.9 * RECORDS / config.batch_size)
        ids = []
        for step, batch in enumerate(ii.Pipeline(config)):
            ids.append(batch.ids[batch.mask].copy())
            if step == late:
                state = batch.state
        exact = bool((np.sort(np.concatenate(ids).reshape(2, RECORDS)) == every_id).all())
        seconds = []
        for saved, step in ((None, 0), (state, late + 1)):
            started = time.perf_counter()
            exact &= in_new_process(_first_batch, config, saved) == ids[step].tolist()
            seconds.append(time.perf_counter() - started)
        print(
            f"{shuffle}: each id once in each of two epochs, and an exact resume: {exact}; a new "
            f"process has its first batch in {seconds[0]:.1f} s, and in {seconds[1]:.1f} s from "
            f"90% through; the state has {len(json.dumps(state)) / 1000:.0f} kB"
        )
        if not exact:
            sys.exit("the order is wrong")


def _time_resume(config: ii.Config, state: dict[str, Any]) -> tuple[float, float]:
    started = time.perf_counter()
    with ii.Pipeline(config, state=state) as pipeline:
        next(pipeline)
        return time.perf_counter() - started, peak_megabytes()


def run_resume(workspace: Workspace) -> None:
    """Ten times ImageNet. The shards are links to one file, and their scan is cached first."""
    shards, each = 10_000, 1280
    folder = Path(write_plain_shards(workspace.folder / "linked", workspace.tiny, each, 1))
    one = next(folder.iterdir()).rename(folder / "one")
    for number in range(shards):
        os.link(one, folder / f"train-{number:05d}-of-{shards:05d}")
    for shuffle in ("global", "queue", "none"):
        config = ii.load_config(data_dir=folder, shuffle=shuffle, batch_size=256, image_size=8)
        with ii.Pipeline(config) as pipeline:
            state = next(pipeline).state | {"position": pipeline.num_records * 9 // 10}
        seconds, megabytes = in_new_process(_time_resume, config, state)
        print(
            f"{shuffle}: a resume at 90% of {shards * each:,} records has its first batch in "
            f"{seconds:.1f} s and {megabytes:,.0f} MB; the state has "
            f"{len(json.dumps(state)) / 1000:,.0f} kB"
        )


def _peaks(config: ii.Config, batches: int) -> tuple[float, float]:
    """The highest resident memory after so many batches, and after ten times as many."""

    with ii.Pipeline(config) as pipeline:
        for step in itertools.count(1):
            next(pipeline)
            if step % (3 * batches) == 5:
                time.sleep(2)  # Every queue fills up, as it does behind a slow model.
            if step == batches:
                early = peak_megabytes()
            if step == 10 * batches:
                break
    return early, peak_megabytes()


def run_phone_photos(workspace: Workspace) -> None:
    """A few large photos with the default settings, under which a window spans many epochs."""
    photos = [generate_photo(4 * seed, 4032, 3024, 93) for seed in range(4)]
    folder = write_plain_shards(workspace.folder / "phone", photos, 48, 1)
    print(f"48 photos of 12 megapixels take {12 * sum(map(len, photos)) / _MB:,.0f} MB")
    for shuffle, threads in itertools.product(("queue", "global", "none"), (2, 16)):
        config = ii.load_config(data_dir=folder, shuffle=shuffle, num_preprocess_threads=threads)
        _, megabytes = in_new_process(_peaks, config, 2)
        print(f"{shuffle}, {threads} threads: {megabytes:,.0f} MB")


def run_memory(workspace: Workspace) -> None:
    folder = write_plain_shards(workspace.folder / "full", workspace.photos, 24_000, 32)
    queue = (
        ii.Config.min_after_dequeue * sum(map(len, workspace.photos)) / len(workspace.photos) / _MB
    )
    print(f"the queue's records take {queue:,.0f} MB, so the limit is {1.2 * queue + 600:,.0f} MB")
    cases = [
        ("queue", 32, 2, 300),
        ("global", 32, 2, 100),
        ("global", 32, 16, 30),
        ("global", 256, 2, 6),
        ("global", 256, 16, 6),
    ]
    for shuffle, batch_size, threads, batches in cases:
        config = ii.load_config(
            data_dir=folder, shuffle=shuffle, batch_size=batch_size, num_preprocess_threads=threads
        )
        early, late = in_new_process(_peaks, config, batches)
        print(
            f"{shuffle}, batches of {batch_size}, {threads} threads: {early:,.0f} MB after "
            f"{batches} batches, {late:,.0f} MB after {10 * batches}"
        )
