"""Finds each shard's layout: in the table beside it, in the cache, or by a scan."""

import functools
import posixpath
from collections.abc import Sequence

from inception_input._native import Framing
from inception_input.containers.framed import record_table
from inception_input.containers.framed.record_table import ShardLayout
from inception_input.errors import log
from inception_input.files.cache import cache_path, keep
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage import backends
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

Layouts = dict[StoredFile, ShardLayout]


def read_stored(files: Sequence[StoredFile], tables: Sequence[StoredFile], reads: Reads) -> Layouts:
    """The layouts in make_shards' tables that still describe their files."""
    by_path: dict[str, ShardLayout] = {}
    for table in tables:
        found = _decode(table.read(0, table.size, reads), table.path)
        folder = posixpath.dirname(table.path)
        by_path |= {backends.join(folder, name): layout for name, layout in found.items()}
    listed = {file: by_path[file.path] for file in files if file.path in by_path}
    fitting = {
        f: layout for f, layout in listed.items() if record_table.describes(layout, f, reads)
    }
    if stale := [file.path for file in listed if file not in fitting]:
        log.warning(
            "%d shards, such as %s, have changed since %s was written; it is ignored for them",
            len(stale),
            stale[0],
            record_table.FILE_NAME,
        )
    return fitting


def scan(
    files: Sequence[StoredFile], cache_dir: str | None, threads: int, framing: Framing, reads: Reads
) -> Layouts:
    """Scans those of the files whose layouts are not in the cache, and adds them to it."""
    cache = cache_path(cache_dir, [file.path for file in files], ".table")
    try:
        cached = _decode(cache.read_bytes(), str(cache))
    except OSError:
        cached = {}
    known = {
        file: layout
        for file in files
        if (layout := cached.get(file.path)) is not None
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
        keep(
            cache, record_table.encode_table({f.path: known[f] for f in files}), "the record table"
        )
    return known


def _decode(data: bytes, path: str) -> dict[str, ShardLayout]:
    try:
        return record_table.decode_table(data)
    except ValueError as error:
        log.warning("ignoring the record table %s: %s", path, error)
        return {}
