"""Finds each shard's layout: in an index, in the cache, or by a scan."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from inception_input import _native
from inception_input._native import Framing
from inception_input.containers.framed import record_table
from inception_input.containers.framed.opening import OpenShard
from inception_input.containers.framed.record_table import ShardLayout
from inception_input.containers.index import Index, unpack_offsets, warn_of_long_read
from inception_input.containers.shards import ReadOptions
from inception_input.errors import log, without_secrets
from inception_input.files.cache import cache_path, keep
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

Layouts = dict[StoredFile, ShardLayout]


def scan(
    files: Sequence[StoredFile], folder: str, options: ReadOptions, framing: Framing, reads: Reads
) -> Layouts:
    """Scans those of the files that the folder's table in the cache lacks, and adds them to it."""
    cache = cache_path(options.cache_dir, [without_secrets(folder)], ".table")
    older = cache_path(options.cache_dir, [file.path for file in files], ".table")  # Of 0.2.0.
    cached = _read(older) | _read(cache)
    known = {
        file: layout
        for file in files
        if (layout := cached.get(without_secrets(file.path))) is not None
        and (layout.size, layout.stamp) == (file.size, file.stamp)
    }
    if missing := [file for file in files if file not in known]:
        log.info("scanning %d shards for their record table", len(missing))
        size = sum(file.size for file in missing if not file.local)
        warn_of_long_read(size, "scan shards for their records", folder, reads)
        scan_one = functools.partial(record_table.scan_shard, reads=reads, framing=framing)
        bar = progress_bar("Scanning", "shards", len(missing))
        try:
            with bar, Prefetcher(missing, scan_one, options.num_readers, "scanner") as scanned:
                for file, layout in zip(missing, scanned, strict=True):
                    known[file] = layout
                    bar.update()
        finally:  # A scan that fails goes on from there the next time.
            by_path = {without_secrets(file.path): layout for file, layout in known.items()}
            keep(cache, record_table.encode_table(_read(cache) | by_path), "the record table")
    return known


def from_index(
    index: Index, framing: Framing, reads: Reads, file: StoredFile
) -> ShardLayout | None:
    """A shard that has been copied or written since must still have its last record there."""
    entry = index.entry(file)
    offsets = entry and unpack_offsets(index.packed_offsets(entry, reads), entry.records)
    if not entry or offsets is None or not entry.records:
        return None
    if entry.stamp != file.stamp and not entry.compressed:
        shard, start = OpenShard(file, reads, framing, False, max_bytes=1), int(offsets[-2])
        stops = shard.use(lambda origin: _native.scan_records(origin, start, 2, framing))
        if stops != offsets[-1:].tobytes():
            return None
    return ShardLayout(offsets, file.size, entry.compressed, file.stamp)


def _read(table: Path) -> dict[str, ShardLayout]:
    with contextlib.suppress(OSError, ValueError):
        return record_table.decode_table(table.read_bytes())
    return {}
