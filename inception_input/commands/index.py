"""Counts the records of tars, TFRecords or Parquet files once, for all runs and ranks.

  inception-input index s3://bucket/shards [--index_file=web.index] [--ray_address=head:6379]

A run finds the index beside the data, or by its own index_file. Running this again reads only the
shards that are new or have changed.
"""

import functools
import os
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inception_input._native import Framing
from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import Config, load_config
from inception_input.containers import index
from inception_input.containers.framed.record_table import scan_shard
from inception_input.containers.index import Index, IndexEntry, IndexWriter
from inception_input.containers.parquet_table import Table
from inception_input.discovery import kinds
from inception_input.discovery.counts import SideCounts
from inception_input.discovery.site import Site
from inception_input.discovery.survey import Survey
from inception_input.engine.ray.cluster import Cluster
from inception_input.errors import ConfigError, DataError, NoShardsError, as_flag, printable
from inception_input.files.atomic import atomic_file
from inception_input.files.cache import cache_path, make_private_folder
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher
from inception_input.schema import Implied, Settings, setting, settings_of
from inception_input.storage import backends
from inception_input.storage.reads import Reads
from inception_input.storage.store import as_os_errors
from inception_input.storage.stored_file import StoredFile

_COMMON = ("index_file", "counts_only", "file_pattern", "num_readers", "ray_address", "config")
_HONOURED = (
    *("data_dir", "subset", "file_pattern", "validation_file_pattern", "mixture", "cache_dir"),
    *("index_file", "num_readers", "ray_address", "ray_timeout_s", "disk_cache_bytes"),
    *("read_retries", "stall_warning_s", "stall_timeout_s"),
)
_FRAMINGS = {kinds.WEBDATASET: Framing.TAR, kinds.TFRECORD: Framing.TFRECORD, kinds.PARQUET: None}
_THREADS = 16
Scanned = tuple[IndexEntry, bytes]


@dataclass(frozen=True, kw_only=True)
class _Options(Settings):
    counts_only: bool = setting(
        False, "Take counts from side files, and read no shard that has one. Resuming is slower."
    )


def main(argv: Sequence[str]) -> None:
    """Runs the command, for the data or for each source of a mixture."""
    flags = [*settings_of(_Options).values(), *config_flags(_HONOURED)]
    given = parse_flags(argv, flags, __doc__, _COMMON)
    counts_only = given.pop("counts_only", False)
    config = load_config(given.pop("config", None), **given)
    if config.mixture and config.index_file:
        raise ConfigError("each source of a mixture needs an index_file of its own. Set it there.")
    for each in config.sources().values() or [config]:
        _index(each, counts_only)


def _index(config: Config, counts_only: bool) -> None:
    survey = Survey(config)
    site, kind, names = survey.site, survey.finder.kind, list[str]()
    if kind not in _FRAMINGS:
        print(f"{printable(site.tree.root)} has no tars, TFRecords or Parquet files to index.")
        return
    for subset in survey.finder.subsets():
        try:
            names += survey.finder.names(subset)
        except NoShardsError:
            if subset == site.training:
                raise
    if not (config.index_file or site.tree.root):
        raise ConfigError("there is no data_dir to put the index in. Give --index_file.")
    target = backends.normalise(config.index_file or site.tree.path(index.FILE_NAME))
    shards = site.tree.stored_files(names)
    listed = SideCounts(site, shards).from_other_tools(set()) if counts_only else {}
    local = Path(target)
    if not backends.is_local(target):
        make_private_folder((local := cache_path(config.cache_dir, [target], ".index")).parent)
    old = _existing(site, str(local)) if str(local) != target else None
    old = old or _existing(site, target)
    try:
        local.parent.mkdir(parents=True, exist_ok=True)
        entries = _write(site, local, old, list(shards.values()), listed, _scanner(site, kind))
        if str(local) != target:
            _upload(local, target)
    except OSError as error:
        kept = f" It is ready in {local}." if str(local) != target and local.exists() else ""
        raise ConfigError(
            f"cannot write {target} ({error}).{kept} Give a place that you can write to, such as "
            f"{as_flag('index_file', 'data.index')}, here and in each run."
        ) from None
    records = sum(entries[file.name].records for file in shards.values())
    print(f"Wrote {printable(target)}: {records:,} records in {len(shards):,} shards.")


def _existing(site: Site, path: str) -> Index | None:
    if not (file := site.tree.stored_files([path]).get(path)):
        return None
    if site.tree.read(path, len(index.MAGIC)) != index.MAGIC:
        raise ConfigError(f"{path} exists, and is no index. Choose another index_file.")
    try:
        return site.watcher.run(functools.partial(Index, file))
    except ConfigError:
        return None


def _scanner(site: Site, kind: str) -> tuple[Callable[[StoredFile], Scanned], int]:
    """A function that scans one shard, and how many threads should call it."""
    config, scan = site.config, functools.partial(_scan, _FRAMINGS[kind])
    if config.ray_address:
        cluster = Cluster(config.ray_address, config.ray_timeout_s)
        remote = functools.partial(cluster.call, _scan_on_worker, scan, config.read_retries)
        return remote, 2 * max(1, cluster.cpus())
    threads = _THREADS if isinstance(config.num_readers, Implied) else config.num_readers
    return lambda file: site.watcher.run(functools.partial(scan, file)), threads


def _scan_on_worker(
    scan: Callable[[StoredFile, Reads], Scanned], retries: int, file: StoredFile
) -> Scanned:
    return scan(file, Reads(retries))


def _scan(framing: Framing | None, file: StoredFile, reads: Reads) -> Scanned:
    if framing is None:
        if (table := Table(file, reads)).problem:
            raise DataError(f"{file.path}: {table.problem}. Download it again.", shard=file.path)
        return IndexEntry(file.size, file.stamp, table.starts[-1]), b""
    layout = scan_shard(file, reads, framing)
    entry = IndexEntry(file.size, file.stamp, len(layout), layout.compressed)
    return entry, index.pack_offsets(layout.offsets)


def _write(
    site: Site,
    path: Path,
    old: Index | None,
    files: list[StoredFile],
    listed: dict[StoredFile, int],
    scanner: tuple[Callable[[StoredFile], Scanned], int],
) -> dict[str, IndexEntry]:
    """What has been scanned is kept even if the work is interrupted."""
    failure, reads = None, site.watcher.new_reads()
    entries = dict(old.entries if old else {})
    for file in files:
        entry = entries.get(file.name)
        is_enough = entry and (entry.length or file in listed or file.name.endswith(".parquet"))
        if entry and not (is_enough and entry[:2] == (file.size, file.stamp)):
            del entries[file.name]
    with atomic_file(path) as output:
        writer = IndexWriter(output)
        for name, entry in entries.items():
            writer.add(name, entry, old.packed_offsets(entry, reads) if old else b"")
        for file in (file for file in listed if file.name not in entries):
            writer.add(file.name, IndexEntry(file.size, file.stamp, listed[file]), b"")
        todo = [file for file in files if file.name not in writer.entries]
        try:
            bar = progress_bar("Indexing", "shards", len(todo))
            with bar, Prefetcher(todo, *scanner, "scanner") as results:
                for file, scanned in zip(todo, results, strict=True):
                    writer.add(file.name, *scanned)
                    bar.update()
        except (DataError, KeyboardInterrupt) as error:
            failure = error
        writer.finish()
    if failure:
        raise failure
    return writer.entries


def _upload(local: Path, target: str) -> None:
    import fsspec

    with as_os_errors():
        client, path = fsspec.core.url_to_fs(target)
        if target.startswith(("http://", "https://")):
            raise OSError(f"{posixpath.dirname(target)} is a web server")
        client.put_file(os.fspath(local), path)
    local.unlink()
