"""Finds each shard's layout: in the cache, or by a scan."""

import functools
from collections.abc import Sequence

from inception_input._native import Framing
from inception_input.containers.framed import record_table
from inception_input.containers.framed.record_table import ShardLayout
from inception_input.errors import log, without_secrets
from inception_input.files.cache import cache_path, keep
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

Layouts = dict[StoredFile, ShardLayout]


def scan(
    files: Sequence[StoredFile], cache_dir: str | None, threads: int, framing: Framing, reads: Reads
) -> Layouts:
    """Scans those of the files whose layouts are not in the cache, and adds them to it."""
    cache = cache_path(cache_dir, [file.path for file in files], ".table")
    try:
        cached = record_table.decode_table(cache.read_bytes())
    except (OSError, ValueError):
        cached = {}
    known = {
        file: layout
        for file in files
        if (layout := cached.get(without_secrets(file.path))) is not None
        and (layout.size, layout.stamp) == (file.size, file.stamp)
    }
    if missing := [file for file in files if file not in known]:
        log.info("scanning %d shards for their record table", len(missing))
        scan_one = functools.partial(record_table.scan_shard, reads=reads, framing=framing)
        bar = progress_bar("Scanning", "shards", len(missing))
        with bar, Prefetcher(missing, scan_one, threads, "scanner") as scanned:
            for file, layout in zip(missing, scanned, strict=True):
                known[file] = layout
                bar.update()
        by_path = {without_secrets(file.path): known[file] for file in files}
        keep(cache, record_table.encode_table(by_path), "the record table")
    return known
