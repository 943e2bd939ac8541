"""One subset's shards, with what their folder says about them."""

import posixpath
from dataclasses import dataclass

from inception_input.containers import manifest
from inception_input.containers.listing import Lister, Selection
from inception_input.containers.shards import Shards
from inception_input.containers.tfrecord import record_table
from inception_input.containers.tfrecord.shards import ReadOptions, TFRecordShards
from inception_input.storage.reads import Reads, Watcher


@dataclass(frozen=True)
class Dataset:
    shards: Shards
    manifest: manifest.Manifest | None
    missing: dict[str, int]  # The counts of the subset's shards that only the manifest has.

    def class_text(self, stored_label: int) -> str | None:
        known = self.manifest.classes.get(stored_label) if self.manifest else None
        return known.text if known else None


def find_dataset(
    selection: Selection, subset: str, options: ReadOptions, watcher: Watcher
) -> Dataset:
    """Lists the files, and reads no records. Raises ConfigError if there are no shards."""

    def find(reads: Reads) -> Dataset:
        lister = Lister(selection, reads)
        files = lister.shards(subset)
        names = {posixpath.basename(file.path) for file in files}
        folders = list(dict.fromkeys(posixpath.dirname(file.path) for file in files))
        found = _read_manifest(lister, folders[0], reads)
        subsets = found.subsets.values() if found else ()
        counts = {
            name: n for shards in subsets if names & shards.keys() for name, n in shards.items()
        }
        covers = names <= counts.keys()
        missing = {name: n for name, n in counts.items() if name not in lister.entries(folders[0])}
        tables = [table for f in folders if (table := lister.find(f, record_table.FILE_NAME))]
        shards = TFRecordShards(
            files, watcher, options, tables, counts if len(folders) == 1 else {}
        )
        return Dataset(shards, found if covers else None, missing if covers else {})

    return watcher.run(find)


def _read_manifest(lister: Lister, folder: str, reads: Reads) -> manifest.Manifest | None:
    file = lister.find(folder, manifest.FILE_NAME)
    return manifest.decode_manifest(file.read(0, file.size, reads), file.path) if file else None
