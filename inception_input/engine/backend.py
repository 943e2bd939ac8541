"""The back end seam: whoever runs the processor. This process's threads are the usual one."""

from typing import NamedTuple, Protocol

from inception_input import _native
from inception_input._native import Record
from inception_input.containers.shards import Shards
from inception_input.engine.batch import Rows
from inception_input.engine.processor import Outcome, Processor
from inception_input.storage.reads import Reads

# The rows that all threads work on at once take about this much, whatever the batch size.
_BYTES_IN_WORK = 96 << 20
_FEWEST_CHUNK_ROWS, _MOST_CHUNK_ROWS = 8, 256
_LATE_LOAD_BYTES = 4 << 20


class Tools(NamedTuple):
    """What a back end works with during one run. The reads are cancelled when the run stops."""

    processor: Processor
    shards: Shards
    reads: Reads


class Backend(Protocol):
    """`process` is called by `concurrency` threads at once. No back end changes any result."""

    concurrency: int
    loads_picks: bool  # Whether the readers should pass a global shuffle's records on unread.
    stall_advice: str
    speed_advice: str

    def connect(self) -> None:
        """Called before each run."""

    def chunk_rows(self, batch_rows: int, row_bytes: int, most_records: int) -> int:
        """How many rows one call of `process` should fill.

        `most_records` is how many the calls under way should hold together, as far as they can.
        """

    def max_pending(self) -> int:
        """How many calls may be under way, or wait for their turn to deliver, at this moment."""

    def process(self, tools: Tools, records: list[Record], rows: Rows) -> Outcome:
        """Fills a row for each record. It must load those that are unread."""


class ThreadBackend:
    loads_picks = False
    stall_advice = "Check the load on the CPU."

    def __init__(self, threads: int) -> None:
        self.concurrency = threads
        self.speed_advice = (
            f"Raise num_preprocess_threads (now {threads}) if cores are free; otherwise set "
            "ray_address."
        )

    def connect(self) -> None:
        pass

    def chunk_rows(self, batch_rows: int, row_bytes: int, most_records: int) -> int:
        # Long calls keep the GIL's share small. Short ones keep few batches open at a time.
        wanted = max(_FEWEST_CHUNK_ROWS, _BYTES_IN_WORK // (self.concurrency * row_bytes))
        most = max(1, min(wanted, _MOST_CHUNK_ROWS, most_records // self.concurrency))
        chunks = -(-batch_rows // most)
        return -(-batch_rows // chunks)

    def max_pending(self) -> int:
        return self.concurrency + max(2, self.concurrency // 2)

    def process(self, tools: Tools, records: list[Record], rows: Rows) -> Outcome:
        if not (unread := _native.unread_records(records)):
            return tools.processor.process(records, rows)
        # These did not fit into max_buffer_bytes, so only a few are loaded at a time.
        loader = tools.shards.portable_loader(unread)
        outcome, start, size = Outcome(), 0, 0
        for stop, record in enumerate(records, 1):
            size += record.stop - record.start
            if size >= _LATE_LOAD_BYTES or stop == len(records):
                some = records[start:stop]
                loader.load(some, tools.reads)
                outcome = outcome.followed_by(
                    tools.processor.process(some, rows.part(start, stop)), start
                )
                _native.unload_records(some)
                start, size = stop, 0
        return outcome
