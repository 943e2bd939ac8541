"""The back end that preprocesses on Ray, with one task for each batch."""

import logging
import posixpath

from inception_input import _native
from inception_input._native import Record, RecordStatus
from inception_input.adapters.ray_cluster import Cluster
from inception_input.containers.shards import Loader
from inception_input.engine.backend import Tools
from inception_input.engine.batch import Rows, allocate_rows
from inception_input.engine.processor import Outcome, Processor
from inception_input.errors import InputError
from inception_input.storage.reads import Reads


class RayBackend:
    """Each thread of the stage sends one batch, and waits for it."""

    loads_picks = True
    stall_advice = "Check that the Ray cluster has live workers."
    speed_advice = "Add Ray workers, or raise ray_max_in_flight."

    def __init__(self, address: str, timeout_s: float, max_in_flight: int) -> None:
        self._address, self._timeout_s = address, timeout_s
        self.concurrency = max_in_flight

    def connect(self) -> None:
        self._cluster = Cluster(self._address, self._timeout_s)
        self._cpus = self._cluster.cpus()
        self._workers_can_read = True

    def chunk_rows(self, batch_rows: int, row_bytes: int, most_records: int) -> int:
        return batch_rows

    def max_pending(self) -> int:
        return min(self.concurrency, 2 * max(1, self._cpus))

    def process(self, tools: Tools, records: list[Record], rows: Rows) -> Outcome:
        unread = _native.unread_records(records)
        loader = tools.shards.portable_loader(unread)
        result = self._send(tools, records, loader) if self._workers_can_read else None
        if result is None:
            loader.load(unread, tools.reads)
            if self._workers_can_read and _are_good(unread):
                self._workers_can_read = False
                logging.getLogger(__name__).warning(
                    "a Ray worker cannot read the shards in %s, so this process sends records",
                    posixpath.dirname(tools.shards.files[0].path),
                )
            result = self._send(tools, records, loader)
        assert result is not None
        filled, outcome = result
        rows.copy_from(filled)
        self._cpus = self._cluster.cpus()
        return outcome

    def _send(
        self, tools: Tools, records: list[Record], loader: Loader
    ) -> tuple[Rows, Outcome] | None:
        return self._cluster.call(
            _preprocess, tools.processor, records, loader, cancelled=tools.reads.is_cancelled
        )


def _preprocess(
    processor: Processor, records: list[Record], loader: Loader
) -> tuple[Rows, Outcome] | None:
    """Runs on a worker. Returns None unless it can read all that it must: the sender then does."""
    unread = _native.unread_records(records)
    try:
        loader.load(unread, Reads())
    except InputError:
        return None
    if not _are_good(unread):
        return None
    rows = allocate_rows(processor.columns, len(records))
    return rows, processor.process(records, rows)


def _are_good(records: list[Record]) -> bool:
    return all(record.status is RecordStatus.GOOD for record in records)
