"""Remembers which shards a job has written, and from what. docs/formats.md has the layout."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from inception_input.files.atomic import naming, sync_folder, write_atomically
from inception_input.files.text import parse_json
from inception_input.sharding.work import ImageCounts, Rejection

FILE_NAME = ".make_shards.json"
LOG_NAME = ".make_shards.log"
FORMAT_VERSIONS = (1, 2)  # They differ in how a fingerprint is made.


class Entry(NamedTuple):
    """What the journal knows about one shard."""

    fingerprint: str
    size: int
    tally: ImageCounts
    is_stale: bool = False  # Whether --overwrite has asked for it to be written anew.

    @property
    def is_done(self) -> bool:
        """Whether writing the shard again from the same files could give nothing better."""
        return not self.is_stale and not any(r.is_retryable for r in self.tally.rejections)


class Journal:
    """The entries by shard name. A new one costs one appended line, however many there are."""

    def __init__(self, folder: Path) -> None:
        """Reads what the folder has. What cannot be read is left out, and its shard is foreign."""
        self._path, self._log = folder / FILE_NAME, folder / LOG_NAME
        self.entries: dict[str, Entry] = {}
        self.version = FORMAT_VERSIONS[-1]
        for text in [_read(self._path), *_read(self._log).splitlines()]:
            version, entries = _decode(text)
            self.version = version if entries else self.version
            self.entries |= entries

    def append(self, name: str, entry: Entry) -> None:
        """The entry is on disk when this returns."""
        is_new = not self._log.exists()
        with naming(self._log), self._log.open("a", encoding="ascii") as log:
            log.write(_encode({name: entry}, self.version) + "\n")
            log.flush()
            os.fsync(log.fileno())
        if is_new:
            sync_folder(self._log.parent)
        self.entries[name] = entry

    def save(self) -> None:
        """Stores `entries` in one file. Call it before the first `append`, and at the end."""
        if self.entries or self._path.exists():
            write_atomically(self._path, _encode(self.entries, self.version))
        if self._log.exists():
            self._log.unlink()
            sync_folder(self._log.parent)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _encode(entries: dict[str, Entry], version: int) -> str:
    shards = {}
    for name, (fingerprint, size, tally, is_stale) in entries.items():
        shards[name] = {
            "fingerprint": fingerprint,
            "bytes": size,
            "written": tally.written,
            "rejections": tally.rejections,
            "notes": +tally.notes,
        } | ({"stale": True} if is_stale else {})
    return json.dumps({"version": version, "shards": shards}, sort_keys=True)


def _decode(text: bytes) -> tuple[int, dict[str, Entry]]:
    try:
        content = parse_json(text)
        shards = content["shards"] if content["version"] in FORMAT_VERSIONS else {}
        return content["version"], {name: _decode_entry(fields) for name, fields in shards.items()}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        return 0, {}


def _decode_entry(fields: dict[str, Any]) -> Entry:
    tally = ImageCounts(
        int(fields["written"]),
        [Rejection(str(file), str(reason)) for file, reason in fields["rejections"]],
        Counter({note: int(count) for note, count in fields["notes"].items()}),
    )
    return Entry(fields["fingerprint"], int(fields["bytes"]), tally, bool(fields.get("stale")))
