"""The output folder: whose shards lie there, and which are already done."""

import csv
import dataclasses
import io
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from inception_input.containers import manifest
from inception_input.containers.listing import NUMBERED
from inception_input.containers.tfrecord import record_table as table
from inception_input.containers.tfrecord.framing import SNIFFED_BYTES, starts_as_shard
from inception_input.errors import ConfigError, some_of
from inception_input.files.atomic import remove_partial_files, write_atomically
from inception_input.files.delimited import as_text_cell
from inception_input.files.text import parse_json
from inception_input.ingest.work import Job, Rejection, ShardPlan, Tally
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

JOURNAL_NAME = ".make_shards.json"
JOURNAL_VERSION = 1
REJECTED_NAME = "rejected.csv"


class OutputFolder:
    """A journal names each shard just before it appears, with a fingerprint of its input."""

    def __init__(self, path: Path, job: Job, overwrite: bool) -> None:
        self.path, self._job = path, job
        journal = self._read_journal()
        self._entries = {
            s.name: journal[s.name] for s in job.shards if self._fits(s, journal.get(s.name))
        }
        foreign = [file for file in self._shards_present() if file.name not in self._entries]
        listing = path / manifest.FILE_NAME
        if (
            listing.is_file()
            and manifest.decode_manifest(listing.read_bytes(), str(listing)) is None
        ):
            foreign.append(listing)
        if foreign and not overwrite:
            raise ConfigError(
                f"{path} already holds files that other images or settings made: "
                f"{some_of((file.name for file in foreign), 3)}. Choose another "
                "--output_directory, or give --overwrite to remove them."
            )
        if foreign or self.pending():
            for file in (listing, path / table.FILE_NAME, *foreign):
                file.unlink(missing_ok=True)
        remove_partial_files(path)

    def pending(self) -> list[ShardPlan]:
        return [shard for shard in self._job.shards if shard.name not in self._entries]

    def tally(self, shard: ShardPlan) -> Tally:
        entry = self._entries[shard.name]
        return Tally(
            entry["written"], [Rejection(*r) for r in entry["rejections"]], Counter(entry["notes"])
        )

    def announce(self, shard: ShardPlan, size: int, tally: Tally) -> None:
        self._entries[shard.name] = {
            "fingerprint": shard.fingerprint,
            "bytes": size,
            "written": tally.written,
            "rejections": tally.rejections,
            "notes": +tally.notes,
        }
        content = {"version": JOURNAL_VERSION, "shards": self._entries}
        write_atomically(self.path / JOURNAL_NAME, json.dumps(content, sort_keys=True))

    def finish(self, rejections: list[Rejection]) -> None:
        """Writes what describes the shards. The manifest comes last, and marks the job as whole."""
        text = io.StringIO()
        rows = [[as_text_cell(cell) for cell in rejection] for rejection in rejections]
        csv.writer(text).writerows([Rejection._fields, *rows])
        write_atomically(self.path / REJECTED_NAME, text.getvalue())
        layouts = {}
        subsets: dict[str, dict[str, int]] = {}
        for plan in self._job.shards:
            file = StoredFile(
                str(self.path / plan.name), plan.name, self._entries[plan.name]["bytes"]
            )
            layout = table.scan_shard(file, Reads())
            layouts[plan.name] = dataclasses.replace(layout, original_size=plan.original_size)
            subsets.setdefault(plan.subset, {})[plan.name] = len(layouts[plan.name])
        write_atomically(self.path / table.FILE_NAME, table.encode_table(layouts))
        write_atomically(
            self.path / manifest.FILE_NAME, manifest.Manifest(self._job.classes, subsets).encode()
        )

    def _read_journal(self) -> dict[str, Any]:
        """Without a readable journal, no shard counts as this job's."""
        try:
            content = parse_json((self.path / JOURNAL_NAME).read_bytes())
            return dict(content["shards"]) if content["version"] == JOURNAL_VERSION else {}
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return {}

    def _fits(self, shard: ShardPlan, entry: dict[str, Any] | None) -> bool:
        file = self.path / shard.name
        if not entry or not file.is_file():
            return False
        return (entry["fingerprint"], entry["bytes"]) == (shard.fingerprint, file.stat().st_size)

    def _shards_present(self) -> Iterator[Path]:
        """Files that this job would replace, or that a reader would take together with its own."""
        names = {shard.name for shard in self._job.shards}
        prefixes = ("train-", "validation-", *(m[1] for n in names if (m := NUMBERED.fullmatch(n))))
        for file in sorted(self.path.iterdir()):
            if not file.is_file() or not (file.name in names or file.name.startswith(prefixes)):
                continue
            with file.open("rb") as opened:
                if (
                    file.name in names
                    or NUMBERED.fullmatch(file.name)
                    or starts_as_shard(opened.read(SNIFFED_BYTES))
                ):
                    yield file
