"""Works out which files of a folder belong to a subset, and the class of each."""

import fnmatch
import logging
import os
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from inception_input.containers.listing import Selection, subset_names
from inception_input.errors import ConfigError, NoShardsError, some_of
from inception_input.files.cache import cache_path
from inception_input.labelling.classes import choose_classes
from inception_input.labelling.finding import FoundFile, NamedImage, class_folders
from inception_input.labelling.image_labels import names_images, read_image_labels
from inception_input.labelling.names import canonical, has_image_suffix
from inception_input.labelling.tree import Listing, list_one, list_tree
from inception_input.storage import backends
from inception_input.storage.reads import Reads

_log = logging.getLogger(__name__)

_KAGGLE = ("ILSVRC", "Data", "CLS-LOC")
_TABLE_NAME = re.compile(r"\.(csv|tsv)$|label.*\.txt$", re.IGNORECASE)
_SHOWN_TO_GUARD = 20  # Files of each folder, which is enough to tell how the folders are nested.


class Run(NamedTuple):
    """Files of one folder that have one class."""

    folder: str  # From the subset's root.
    files: str  # Joined by slashes.
    class_name: str | None


class Layout(NamedTuple):
    root: str
    runs: list[Run]
    classes: list[str]


class FolderReader:
    def __init__(self, selection: Selection, cache_dir: str | None, reads: Reads) -> None:
        self._selection, self._cache_dir, self._reads = selection, cache_dir, reads
        self._tables_used: set[str] = set()
        self._root = backends.normalise(selection.data_dir or "")
        for name in _KAGGLE:
            if name in self._top(self._root).folder_names() and self._leads_to_kaggle(name):
                self._root = backends.join(self._root, name)
        top = self._top(self._root).folder_names()
        self._splits = (
            top if any(self._folder_of(s, top) for s in ("train", "validation")) else None
        )

    def tree(self, root: str) -> dict[str, Listing]:
        return list_tree(root, self._reads, cache_path(self._cache_dir, [root], ".listing"))

    def subset_root(self, subset: str) -> str | None:
        if self._splits is None:
            return self._root if subset == "train" else None
        folder = self._folder_of(subset, self._splits)
        return folder and backends.join(self._root, folder)

    def read(self, subset: str, unlabelled: bool) -> Layout:
        """Its classes are those of the training images, where there are any."""
        layout = self._read_alone(subset, unlabelled)
        if unlabelled:
            return layout
        found = layout.classes
        if subset != "train" and self.subset_root("train"):
            found = self._read_alone("train", False).classes
        listed = self._path(self._selection.labels_file)
        if listed and listed not in self._tables_used:
            found = [
                c.name for c in choose_classes({*found, *layout.classes}, listed, None).values()
            ]
            return Layout(
                layout.root, [run for run in layout.runs if run.class_name in found], found
            )
        if extra := sorted({run.class_name for run in layout.runs if run.class_name} - set(found)):
            raise ConfigError(
                f"{layout.root} has classes that training lacks: {some_of(extra)}. Rename "
                "or remove "
                "them, or list all classes in labels_file."
            )
        return layout._replace(classes=found)

    def _read_alone(self, subset: str, unlabelled: bool) -> Layout:
        root = self.subset_root(subset)
        if not root:
            raise NoShardsError(
                f"{self._root} has no folder for the subset {subset!r}. Add one"
                + (
                    ", or set validation_fraction to hold out some images."
                    if subset == "validation"
                    else ", or check subset."
                )
            )
        tree = self.tree(root)
        images = {
            folder: files
            for folder, listing in tree.items()
            if (files := self._images(subset, root, folder, listing))
        }
        if not images:
            raise NoShardsError(
                f"there are no images in {root} for the subset {subset!r}. Check data_dir "
                "and file_pattern."
            )
        if unlabelled:
            return Layout(root, [Run(folder, files, None) for folder, files in images.items()], [])
        tops = {folder.partition("/")[0] for folder in images} - {""}
        if table := self._table_of(subset, root, images):
            self._tables_used.add(table)
            return self._by_table(root, images, table)
        if not tops:
            raise ConfigError(
                f"the images in {root} are in no class folders. Give each image's class with "
                f"{'train' if subset == 'train' else 'validation'}_labels_file, or set unlabelled."
            )
        class_folders(root, list(_found(root, images, _SHOWN_TO_GUARD)))
        if loose := images.pop("", None):
            _log.warning(
                "left out images that are in no class folder of %s: %s",
                root,
                some_of(loose.split("/"), 3),
            )
        classes = tree[""].folder_names()
        if subset == "train" and (empty := sorted(set(classes) - tops)):
            _log.warning(
                "%s: these folders have no images, but keep their labels: %s", root, some_of(empty)
            )
        runs = [
            Run(folder, files, canonical(folder.partition("/")[0]))
            for folder, files in images.items()
        ]
        return Layout(root, runs, list(map(canonical, classes)))

    def _images(self, subset: str, root: str, folder: str, listing: Listing) -> str:
        names = list(filter(has_image_suffix, listing.file_names()))
        if patterns := self._selection.own_patterns(subset):
            prefix = posixpath.join(posixpath.relpath(root, self._root), folder, "").removeprefix(
                "./"
            )
            names = [n for n in names if any(fnmatch.fnmatchcase(prefix + n, p) for p in patterns)]
        return "/".join(names)

    def _by_table(self, root: str, images: dict[str, str], table: str) -> Layout:
        files = list(_found(root, images))
        labelling = read_image_labels(table, files, self._path(self._selection.label_mapping_file))
        if left_out := [file.name for file in files if file not in labelling.by_file]:
            _log.warning(
                "left out %d images that have no label in %s: %s",
                len(left_out),
                table,
                some_of(left_out, 3),
            )
        runs = [
            Run(posixpath.dirname(f.name), f.filename, labelling.by_file[f])
            for f in files
            if f in labelling.by_file
        ]
        return Layout(root, runs, sorted(labelling.classes))

    def _table_of(self, subset: str, root: str, images: dict[str, str]) -> str | None:
        """The file that labels each image: as set, or Kaggle's, or the one beside flat images."""
        selection = self._selection
        given = (
            selection.train_labels_file if subset == "train" else selection.validation_labels_file
        )
        if given:
            return self._path(given)
        tops = {folder.partition("/")[0] for folder in images} - {""}
        if len(tops) > 1 or not backends.is_local(root):
            return None
        if kaggles := self._kaggles_table(subset):
            return None if tops else kaggles
        files = list(_found(root, images))
        if (listed := self._path(selection.labels_file)) and names_images(listed, files):
            return listed
        tables = [
            table for table in self._tables_beside(subset, root) if names_images(table, files)
        ]
        if len(tables) > 1:
            raise ConfigError(
                f"several tables could label the images in {root}: {some_of(tables)}. Name one in "
                "train_labels_file or validation_labels_file."
            )
        return tables[0] if tables else None

    def _kaggles_table(self, subset: str) -> str | None:
        names = [f"LOC_{name}_solution.csv" for name in subset_names(subset)]
        paths = (f"{self._root}/{'../' * up}{n}" for up in range(len(_KAGGLE) + 1) for n in names)
        return next(filter(os.path.isfile, map(os.path.normpath, paths)), None)

    def _tables_beside(self, subset: str, root: str) -> list[str]:
        """Those in the subset's folder or named for it or, failing that, all in the data folder."""
        tables = [
            (folder, name)
            for folder in dict.fromkeys([root, self._root])
            for name in self._top(folder).file_names()
            if _TABLE_NAME.search(name)
        ]
        own = [
            (f, name)
            for f, name in tables
            if f == root or any(n in name for n in subset_names(subset))
        ]
        return [backends.join(folder, name) for folder, name in own or tables]

    def _path(self, given: str | None) -> str | None:
        """A relative path may start from the data folder too."""
        beside = given and os.path.join(self._selection.data_dir or "", given)
        return (
            beside
            if given and beside and not os.path.exists(given) and os.path.exists(beside)
            else given
        )

    def _top(self, folder: str) -> Listing:
        return self._reads(folder, lambda: list_one(folder))

    def _leads_to_kaggle(self, name: str) -> bool:
        rest = _KAGGLE[_KAGGLE.index(name) :]
        return not backends.is_local(self._root) or os.path.isdir(os.path.join(self._root, *rest))

    def _folder_of(self, subset: str, folders: list[str]) -> str | None:
        return next(
            (f for name in subset_names(subset) for f in folders if f.lower() == name.lower()), None
        )


def _found(root: str, images: dict[str, str], most: int | None = None) -> Iterator[FoundFile]:
    for folder, files in images.items():
        for filename in files.split("/")[:most]:
            name = posixpath.join(folder, filename)
            yield NamedImage(name, backends.join(root, name), 0, 0, 0)
