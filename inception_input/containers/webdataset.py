"""WebDataset's tars. The extension walks and reads them, as it does TFRecord files."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from inception_input import _native
from inception_input._native import Framing, Record, RecordStatus
from inception_input.containers.example import Feature, encode_example, parse_example, text_feature
from inception_input.containers.framed.shards import FramedShards
from inception_input.containers.indexed import mark_unusable
from inception_input.containers.shards import NO_LIMIT, Loader, Stream
from inception_input.containers.values import to_features
from inception_input.errors import DataError
from inception_input.files.text import parse_json
from inception_input.storage.reads import Reads

IMAGE_KEYS = (
    *("jpg", "jpeg", "png", "webp", "ppm", "pgm", "bmp", "tif", "tiff", "gif", "avif"),
    *("heic", "heif", "img", "image"),
)
LABEL_KEYS = ("cls", "label", "class")
MOST_JSON_BYTES = 16 << 20  # Python's objects take up to 30 times as much.
_SAMPLE_RULE = (
    "A sample is a run of adjacent files whose names agree up to their first dot, so a tar must "
    "be sorted by name (tar --sort=name), and a name must have no other dot before its suffix."
)


class WebDatasetShards(FramedShards):
    """A sample's files are its features. So are the fields of its JSON, with or without "json."."""

    FRAMING = Framing.TAR

    @functools.cached_property
    def _json(self) -> "_JsonFields":
        features, label = self.options.features, self.options.label_key
        # Parsing JSON costs Python's time, so it is left alone where the .cls file is all we need.
        is_plain = features in ((), ("filename",)) and label in (None, "cls")
        names = frozenset(map(str.strip, [*(features or ()), *(label or "").split(",")]))
        asked = None if features is None else names
        return _JsonFields(not is_plain, not self.options.unlabelled, asked)

    def error_at(
        self, id: int, offset: int, problem: str, filename: str | None = None
    ) -> DataError:
        if problem.startswith(("no image", "no label")):
            problem = f"{problem.removesuffix('.')}. {_SAMPLE_RULE}"
        return super().error_at(id, offset, problem, filename)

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
    asked: frozenset[str] | None  # The names that the settings use. None asks for all.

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
            if len(text := members["json"].values[0]) > MOST_JSON_BYTES:
                raise ValueError(f"the limit is {MOST_JSON_BYTES >> 20} MiB")
            content = parse_json(text)
        except ValueError as error:
            problem = f"its JSON is malformed or too long ({error})"
            return mark_unusable(record, problem, text_feature(payload) or "")
        for name, value in content.items() if isinstance(content, dict) else ():
            if name in members or self.asked is None or f"json.{name}" in self.asked:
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
