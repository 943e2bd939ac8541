"""Finds the subsets of loose images, and the class of each image."""

import dataclasses
import functools
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from inception_input.containers.folder import PARSER, Extras, FileGroup, FolderShards, Layout
from inception_input.containers.manifest import ClassName
from inception_input.discovery.extras import files_beside, find_extras
from inception_input.discovery.image_folders import (
    ClassFolders,
    Part,
    below,
    count_images,
    find_class_folders,
    find_parts,
)
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.classes import follow_list, order_classes
from inception_input.discovery.labels.image_labels import Labelling
from inception_input.discovery.map_pairing import evident_maps
from inception_input.discovery.names import (
    FoundFile,
    has_foreign_image_suffix,
    is_imagenets,
    is_synset,
    stem,
)
from inception_input.discovery.patterns import NameFilter
from inception_input.discovery.site import Site
from inception_input.discovery.source import FOLDER, Source, Trained
from inception_input.discovery.splits import VALIDATION, split_of, subset_key
from inception_input.discovery.tree import split
from inception_input.discovery.witnesses import BY_FOLDER, Testimony, Witnesses
from inception_input.errors import (
    ConfigError,
    NoShardsError,
    as_flag,
    did_you_mean,
    sentence,
    some_of,
)

_IN_NO_LIST = "no list of a subset has it"
_SEEMS_A_MAP = "it seems to be a label map; label_maps reads it as one, and file_pattern as a photo"


class _Division(NamedTuple):
    """A part, with its images sorted into subsets."""

    part: Part
    groups: dict[str, list[FileGroup]]  # By subset.
    testimony: Testimony
    lost: list[str]  # The images that are left out.


class FolderFinder:
    """`trained` tells what another subset has to follow, if there is a training subset."""

    kind = FOLDER

    def __init__(self, site: Site, trained: Callable[[], Trained | None]) -> None:
        self._site, self._trained = site, trained
        self._parts = find_parts(site)
        self._divide = functools.cache(self._divide_part)
        # Images beside the subsets' folders are for training only if that has no folder.
        self._main = site.unnamed if site.unnamed in self._parts else ""
        if site.training in self._parts:
            self._main = site.training

    def subsets(self) -> list[str]:
        """Raises ConfigError if the training images are refused."""
        listed = self._divide(self._main).groups if self._parts[self._main].images else {}
        return list(dict.fromkeys([*listed, *filter(None, self._parts)]))

    def names(self, subset: str) -> list[str]:
        """A subset's images, from the root of the data."""
        division, groups = self._choose(subset, self._classes(subset))
        return list(_names(division.part.folder, groups))

    def training(self) -> Trained:
        ids = self._find(self._site.training)[0].testimony.training.ids
        return Trained(dict(enumerate(self._classes(self._site.training))), ids)

    def open(self, subset: str) -> Source:
        """Raises NoShardsError if there is no such subset, and ConfigError if it is ambiguous."""
        site, classes = self._site, self._classes(subset)
        division, groups = self._choose(subset, classes)
        self._require_apart(subset, division.part, groups)
        folder, names = division.part.folder, [known.name for known in classes]
        prefix = posixpath.join(folder, "")
        members = {
            n[len(prefix) :]: m for n, m in site.tree.members.items() if n.startswith(prefix)
        }
        root, extras, titles = site.tree.path(folder), list[Extras](), list[str]()
        if site.options.features is None or set(site.options.features) - {"filename"}:
            files = [FoundFile(root, name) for name in _names("", groups)]
            others = files_beside(site, site.listed) if site.listed else division.part.others
            extras, titles = find_extras(site, files, division.testimony.tables, others)
            members |= {site.tree.path(name): each for name, each in site.tree.members.items()}
        layout = Layout(root, groups, names, members, extras if any(map(any, extras)) else ())
        shards = site.watcher.run(
            functools.partial(FolderShards, layout, site.watcher, site.options)
        )
        first = posixpath.join(groups[0].folder, split(groups[0].files)[0])
        is_imagenet = (bool(names) and all(map(is_synset, names))) or is_imagenets(first)
        reports = [table.report for table in division.testimony.tables if table.report]
        if not division.testimony.labels and not site.config.unlabelled:
            reports.insert(0, "labels from the names of the folders.")
        return Source(
            FOLDER,
            shards,
            dataclasses.replace(PARSER, label_keys=()) if site.config.unlabelled else PARSER,
            dict(enumerate(classes)),
            turns_photos=not is_imagenet,
            report="\n".join(reports[:3]),
            columns=tuple(titles),
        )

    def _find(self, subset: str) -> tuple[_Division, list[FileGroup]]:
        key = subset_key(subset)
        own = next((k for k, p in self._parts.items() if k and subset in (k, p.folder)), key)
        if own in self._parts:
            division = self._divide(own)
            groups = division.groups.get(own)
        elif subset in split(self._site.tree.listing(self._site.base).folders) and self._main:
            return self._add_folder(subset)
        else:
            division = self._divide(self._main)
            groups = division.groups.get(key)
        is_given = self._site.unnamed == key == VALIDATION and len(self._parts) == 2
        if not groups and is_given and own not in self._parts:
            return self._find(max(self._parts))  # The user has said which subset it is.
        if not groups:
            self._require_most(division)
            self._refuse_missing(subset, division)
        return division, groups or []

    def _add_folder(self, subset: str) -> tuple[_Division, list[FileGroup]]:
        """A folder with no word for a split is a subset once the user asks for it."""
        rest, folder = self._parts[""], posixpath.join(self._site.base, subset)
        others = [name for name in rest.others if name.startswith(f"{folder}/")]
        self._parts[subset] = Part(subset, folder, below(rest.images, subset), others, True)
        images = {f: files for f, files in rest.images.items() if f.split("/")[0] != subset}
        self._parts[""] = rest._replace(images=images)
        self._main = subset if subset == self._site.training else self._main
        return self._find(subset)

    def _refuse_missing(self, subset: str, division: _Division) -> None:
        root, there = self._site.tree.root, [*division.groups, *filter(None, self._parts)]
        if subset in self._parts or not there:
            raise NoShardsError(
                f"there are no images in {root} for the subset {subset!r}. Check data_dir and "
                "file_pattern."
            )
        cure = "set validation_fraction to hold out some images" if subset == VALIDATION else ""
        raise NoShardsError(
            f"{root} has no folder or list for the subset {subset!r}, but only the subsets "
            f"{some_of(dict.fromkeys(there))}. Add one, or {cure or 'check subset'}."
        )

    def _classes(self, subset: str) -> list[ClassName]:
        """They are those of training, where there is any."""
        site, config = self._site, self._site.config
        division, groups = self._find(subset)
        if config.unlabelled:
            return []
        own = {group.class_name or "" for group in groups}
        trained = None if site.is_training(subset) else self._trained()
        path = site.locate(config.labels_file)
        if path and path not in site.tables_as_lists:
            site.account.use([path])
            if trained:
                return list(trained.classes.values())
            found = {g.class_name or "" for each in division.groups.values() for g in each}
            return follow_list(read_class_list(path, site.watcher, found), found)
        if not trained:
            found = division.testimony.training.classes | own
            in_table = bool(division.testimony.labels) and not site.is_old
            return [
                ClassName(name, name) for name in order_classes(found, config.class_order, in_table)
            ]
        names = [known.name for known in trained.classes.values()]
        if extra := sorted(own - set(names)):
            where = site.tree.path(division.part.folder)
            problem = f"{where} has classes that training lacks: {some_of(extra)}"
            raise ConfigError(
                f"{sentence(problem + did_you_mean(extra[0], names))} Rename or remove them, or "
                "list all classes in labels_file."
            )
        return list(trained.classes.values())

    def _choose(self, subset: str, classes: list[ClassName]) -> tuple[_Division, list[FileGroup]]:
        """The images of the subset that the patterns match, and whose classes are listed."""
        site = self._site
        division, groups = self._find(subset)
        names = {known.name for known in classes} if classes else {None}
        unlisted = [group for group in groups if group.class_name not in names]
        site.account.leave_out(
            _names(division.part.folder, unlisted), "labels_file lacks its class"
        )
        if len(unlisted) == len(groups):
            raise ConfigError(
                f"no image of the subset {subset} in {site.tree.root} has one of the classes "
                f"{some_of(sorted(map(str, names)))}. Check labels_file."
            )
        self._require_most(division)
        return division, [group for group in groups if group.class_name in names]

    def _require_most(self, division: _Division) -> None:
        site, lost = self._site, division.lost
        kept = sum(count_images(g.files for g in groups) for groups in division.groups.values())
        if len(lost) > max(kept, site.config.max_bad_records) and not site.is_old:
            reasons = {site.account.left_out[name]: name for name in reversed(lost)}
            raise ConfigError(
                f"most images in {site.tree.root} would be left out: {len(lost):,} of "
                f"{len(lost) + kept:,}. "
                + " ".join(f"{name}: {reason}." for reason, name in reasons.items())
                + f" Mend that, choose the others with file_pattern, or give "
                f"{as_flag('max_bad_records', len(lost))} to go on without them."
            )

    def _require_apart(self, subset: str, part: Part, groups: list[FileGroup]) -> None:
        """Links could put one image into training and into another subset."""
        tree, training = self._site.tree, self._site.training
        other = self._parts.get(VALIDATION if subset == training else self._main)
        if other and other.folder != part.folder and tree.has_links() and not self._site.is_old:
            theirs = (FileGroup(folder, files, None) for folder, files in other.images.items())
            real = {tree.real_path(name): name for name in _names(other.folder, list(theirs))}
            for name in _names(part.folder, groups):
                if twin := real.get(tree.real_path(name)):
                    raise ConfigError(
                        f"{tree.path(name)} and {twin} are one file, which would be in both "
                        f"{subset} and {other.subset}. Remove one of the links."
                    )

    def _divide_part(self, key: str) -> _Division:
        site, part, lost = self._site, self._parts[key], list[str]()
        if not site.patterns(part.subset):
            others = (f"{p.folder}/" for p in self._parts.values() if p.is_named and p is not part)
            site.require_listed(part.folder, tuple(others))
        folders = find_class_folders(site, part)
        part = self._select(part)
        if not part.images:
            return _Division(part, {}, Testimony({}, {}, [], Labelling("", {}, set())), lost)
        is_first = site.config.unlabelled or site.is_training(part.subset)
        trained = None if is_first else self._trained()
        known = {each.name for each in trained.classes.values()} if trained else set()
        training = Labelling("", {}, known, ids=trained.ids) if trained else None
        testimony = Witnesses(site, part, self._parts, folders, training).hear()
        labels, subsets = testimony.labels, testimony.subsets
        if not labels and not site.config.unlabelled:
            self._require_class_folders(part, folders, testimony)
            filled = set(map(folders.class_of, self._parts[key].images))
            if site.is_training(part.subset) and (empty := sorted({*folders.names} - filled)):
                where = site.tree.path(part.folder)
                site.account.note(f"{where}: {some_of(empty)} has no images, but keeps its label")
        odd = sorted(name for name in {*subsets.values()} if name and not split_of(name))
        if odd and site.training not in odd:  # They may be slips of the pen.
            site.account.note(f"{site.tree.root}: a table also has the subsets {some_of(odd)}")
        is_listed = not part.is_named and part.subset in subsets.values()
        groups: dict[str, list[FileGroup]] = defaultdict(list)
        # Where the targets come from tables, an image that is in none of them has no label.
        is_needed = site.table or site.wanted.label_type != "class"
        if is_needed and site.config.unlabelled:
            labels = {file: "row" for table in testimony.tables for file in table.labels}

        def place(folder: str, files: str, subset: str, label: str | None) -> None:
            group = FileGroup(
                folder, files, None if site.config.unlabelled and (label or not labels) else label
            )
            if subset and group.class_name != "":
                return groups[subset].append(group)
            tables = some_of((posixpath.basename(each.path) for each in testimony.tables), 3)
            reason = f"it has no label in {tables}" if labels else "it is in no class folder"
            names = list(_names(part.folder, [group]))
            is_chosen = not site.table or site.listed
            site.account.leave_out(names, reason if subset else _IN_NO_LIST, bool(is_chosen))
            # Beside the lists of several subsets, the rest are usually test images.
            return lost.extend(
                names if is_chosen and (subset or len(set(subsets.values())) < 2) else ()
            )

        root, default = site.tree.path(part.folder), "" if is_listed else part.subset
        for folder, files in part.images.items():
            name = folders.class_of(folder) if folders.names else ""
            for filename in split(files) if labels or subsets else ():
                file = FoundFile(root, posixpath.join(folder, filename))
                place(
                    folder,
                    filename,
                    subsets.get(file, default),
                    labels.get(file, "") if labels else name,
                )
            if not (labels or subsets):
                place(folder, files, default, name)
        for some in groups.values() if site.listed else ():
            some.sort(key=lambda group: site.listed.get(posixpath.join(*group[:2]), 0))
        return _Division(part, dict(groups), testimony, lost + self._strays(key))

    def _select(self, part: Part) -> Part:
        """The images that the user's patterns match, or else all but maps. Each file comes once."""
        site, images = self._site, part.images
        if patterns := site.patterns(part.subset):
            matches, start = NameFilter(patterns), len(site.base) + bool(site.base)
            images = _filter(part, images, lambda name: matches(name[start:]))
        elif not (site.is_old or site.table):
            maps = dict.fromkeys(posixpath.join(part.folder, n) for n in evident_maps(images))
            site.account.leave_out(maps, _SEEMS_A_MAP, not site.wanted.label_maps)
            images = _filter(part, images, lambda name: name not in maps) if maps else images
        if site.tree.has_links() and not site.is_old:
            names = list(_names(part.folder, [FileGroup(*each, None) for each in images.items()]))
            real = {name: site.tree.real_path(name) for name in names}
            top = site.tree.real_path("").rstrip("/")
            ranked = sorted(names, key=lambda name: real[name] != f"{top}/{name}")
            kept = {real[name]: name for name in reversed(ranked)}
            doubles = [name for name in names if kept[real[name]] != name]
            site.account.leave_out(doubles, "it is a link to an image that is read by another name")
            images = _filter(part, images, lambda name: kept[real[name]] == name)
        return part._replace(images=images)

    def _strays(self, key: str) -> list[str]:
        """Leaves out the images of other kinds, and those beside the subsets' folders."""
        site, part, rest = self._site, self._parts[key], self._parts[""]
        if site.patterns(part.subset):
            return []
        foreign = list(filter(has_foreign_image_suffix, part.others))
        if foreign:  # A camera's raw file beside its JPEG is no loss.
            stems = {stem(posixpath.join(part.folder, file.name)) for file in part.files(site)}
            foreign = [name for name in foreign if name.rpartition(".")[0] not in stems]
            site.account.leave_out(foreign, "images of its kind must be converted to JPEG or PNG")
        if not key or key != self._main or not rest.images:
            return foreign
        beside = list(_names(rest.folder, [FileGroup(*each, None) for each in rest.images.items()]))
        if site.tree.has_links():
            named = [each for each in self._parts.values() if each.is_named]
            files = (posixpath.join(p.folder, f.name) for p in named for f in p.files(site))
            read = set(map(site.tree.real_path, files))
            beside = [name for name in beside if site.tree.real_path(name) not in read]
        site.account.leave_out(beside, "it lies in no subset's folder")
        inside = sum(count_images(p.images.values()) for p in self._parts.values() if p.is_named)
        return foreign + (beside if len(beside) > inside else [])

    def _require_class_folders(self, part: Part, folders: ClassFolders, said: Testimony) -> None:
        site, doubt = self._site, folders.doubt
        setting = "train" if site.is_training(part.subset) else VALIDATION
        where, table = site.tree.path(part.folder), f"{setting}_labels_file"
        if not folders.names and said.tables:
            raise ConfigError(
                f"{said.tables[0].path} names the images in {where}, but gives no labels. Fill "
                "them in, choose their column with --label_column, or set unlabelled."
            )
        if not folders.names:
            raise ConfigError(
                f"the images in {where} are in no class folders, and no table gives their labels. "
                f"Make one folder for each class, give each image's class with {table}, or set "
                "unlabelled."
            )
        if doubt and site.config.label_column != BY_FOLDER:
            raise ConfigError(
                f"cannot tell the classes in {where}: {doubt}. Give --label_column={BY_FOLDER} if "
                f"its folders are the classes, or else give a table with {table}, or set "
                "unlabelled."
            )


def _names(top: str, groups: list[FileGroup]) -> Iterator[str]:
    for group in groups:
        prefix = posixpath.join(top, group.folder, "")
        yield from (prefix + name for name in split(group.files))


def _filter(part: Part, images: dict[str, str], keeps: Callable[[str], bool]) -> dict[str, str]:
    kept = {
        folder: "/".join(name for name in split(files) if keeps(prefix + name))
        for folder, files in images.items()
        for prefix in [posixpath.join(part.folder, folder, "")]
    }
    return {folder: files for folder, files in kept.items() if files}
