"""Pairs each image with its label map, by their names or by their places in two lists."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from inception_input.discovery.names import canonical
from inception_input.errors import DataError, some_of
from inception_input.sources.label_maps import SUFFIXES, LabelMap, fit_label_map

_MAP_WORDS = r"masks?|labels?|seg|segmentation|gt|gtfine|gtcoarse|labelids|labeltrainids|annos?"
_MAP_WORDS += r"|annotations?|trimap|matte|map|lab|manual1|[lm]"
_IMAGE_WORDS = r"images?|img|rgb|sat|photo|leftimg8bit|training|test"
_MAP_MARK = re.compile(rf"^({_MAP_WORDS})[-_]|([-_. ]({_MAP_WORDS}))+$", re.IGNORECASE)
_IMAGE_MARK = re.compile(rf"^({_IMAGE_WORDS})[-_]|[-_. ]({_IMAGE_WORDS})$", re.IGNORECASE)


def without_label_maps(files: Sequence[Path]) -> list[Path]:
    """The images in a folder that has their maps too, such as 1.jpg without 1_mask.png."""
    stems = {(file.parent, key) for file in files for key in _image_keys(file)}
    return [
        file
        for file in files
        if (key := _unmarked(file)) == canonical(file.stem)
        or (file.parent, key) not in stems
        or file.suffix.lower() not in SUFFIXES
    ]


def pair_label_maps(
    images: Sequence[Path], maps: Sequence[Path], are_lists: bool, max_pixels: int
) -> list[LabelMap]:
    """Each image's map.

    Args:
        images, maps: the files. Any among `maps` that is an image, or cannot be a map, is ignored.
        are_lists: whether the user listed both, so that their order can tell what names do not.
        max_pixels: no larger file is decoded.

    Raises:
        DataError: naming all that do not pair, or whose sizes differ.
    """
    usable = sorted(path for path in set(maps) - set(images) if path.suffix.lower() in SUFFIXES)
    candidates = _match_names(images, usable)
    if (
        are_lists
        and len(images) == len(maps) == len(usable)
        and _order_fits(images, maps, candidates)
    ):
        candidates = [[path] for path in maps]
    pairs = []
    problems = defaultdict(list)
    for image, found in zip(images, candidates, strict=True):
        if len(found) != 1:
            kind = "images with several label maps" if found else "images with no label map"
            problems[kind].append(image.name)
        elif isinstance(fitted := fit_label_map(image, found[0], max_pixels), str):
            problems["size mismatches"].append(fitted)
        else:
            pairs.append(fitted)
    uses = Counter(found[0] for found in candidates if len(found) == 1)
    if orphans := [path.name for path in usable if path not in uses]:
        problems["label maps with no image of their own"] = orphans
    if shared := sorted(path.name for path, count in uses.items() if count > 1):
        problems["label maps that fit several images"] = shared
    if problems:
        listed = "; ".join(f"{kind}: {some_of(names)}" for kind, names in problems.items())
        raise DataError(
            f"{listed}. Give each image one label map of its height and width, in one of "
            f"the formats {', '.join(SUFFIXES)}. "
            "Name it as the image is named, with or without a suffix such as _mask, or give "
            "images and label_maps as two lists in the same order."
        )
    return pairs


def _unmarked(path: Path) -> str:
    return _MAP_MARK.sub("", canonical(path.stem))


def _image_keys(image: Path) -> list[str]:
    stem = canonical(image.stem)
    return [stem, canonical(image.name), _IMAGE_MARK.sub("", stem)]


def _match_names(images: Sequence[Path], maps: Sequence[Path]) -> list[list[Path]]:
    """The maps that fit each image best: by the plainest name, and then by their folder's name."""
    exact: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    marked: dict[tuple[str, str | None], list[Path]] = defaultdict(list)
    for path in maps:
        for folder in (path.parent.name, None):
            exact[canonical(path.stem), folder].append(path)
            # An image's own name may end in a mark too, as 1_l does beside 1_l_mask.
            for key in {_unmarked(path), re.sub(r"[-_. ][^-_. ]+$", "", canonical(path.stem))}:
                if _unmarked(path) != canonical(path.stem):
                    marked[key, folder].append(path)

    def match(image: Path) -> list[Path]:
        stem, name, bare = _image_keys(image)
        ways = [
            (exact, stem),
            (exact, name),
            (marked, stem),
            (marked, name),
            (marked, bare),
            (exact, bare),
        ]
        found = (
            index.get((key, folder)) for index, key in ways for folder in (image.parent.name, None)
        )
        return next(filter(None, found), [])

    return list(map(match, images))


def _order_fits(images: Sequence[Path], maps: Sequence[Path], candidates: list[list[Path]]) -> bool:
    """Whether nothing in the names speaks against pairing the two lists as they stand."""
    if any(
        len(found) == 1 and found != [path] for path, found in zip(maps, candidates, strict=True)
    ):
        return False
    ours, theirs = ([re.findall(r"\d+", path.stem) for path in paths] for paths in (images, maps))
    return ours == theirs or sorted(ours) != sorted(theirs)
