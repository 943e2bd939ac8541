"""Order, start-up and memory at ImageNet's number of records."""

import itertools
import json
import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import inception_input as ii
from tools.benchmarks.workspace import Workspace, write_plain_shards

T = TypeVar("T")

RECORDS, SHARDS = 1_281_167, 1024
_MB = 1e6


def _in_new_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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
            exact &= _in_new_process(_first_batch, config, saved) == ids[step].tolist()
            seconds.append(time.perf_counter() - started)
        print(
            f"{shuffle}: each id once in each of two epochs, and an exact resume: {exact}; a new "
            f"process has its first batch in {seconds[0]:.1f} s, and in {seconds[1]:.1f} s from "
            f"90% through; the state has {len(json.dumps(state)) / 1000:.0f} kB"
        )
        if not exact:
            sys.exit("the order is wrong")


def _peak_megabytes(config: ii.Config, batches: int) -> tuple[float, float]:
    """The highest resident memory after so many batches, and after ten times as many."""

    def peak() -> float:
        return (
            int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
            * 1024
            / _MB
        )

    with ii.Pipeline(config) as pipeline:
        for step in itertools.count(1):
            next(pipeline)
            if step % (3 * batches) == 5:
                time.sleep(2)  # Every queue fills up, as it does behind a slow model.
            if step == batches:
                early = peak()
            if step == 10 * batches:
                break
    return early, peak()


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
        early, late = _in_new_process(_peak_megabytes, config, batches)
        print(
            f"{shuffle}, batches of {batch_size}, {threads} threads: {early:,.0f} MB after "
            f"{batches} batches, {late:,.0f} MB after {10 * batches}"
        )
