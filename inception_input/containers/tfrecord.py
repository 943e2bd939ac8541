"""TFRecord files: plain, GZIP or ZLIB, with or without the record table of make_shards."""

import functools
import posixpath
from collections.abc import Mapping, Sequence

import numpy as np

from inception_input import _native
from inception_input._native import Framing
from inception_input.containers.framed.record_table import ShardLayout, decode_table
from inception_input.containers.framed.shards import FramedShards
from inception_input.containers.framed.tables import Layouts
from inception_input.containers.shards import ReadOptions
from inception_input.containers.signatures import HEADER_BYTES
from inception_input.errors import log
from inception_input.storage import backends
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_FRAMING_BYTES = 16


class TFRecordShards(FramedShards):
    """`record_tables` lie beside the files."""

    FRAMING = Framing.TFRECORD

    def __init__(
        self,
        files: Sequence[StoredFile],
        watcher: Watcher,
        options: ReadOptions,
        record_tables: Sequence[StoredFile],
        listed_counts: Mapping[str, int],
    ) -> None:
        super().__init__(files, watcher, options, listed_counts)
        self._record_tables = record_tables

    def read_stored_layouts(self) -> Layouts:
        read = functools.partial(_read_tables, self.files, self._record_tables)
        return self.watcher.run(read) if self._record_tables else {}


def _read_tables(
    files: Sequence[StoredFile], tables: Sequence[StoredFile], reads: Reads
) -> Layouts:
    """The layouts that still describe their files."""
    by_path: dict[str, ShardLayout] = {}
    for table in tables:
        try:
            found = decode_table(table.read(0, table.size, reads))
        except ValueError as error:
            log.warning("ignoring the record table %s, which costs a scan: %s", table.path, error)
            continue
        folder = posixpath.dirname(table.path)
        by_path |= {backends.join(folder, name): layout for name, layout in found.items()}
    listed = {file: by_path[file.path] for file in files if file.path in by_path}
    fitting = {file: layout for file, layout in listed.items() if _describes(layout, file, reads)}
    if stale := [file.path for file in listed if file not in fitting]:
        log.warning(
            "%d shards, such as %s, have changed since their record table was written; it is "
            "ignored for them, which costs a scan",
            len(stale),
            stale[0],
        )
    return fitting


def _describes(layout: ShardLayout, file: StoredFile, reads: Reads) -> bool:
    """Whether a stored layout belongs to this file, which may have been damaged or cut since.

    It must be told from a file that was written anew under the same name.
    """
    if file.size > layout.size:
        return False
    whole = file.size == layout.size
    if whole and not file.local:
        return True  # Looking into every remote shard would delay the start.
    present = int(np.searchsorted(layout.offsets[:-1], file.size - HEADER_BYTES, "right"))
    for number in {0, present - 1} if present else ():
        start, stop = map(int, layout.offsets[number : number + 2])
        length = _native.payload_length(file.read(start, HEADER_BYTES, reads))
        if length != stop - start - _FRAMING_BYTES and (length is not None or not whole):
            return False
    return True
