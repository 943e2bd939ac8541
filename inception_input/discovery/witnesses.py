"""Two witnesses must agree: the tables, side files and folders that label or divide images."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from inception_input.discovery.image_folders import ClassFolders, Part
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.classes import clean_labels, plain_form
from inception_input.discovery.labels.columns import ColumnRules, NoLabels, UnclearSplit, has_column
from inception_input.discovery.labels.image_labels import (
    Labelling,
    TableRules,
    names_images,
    read_labelling,
)
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import Table, read_table
from inception_input.discovery.names import FoundFile, canonical, is_id, may_be_table, stem
from inception_input.discovery.site import KAGGLE, Site, split_names
from inception_input.discovery.splits import (
    TEST,
    TRAIN,
    VALIDATION,
    has_one_split,
    name_subsets,
    split_of,
)
from inception_input.discovery.tree import split
from inception_input.errors import ConfigError, as_flag, some_of
from inception_input.files.delimited import column_key
from inception_input.files.text import decode_text, parse_json

BY_FOLDER = "folder"  # As label_column, it takes the classes from the folders.
_MEANT_TO_LABEL = re.compile(r"(?i)(^|/)[^/]*(metadata|label)[^/]*$")
_MEANT_TO_SPLIT = re.compile(r"(?i)(^|[-_/])splits?\.(txt|[ct]sv|json|mat)$")
_SIDE_KEYS = ("cls", "label", "class")
_MOST_SIDE_BYTES = 1 << 20
_PROBED_FILES = 64
_MOST_LISTS = 100


class Testimony(NamedTuple):
    """What all the tables say about the images of one part."""

    labels: dict[FoundFile, str]  # It is empty if the folders are the classes.
    subsets: dict[FoundFile, str]
    tables: list[Labelling]
    training: Labelling  # The classes and ids of the part's own subset.


class Witnesses:
    """Finds and hears those of one part.

    Args:
        site: the data.
        part: its images.
        parts: all of them, by subset. The key "" has the files outside the subsets' folders.
        folders: the part's class folders.
        training: the training subset's labelling, if that lies in another part.
    """

    def __init__(
        self,
        site: Site,
        part: Part,
        parts: dict[str, Part],
        folders: ClassFolders,
        training: Labelling | None,
    ) -> None:
        self._site, self._part, self._parts, self._folders = site, part, parts, folders
        config = site.config
        self._by_folder = config.label_column == BY_FOLDER
        unlabelled = config.unlabelled or self._by_folder
        label_column = None if unlabelled else config.label_column
        split_column = "none" if site.is_old else config.split_column
        features = split_names(config.features)
        keeps_rows = site.options.features is None or bool(set(features) - {"filename"})
        columns = ColumnRules(
            config.file_column, label_column, split_column, unlabelled, features, keeps_rows
        )
        own = part.subset if part.is_named else ""
        mapping = site.locate(config.label_mapping_file)
        self._rules = TableRules(columns, site.watcher, mapping, None, training, own, site.is_old)
        self._has_classes = len(folders.names) > 1 and not folders.doubt
        self._index = functools.cache(self._make_index)
        self._heard: list[tuple[Labelling, str]] = []  # Each with the subset that it lists.

    def hear(self) -> Testimony:
        """Raises ConfigError if they contradict each other, or one that matters is ambiguous."""
        given = self._given()
        for path, subset in given.items():
            table = read_table(path, self._index(""), self._site.watcher)
            self._add(read_labelling(table, self._index(""), self._table_rules()), subset)
        is_settled = self._part.subset in given.values() or "" in given.values()
        if not (self._site.table or (self._site.is_old and (is_settled or self._has_classes))):
            self._hear_found(given, is_settled)
        if not is_settled and not self._has_labels() and not self._rules.columns.unlabelled:
            self._hear_side_files()
        testimony = self._merge(trusts_tables=is_settled)
        if not (testimony.subsets or is_settled or len(self._parts) > 1):
            self._require_split_column()
            self._refuse_unread_split()
        return testimony

    def _require_split_column(self) -> None:
        if (column := self._rules.columns.split_column) not in (None, "none"):
            raise ConfigError(
                f"no table of the images in {self._site.tree.root} has the column {column!r}. "
                "Correct split_column."
            )

    def _refuse_unread_split(self) -> None:
        """Or else the test images that a file lists by their numbers would be trained on."""
        site = self._site
        is_chosen = site.patterns(self._part.subset) or site.config.validation_fraction
        unread = (name for name in self._part.others if name not in site.account.side_files)
        name = next(filter(_MEANT_TO_SPLIT.search, unread), None)
        if name and not (is_chosen or self._rules.columns.split_column):
            raise ConfigError(
                f"{site.tree.path(name)} is named as if it divided the images, but we cannot tell "
                "how. List each subset's file names in train.txt and val.txt, or give "
                "--split_column=none to read them all."
            )

    def _given(self) -> dict[str, str]:
        """The tables that the settings name for this part, each with the subset that it lists."""
        site, part, config = self._site, self._part, self._site.config
        training, other = map(
            site.locate, (config.train_labels_file, config.validation_labels_file)
        )
        if not site.is_training(part.subset):
            # A table called val.csv may fit the test images too, if both are numbered from 0.
            splits = split_of(posixpath.basename(other or "")), split_of(part.subset)
            other = None if splits == (VALIDATION, TEST) and not site.is_old else other
            given = {other or self._kaggles_table(): ""}
        elif other not in (None, training) and VALIDATION not in self._parts:
            given = {training: part.subset, other: VALIDATION}
        else:
            given = {training: ""}
        listed = site.locate(config.labels_file)
        may_label = not (any(given) or self._has_classes or config.unlabelled)
        if listed and may_label and self._names_images(listed):  # Or else it lists classes.
            given = {listed: ""}
            site.tables_as_lists.add(listed)
        return {path: subset for path, subset in given.items() if path}

    def _names_images(self, path: str) -> bool:
        try:
            index = self._index("")
            return names_images(read_table(path, index, self._site.watcher), index)
        except ConfigError:
            return False

    def _kaggles_table(self) -> str | None:
        root = posixpath.dirname(self._site.tree.path(self._part.folder))
        if self._part.subset != VALIDATION or not root.endswith(KAGGLE[-1]) or self._has_classes:
            return None
        above = [root.rsplit("/", up)[0] for up in range(len(KAGGLE) + 1)]
        return next(
            iter(self._site.tree.stored_files([f"{f}/LOC_val_solution.csv" for f in above])), None
        )

    def _found(self, given: Collection[str]) -> dict[str, str]:
        """The tables that could be about this part, each with the subset that it lists."""
        part, site = self._part, self._site
        nearby = (*part.others, *(self._parts[""].others if part.is_named else ()))
        names = [name for name in nearby if may_be_table(name) and name not in site.tree.members]
        lists = [name for name in names if name.endswith(".txt")]
        # So many belong to single images. Beside a subset's class folders, a list adds nothing.
        if len(lists) > _MOST_LISTS or (self._has_classes and part.is_named):
            names = [name for name in names if not name.endswith(".txt")]
        elif not (part.is_named or site.is_old):
            further = _further_lists(nearby, names)
            names += [name for name in further if self._names_images(site.tree.path(name))]
        titles = {
            name: _title(name.removeprefix(f"{part.folder}/"))
            for name in names
            if site.tree.path(name) not in given and name not in site.account.left_out
        }
        splits = {name: split_of(title) or "" for name, title in titles.items()}
        if len(splits) == 1 and not (
            part.is_named or self._has_classes or given or len(self._parts) > 1
        ):
            return dict.fromkeys(splits, "")  # It labels all that there is, whatever its name.
        rivals, subsets, found = Counter(splits.values()), name_subsets(titles.values()), {}
        for name, word in splits.items():
            subset = subsets[titles[name]] if word not in ("", TRAIN) and rivals[word] > 1 else word
            if subset in ("", part.subset):
                found[name] = "" if part.is_named else subset
            elif word not in self._parts and site.is_training(part.subset):
                found[name] = subset
        return found

    def _hear_found(self, given: Collection[str], is_settled: bool) -> None:
        """A table that cannot be read matters only if nothing else surely gives the classes."""
        site, part, failure = self._site, self._part, None
        taken = {file for labelling, _ in self._heard for file in labelling.labels}
        needs_table = not self._rules.columns.unlabelled or site.wanted.label_type != "class"
        matters = not is_settled and needs_table
        for name, subset in self._found(given).items():
            inner = posixpath.dirname(name.removeprefix(f"{part.folder}/"))
            index = self._index(
                inner if inner in part.images and name.startswith(part.folder) else ""
            )
            try:
                table = read_table(site.tree.path(name), index, site.watcher)
                if not names_images(table, index):
                    is_stray = not (part.is_named or subset or name.endswith(".txt"))
                    site.account.leave_out(
                        [name] * is_stray, "it names none of the images", matters
                    )
                    continue
                labelling = self._read(table, index)
            except ConfigError as error:
                if isinstance(error, UnclearSplit) and not is_settled:
                    raise
                is_meant = _MEANT_TO_LABEL.search(name) and not isinstance(error, NoLabels)
                failure = failure or (error if is_meant or len(self._folders.names) < 2 else None)
                why = str(error).removeprefix(site.tree.path(name)).strip(",:. ")
                site.account.leave_out([name], f"it gives no classes: {why}", matters)
                continue
            if is_settled and (not subset or not taken.isdisjoint(labelling.labels)):
                site.account.leave_out([name], "another table was given for its images", False)
            elif not self._is_about_namesakes(name, labelling):
                self._add(labelling, subset)
        has_rows = self._rules.columns.unlabelled and self._heard
        if failure and matters and not (self._has_labels() or has_rows):
            raise failure

    def _read(self, table: Table, index: NameIndex) -> Labelling:
        """A table may lack labels if it divides the images, or has features for class folders.

        It may lack `split_column` too, which `hear` requires of some table.
        """
        rules = self._table_rules()
        columns = rules.columns
        if not has_column(table, columns.split_column):
            columns = columns._replace(split_column="none")
        try:
            return read_labelling(table, index, rules._replace(columns=columns))
        except ConfigError as error:
            columns = columns._replace(unlabelled=True, label_column=None)
            try:
                bare = read_labelling(table, index, rules._replace(columns=columns))
            except ConfigError as other:
                raise other if isinstance(other, UnclearSplit) else error from None
            has_features = self._has_classes and columns.features and columns.keeps_rows
            is_for_split = bare.subsets and bare.sheet and not bare.sheet.spare
            if not (has_features or is_for_split):
                raise
            return bare

    def _is_about_namesakes(self, name: str, labelling: Labelling) -> bool:
        """Whether a table that is named for no subset could as well be training's alone."""
        training = self._parts.get(self._site.training)
        is_shared = not name.startswith(f"{self._part.folder}/") and not split_of(name)
        if not training or training.folder == self._part.folder or not is_shared:
            return False
        names = {file.filename for file in training.files(self._site)}
        return not (labelling.subsets or labelling.missing) and all(
            file.filename in names for file in labelling.labels
        )

    def _hear_side_files(self) -> None:
        """A file beside each image, as in an unpacked WebDataset, may have its label."""
        site, part = self._site, self._part
        beside = {
            n.rpartition(".")[0]: n for e in (".json", ".cls") for n in part.others if n.endswith(e)
        }
        if not beside or site.is_old:
            return
        pairs = (
            (f, beside.get(stem(posixpath.join(part.folder, f.name)))) for f in part.files(site)
        )
        names = {file: name for file, name in pairs if name}
        step = len(names) // _PROBED_FILES + 1
        labels = self._read_side_files(dict(list(names.items())[::step]))
        if not labels or (self._has_classes and not self._disagreement(labels)):
            return
        labels = self._read_side_files(names) if step > 1 else labels
        where = f"the files beside the images in {site.tree.path(part.folder)}"
        listed = self._table_rules().listed
        classes = clean_labels(where, set(labels.values()), listed.names if listed else ())
        labels = {file: classes.get(label, "") for file, label in labels.items()}
        site.account.use(names[file] for file in labels)
        report = f"labels from {where}."
        self._heard.append((Labelling(where, labels, set(classes.values()), {}, report), ""))

    def _read_side_files(self, names: dict[FoundFile, str]) -> dict[FoundFile, str]:
        key = self._site.config.label_key
        keys = [key.removeprefix("json.")] if key else _SIDE_KEYS

        def label_in(name: str, data: bytes) -> Iterator[str]:
            try:
                fields = (
                    {"cls": decode_text(data, name)} if name.endswith("cls") else parse_json(data)
                )
            except ValueError:
                return
            values = (fields.get(key) for key in keys if isinstance(fields, dict))
            yield from (canonical(str(v).strip()) for v in values if isinstance(v, str | int))

        contents = self._site.tree.read_all(list(names.values()), _MOST_SIDE_BYTES)
        found = (next(label_in(*each), "") for each in zip(names.values(), contents, strict=True))
        return {file: label for file, label in zip(names, found, strict=True) if label}

    def _add(self, labelling: Labelling, subset: str) -> None:
        self._heard.append((labelling, subset))
        self._site.account.use(
            [labelling.path, self._rules.mapping_file if labelling.ids else None]
        )
        is_shared = (
            len(self._parts) > 2
            and not subset
            and not labelling.path.startswith(f"{self._site.tree.path(self._part.folder)}/")
        )
        if labelling.missing and not is_shared and not self._site.patterns(self._part.subset):
            self._site.account.note(
                f"{labelling.path}: {len(labelling.missing):,} rows name images that were not "
                f"found: {some_of(labelling.missing, 3)}"
            )

    def _table_rules(self) -> TableRules:
        path = self._site.locate(self._site.config.labels_file)
        is_table = path in self._site.tables_as_lists
        listed = read_class_list(path, self._site.watcher) if path and not is_table else None
        first = next((labelling for labelling, _ in self._heard), None)
        return self._rules._replace(listed=listed, training=self._rules.training or first)

    def _make_index(self, inner: str) -> NameIndex:
        part = self._part
        some = part._replace(images={inner: part.images[inner]}) if inner else part
        above, own = posixpath.split(part.folder)
        names = {posixpath.basename(each.folder) for each in self._parts.values() if each.is_named}
        names.update(split(self._site.tree.listing(above).folders) if part.is_named else ())
        return NameIndex(some.files(self._site), {name: name == own for name in names})

    def _has_labels(self) -> bool:
        return any(labelling.classes for labelling, _ in self._heard)

    def _merge(self, trusts_tables: bool) -> Testimony:
        labels, subsets = dict[FoundFile, str](), dict[FoundFile, str]()
        for labelling, listed in self._heard:
            for file, label in labelling.labels.items():
                if label and labels.setdefault(file, label) != label:
                    self._refuse(file, labelling, f"has the labels {labels[file]!r} and {label!r}")
                subset = labelling.subsets.get(file, listed)
                if subset and subsets.setdefault(file, subset) != subset and not self._site.is_old:
                    self._refuse(file, labelling, f"is in both {subsets[file]} and {subset}")
        if self._has_classes and not trusts_tables:
            self._require_agreement(labels)
            labels = {}
        self._require_own_folders(subsets)
        own = [each for each, listed in self._heard if listed in ("", self._part.subset)]
        classes = set().union(*(each.classes for each in own)) if labels else {*self._folders.names}
        ids = next((each.ids for each in own if each.ids), None)
        tables = [labelling for labelling, _ in self._heard]
        return Testimony(labels, subsets, tables, Labelling("", {}, classes, ids=ids))

    def _refuse(self, file: FoundFile, second: Labelling, problem: str) -> None:
        first = next(each for each, _ in self._heard if file in each.labels)
        raise ConfigError(
            f"{file.path} {problem}, by {first.path} and {second.path}. Remove one of the rows, or "
            "name the tables that count in train_labels_file and validation_labels_file."
        )

    def _require_agreement(self, labels: dict[FoundFile, str]) -> None:
        if file := self._disagreement(labels):
            table = next(each.path for each, _ in self._heard if each.labels.get(file))
            setting = "train" if self._site.is_training(self._part.subset) else VALIDATION
            cure = f", or {as_flag(f'{setting}_labels_file', table)} to follow the table"
            raise ConfigError(
                f"the folders and {table} give different classes: {file.name} has the label "
                f"{labels[file]!r} there. Give --label_column={BY_FOLDER} to follow the folders"
                f"{cure * may_be_table(table)}."
            )

    def _disagreement(self, labels: dict[FoundFile, str]) -> FoundFile | None:
        """Each folder must have a label of its own, which is a number or much like its name."""
        pairs = {
            (self._folders.class_of(posixpath.dirname(f.name)), x): f for f, x in labels.items()
        }
        pairs = {pair: file for pair, file in pairs.items() if pair[0]}
        folders, names = (Counter(pair[n] for pair in pairs) for n in (0, 1))
        odd = (
            (not _are_alike(folder, label), file)
            for (folder, label), file in pairs.items()
            if folders[folder] > 1
            or names[label] > 1
            or not (is_id(label) or _are_alike(folder, label))
        )
        return max(odd, default=(False, None))[1]

    def _require_own_folders(self, subsets: dict[FoundFile, str]) -> None:
        for file, subset in subsets.items() if self._part.is_named else ():
            is_picked = self._site.is_training(self._part.subset) and subset not in self._parts
            if subset != self._part.subset and not is_picked:
                table = next(each.path for each, _ in self._heard if file in each.labels)
                raise ConfigError(
                    f"{file.path} lies in the folder of {self._part.subset}, but {table} puts it "
                    f"in the split {subset}. Move it, or set split_column to none to follow the "
                    "folders."
                )


def _title(name: str) -> str:
    """A list called train_val is for training, as one called trainval is."""
    return re.sub(r"(?i)train[-_+ ]val(id)?(?![a-z])", TRAIN, name.rpartition(".")[0])


def _further_lists(files: Iterable[str], tables: Collection[str]) -> list[str]:
    """Those such as train_ids.txt, which count unless a table is named for the same split."""
    taken = {split_of(posixpath.basename(name)) for name in tables}
    titles = {name: _title(posixpath.basename(name)) for name in files if name.endswith(".txt")}
    lists = [
        n for n, title in titles.items() if has_one_split(title) and split_of(title) not in taken
    ]
    return lists if len(lists) <= _MOST_LISTS else []


def _are_alike(folder: str, label: str) -> bool:
    first, second = (column_key(plain_form(name)) for name in (folder, label))
    return first == second or (not is_id(first + second) and (first in second or second in first))
