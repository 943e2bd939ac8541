"""Finds the files that an ImageSequence is given, and the class of each."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.discovery.labels import guards
from inception_input.discovery.labels.classes import choose_classes
from inception_input.discovery.labels.finding import NamedImage, class_folders, find_files
from inception_input.discovery.labels.image_labels import TableRules, read_image_labels
from inception_input.discovery.names import canonical, has_image_suffix
from inception_input.discovery.tree import list_one
from inception_input.errors import ConfigError, DataError, some_of

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def is_folder(files: Files) -> bool:
    """Whether one path was given, and not a list of them."""
    return isinstance(files, str | os.PathLike)


def list_files(files: Files) -> list[Path]:
    """All files below a folder, sorted, or the list as it is. Raises ConfigError if one is gone."""
    if isinstance(files, str | os.PathLike):
        if not os.path.isdir(files):
            raise ConfigError(f"{files} is not a folder. Give a folder, or a list of files.")
        return [Path(files, found.name) for found in find_files(Path(files))]
    paths = [Path(file) for file in files]
    if missing := [path for path in paths if not path.is_file()]:
        raise ConfigError(f"these files do not exist: {some_of(missing)}. Check the paths.")
    return paths


def list_images(images: Files) -> list[Path]:
    """As `list_files`, but of a folder only the images. Raises ConfigError if there are none."""
    paths = list_files(images)
    if is_folder(images):
        guards.warn_of_foreign_images(images, map(str, paths))
        paths = [path for path in paths if has_image_suffix(path.name)]
    if not paths:
        raise ConfigError(
            f"there are no images in {images!r}. Give a folder of images, or a list of files."
        )
    return paths


def label_by_folder(images: Files, paths: list[Path]) -> list[str]:
    """Each image's top folder or, in a list of files, the folder that it lies in."""
    if not isinstance(images, str | os.PathLike):
        return [canonical(path.parent.name) for path in paths]
    files = _as_found(images, paths)
    if loose := [file.name for file in files if not file.folder]:
        raise ConfigError(
            f"these images are in no class folder of {images}: {some_of(loose)}. Move them, or "
            "give labels= or label_maps=."
        )
    folders = class_folders(root := os.fspath(images), files, strict=False)
    empty = set(list_one(root).folder_names()) - folders
    guards.warn_of_empty_folders(root, empty, keep_labels=False)
    return [canonical(file.folder or "") for file in files]


def label_by_table(images: Files, paths: list[Path], table: str, config: Config) -> dict[Path, str]:
    """The class of each image that the table labels. Raises ConfigError as `read_image_labels`."""
    files = _as_found(images if isinstance(images, str | os.PathLike) else None, paths)
    rules = TableRules(*(getattr(config, name) for name in TableRules._fields))
    labels = read_image_labels(table, files, rules).by_file
    guards.warn_of_unlabelled(table, [file.name for file in files if file not in labels])
    return {path: labels[file] for path, file in zip(paths, files, strict=True) if file in labels}


def number_classes(
    where: object, labels: NDArray[Any], config: Config, is_training: bool
) -> tuple[list[str], NDArray[np.int64]]:
    """The classes in the order that the settings give, and each label's place among them.

    A label that the setting `labels_file` leaves out has the place -1.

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
    guards.check_classes(where, Counter(labels.tolist()), is_training)
    classes = choose_classes(names.tolist(), config.labels_file, None, config.class_order).values()
    places = {known.name: place for place, known in enumerate(classes)}
    return list(places), np.array([places.get(name, -1) for name in names])[numbers]


def _as_found(root: str | os.PathLike[str] | None, paths: Sequence[Path]) -> list[NamedImage]:
    names = (path.relative_to(root or path.parent.parent).as_posix() for path in paths)
    return [NamedImage(name, str(path), 0, 0, 0) for name, path in zip(names, paths, strict=True)]
