"""The back end that preprocesses on Ray, with one task for each batch."""

import posixpath
import threading

from inception_input import _native
from inception_input._native import Record, RecordStatus
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.indexed import IndexedShards
from inception_input.containers.shards import Loader, Shards
from inception_input.engine.backend import Tools
from inception_input.engine.batch import Rows, allocate_rows
from inception_input.engine.processor import Outcome, Processor
from inception_input.engine.ray.cluster import Cluster
from inception_input.errors import InputError, warn_once
from inception_input.queues.prefetch import map_in_threads
from inception_input.storage.reads import Reads

_MOST_BATCHES_SENT = 256
_REMOTE_READS_AT_ONCE = 16


class _WorkerReads:
    """Decides whether the workers should read a batch's records, or be sent them.

    After a first failure, only that batch is sent. Each further failure in a row doubles the number
    of batches that are sent before the workers are asked again. It is thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches_to_send = self._pause = 0

    def should_try(self) -> bool:
        with self._lock:
            is_paused = self._batches_to_send > 0
            self._batches_to_send -= is_paused
        return not is_paused

    def note_success(self) -> None:
        with self._lock:
            self._batches_to_send = self._pause = 0

    def note_failure(self, folder: str) -> None:
        with self._lock:
            self._batches_to_send = self._pause
            self._pause = min(_MOST_BATCHES_SENT, 2 * self._pause or 1)
        warn_once(
            "a Ray worker cannot read the shards in %s, so this process sends records until it can",
            folder,
            owner=self,
        )


class RayBackend:
    """The Backend on Ray. Each thread of the stage sends one batch, and waits for it.

    The arguments are the settings ray_address, ray_timeout_s and ray_max_in_flight. `connect` and
    `process` raise what `Cluster` does.
    """

    loads_picks = True
    stall_advice = "Check that the Ray cluster has live workers."
    speed_advice = "Add Ray workers, or raise ray_max_in_flight."

    def __init__(self, address: str, timeout_s: float, max_in_flight: int) -> None:
        self._address, self._timeout_s = address, timeout_s
        self.concurrency = max_in_flight

    def connect(self) -> None:
        self._cluster = Cluster(self._address, self._timeout_s)
        self._worker_reads = _WorkerReads()

    def chunk_rows(self, batch_rows: int, row_bytes: int, most_records: int) -> int:
        return batch_rows

    def max_pending(self) -> int:
        return min(self.concurrency, 2 * max(1, self._cluster.cpus()))

    def process(self, tools: Tools, records: list[Record], rows: Rows) -> Outcome:
        unread = _native.unread_records(records)
        loader = tools.shards.portable_loader(unread)
        is_tried = bool(unread) and self._worker_reads.should_try()
        result = self._send(tools, records, loader) if is_tried else None
        if result is not None:
            self._worker_reads.note_success()
        else:
            _load(loader, unread, tools.reads, _needs_requests(tools.shards))
            if is_tried and _are_good(unread):
                self._worker_reads.note_failure(posixpath.dirname(tools.shards.files[0].path))
            result = self._send(tools, records, loader)
        assert result is not None
        filled, outcome = result
        rows.copy_from(filled)
        return outcome

    def _send(
        self, tools: Tools, records: list[Record], loader: Loader
    ) -> tuple[Rows, Outcome] | None:
        arguments = tools.processor, records, loader, _needs_requests(tools.shards)
        return self._cluster.call(_preprocess, *arguments, cancelled=tools.reads.is_cancelled)


def _preprocess(
    processor: Processor, records: list[Record], loader: Loader, in_parallel: bool
) -> tuple[Rows, Outcome] | None:
    """Runs on a worker. Returns None unless it can read all that it must: the sender then does."""
    unread = _native.unread_records(records)
    try:
        _load(loader, unread, Reads(), in_parallel)
    except InputError:
        return None
    if not _are_good(unread):
        return None
    rows = allocate_rows(processor.columns, len(records))
    return rows, processor.process(records, rows)


def _needs_requests(shards: Shards) -> bool:
    """Whether each record costs a request of its own. Indexed containers are read in blocks."""
    whole = shards
    while isinstance(whole, ChosenShards):
        whole = whole.whole
    return not shards.files[0].local and not isinstance(whole, IndexedShards)


def _load(loader: Loader, records: list[Record], reads: Reads, in_parallel: bool) -> None:
    if not in_parallel or not records:
        loader.load(records, reads)
        return
    threads = min(_REMOTE_READS_AT_ONCE, len(records))
    shares = [records[first::threads] for first in range(threads)]
    map_in_threads(lambda some: loader.load(some, reads), shares, threads, "reader")


def _are_good(records: list[Record]) -> bool:
    return all(record.status is RecordStatus.GOOD for record in records)
