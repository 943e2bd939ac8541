"""Works out which files of a folder belong to a subset, and the class of each."""

import fnmatch
import itertools
import logging
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from inception_input.discovery.labels.classes import ClassOrder, choose_classes, order_classes
from inception_input.discovery.labels.finding import FoundFile, NamedImage, class_folders
from inception_input.discovery.labels.guards import (
    check_classes,
    warn_of_empty_folders,
    warn_of_foreign_images,
    warn_of_overlap,
    warn_of_unlabelled,
)
from inception_input.discovery.labels.image_labels import (
    Labelling,
    TableRules,
    may_be_table,
    names_images,
    read_image_labels,
)
from inception_input.discovery.listing import Selection, subset_names
from inception_input.discovery.names import canonical, has_image_suffix, is_split_name
from inception_input.discovery.tree import Listing, list_one, list_tree
from inception_input.errors import ConfigError, NoShardsError, some_of
from inception_input.files.cache import cache_path
from inception_input.storage import backends
from inception_input.storage.reads import Reads

_log = logging.getLogger(__name__)

_NAMES_A_SUBSET = re.compile(r"(?i)(?<![a-z])(train(ing)?|val(id(ation)?)?|test)(?![a-z])")
_KAGGLE = ("ILSVRC", "Data", "CLS-LOC")
_SHOWN_TO_GUARD = 20  # Files of each folder, which is enough to tell how the folders are nested.


class FileGroup(NamedTuple):
    """Files of one folder that have one class."""

    folder: str  # From the subset's root.
    files: str  # Joined by slashes.
    class_name: str | None


class Layout(NamedTuple):
    """The images of one subset, in the order of their ids."""

    root: str
    groups: list[FileGroup]
    classes: list[str]  # By label.
    report: str = ""  # For the user: how a label table was read.


class LabelSettings(NamedTuple):
    """The settings of the same names."""

    file_column: str | None = None
    label_column: str | None = None
    class_order: ClassOrder | None = None


class FolderReader:
    """Reads the layout of the folder that `selection` names. It is not thread-safe."""

    def __init__(
        self, selection: Selection, cache_dir: str | None, reads: Reads, labels: LabelSettings
    ) -> None:
        self._selection, self._cache_dir, self._reads = selection, cache_dir, reads
        self._labels = labels
        self._tables_used: set[str] = set()
        self._listed: dict[str, Listing] = {}
        self._trees: dict[str, dict[str, Listing]] = {}
        self._training: Labelling | None = None
        self._root = backends.normalise(selection.data_dir or "")
        for name in _KAGGLE:
            if name in self._top(self._root).folder_names() and self._leads_to_kaggle(name):
                self._root = backends.join(self._root, name)
        top = self._top(self._root).folder_names()
        is_split = any(self._folder_of(subset, top) for subset in ("train", "validation"))
        self._splits = top if is_split and not self._has_class_named_as_split(top) else None

    def tree(self, root: str) -> dict[str, Listing]:
        """Every folder below `root`, from the cache where that is still right."""
        cache = cache_path(self._cache_dir, [root], ".listing")
        if root not in self._trees:
            self._trees[root] = list_tree(root, self._reads, cache)
        return self._trees[root]

    def subset_root(self, subset: str) -> str | None:
        """The folder with a subset's images. A list of its own can pick them from training's."""
        if self._splits is None and subset == "train":
            return self._root
        if folder := self._folder_of(subset, self._splits or []):
            return backends.join(self._root, folder)
        if subset in subset_names("validation") and self._selection.validation_labels_file:
            return self.subset_root("train")
        return None

    def read(self, subset: str, unlabelled: bool) -> Layout:
        """Its classes are those of the training images, where there are any.

        Raises:
            NoShardsError: if the subset has no folder or no images.
            ConfigError: if its labels are ambiguous, or it has classes that training lacks.
        """
        if unlabelled and not self._shares_folder(subset):
            return self._read_alone(subset, True)
        training = None
        if subset != "train" and self.subset_root(subset) and self.subset_root("train"):
            training = self._read_alone("train", False)
        layout = self._read_alone(subset, False)
        if training and training.root == layout.root:
            warn_of_overlap(_names(training) & _names(layout))
        if unlabelled:
            return Layout(
                layout.root, [group._replace(class_name=None) for group in layout.groups], []
            )
        found = (training or layout).classes
        counts: Counter[str] = Counter()
        for group in layout.groups:
            counts[group.class_name or ""] += group.files.count("/") + 1
        check_classes(layout.root, counts, is_training=not training)
        listed = self._path(self._selection.labels_file)
        if listed and listed not in self._tables_used:
            chosen = choose_classes({*found, *layout.classes}, listed, None)
            names = dict.fromkeys(known.name for known in chosen.values())
            groups = [group for group in layout.groups if group.class_name in names]
            return layout._replace(groups=groups, classes=list(names))
        if extra := sorted(counts.keys() - set(found)):
            raise ConfigError(
                f"{layout.root} has classes that training lacks: {some_of(extra)}. Rename or "
                "remove them, or list all classes in labels_file."
            )
        return layout._replace(classes=order_classes(found, self._labels.class_order))

    def _shares_folder(self, subset: str) -> bool:
        """Whether only the tables tell this subset's images from those of another."""
        roots = {self.subset_root(name) for name in ("train", "validation", subset)}
        return len(roots) == 1 and None not in roots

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
        others: list[str] = []  # The files of those folders that have more than images.
        images = {
            folder: files
            for folder, listing in tree.items()
            if (files := self._images(subset, root, folder, listing))
        }
        for folder, listing in tree.items():
            if len(listing.files) > len(images.get(folder, "")):
                others += (posixpath.join(folder, name) for name in listing.file_names())
        warn_of_foreign_images(root, others)
        if not images:
            raise NoShardsError(
                f"there are no images in {root} for the subset {subset!r}. Check data_dir "
                "and file_pattern."
            )
        if unlabelled:
            return Layout(
                root, [FileGroup(folder, files, None) for folder, files in images.items()], []
            )
        tops = {folder.partition("/")[0] for folder in images} - {""}
        if table := self._table_of(subset, root, images):
            self._tables_used.add(table)
            return self._by_table(subset, root, images, table)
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
        if subset == "train":
            warn_of_empty_folders(root, set(classes) - tops, keep_labels=True)
        groups = [
            FileGroup(folder, files, canonical(folder.partition("/")[0]))
            for folder, files in images.items()
        ]
        names = list(map(canonical, classes))
        if subset == "train":
            self._training = Labelling({}, set(names))
        return Layout(root, groups, names)

    def _images(self, subset: str, root: str, folder: str, listing: Listing) -> str:
        names = list(filter(has_image_suffix, listing.file_names()))
        if patterns := self._selection.own_patterns(subset):
            prefix = posixpath.join(posixpath.relpath(root, self._root), folder, "").removeprefix(
                "./"
            )
            names = [n for n in names if any(fnmatch.fnmatchcase(prefix + n, p) for p in patterns)]
        return "/".join(names)

    def _by_table(self, subset: str, root: str, images: dict[str, str], table: str) -> Layout:
        files = list(_found(root, images))
        rules = TableRules(
            self._labels.file_column,
            self._labels.label_column,
            self._path(self._selection.label_mapping_file),
            None
            if (listed := self._path(self._selection.labels_file)) in self._tables_used
            else listed,
        )
        labelling = read_image_labels(table, files, rules, self._training)
        _log.info("%s", labelling.report)
        left_out = [file for file in files if file not in labelling.by_file]
        if subset == "train":
            self._training = labelling
        if self._shares_folder(subset) and subset != "train":
            left_out = []
        elif self._shares_folder(subset):
            other = self._path(self._selection.validation_labels_file) or ""
            held_out = read_image_labels(other, files, rules, labelling).by_file
            left_out, table = [f for f in left_out if f not in held_out], f"{table} or {other}"
        warn_of_unlabelled(table, [file.name for file in left_out])
        groups = [
            FileGroup(posixpath.dirname(f.name), f.filename, labelling.by_file[f])
            for f in files
            if f in labelling.by_file
        ]
        return Layout(root, groups, sorted(labelling.classes), labelling.report)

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
        """Those in the subset's folder or named for it or, failing that, those for no subset."""
        tables = [
            (folder, name)
            for folder in dict.fromkeys([root, self._root])
            for name in self._top(folder).file_names()
            if may_be_table(name) and not self._is_for_validation(backends.join(folder, name))
        ]
        own = [
            (f, name)
            for f, name in tables
            if f == root or any(n in name for n in subset_names(subset))
        ]
        shared = [(f, name) for f, name in tables if not _NAMES_A_SUBSET.search(name)]
        return [backends.join(folder, name) for folder, name in own or shared]

    def _is_for_validation(self, table: str) -> bool:
        given = self._path(self._selection.validation_labels_file)
        return given is not None and os.path.realpath(given) == os.path.realpath(table)

    def _path(self, given: str | None) -> str | None:
        """A relative path may start from the data folder too."""
        beside = given and os.path.join(self._selection.data_dir or "", given)
        return (
            beside
            if given and beside and not os.path.exists(given) and os.path.exists(beside)
            else given
        )

    def _top(self, folder: str) -> Listing:
        if folder not in self._listed:
            self._listed[folder] = self._reads(folder, lambda: list_one(folder))
        return self._listed[folder]

    def _has_class_named_as_split(self, folders: list[str]) -> bool:
        """A folder train may lie between bus and tram, and a folder valid beside invalid."""

        def has_only_images(name: str) -> bool:
            listing = self._top(backends.join(self._root, name))
            names = listing.file_names()
            is_plain = not listing.folders and not any(map(may_be_table, names))
            return is_plain and any(map(has_image_suffix, names))

        named = list(filter(is_split_name, folders))
        tables = [self._selection.train_labels_file, self._selection.validation_labels_file]
        if len(named) != 1 or any(tables) or not has_only_images(named[0]):
            return False
        others = filter(has_only_images, (name for name in folders if name not in named))
        wanted = 2 if named[0].lower() == "train" else 1
        if len(list(itertools.islice(others, wanted))) < wanted:
            return False
        return not any(map(may_be_table, self._top(self._root).file_names()))

    def _leads_to_kaggle(self, name: str) -> bool:
        rest = _KAGGLE[_KAGGLE.index(name) :]
        return not backends.is_local(self._root) or os.path.isdir(os.path.join(self._root, *rest))

    def _folder_of(self, subset: str, folders: list[str]) -> str | None:
        return next(
            (f for name in subset_names(subset) for f in folders if f.lower() == name.lower()), None
        )


def _names(layout: Layout) -> set[str]:
    return {
        posixpath.join(group.folder, name)
        for group in layout.groups
        for name in group.files.split("/")
    }


def _found(root: str, images: dict[str, str], most: int | None = None) -> Iterator[FoundFile]:
    for folder, files in images.items():
        for filename in files.split("/")[:most]:
            name = posixpath.join(folder, filename)
            yield NamedImage(name, backends.join(root, name), 0, 0, 0)
