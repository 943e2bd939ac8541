"""ArrayRecord files of tf.Examples, as TensorFlow Datasets writes them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
from inception_input.files.atomic import atomic_file
from inception_input.files.cache import cache_path
from inception_input.order.ids import split_id
from inception_input.storage.pieces import PIECE_BYTES
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile


class ArrayRecordShards(IndexedShards):
    """Remote files are first copied into cache_dir. Raises ConfigError without the extra."""

    def __init__(
        self, files: Sequence[StoredFile], watcher: Watcher, options: ReadOptions, reads: Reads
    ) -> None:
        def count(file: StoredFile) -> int:
            with _opened(file, options.cache_dir, reads) as reader:
                return int(reader.num_records()) if reader.ok() else 1

        super().__init__(files, watcher, options, read_each(files, count, options.num_readers))

    def loader(self, numbers: Iterable[int]) -> Loader:
        return _Loader({number: self.files[number] for number in numbers}, self.options)


@dataclass(frozen=True)
class _Loader:
    files: Mapping[int, StoredFile]
    options: ReadOptions

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        for number, some in by_shard(records, allowance).items():
            while some:
                with _opened(self.files[number], self.options.cache_dir, reads) as reader:
                    some = reads(
                        self.files[number].path, functools.partial(self._load, reader, some)
                    )

    def _load(self, reader: Any, records: list[Record]) -> list[Record]:
        """Returns those after a damaged one, since a reader that has failed reads no more."""
        for place, record in enumerate(records):
            if not reader.ok():
                mark_unusable(record, "the file's index is damaged, or the file is truncated")
                continue
            try:
                (payload,) = reader.read([split_id(record.id)[1]])
            except (RuntimeError, ValueError) as error:
                mark_unusable(record, f"the record is damaged ({error})")
                return records[place + 1 :]
            if len(payload) > self.options.max_record_bytes:
                mark_unusable(record, "the record is longer than max_record_bytes")
            else:
                record.fill([], payload)
        return []


@contextlib.contextmanager
def _opened(file: StoredFile, cache_dir: str | None, reads: Reads) -> Iterator[Any]:
    try:
        from array_record.python.array_record_module import ArrayRecordReader
    except ImportError:
        raise missing_extra(f"{file.path} is an ArrayRecord file, which", "array-record") from None
    if file.local:
        file.read(0, 1, reads)  # This notices a file that has changed.
    path = file.path if file.local else _local_copy(file, cache_dir, reads)
    reader = reads(
        file.path,
        lambda: ArrayRecordReader(
            path, "readahead_buffer_size:0,max_parallelism:0", file_reader_buffer_size=1 << 15
        ),
    )
    try:
        yield reader
    finally:
        with contextlib.suppress(RuntimeError):  # Closing reports any damage once more.
            reader.close()


def _local_copy(file: StoredFile, cache_dir: str | None, reads: Reads) -> str:
    """The array-record package reads only local files."""
    path = cache_path(cache_dir, [file.path, str(file.size), file.stamp], ".array_record")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as copy:
            for offset in range(0, file.size, PIECE_BYTES):
                copy.write(file.read(offset, PIECE_BYTES, reads))
    return str(path)
