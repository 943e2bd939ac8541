"""What the folders of loose images say: which are subsets, and which are classes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from inception_input.discovery.labels.classes import is_missing
from inception_input.discovery.map_pairing import PHOTO_FOLDER
from inception_input.discovery.names import (
    FoundFile,
    canonical,
    has_foreign_image_suffix,
    is_synset,
    may_be_table,
)
from inception_input.discovery.site import Site
from inception_input.discovery.splits import is_plain_split, name_subsets, split_of
from inception_input.discovery.tree import LINKED, split
from inception_input.errors import ConfigError, some_of

_PART_OF_A_DOWNLOAD = re.compile(
    r"(?i).*\.(tar|tgz|zip|gz|7z|rar)|.*\d-of-\d+"
    r"|(.*[-_ .])?(part|shard|chunk|batch|archive|images|data|dataset|fold|vol)[-_ ]?\d+"
)


class Part(NamedTuple):
    """The images of one subset's folder, or those that lie in no such folder."""

    subset: str
    folder: str  # From the root of the data.
    images: dict[str, str]  # Joined by slashes, for each folder from `folder`.
    others: list[str]  # From the root of the data.
    is_named: bool  # Whether the folder is named for the subset.

    def files(self, site: Site) -> Iterator[FoundFile]:
        root = site.tree.path(self.folder)
        for folder, files in self.images.items():
            yield from (FoundFile(root, posixpath.join(folder, name)) for name in split(files))


class ClassFolders(NamedTuple):
    """The folders of a part that could be its classes."""

    wrapper: str  # The folders above them, each with its slash.
    names: list[str]  # Also of those that are empty.
    doubt: str = ""  # Why they may be no classes.

    def class_of(self, folder: str) -> str:
        """It is empty for a folder that lies in none of them."""
        return canonical(f"{folder}/"[len(self.wrapper) :].partition("/")[0])


def find_parts(site: Site) -> dict[str, Part]:
    """By subset. Raises ConfigError if two folders are named for one."""
    scan = site.scan(site.base)
    if site.table:
        return {"": Part(site.unnamed, "", scan.images, scan.others, False)}
    base = posixpath.join(site.base, _wrapper(below(scan.images, site.base), stop_at_split=True))
    listed = split(site.tree.listing(base.rstrip("/")).folders)
    scans = {name: site.scan(base + name) for name in listed if split_of(name)}
    filled = {name: below(s.images, base + name) for name, s in scans.items() if s.images}
    tops = {folder.partition("/")[0] for folder in below(scan.images, base.rstrip("/"))} - {""}
    parts: dict[str, Part] = {}
    if _are_subsets(site, filled, tops - filled.keys()):
        for name, subset in name_subsets(filled).items():
            if subset in parts:
                raise ConfigError(
                    f"{site.tree.root} has two folders for the subset {subset}: "
                    f"{parts[subset].folder} and {base + name}. Rename one, or give it as data_dir."
                )
            parts[subset] = Part(subset, base + name, filled[name], scans[name].others, True)
    taken = tuple(f"{part.folder}/" for part in parts.values())
    rest = {f: files for f, files in scan.images.items() if not f"{f}/".startswith(taken)}
    others = [name for name in scan.others if not name.startswith(taken)]
    parts[""] = Part(site.unnamed, site.base, below(rest, site.base), others, False)
    return parts


def below(images: dict[str, str], folder: str) -> dict[str, str]:
    """Those at or under a folder, with names that start from it."""
    prefix = posixpath.join(folder, "")
    return {f[len(prefix) :]: files for f, files in images.items() if f"{f}/".startswith(prefix)}


def count_images(joined: Iterable[str]) -> int:
    return sum(files.count("/") + 1 for files in joined)


def _are_subsets(site: Site, named: dict[str, dict[str, str]], rest: set[str]) -> bool:
    """But train may be the name of a class, and so may valid and test_tube."""
    plain = list(filter(is_plain_split, named))
    if site.is_old and not {"train", "val", "valid", "validation"} & {n.lower() for n in plain}:
        return False
    nested = [name for name, images in named.items() if images.keys() - {"", "images"}]
    if not rest:
        return bool(plain or nested) or len(set(map(split_of, named))) > 1
    if len(set(map(split_of, {*plain, *nested}))) > 1 or set(plain) & set(nested):
        return True
    config, others = site.config, site.scan(site.base).others
    has_tables = config.train_labels_file or any(map(may_be_table, others))
    may_be_class = site.is_old or all(name.lower() in ("train", "valid") for name in plain)
    return bool(plain) and (bool(has_tables) or not may_be_class)


def _wrapper(images: dict[str, str], stop_at_split: bool = False) -> str:
    """The folders that hold all the images, but none directly. Each has its slash."""
    parts = posixpath.commonpath(list(images) or [""]).split("/")
    if "/".join(parts) in images:
        parts = parts[: -2 if parts[-1] == "images" else -1]
    if stop_at_split:
        parts = parts[: next((n for n, name in enumerate(parts) if split_of(name)), None)]
    return "".join(f"{name}/" for name in parts if name)


def find_class_folders(site: Site, part: Part) -> ClassFolders:
    """An empty folder keeps its label, but one with other files, such as annotations, has none."""
    if site.table:
        return ClassFolders("", [])
    wrapper = _wrapper(part.images)
    top = posixpath.join(part.folder, wrapper).rstrip("/")
    direct, deeper = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for folder, files in below(part.images, wrapper.rstrip("/")).items():
        name, inner, *_ = [*folder.split("/"), ""]
        if folder in (name, f"{name}/images"):
            direct[name] += count_images([files])
        else:
            deeper[name][inner] += count_images([files])
    loose = direct.pop("", 0)
    filled = direct.keys() | deeper.keys()
    is_box = "images".__eq__ if site.is_old else PHOTO_FOLDER.fullmatch
    is_only_a_box = all(is_box(name) or is_plain_split(name) for name in filled)
    if len(filled) < 2 and (is_only_a_box or loose > direct.total()):
        return ClassFolders(wrapper, [])
    others = {name[len(top) :].lstrip("/") for name in part.others if name.startswith(top)}
    used = {name.partition("/")[0] for name in others if not has_foreign_image_suffix(name)}
    names = [
        name
        for name in split(site.tree.listing(top).folders)
        if name in filled or _keeps_its_label(site, posixpath.join(top, name), name in used)
    ]
    linked = (name for name, why in site.tree.passed_over.items() if why == LINKED)
    site.account.leave_out((name for name in linked if posixpath.dirname(name) == top), LINKED)
    doubt = _doubt(site, top, direct, deeper, others)
    return ClassFolders(wrapper, list(map(canonical, names)), "" if site.is_old else doubt)


def _keeps_its_label(site: Site, folder: str, has_other_files: bool) -> bool:
    if site.is_old:
        return not site.sharding
    is_passed = any(f"{name}/".startswith(f"{folder}/") for name in site.tree.passed_over)
    return not (has_other_files or is_passed or site.scan(folder).images)


def _doubt(
    site: Site, top: str, direct: Counter[str], deeper: dict[str, Counter[str]], others: set[str]
) -> str:
    def is_part(name: str) -> bool:
        """img2dataset leaves a summary beside each folder, whose number its keys start with."""
        is_tar = f"{name}.tar" in site.tree.opened and name[-3:].isdecimal() and not is_synset(name)
        first = site.tree.listing(posixpath.join(top, name)).files[:20]
        if len(name) == 5 and name.isdecimal() and re.match(rf"{name}\d{{4,}}\.", first):
            return True
        return is_tar or f"{name}_stats.json" in others or bool(_PART_OF_A_DOWNLOAD.fullmatch(name))

    names = sorted(direct.keys() | deeper.keys())
    if 2 * len(parts := list(filter(is_part, names))) > len(names):
        return f"the folders {some_of(parts, 3)} are named as the parts of a download are"
    if (box := next(filter(PHOTO_FOLDER.fullmatch, names), None)) and names[1:]:
        rest = (name for name in names if name != box)
        return f"a folder named {box} lies among {some_of(rest)}, which may be for label_maps"
    if inner := [
        f"{name}/{each}" for name in deeper for each in deeper[name] if is_plain_split(each)
    ]:
        return (
            f"the folders {some_of(inner, 3)} are named for subsets, which belong above the classes"
        )
    nested = [name for name in deeper if name not in direct]
    divided = [name for name in nested if len(deeper[name]) > 1]
    if divided or sum(deeper[name].total() for name in nested) > direct.total():
        name = (divided or nested)[0]
        lower = some_of((f"{name}/{each}" for each in deeper[name]), 3)
        return (
            f"the classes may lie a level deeper, as {lower} do; if all lie there, try the folder "
            f"{site.tree.path(posixpath.join(top, name))}"
        )
    if missing := list(filter(is_missing, names)):
        return f"the folder {missing[0]} is named as a missing value is"
    return ""
