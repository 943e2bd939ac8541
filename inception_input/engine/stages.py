"""Wires the five stages together."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.engine.batch import Allocator, Batch
from inception_input.engine.join import BatchJoin
from inception_input.engine.processor import Chunk, ThreadWorkers, Workers, assign_rows
from inception_input.engine.readers import read_tasks, run_task
from inception_input.errors import PipelineError, some_of
from inception_input.order.plan import Plan
from inception_input.order.schedule import BLOCK, Work, make_shuffle_queue, plan_reads
from inception_input.queues import Coordinator, FIFOQueue, OutOfRangeError, QueueRunner
from inception_input.queues.runner import run_stage
from inception_input.storage.backends import Retrier


@dataclass(frozen=True)
class Stages:
    filenames: QueueRunner[Any]
    readers: QueueRunner[Any]  # Their queue is the RandomShuffleQueue.
    preprocessors: QueueRunner[Chunk]
    chunk_rows: int
    batches: Iterator[Batch[NDArray[Any]]]


def start_stages(
    plan: Plan, coordinator: Coordinator, join: BatchJoin, allocate: Allocator
) -> Stages:
    config = plan.config
    retry = Retrier(config.read_retries, coordinator.wait_for_stop)
    workers = _choose_workers(plan, coordinator)

    # 1. The filename queue: a new order each epoch.
    filenames = run_stage(coordinator, FIFOQueue[Work](4), plan_reads(plan), name="filenames")

    # 2. N readers verify records, and 3. the RandomShuffleQueue mixes them.
    records = make_shuffle_queue(plan, read_ahead=4 * BLOCK)
    tasks = read_tasks(plan, filenames.queue, retry, load=not workers.read_their_own_records)
    readers = run_stage(
        coordinator,
        records,
        tasks,
        run_task,
        num_threads=config.num_readers,
        enqueue_many=True,
        name="reader",
    )

    # 4. M preprocessing threads fill fixed rows.
    chunks = assign_rows(plan, records, workers.chunk_rows, allocate)
    done: FIFOQueue[Chunk] = FIFOQueue(
        config.prefetch_batches * -(-plan.rows // workers.chunk_rows)
    )
    preprocessors = run_stage(
        coordinator,
        done,
        chunks,
        workers.process,
        num_threads=workers.concurrency,
        max_pending=workers.max_pending,
        name="preprocess",
    )

    # 5. batch_join.
    batches = join.batches(_watch(config, coordinator, readers, preprocessors))
    return Stages(filenames, readers, preprocessors, workers.chunk_rows, batches)


def _choose_workers(plan: Plan, coordinator: Coordinator) -> Workers:
    if plan.config.ray_address is None:
        return ThreadWorkers(plan)
    from inception_input.adapters.ray_workers import RayWorkers

    return RayWorkers(plan, coordinator)


def _watch(
    config: Config,
    coordinator: Coordinator,
    readers: QueueRunner[Any],
    preprocessors: QueueRunner[Chunk],
) -> Iterator[Chunk]:
    """Yields finished chunks. It tells a failure from the end of data, and names a stall."""
    limit = config.stall_timeout_s or float("inf")

    def wait() -> Chunk:
        since = time.monotonic()
        while True:
            try:
                left = limit - (time.monotonic() - since)
                return preprocessors.queue.dequeue(min(config.stall_warning_s, left, 1e6))
            except TimeoutError:
                waited = time.monotonic() - since
                stall = (
                    f"no batch for {waited:.1f} s: {_name_stall(config, readers, preprocessors)}"
                )
            if waited >= limit:
                raise PipelineError(f"{stall} If it is only slow, raise stall_timeout_s.")
            logging.getLogger(__name__).warning(stall)

    try:
        while True:
            yield wait()
    except OutOfRangeError:
        pass
    coordinator.raise_requested_exception()
    if coordinator.should_stop():
        raise PipelineError("the pipeline was closed while a batch was awaited")


def _name_stall(
    config: Config, readers: QueueRunner[Any], preprocessors: QueueRunner[Chunk]
) -> str:
    if any(clock.subject for clock in preprocessors.clocks):
        cure = (
            "Check that the Ray cluster has live workers."
            if config.ray_address
            else "Check the load on the CPU."
        )
        return f"the preprocessing stage is stalled. {cure}"
    subjects = sorted({str(clock.subject) for clock in readers.clocks if clock.subject})
    where = f" on {some_of(subjects, 3)}" if subjects else ""
    return f"the reader stage is stalled{where}. Check the storage."
