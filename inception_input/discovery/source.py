"""One subset's shards, with what their folder says about them."""

import dataclasses
import functools
import glob
import os
import posixpath
from collections.abc import Sequence

from inception_input.containers import manifest, parquet, webdataset
from inception_input.containers.array_record import ArrayRecordShards
from inception_input.containers.folder import FolderShards
from inception_input.containers.framed import record_table
from inception_input.containers.parquet_table import has_images
from inception_input.containers.parsing import Parser
from inception_input.containers.shards import ReadOptions, Shards, two_class_maps
from inception_input.containers.tfrecord import TFRecordShards
from inception_input.discovery import detection
from inception_input.discovery.folder_layout import FolderReader, LabelSettings
from inception_input.discovery.labels.classes import ClassName
from inception_input.discovery.listing import Lister, Selection
from inception_input.discovery.names import has_image_suffix
from inception_input.errors import NoShardsError
from inception_input.storage import backends
from inception_input.storage.reads import Reads, Watcher
from inception_input.storage.stored_file import StoredFile


@dataclasses.dataclass(frozen=True)
class Dataset:
    """One subset of a data set. `kind` is "folder", or one of `detection.Kind`."""

    kind: str
    shards: Shards
    parser: Parser = dataclasses.field(default_factory=Parser)  # With the container's usual keys.
    classes: dict[int, ClassName] = dataclasses.field(default_factory=dict)  # By stored label.
    classes_are_complete: bool = True  # Whether they tell how many there are.
    is_split: bool = False  # Whether it is one side of what validation_fraction has divided.
    manifest: "manifest.Manifest | None" = None
    missing: dict[str, int] = dataclasses.field(
        default_factory=dict
    )  # The counts of shards that only the manifest has.
    report: str = ""  # For the user: how a folder's label table was read.

    def class_text(self, stored_label: int) -> str | None:
        """The readable name of a label as it is stored, if the data has one."""
        known = self.classes.get(stored_label)
        return known.text if known else None


def numbered(names: Sequence[str]) -> dict[int, ClassName]:
    """Classes with these names, and labels from 0."""
    return {label: ClassName(name, name) for label, name in enumerate(names)}


def find_dataset(
    selection: Selection,
    subset: str,
    options: ReadOptions,
    watcher: Watcher,
    folders: LabelSettings | None,
) -> Dataset:
    """Lists the files, and reads their indexes. Raises NoShardsError if the subset has none.

    `folders` says how to label a folder of images. Without it, only shards are looked for.
    """

    def find(reads: Reads) -> Dataset:
        chosen = _with_file_as_pattern(selection)
        lister = Lister(chosen, reads)
        is_data = functools.partial(_holds_examples, options, watcher, reads)
        found = detection.find_files(lister, chosen, subset, reads, is_data)
        if found is None and folders is None:
            raise NoShardsError(f"there are no shards in {selection.data_dir}. Check the path.")
        if (
            found is None
            and folders is not None
            and (folder := _open_folder(lister, chosen, folders, subset, options, watcher, reads))
        ):
            return folder
        found = found or detection.find_files(lister, chosen, subset, reads, lambda *_: True)
        return _open_files(
            lister, *(found or ("tfrecord", lister.shards(subset))), options, watcher, reads
        )

    return watcher.run(find)


def _holds_examples(
    options: ReadOptions, watcher: Watcher, reads: Reads, kind: str, files: list[StoredFile]
) -> bool:
    """A folder of images may have the tars that it came from beside it, or a table in Parquet."""
    if kind == "webdataset":
        return webdataset.has_annotated_samples(files, watcher, options)
    return kind != "parquet" or has_images(files[0], reads)


def _open_files(
    lister: Lister,
    kind: str,
    files: list[StoredFile],
    options: ReadOptions,
    watcher: Watcher,
    reads: Reads,
) -> Dataset:
    if kind == "webdataset":
        parser = Parser(webdataset.IMAGE_KEYS, webdataset.LABEL_KEYS)
        return Dataset(kind, webdataset.WebDatasetShards(files, watcher, options), parser)
    if kind == "parquet":
        shards = parquet.ParquetShards(files, watcher, options, reads)
        image, label, _, names = shards.columns
        return Dataset(
            kind,
            shards,
            Parser((image,), (label or "label",), allows_unlabelled=True),
            numbered(names),
        )
    if kind == "array_record":
        classes = numbered(_read_tfds_names(lister, files, reads))
        return Dataset(
            kind,
            ArrayRecordShards(files, watcher, options, reads),
            Parser(allows_unlabelled=True),
            classes,
        )
    return _open_tfrecords(lister, files, options, watcher, reads)


def _with_file_as_pattern(selection: Selection) -> Selection:
    """One local file can stand for a data folder, as its subset train."""
    path = os.path.expanduser(selection.data_dir or "")
    if not os.path.isfile(path):
        return selection
    folder, name = os.path.split(os.path.abspath(path))
    return selection._replace(
        data_dir=folder,
        file_pattern=(glob.escape(name),),
        validation_file_pattern=selection.validation_file_pattern or f"{name}.validation",
    )


def _open_folder(
    lister: Lister,
    selection: Selection,
    labels: LabelSettings,
    subset: str,
    options: ReadOptions,
    watcher: Watcher,
    reads: Reads,
) -> Dataset | None:
    if not selection.data_dir or not lister.entries(backends.normalise(selection.data_dir)):
        return None
    reader = FolderReader(selection, options.cache_dir, reads, labels)
    try:
        layout = reader.read(subset, options.unlabelled)
    except NoShardsError:
        tree = reader.tree(reader.subset_root("train") or backends.normalise(selection.data_dir))
        if any(any(map(has_image_suffix, listing.file_names())) for listing in tree.values()):
            raise
        return None
    parser = Parser(("image/encoded",), ("label",))
    return Dataset(
        "folder",
        FolderShards(layout, watcher, options, reads),
        parser,
        numbered(layout.classes),
        report=layout.report,
    )


def _open_tfrecords(
    lister: Lister, files: list[StoredFile], options: ReadOptions, watcher: Watcher, reads: Reads
) -> Dataset:
    names = {posixpath.basename(file.path) for file in files}
    folders = list(dict.fromkeys(posixpath.dirname(file.path) for file in files))
    manifests = {
        folder: found for folder in folders if (found := _read_manifest(lister, folder, reads))
    }
    _require_one_class_map(manifests)
    found = manifests.get(folders[0])
    subsets = found.subsets.values() if found else ()
    counts = {name: n for shards in subsets if names & shards.keys() for name, n in shards.items()}
    tables = [table for f in folders if (table := lister.find(f, record_table.FILE_NAME))]
    shards = TFRecordShards(files, watcher, options, tables, counts if len(folders) == 1 else {})
    if not found or not names <= counts.keys():
        classes = numbered(_read_tfds_names(lister, files, reads))
        return Dataset("tfrecord", shards, classes=classes, classes_are_complete=False)
    missing = {name: n for name, n in counts.items() if name not in lister.entries(folders[0])}
    return Dataset("tfrecord", shards, classes=found.classes, manifest=found, missing=missing)


def _require_one_class_map(manifests: dict[str, manifest.Manifest]) -> None:
    seen: dict[int, tuple[str, str]] = {}
    for folder, found in manifests.items():
        for label, (name, _) in found.classes.items():
            other, other_folder = seen.setdefault(label, (name, folder))
            if other != name:
                raise two_class_maps(
                    other_folder, folder, f"the label {label} is {other!r} and {name!r}"
                )


def _read_manifest(lister: Lister, folder: str, reads: Reads) -> manifest.Manifest | None:
    file = lister.find(folder, manifest.FILE_NAME)
    return manifest.decode_manifest(file.read(0, file.size, reads), file.path) if file else None


def _read_tfds_names(lister: Lister, files: Sequence[StoredFile], reads: Reads) -> list[str]:
    """TensorFlow Datasets lists the classes of its feature `label` in a file of their own."""
    file = lister.find(posixpath.dirname(files[0].path), "label.labels.txt")
    return file.read(0, file.size, reads).decode(errors="replace").splitlines() if file else []
