"""One subset's shards, with all that is known about them."""

import functools
import hashlib
import logging
import os
import posixpath
from pathlib import Path

from inception_input.config import Config
from inception_input.containers import manifest
from inception_input.containers import record_table as table
from inception_input.containers.framing import Shard
from inception_input.containers.listing import Lister
from inception_input.containers.record_table import ShardLayout
from inception_input.containers.tfrecord import ShardReader
from inception_input.files.atomic import write_atomically
from inception_input.queues.prefetch import Prefetcher
from inception_input.storage import backends as storage

_log = logging.getLogger(__name__)


class Dataset:
    """Making one lists the files. The record table is loaded or scanned when first asked for."""

    def __init__(self, config: Config, subset: str) -> None:
        self._config = config
        self._lister = Lister(config)
        self.shards = self._lister.shards(subset)
        self.manifest = self._read_manifest()

    @property
    def num_classes(self) -> int | None:
        if self._config.num_classes or not (self.manifest and self.manifest.classes):
            return self._config.num_classes
        return max(1, max(self.manifest.classes) + 1 - self._config.label_offset)

    def class_text(self, stored_label: int) -> str | None:
        known = self.manifest.classes.get(stored_label) if self.manifest else None
        return known.text if known else None

    @property
    def stored_table(self) -> list[ShardLayout] | None:
        """The table, if make_shards stored one that covers every shard. It costs no scan."""
        return self.table if len(self._stored) == len(self.shards) else None

    @functools.cached_property
    def table(self) -> list[ShardLayout]:
        """Each shard's layout."""
        known = self._stored | self._scan([s for s in self.shards if s not in self._stored])
        return [known[shard] for shard in self.shards]

    def count_records(self) -> int:
        return sum(map(len, self.table))

    def read_shard(self, number: int) -> ShardReader:
        """A whole shard's records, numbered as the pipeline numbers them."""
        shard = self.shards[number]
        limit = self._config.max_record_bytes
        return ShardReader(shard, number, self._lister.retry, limit, self._stored.get(shard))

    def has_beside(self, name: str) -> bool:
        return name in self._lister.entries(posixpath.dirname(self.shards[0].path))

    def _read_beside(self, folder: str, name: str) -> bytes | None:
        entry = self._lister.entries(folder).get(name)
        if entry is None or entry.is_folder:
            return None
        return Shard(storage.join(folder, name), name, entry.size, "").read(
            0, entry.size, self._lister.retry
        )

    def _read_manifest(self) -> manifest.Manifest | None:
        folder = posixpath.dirname(self.shards[0].path)
        data = self._read_beside(folder, manifest.FILE_NAME)
        found = manifest.decode_manifest(data or b"", storage.join(folder, manifest.FILE_NAME))
        covers = found and all(found.lists(posixpath.basename(s.path)) for s in self.shards)
        return found if covers else None

    @functools.cached_property
    def _stored(self) -> dict[Shard, ShardLayout]:
        layouts: dict[str, ShardLayout] = {}
        for folder in sorted({posixpath.dirname(shard.path) for shard in self.shards}):
            if (data := self._read_beside(folder, table.FILE_NAME)) is not None:
                found = _decode(data, storage.join(folder, table.FILE_NAME))
                layouts |= {storage.join(folder, name): layout for name, layout in found.items()}
        listed = {shard: layouts[shard.path] for shard in self.shards if shard.path in layouts}
        fitting = {
            s: layout
            for s, layout in listed.items()
            if table.describes(layout, s, self._lister.retry)
        }
        if stale := [shard.path for shard in listed if shard not in fitting]:
            _log.warning(
                "%d shards, such as %s, have changed since %s was written; it is ignored for them",
                len(stale),
                stale[0],
                table.FILE_NAME,
            )
        return fitting

    def _scan(self, shards: list[Shard]) -> dict[Shard, ShardLayout]:
        if not shards:
            return {}
        cache = self._cache_path(shards)
        try:
            cached = _decode(cache.read_bytes(), str(cache))
        except OSError:
            cached = {}
        known = {
            shard: layout
            for shard in shards
            if (layout := cached.get(shard.path)) is not None
            and (layout.size, layout.stamp) == (shard.size, shard.stamp)
        }
        if missing := [shard for shard in shards if shard not in known]:
            _log.info("scanning %d shards for their record table", len(missing))
            scan = functools.partial(table.scan_shard, retry=self._lister.retry)
            with Prefetcher(missing, scan, self._config.num_readers, "scanner") as scanned:
                known |= dict(zip(missing, scanned, strict=True))
            try:
                cache.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(cache, table.encode_table({s.path: known[s] for s in shards}))
            except OSError as error:
                _log.warning(
                    "cannot keep the record table (%s); set cache_dir to a writable folder", error
                )
        return known

    def _cache_path(self, shards: list[Shard]) -> Path:
        default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "inception_input"
        digest = hashlib.sha256(b"\0".join(os.fsencode(shard.path) for shard in shards))
        folder = os.path.expanduser(self._config.cache_dir or default)
        return Path(folder) / f"{digest.hexdigest()[:32]}.table"


def _decode(data: bytes, path: str) -> dict[str, ShardLayout]:
    try:
        return table.decode_table(data)
    except ValueError as error:
        _log.warning("ignoring the record table %s: %s", path, error)
        return {}
