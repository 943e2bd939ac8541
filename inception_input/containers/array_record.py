"""ArrayRecord files of tf.Examples, as TensorFlow Datasets writes them."""

import contextlib
import functools
import os
import re
import resource
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inception_input._native import Record
from inception_input.containers.indexed import (
    IndexedShards,
    by_shard,
    mark_unusable,
    missing_extra,
    read_each,
)
from inception_input.containers.shards import NO_LIMIT, Loader, ReadOptions
from inception_input.errors import ConfigError, PipelineError, warn_once
from inception_input.files.cache import cache_path, private_file
from inception_input.order.ids import split_id
from inception_input.storage.pieces import PIECE_BYTES
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

_RANDOM_ACCESS = "readahead_buffer_size:0,max_parallelism:0"
_BUFFER_BYTES = 32 << 10


class ArrayRecordShards(IndexedShards):
    """Remote files are first copied into cache_dir. Raises ConfigError without the extra."""

    def __init__(
        self, files: Sequence[StoredFile], watcher: Watcher, options: ReadOptions, reads: Reads
    ) -> None:
        def count(file: StoredFile) -> int:
            with self._readers.lend(file, reads) as reader:
                return int(reader.num_records()) if reader.ok() else 1

        self._readers = _Readers(options)
        super().__init__(files, watcher, options, read_each(files, count, options.num_readers))

    def loader(self, numbers: Iterable[int]) -> Loader:
        return _Loader({number: self.files[number] for number in numbers}, self._readers)


@dataclass(frozen=True)
class _Loader:
    files: Mapping[int, StoredFile]
    readers: "_Readers"

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        for number, some in by_shard(records, allowance).items():
            file = self.files[number]
            while some:
                with self.readers.lend(file, reads) as reader:
                    some = reads(file.path, functools.partial(self._load, file, reader, some))

    def _load(self, file: StoredFile, reader: Any, records: list[Record]) -> list[Record]:
        """Returns those that are left, since a reader that has failed reads no more."""
        for place, record in enumerate(records):
            if not reader.ok():
                mark_unusable(record, "the file's index is damaged, or the file is truncated")
                continue
            try:  # Reading by a list of numbers would go through the whole index each time.
                reader.seek(split_id(record.id)[1])
                payload = reader.read()
            except (RuntimeError, ValueError, IndexError) as error:
                if self.readers.discard_old_copy(file):
                    return records[place:]
                mark_unusable(record, f"the record is damaged ({error})")
                return records[place + 1 :]
            if len(payload) > self.readers.options.max_record_bytes:
                mark_unusable(record, "the record is longer than max_record_bytes")
            else:
                record.fill([], payload)
        return []


class _Readers:
    """Keeps the readers that were used last, since opening one reads the file's whole index."""

    def __init__(self, options: ReadOptions) -> None:
        self.options, self._lock = options, threading.Lock()
        self._idle: dict[tuple[str, int, str], list[tuple[Any, int]]] = {}  # With their bytes.
        self._count = self._bytes = 0
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        self._fetched: set[Path] = set()  # The copies that were made here, and so can be trusted.

    def __reduce__(self) -> tuple[Any, ...]:
        return _readers_of_worker, (self.options,)

    @contextlib.contextmanager
    def lend(self, file: StoredFile, reads: Reads) -> Iterator[Any]:
        """A reader for this thread alone. It is not ok() if the file's index is damaged."""
        reader_class, key = _reader_class(file), (file.path, file.size, file.stamp)
        if file.local:
            file.read(0, 1, reads)  # This notices a file that has changed.
        reader, size = self._take(key) or self._open(reader_class, file, reads)
        yield reader
        if reader.ok():
            with self._lock:
                self._idle[key] = [*self._idle.pop(key, ()), (reader, size)]
                self._count, self._bytes = self._count + 1, self._bytes + size
            room = max(size, self.options.max_buffer_bytes // 4)
            while (self._count > self._most or self._bytes > room) and self._take(None):
                pass

    def discard_old_copy(self, file: StoredFile) -> bool:
        """Whether damage may lie in the cache alone. The file will then be fetched again."""
        if file.local or (path := self._place_of_copy(file)) in self._fetched:
            return False
        while self._take((file.path, file.size, file.stamp)):
            pass
        try:
            path.unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def _take(self, key: tuple[str, int, str] | None) -> tuple[Any, int] | None:
        """An idle reader of this file, or with None the one that has waited longest."""
        with self._lock:
            key = key or next(iter(self._idle), None)
            if key is None or key not in self._idle:
                return None
            reader, size = self._idle[key].pop()
            if not self._idle[key]:
                del self._idle[key]
            self._count, self._bytes = self._count - 1, self._bytes - size
            return reader, size

    def _open(self, reader_class: Any, file: StoredFile, reads: Reads) -> tuple[Any, int]:
        path = file.path if file.local else self._copy(file, reads)
        reader = reads(
            file.path,
            lambda: reader_class(path, _RANDOM_ACCESS, file_reader_buffer_size=_BUFFER_BYTES),
        )
        if not reader.ok():
            is_mended = self.discard_old_copy(file)
            return self._open(reader_class, file, reads) if is_mended else (reader, 0)
        count = max(1, reader.num_records())
        written = re.search(r"group_size:(\d+)", reader.writer_options_string() or "")
        group = min(count, int(written[1])) if written else 1
        if group > 1:
            warn_once(
                "%s holds its records in groups of %d, and a whole group is decoded to reach one. "
                "That costs time and memory, so write it with group_size:1, or run make_shards.",
                file.path,
                group,
            )
        return reader, _BUFFER_BYTES + 8 * count + file.size * group // count

    def _place_of_copy(self, file: StoredFile) -> Path:
        key = [file.path, str(file.size), file.stamp]
        return cache_path(self.options.cache_dir, key, ".array_record")

    def _copy(self, file: StoredFile, reads: Reads) -> str:
        """The array-record package reads only local files."""
        try:
            if not (path := self._place_of_copy(file)).exists():
                with private_file(path) as copy:
                    for offset in range(0, file.size, PIECE_BYTES):
                        copy.write(file.read(offset, PIECE_BYTES, reads))
                self._fetched.add(path)
        except OSError as error:
            raise ConfigError(
                f"{file.path} is an ArrayRecord file, which can only be read from a local copy, "
                f"and that cannot be written ({error}). Set cache_dir to a writable folder with "
                "room for all the files."
            ) from None
        return str(path)


@functools.cache
def _readers_of_worker(options: ReadOptions) -> _Readers:
    """All the loaders that are sent to a process share its readers."""
    return _Readers(options)


_first_process = functools.cache(os.getpid)


def _reader_class(file: StoredFile) -> Any:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError:
        raise missing_extra(f"{file.path} is an ArrayRecord file, which", "array-record") from None
    if _first_process() != os.getpid():  # Its library would wake a thread that the fork has lost.
        raise PipelineError(
            f"{file.path}: the array-record package crashes in a process that was forked after its "
            'parent had read such files. Start processes with the method "spawn" or "forkserver".'
        )
    return ArrayRecordReader
