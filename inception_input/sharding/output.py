"""The output folder: whose shards lie there, and which are already done."""

import csv
import dataclasses
import io
import struct
from collections.abc import Iterator
from pathlib import Path

from inception_input import _native
from inception_input.containers import manifest
from inception_input.containers.framed import record_table as table
from inception_input.containers.signatures import HEADER_BYTES, SNIFFED_BYTES, starts_as_shard
from inception_input.discovery.kinds import kind_by_name
from inception_input.discovery.shard_sets import NUMBERED
from inception_input.errors import ConfigError, some_of
from inception_input.files.atomic import remove_partial_files, sync_folder, write_atomically
from inception_input.files.delimited import as_text_cell
from inception_input.sharding.journal import Entry, Journal
from inception_input.sharding.work import ImageCounts, Rejection, ShardingJob, ShardPlan
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

REJECTED_NAME = "rejected.csv"


class OutputFolder:
    """A journal names each shard just before it appears, with a fingerprint of its input.

    A shard with this job's fingerprint is the job's own. It is kept if it is done and still whole,
    and is otherwise replaced. Any other shard is foreign, and is removed only with `overwrite`,
    which also has the job's own written anew.

    Raises:
        ConfigError: if the folder holds foreign shards, and `overwrite` is not set.
    """

    def __init__(self, path: Path, job: ShardingJob, overwrite: bool, version: int) -> None:
        self.path, self._job, self._journal = path, job, Journal(path)
        self._journal.version = version
        known = self._journal.entries
        own = {s.name: known[s.name] for s in job.shards if self._is_own(s, known.get(s.name))}
        foreign = [file for file in self._shards_present() if file.name not in own]
        listing = path / manifest.FILE_NAME
        if listing.is_file() and not _is_our_manifest(listing):
            foreign.append(listing)
        if foreign and not overwrite:
            raise ConfigError(
                f"{path} already holds files that other images or settings made: "
                f"{some_of((file.name for file in foreign), 3)}. Choose another "
                "--output_directory, or give --overwrite to remove them."
            )
        if overwrite:
            own = {name: entry._replace(is_stale=True) for name, entry in own.items()}
        self._done = {
            name
            for name, entry in own.items()
            if entry.is_done and _count_records(path / name) == entry.tally.written
        }
        if foreign or self.pending():
            # The manifest goes first and for good, so that no crash leaves it beside other shards.
            for files in ([listing, path / table.FILE_NAME], foreign):
                sync_folder(path)
                for file in files:
                    file.unlink(missing_ok=True)
            sync_folder(path)
        remove_partial_files(path)
        self._journal.entries = own
        self._journal.save()

    def pending(self) -> list[ShardPlan]:
        """The shards that are still to be written."""
        return [shard for shard in self._job.shards if shard.name not in self._done]

    def tally(self, shard: ShardPlan) -> ImageCounts:
        """What became of the images of a shard that has been written, now or by an earlier run."""
        return self._journal.entries[shard.name].tally

    def announce(self, shard: ShardPlan, size: int, tally: ImageCounts) -> None:
        """Enters a shard of `size` bytes in the journal. Call it before the shard appears."""
        self._journal.append(shard.name, Entry(shard.fingerprint, size, tally))
        self._done.add(shard.name)

    def finish(self, rejections: list[Rejection]) -> None:
        """Writes what describes the shards. The manifest comes last, and marks the job as whole."""
        self._journal.save()
        text = io.StringIO()
        rows = [[as_text_cell(cell) for cell in rejection] for rejection in rejections]
        csv.writer(text).writerows([Rejection._fields, *rows])
        write_atomically(self.path / REJECTED_NAME, text.getvalue())
        layouts = {}
        subsets: dict[str, dict[str, int]] = {}
        for plan in self._job.shards:
            file = StoredFile(
                str(self.path / plan.name), plan.name, self._journal.entries[plan.name].size
            )
            layout = table.scan_shard(file, Reads())
            layouts[plan.name] = dataclasses.replace(layout, original_size=plan.original_size)
            subsets.setdefault(plan.subset, {})[plan.name] = len(layouts[plan.name])
        write_atomically(self.path / table.FILE_NAME, table.encode_table(layouts))
        write_atomically(
            self.path / manifest.FILE_NAME,
            manifest.Manifest(self._job.classes, subsets, self._job.targets).encode(),
        )

    def _is_own(self, shard: ShardPlan, entry: Entry | None) -> bool:
        """A sound file of another size is not ours, but a damaged one is."""
        file = self.path / shard.name
        if not entry or entry.fingerprint != shard.fingerprint or not file.is_file():
            return False
        return file.stat().st_size == entry.size or not _count_records(file)

    def _shards_present(self) -> Iterator[Path]:
        """Files that this job would replace, or that a reader would take together with its own."""
        names = {shard.name for shard in self._job.shards}
        prefixes = (
            "train-",
            "validation-",
            *{n[: m.start()] for n in names if (m := NUMBERED.search(n))},
        )
        for file in sorted(self.path.iterdir()):
            if not file.is_file() or not (file.name in names or file.name.startswith(prefixes)):
                continue
            with file.open("rb") as opened:
                if (
                    file.name in names
                    or (NUMBERED.search(file.name) and kind_by_name(file.name))
                    or starts_as_shard(opened.read(SNIFFED_BYTES))
                ):
                    yield file


def _is_our_manifest(path: Path) -> bool:
    try:
        return manifest.decode_manifest(path.read_bytes(), str(path)) is not None
    except manifest.DamagedManifest:
        return True  # It is about to be written again.


def _count_records(path: Path) -> int | None:
    """None unless the file consists of whole records whose checksums are right."""
    count, left = 0, path.stat().st_size
    with path.open("rb") as file:
        while left:
            length = _native.payload_length(file.read(HEADER_BYTES))
            if length is None or (left := left - HEADER_BYTES - length - 4) < 0:
                return None
            if struct.pack("<I", _native.masked_crc32c(file.read(length))) != file.read(4):
                return None
            count += 1
    return count
