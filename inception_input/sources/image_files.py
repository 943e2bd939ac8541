"""Finds image files, and the class or label map of each."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from inception_input.errors import ConfigError, DataError, some_of
from inception_input.labelling.finding import find_files
from inception_input.labelling.names import canonical, has_image_suffix
from inception_input.sources.label_maps import SUFFIXES, map_shape, picture_size

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def list_images(images: Files) -> list[Path]:
    paths = _list(images)
    if isinstance(images, str | os.PathLike):
        paths = [path for path in paths if has_image_suffix(path.name)]
    if not paths:
        raise ConfigError(
            f"there are no images in {images!r}. Give a folder of images, or a list of files."
        )
    return paths


def class_names_from_folders(images: Files, paths: list[Path]) -> list[str]:
    """Each image's top folder or, in a list of files, the folder that it lies in."""
    if not isinstance(images, str | os.PathLike):
        return [canonical(path.parent.name) for path in paths]
    parts = [path.relative_to(images).parts for path in paths]
    if loose := [part[0] for part in parts if len(part) == 1]:
        raise ConfigError(
            f"these images are in no class folder of {images}: {some_of(loose)}. Move them, or "
            "give labels= or label_maps=."
        )
    return [canonical(part[0]) for part in parts]


def match_label_maps(images: list[Path], label_maps: Files) -> list[tuple[Path, tuple[int, int]]]:
    """Each image's map, and their common shape. Raises DataError, naming all that do not pair."""
    by_stem = defaultdict(list)
    for path in sorted(set(_list(label_maps)) - set(images)):
        if path.suffix.lower() in SUFFIXES:
            by_stem[canonical(path.stem)].append(path)
    pairs = []
    problems = defaultdict(list)
    for image in images:
        found = by_stem.get(canonical(image.stem)) or by_stem.get(canonical(image.name)) or []
        found = [path for path in found if path.parent.name == image.parent.name] or found
        if len(found) != 1:
            problems[
                "images with several label maps" if found else "images with no label map"
            ].append(image.name)
            continue
        shape = picture_size(image)
        if (other := map_shape(found[0], shape)) != shape:
            problems["size mismatches"].append(
                f"{image.name} is {shape} but {found[0].name} is {other}"
            )
        pairs.append((found[0], shape))
    used = {path for path, _ in pairs}
    if orphans := [path.name for paths in by_stem.values() for path in paths if path not in used]:
        problems["label maps with no image of their own"] = orphans
    if len(used) < len(pairs):
        maps = [path for path, _ in pairs]
        problems["label maps that fit several images"] = sorted(
            {p.name for p in maps if maps.count(p) > 1}
        )
    if problems:
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in problems.items())
        raise DataError(
            f"{listed}. Give each image one label map, with its stem, height and width."
        )
    return pairs


def _list(files: Files) -> list[Path]:
    if isinstance(files, str | os.PathLike):
        if not os.path.isdir(files):
            raise ConfigError(f"{files} is not a folder. Give a folder, or a list of files.")
        return [Path(files, found.name) for found in find_files(Path(files))]
    paths = [Path(file) for file in files]
    if missing := [path for path in paths if not path.is_file()]:
        raise ConfigError(f"these files do not exist: {some_of(missing)}. Check the paths.")
    return paths
