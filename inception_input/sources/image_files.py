"""Finds the files that an ImageSequence is given, and the class of each."""

import dataclasses
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.discovery import tree
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.classes import clean_labels, follow_list, order_classes
from inception_input.discovery.labels.columns import ColumnRules
from inception_input.discovery.labels.image_labels import TableRules, read_labelling
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import read_table
from inception_input.discovery.map_pairing import may_be_map, pair_maps, without_maps
from inception_input.discovery.names import FoundFile, has_image_suffix
from inception_input.discovery.site import make_watcher
from inception_input.discovery.source import FOLDER, Source
from inception_input.discovery.survey import open_source
from inception_input.errors import ConfigError, DataError, some_of
from inception_input.images.label_maps import Header, read_header, read_values

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def is_folder(files: Files) -> bool:
    """Whether one path was given, and not a list of them."""
    return isinstance(files, str | os.PathLike)


def list_files(files: Files) -> list[Path]:
    """All files below a folder, sorted, or the list as it is. Raises ConfigError if one is gone."""
    if isinstance(files, str | os.PathLike):
        if not os.path.isdir(files):
            raise ConfigError(f"{files} is not a folder. Give a folder, or a list of files.")
        return [Path(files, name) for name in tree.list_files(os.path.abspath(files))]
    paths = [Path(file) for file in files]
    if missing := [path for path in paths if not path.is_file()]:
        raise ConfigError(f"these files do not exist: {some_of(missing)}. Check the paths.")
    return paths


def list_images(images: Files) -> list[Path]:
    """As `list_files`, but of a folder only the images. Raises ConfigError if there are none."""
    paths = list_files(images)
    if is_folder(images):
        paths = [path for path in paths if has_image_suffix(path.name)]
    if not paths:
        raise ConfigError(
            f"there are no images in {images!r}. Give a folder of images, or a list of files."
        )
    return paths


def open_folder(folder: Any, table: Any, config: Config) -> Source:
    """The folder as a Pipeline reads it. Raises ConfigError."""
    setting = "train_labels_file" if config.subset == "train" else "validation_labels_file"
    given = {"data_dir": os.fspath(folder)} | ({setting: os.fspath(table)} if table else {})
    source = open_source(dataclasses.replace(config, **given), config.subset)
    if source.kind != FOLDER:
        raise ConfigError(
            f"{folder} holds {source.kind} files. Read them with Pipeline.as_keras()."
        )
    return source


def label_by_table(paths: list[Path], table: str, config: Config) -> list[str]:
    """Each image's class. Raises ConfigError if the table is ambiguous, or lacks an image."""
    files = [
        FoundFile(str(path.parent.parent), f"{path.parent.name}/{path.name}") for path in paths
    ]
    watcher = make_watcher(config)
    listed = read_class_list(config.labels_file, watcher) if config.labels_file else None
    columns = ColumnRules(config.file_column, config.label_column, "none")
    rules, index = TableRules(columns, watcher, config.label_mapping_file, listed), NameIndex(files)
    labels = read_labelling(read_table(table, index, watcher), index, rules).labels
    if lacking := [file.filename for file in files if not labels.get(file)]:
        raise ConfigError(
            f"{table} has no label for {some_of(lacking)}. Add it, or leave those out."
        )
    return [labels[file] for file in files]


def number_classes(
    where: str, labels: NDArray[Any], config: Config, in_table: bool
) -> tuple[list[str], NDArray[np.int64]]:
    """The classes in the order that the settings give, and each label's place among them.

    A missing value, and a label that the setting `labels_file` leaves out, have the place -1.

    Raises:
        DataError: if a label is missing, or names and numbers are mixed.
    """
    is_text = isinstance(labels[0], str)
    # NaN is the one value that differs from itself.
    odd = [n for n, x in enumerate(labels) if x is None or isinstance(x, str) != is_text or x != x]
    if odd:
        raise DataError(
            f"{where}: label {odd[0]} is {labels[odd[0]]!r}, beside others such as "
            f"{labels[odd[0] - 1]!r}. Give every image a label, and all of one type."
        )
    names, numbers = np.unique(labels, return_inverse=True)
    if not is_text:
        return names.tolist(), numbers
    path = config.labels_file
    listed = read_class_list(path, make_watcher(config), set(names)) if path else None
    cleaned = clean_labels(where, names.tolist(), listed.names if listed else ())
    classes = order_classes({*cleaned.values()}, config.class_order, in_table)
    classes = [known.name for known in follow_list(listed, classes)] if listed else classes
    places = {name: place for place, name in enumerate(classes)}
    return classes, np.array([places.get(cleaned.get(name, ""), -1) for name in names])[numbers]


def pair_files(images: Files, label_maps: Files) -> tuple[list[Path], list[Path], list[str]]:
    """The images, their maps, and the names of the maps that may or may not lie upright.

    Raises:
        DataError: naming all that do not pair, or whose sizes differ.
    """
    given = [(os.path.abspath(path), path) for path in list_images(images)]
    paths, maps = [path for path, _ in given], list(map(os.path.abspath, list_files(label_maps)))
    if is_folder(images) and set(paths) <= set(maps):
        by_folder = itertools.groupby(sorted(paths, key=os.path.dirname), os.path.dirname)
        kept = {path for _, some in by_folder for path in without_maps(list(some))}
        paths = [path for path in paths if path in kept]
    elif is_folder(images):  # The maps may have a folder of their own within that of the images.
        paths = list(itertools.filterfalse(set(maps).__contains__, paths))
    usable = set(filter(may_be_map, maps)) - set(paths)
    top = os.path.commonpath(list(map(os.path.dirname, usable)) or ["/"])
    found, are_lists = pair_maps(paths, usable, top), not any(map(is_folder, (images, label_maps)))
    if are_lists and len(paths) == len(maps) == len(usable) and _order_fits(paths, maps, found):
        found = [[path] for path in maps]
    problems, doubtful = defaultdict(list), []
    for image, some in zip(map(Path, paths), found, strict=True):
        if len(some) != 1:
            kind = "images with several label maps" if some else "images with no label map"
            problems[kind].append(image.name)
            continue
        photo, name = _read_header(image), os.path.basename(some[0])
        own = _read_header(Path(some[0]), photo)
        if own.shape != photo.shape and photo.upright_shape not in (own.shape, own.upright_shape):
            sizes = f"{image.name} is {photo.shape} but {name} is {own.shape}"
            problems["size mismatches"].append(sizes)
        elif photo.orientation > own.orientation == 1 and photo.shape == photo.upright_shape:
            doubtful.append(name)
    uses = Counter(some[0] for some in found if len(some) == 1)
    problems["label maps with no image of their own"] = sorted(usable - uses.keys())
    problems["label maps that fit several images"] = [path for path in uses if uses[path] > 1]
    if listed := [f"{kind}: {some_of(names)}" for kind, names in problems.items() if names]:
        raise DataError(
            f"{'; '.join(listed)}. Give each image one label map of its height and width. Name it "
            "as the image is named, with or without a suffix such as _mask, or give images and "
            "label_maps as two lists in the same order."
        )
    return list(map(dict(given).__getitem__, paths)), [Path(some[0]) for some in found], doubtful


def _read_header(path: Path, photo: Header | None = None) -> Header:
    """Of an image or, with its `photo`, of a map."""
    try:
        with path.open("rb") as file:
            if photo and not has_image_suffix(path.name):
                return Header(read_values(file.read(), photo)[0].shape, 1)
            return read_header(file, 2**32)
    except (ValueError, OSError) as error:
        raise DataError(f"{path}: {error}. Repair or remove the file.") from None


def _order_fits(images: list[str], maps: list[str], found: list[list[str]]) -> bool:
    """Whether nothing in the names speaks against pairing the two lists as they stand."""
    if any(len(some) == 1 and some != [path] for path, some in zip(maps, found, strict=True)):
        return False
    ours, theirs = ([re.findall(r"\d+", Path(path).stem) for path in x] for x in (images, maps))
    return ours == theirs or sorted(ours) != sorted(theirs)
