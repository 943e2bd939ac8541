"""Stage 5, batch_join: puts chunks together by position, in the consumer's thread."""

import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.containers.tfrecord import record_error
from inception_input.engine.batch import Batch
from inception_input.engine.processor import (
    Chunk,
    Fault,
    Rows,
    allocate_rows,
    make_processor,
)
from inception_input.engine.variety import MixingMonitor
from inception_input.errors import DataError
from inception_input.order.plan import Plan
from inception_input.order.state import Progress, StateCodec

_log = logging.getLogger(__name__)


@dataclass
class Tally:
    """What a pipeline has delivered and met so far."""

    progress: Progress
    mixing: MixingMonitor
    batches: int = 0
    examples: int = 0
    bad_records: int = 0
    boxes_repaired: int = 0
    boxes_dropped: int = 0


class BatchJoin:
    """Bad records are judged here, in order, so that every run fails at the same one."""

    def __init__(self, plan: Plan, codec: StateCodec, tally: Tally) -> None:
        self._plan, self._codec, self._tally = plan, codec, tally
        self._end = plan.end

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch[NDArray[Any]]]:
        gathered = []
        for chunk in chunks:
            gathered.append(chunk)
            if not chunk.ends_batch:
                continue
            if chunk.start + chunk.count < self._plan.rows and self._plan.drop_remainder:
                return
            del chunk  # Nothing here may keep a delivered batch's memory from being reused.
            yield self._finish(gathered)

    def _finish(self, gathered: list[Chunk]) -> Batch[NDArray[Any]]:
        plan, tally = self._plan, self._tally
        rows, filled = gathered[0].batch, sum(chunk.count for chunk in gathered)
        good = [True] * filled + [False] * (plan.rows - filled)
        progress = tally.progress
        for chunk in gathered:
            for fault in chunk.outcome.faults:
                progress = self._skip(fault, progress)
                good[chunk.start + fault.row] = False
            tally.boxes_repaired += chunk.outcome.boxes_repaired
            tally.boxes_dropped += chunk.outcome.boxes_dropped
        gathered.clear()
        if all(good):
            tally.mixing.observe(rows.labels)
        else:
            self._fill_gaps(rows, good)
        position = progress.position + (filled if plan.table is None else plan.config.batch_size)
        progress = progress._replace(position=min(position, self._end or position))
        tally.progress = progress
        tally.batches += 1
        tally.examples += sum(good)
        return Batch(*rows, np.array(good), functools.partial(self._codec.encode, progress))

    def _skip(self, fault: Fault, progress: Progress) -> Progress:
        count = 1 + (progress.bad_records if progress.bad_epoch == fault.epoch else 0)
        limit = self._plan.config.max_bad_records
        problem = fault.problem
        if count > limit:
            problem += ". To skip such records, raise max_bad_records"
            problem += f" (this epoch has had {count}, and it is {limit})" if limit else ""
            problem += "; to list them all, run check_shards."
        error = record_error(
            self._plan.dataset.shards, fault.id, fault.offset, problem, fault.filename
        )
        if count > limit:
            raise error
        _log.warning("skipped %s (%d of at most %d in this epoch)", error, count, limit)
        self._tally.bad_records += 1
        return progress._replace(bad_epoch=fault.epoch, bad_records=count)

    def _fill_gaps(self, rows: Rows, good: list[bool]) -> None:
        """Repeats the good rows in turn, so that ignoring the mask favours no one example."""
        sources = [row for row, usable in enumerate(good) if usable]
        origin, sources = (rows, sources) if sources else (self._first_good_record, [0])
        for turn, gap in enumerate(row for row, usable in enumerate(good) if not usable):
            source = sources[turn % len(sources)]
            rows.part(gap, gap + 1).copy_from(origin.part(source, source + 1))

    @functools.cached_property
    def _first_good_record(self) -> Rows:
        plan, config = self._plan, self._plan.config
        processor = make_processor(config, plan.training, plan.dataset.num_classes)
        row = allocate_rows(config, 1)
        for number in range(len(plan.dataset.shards)):
            for record in plan.dataset.read_shard(number):
                if not processor.process([record], row).faults:
                    return row
        raise DataError(
            f"no record in {config.data_dir} is good. The warnings above say why; so does "
            "check_shards."
        )
