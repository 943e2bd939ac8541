"""WebDataset's tars. The extension walks and reads them, as it does TFRecord files."""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inception_input import _native
from inception_input._native import Framing, Record, RecordStatus
from inception_input.containers.example import Feature, encode_example, parse_example, text_feature
from inception_input.containers.framed.shards import TFRecordShards
from inception_input.containers.indexed import mark_unusable
from inception_input.containers.shards import NO_LIMIT, Loader, ReadOptions, Stream
from inception_input.containers.values import to_features
from inception_input.files.text import parse_json
from inception_input.storage.pieces import ANY_WRAPPER
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile

IMAGE_KEYS = (
    "jpg",
    "jpeg",
    "png",
    "webp",
    "ppm",
    "pgm",
    "bmp",
    "tif",
    "tiff",
    "gif",
    "avif",
    "heic",
    "heif",
    "img",
    "image",
)
LABEL_KEYS = ("cls", "label", "class")


def starts_as_tar(start: bytes) -> bool:
    """Whether a file with these first bytes is a tar, plain or compressed with gzip."""
    if start.startswith(b"\x1f\x8b"):
        try:
            start = zlib.decompressobj(ANY_WRAPPER).decompress(start, 512)
        except zlib.error:
            return False
    return start[257:262] == b"ustar"


def has_annotated_samples(
    files: Sequence[StoredFile], watcher: Watcher, options: ReadOptions
) -> bool:
    """Whether one of the first images comes with a label, JSON or a caption."""
    shards = WebDatasetShards(
        files[:2], watcher, options._replace(features=(), label_key=None, unlabelled=True)
    )
    first = (r for n in range(len(shards)) for r in itertools.islice(shards.records(n), 4))
    images = {key.encode() for key in IMAGE_KEYS}
    return any(
        not keys.isdisjoint([b"cls", b"json", b"txt"]) and not keys.isdisjoint(images)
        for keys in map(set, map(_native.feature_names, first))
    )


class WebDatasetShards(TFRecordShards):
    """A sample's files are its features. So are the fields of its JSON, with or without "json."."""

    FRAMING = Framing.TAR

    def __init__(self, files: Sequence[StoredFile], watcher: Watcher, options: ReadOptions) -> None:
        super().__init__(files, watcher, options, [], {})
        # Parsing JSON costs Python's time, so it is left alone where the .cls file is all we need.
        is_plain = options.features in ((), ("filename",)) and options.label_key in (None, "cls")
        self._json = _JsonFields(always=not is_plain, for_label=not options.unlabelled)

    def loader(self, numbers: Iterable[int]) -> Loader:
        return _Loader(super().loader(numbers), self._json)

    def open_stream(
        self, number: int, part: range | None, epoch: int, reads: Reads, piece_bytes: int
    ) -> Stream:
        return _Stream(super().open_stream(number, part, epoch, reads, piece_bytes), self._json)


@dataclass(frozen=True)
class _JsonFields:
    always: bool
    for_label: bool

    def add_to(self, records: Iterable[Record]) -> None:
        for record in records:
            if record.status is not RecordStatus.GOOD:
                continue
            keys = _native.feature_names(record)
            if b"json" in keys and (self.always or (self.for_label and b"cls" not in keys)):
                self._expand(record)

    def _expand(self, record: Record) -> None:
        payload = record.payload
        members, fields = parse_example(payload), dict[str, Feature]()
        try:
            content = parse_json(members["json"].values[0])
        except ValueError as error:
            return mark_unusable(
                record, f"its JSON is malformed ({error})", text_feature(payload) or ""
            )
        for name, value in content.items() if isinstance(content, dict) else ():
            fields |= to_features(f"json.{name}", value)
            fields |= {} if name in members else to_features(name, value)
        return record.fill([], encode_example(fields) + payload)


@dataclass(frozen=True)
class _Loader:
    members: Loader
    json: _JsonFields

    def load(self, records: Sequence[Record], reads: Reads, allowance: int = NO_LIMIT) -> None:
        unread = _native.unread_records(list(records))
        self.members.load(unread, reads, allowance)
        self.json.add_to(unread)


@dataclass(frozen=True)
class _Stream:
    members: Stream
    json: _JsonFields

    def read(self, count: int, allowance: int = NO_LIMIT) -> list[Record]:
        records = self.members.read(count, allowance)
        self.json.add_to(records)
        return records
