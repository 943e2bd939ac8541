"""The preprocessing stage on Ray: one task for each batch."""

import functools
import logging
from typing import NamedTuple

from inception_input._native import Record, RecordStatus
from inception_input.adapters.ray_cluster import Cluster
from inception_input.config import Config
from inception_input.containers.framing import Shard, split_id
from inception_input.containers.tfrecord import load_scattered
from inception_input.engine.processor import (
    Chunk,
    Outcome,
    Rows,
    allocate_rows,
    make_processor,
)
from inception_input.errors import InputError
from inception_input.order.plan import Plan
from inception_input.queues import Coordinator
from inception_input.storage.backends import Retrier

_processor = functools.lru_cache(4)(make_processor)


class _Order(NamedTuple):
    config: Config
    training: bool
    num_classes: int | None
    records: list[Record]
    shards: dict[int, Shard]  # Those of the records that are still unread.


class RayWorkers:
    """Each thread of the stage sends one batch, and waits for it."""

    def __init__(self, plan: Plan, coordinator: Coordinator) -> None:
        config = plan.config
        self._plan, self._coordinator = plan, coordinator
        self._cluster = Cluster(config.ray_address or "", config.ray_timeout_s)
        self._cpus = self._cluster.cpus()
        self.concurrency = config.ray_max_in_flight
        self.chunk_rows = plan.rows
        self.read_their_own_records = plan.shuffle == "global"

    def max_pending(self) -> int:
        return min(self.concurrency, 2 * max(1, self._cpus))

    def process(self, chunk: Chunk) -> Chunk:
        result = self._send(chunk.records) if self.read_their_own_records else None
        if result is None:
            config = self._plan.config
            unread = [record for record in chunk.records if record.status is RecordStatus.UNREAD]
            retry = Retrier(config.read_retries, self._coordinator.wait_for_stop)
            load_scattered(self._plan.dataset.shards, unread, retry, config.max_record_bytes)
            if self.read_their_own_records and all(
                r.status is RecordStatus.GOOD for r in chunk.records
            ):
                self.read_their_own_records = False
                logging.getLogger(__name__).warning(
                    "a Ray worker cannot read the shards in %s, so this process sends records",
                    config.data_dir,
                )
            result = self._send(chunk.records)
        assert result is not None
        rows, chunk.outcome = result
        chunk.rows.copy_from(rows)
        chunk.records = []
        self._cpus = self._cluster.cpus()
        return chunk

    def _send(self, records: list[Record]) -> tuple[Rows, Outcome] | None:
        plan = self._plan
        numbers = {
            split_id(record.id)[0] for record in records if record.status is RecordStatus.UNREAD
        }
        order = _Order(
            plan.config,
            plan.training,
            plan.dataset.num_classes,
            records,
            {number: plan.dataset.shards[number] for number in numbers},
        )
        return self._cluster.call(_preprocess, order, cancelled=self._coordinator.should_stop)


def _preprocess(order: _Order) -> tuple[Rows, Outcome] | None:
    """Runs on a worker. Returns None unless it can read all that it must: the sender then does."""
    records = order.records
    if order.shards:
        try:
            load_scattered(order.shards, records, Retrier(0), order.config.max_record_bytes)
        except InputError:
            return None
        if any(record.status is not RecordStatus.GOOD for record in records):
            return None
    rows = allocate_rows(order.config, len(records))
    return rows, _processor(order.config, order.training, order.num_classes).process(records, rows)
