"""One stretch of a pipeline's life, from the start of its threads to their end."""

import time
from typing import Any

from numpy.typing import NDArray

from inception_input.engine.batch import Allocator, Batch
from inception_input.engine.join import BatchJoin, Tally
from inception_input.engine.stages import Stages, start_stages
from inception_input.engine.stats import StageStats, measure, measure_runner
from inception_input.errors import PipelineError
from inception_input.order.plan import Plan
from inception_input.order.state import StateCodec
from inception_input.queues import Coordinator
from inception_input.queues.clock import Clock


class Run:
    def __init__(
        self,
        plan: Plan,
        codec: StateCodec,
        tally: Tally,
        allocate: Allocator,
        coordinator: Coordinator,
    ) -> None:
        self._rows = plan.rows
        self._coordinator = coordinator
        # It starts at the first batch: a queue must fill once in any case.
        self._consumer = Clock()
        self._delivered = 0
        self._started = time.perf_counter()
        self._final_stats: tuple[StageStats, ...] = ()
        self._stages: Stages | None = start_stages(
            plan, coordinator, BatchJoin(plan, codec, tally), allocate
        )

    @property
    def stopped(self) -> bool:
        return self._stages is None

    def next_batch(self) -> Batch[NDArray[Any]]:
        """Raises StopIteration at the end of data."""
        if (stages := self._stages) is None:
            raise PipelineError("the pipeline was closed while a batch was awaited")
        if self._delivered:
            self._consumer.switch("starved")
        batch = next(stages.batches)
        self._consumer.switch("busy")
        self._delivered += self._rows
        return batch

    def stop(self) -> None:
        """Ends the threads, and frees what the queues hold."""
        self._final_stats = self.stats()
        self._coordinator.close()
        self._stages = None

    def stats(self) -> tuple[StageStats, ...]:
        if (stages := self._stages) is None:
            return self._final_stats
        seconds = time.perf_counter() - self._started
        finished = self._delivered + stages.preprocessors.queue.size() * stages.chunk_rows
        return (
            measure_runner("filenames", stages.filenames, stages.filenames.items_enqueued, seconds),
            measure_runner("readers", stages.readers, stages.readers.items_enqueued, seconds),
            measure_runner("preprocessing", stages.preprocessors, finished, seconds),
            measure("consumer", [self._consumer], self._delivered, seconds, None),
        )
