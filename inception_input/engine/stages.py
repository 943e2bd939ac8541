"""Wires the five stages together."""

import operator
from functools import partial
from typing import NamedTuple

from inception_input._native import Record
from inception_input.engine.backend import Tools
from inception_input.engine.batch import allocate_rows
from inception_input.engine.chunks import assign_rows, fill_chunk
from inception_input.engine.job import Job
from inception_input.engine.join import BatchJoin
from inception_input.engine.memory import Budget, DrawnQueue, RecordQueue, Sizes
from inception_input.engine.readers import Readers
from inception_input.order.plan import Plan
from inception_input.order.schedule import Work, schedule
from inception_input.order.streams import Draw, schedule_streams
from inception_input.queues import FIFOQueue, QueueRunner
from inception_input.storage.reads import Reads


class Stages(NamedTuple):
    filenames: QueueRunner[FIFOQueue[Work | Draw]]
    readers: QueueRunner[FIFOQueue[Record]]
    preprocessors: QueueRunner[BatchJoin]


def wire_stages(job: Job, plan: Plan, sizes: Sizes, reads: Reads, join: BatchJoin) -> Stages:
    backend, processor, rows = job.backend, job.processor, plan.order.rows
    budget = Budget(job.max_buffer_bytes, sizes.record_bytes)

    # 1. The filename queue: a new order each epoch.
    work = schedule_streams(plan, plan.course) if plan.course else schedule(plan)
    filenames = QueueRunner(FIFOQueue[Work | Draw](4), work, name="filenames")

    # 2. N readers verify records, and 3. the RandomShuffleQueue mixes them.
    spare = sizes.spare_records
    readers = QueueRunner[FIFOQueue[Record]](
        DrawnQueue(spare, budget) if plan.course else RecordQueue(plan, spare),
        Readers(job.shards, reads, budget, sizes).tasks(filenames.queue, not backend.loads_picks),
        operator.call,
        num_threads=job.num_readers,
        max_pending=lambda: sizes.pending_tasks,
        enqueue_many=True,
        name="reader",
    )

    # 4. M preprocessing threads fill fixed rows, and 5. batch_join puts them together.
    chunk_rows = backend.chunk_rows(rows, processor.row_bytes, sizes.working_records)
    new_batch = partial(
        allocate_rows,
        processor.columns,
        rows,
        job.allocator(),
    )
    preprocessors = QueueRunner(
        join,
        assign_rows(plan, readers.queue, chunk_rows, new_batch),
        partial(fill_chunk, backend, Tools(processor, job.shards, reads), budget),
        num_threads=backend.concurrency,
        max_pending=lambda: min(backend.max_pending(), max(2, sizes.most_records // chunk_rows)),
        name="preprocess",
    )
    return Stages(filenames, readers, preprocessors)
