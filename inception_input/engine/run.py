"""One stretch of a pipeline's life, from the start of its threads to their end.

Stopping has to be safe from anywhere: a signal handler, a finalizer, or one of these very threads.
None of those may take a queue's lock. So a supervisor thread starts and stops the stages, and
everyone else only sends it a message.
"""

import functools
import os
import threading
import time
from queue import Empty, SimpleQueue

from inception_input.engine.handoff import Delivery, Handoff, Tally
from inception_input.engine.job import Job
from inception_input.engine.join import BatchJoin
from inception_input.engine.memory import choose_sizes
from inception_input.engine.stages import Stages, wire_stages
from inception_input.engine.stats import StageStats, measure
from inception_input.errors import PipelineError, log
from inception_input.machine import start_thread
from inception_input.queues import Coordinator
from inception_input.queues.clock import Clock
from inception_input.queues.coordinator import GRACE_ON_CLOSE_S
from inception_input.storage.stalls import POLL_S, StallClock, name_stalled_reads


class Run:
    """Making one may read from the shards, but starts no thread."""

    def __init__(self, job: Job, tally: Tally) -> None:
        self._job, self._first_batch = job, tally.batches
        plan, codec = job.plan(tally.progress), job.codec()
        sizes = choose_sizes(plan, job.shards, job.max_buffer_bytes, job.num_readers)
        job.backend.connect()
        self._reads = job.shards.watcher.new_reads()
        self._coordinator = Coordinator()
        # True says that the data has ended, and False that the run must stop.
        self._messages: SimpleQueue[bool] = SimpleQueue()
        self._handoff = Handoff(job.prefetch_batches)
        on_end = functools.partial(self._messages.put, True)
        self._join = BatchJoin(job, plan, codec, tally, self._handoff, on_end)
        self._stages: Stages | None = wire_stages(job, plan, sizes, self._reads, self._join)
        self._supervisor = threading.Thread(
            target=self._supervise, name="supervisor-0", daemon=True
        )
        self._process, self._started = os.getpid(), time.perf_counter()
        self._consumer = Clock()  # It starts at the first batch, since a queue must fill once.
        self._final_stats: tuple[StageStats, ...] = ()
        self._delivered = 0
        self._is_stopped = False
        self._follows: Tally | None = tally

    def start(self) -> None:
        start_thread(self._supervisor)

    def follows(self, tally: Tally) -> bool:
        """Whether the next delivery is the one after this tally.

        It is not if the consumer was interrupted while it took a batch, and so may have lost it.
        """
        return self._follows is tally and not self._is_stopped

    def wait(self) -> Delivery | None:
        """The next delivery, or None if the run was stopped. Raises PipelineError at a stall."""
        self._follows, delivery = None, None
        if self._delivered:
            self._consumer.switch("starved")
        clock = StallClock(self._job.shards.watcher.policy)
        while delivery is None and not self._is_stopped:
            try:
                delivery = self._handoff.get(POLL_S)
            except Empty:
                clock.check("batch", self._name_stall)
        if delivery is None or self._is_stopped:
            return None
        for warning in delivery.warnings:
            log.warning("%s", warning)
        self._consumer.switch("busy")
        self._delivered += self._job.order.rows
        self._follows = delivery.tally
        return delivery

    def stop(self) -> None:
        """Ends the threads, and waits briefly for that where it can. It can be repeated."""
        if os.getpid() != self._process:  # A forked child has none of the threads.
            return
        self._final_stats, self._stages = self.stats(), None
        self._is_stopped = True
        self._messages.put(False)
        self._handoff.put(None)
        is_ours = (
            self._coordinator.owns_this_thread() or threading.current_thread() is self._supervisor
        )
        if self._supervisor.is_alive() and not is_ours:
            self._supervisor.join(GRACE_ON_CLOSE_S + 1)
        self._handoff.clear()

    def stats(self) -> tuple[StageStats, ...]:
        if (stages := self._stages) is None:
            return self._final_stats
        seconds = time.perf_counter() - self._started
        rows = [
            measure(
                name,
                stage.clocks,
                stage.items_enqueued,
                stage.queue.size() / stage.queue.capacity,
                seconds,
            )
            for name, stage in (("filenames", stages.filenames), ("readers", stages.readers))
        ]
        finished = (self._join.tally.batches - self._first_batch) * self._job.order.rows
        fill = self._handoff.size() / self._job.prefetch_batches
        return (
            *rows,
            measure("preprocessing", stages.preprocessors.clocks, finished, fill, seconds),
            measure("consumer", [self._consumer], self._delivered, None, seconds),
        )

    def _supervise(self) -> None:
        coordinator, join = self._coordinator, self._join
        coordinator.on_stop(functools.partial(self._messages.put, False))
        end: BaseException = PipelineError("the pipeline was closed while a batch was awaited")
        try:
            for stage in self._stages or ():
                stage.create_threads(coordinator)
            # After a stop, every queue looks ended, so only an end that comes first is a true one.
            if self._messages.get() and not coordinator.should_stop():
                end = StopIteration()
            coordinator.request_stop()
            coordinator.raise_requested_exception()
        except BaseException as error:
            end = error
        self._reads.cancel()
        self._handoff.put(Delivery(end, join.tally, join.warnings))
        coordinator.close()

    def _name_stall(self) -> str:
        stages, paths = self._stages, self._reads.under_way()
        if not paths and stages and any(clock.subject for clock in stages.preprocessors.clocks):
            return f"the preprocessing stage is stalled. {self._job.backend.stall_advice}"
        return name_stalled_reads(paths)
