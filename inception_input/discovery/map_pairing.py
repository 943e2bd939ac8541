"""Pairs each image with its label map, by their names and folders."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from inception_input.discovery.names import canonical, has_image_suffix
from inception_input.discovery.splits import split_of, subset_key

_MAP_WORDS = r"masks?|labels?|seg|segmentation|gt|gtfine|gtcoarse|labelids|labeltrainids|annos?"
_MAP_WORDS += r"|annotations?|trimap|matte|map|lab|manual1|[lm]"
_IMAGE_WORDS = r"images?|img|rgb|sat|photo|leftimg8bit|training|test"
_MAP_MARK = re.compile(rf"^({_MAP_WORDS})[-_]|([-_. ]({_MAP_WORDS}))+$", re.IGNORECASE)
_IMAGE_MARK = re.compile(rf"^({_IMAGE_WORDS})[-_]|[-_. ]({_IMAGE_WORDS})$", re.IGNORECASE)
_PLAIN_FOLDER = re.compile(r"(?i)(image|img|photo|mask|label|map|annotation)s?|gt|seg|")
PHOTO_FOLDER = re.compile(r"(?i)(jpe?g|png|rgb|raw)?[-_ ]?(images?|imgs?)|leftimg8bit")
_MAP_FOLDER = re.compile(
    r"(?i)(.*[-_ ])?masks?|labels?|annotations?|segmentation.*|gt(fine|coarse)?"
)
_EVIDENT_MARK = re.compile(r"[-_. ](?i:mask|seg|segmentation|gt)([-_ ]?\d+)?\.\w+(?![^/])")
_LOSSY = (".jpg", ".jpeg")
_ARRAYS = (".npy", ".arr", ".txt", ".dat")
_DEEPEST = 4  # So many of a file's folders tell it from its namesakes.


def may_be_map(name: str) -> bool:
    return has_image_suffix(name) or name.lower().endswith(_ARRAYS)


def without_maps(names: Sequence[str]) -> list[str]:
    """The images in a folder that has their maps too: 1.jpg, without 1_mask.png or 1.png."""
    keys = {key for name in names for key in _image_keys(name)}
    photos = {_stem(name) for name in names if name.lower().endswith(_LOSSY)}

    def is_map(name: str) -> bool:
        is_twin = _stem(name) in photos and not name.lower().endswith(_LOSSY)
        return is_twin or not keys.isdisjoint(_unmarked(name))

    return [name for name in names if not is_map(name)]


def evident_maps(images: Mapping[str, str]) -> Iterator[str]:
    """Those that nobody takes for photos: masks/1.png beside images/, or 1_mask.png beside 1.jpg.

    `images` has each folder's sorted names, joined by slashes. So that a million photos cost
    nothing, the first few of a folder tell whether to look at the rest.
    """
    paths = [folder.split("/") for folder in images]
    boxes = {(*p[:n],) for p in paths for n, name in enumerate(p) if PHOTO_FOLDER.fullmatch(name)}
    for path, (folder, files) in zip(paths, images.items(), strict=True):
        names = []
        if any(
            _MAP_FOLDER.fullmatch(name) and (*path[:n],) in boxes for n, name in enumerate(path)
        ):
            names = files.split("/")
        elif _EVIDENT_MARK.search(files, 0, 1000):
            stems = set(map(_stem, files.split("/")))
            marks = filter(None, map(_EVIDENT_MARK.search, files.split("/")))
            names = [
                mark.string for mark in marks if canonical(mark.string[: mark.start()]) in stems
            ]
        yield from (posixpath.join(folder, n) for n in names if not n.lower().endswith(_LOSSY))


def pair_maps(images: Sequence[str], maps: Iterable[str], top: str) -> list[list[str]]:
    """The maps that fit each image best: by the plainest name, and then by their folders.

    All are whole paths. Where the maps' folders below `top` mirror those of the images, no image
    takes a namesake's map from another folder.
    """
    folders = functools.cache(_telling_folders)
    index = defaultdict[tuple[bool, str, tuple[str, ...]], list[str]](list)
    inner: dict[str, tuple[str, ...]] = {}
    for path in sorted(set(filter(may_be_map, maps)) - set(images)):
        folder = posixpath.dirname(path)
        inner[path] = folders(folder.removeprefix(top))
        for is_marked, key in [(False, _stem(path)), *((True, key) for key in _unmarked(path))]:
            for depth in range(len(folders(folder)) + 1):
                index[is_marked, key, folders(folder)[:depth]].append(path)

    def match(image: str, is_strict: bool) -> list[str]:
        own, (stem, name, bare) = folders(posixpath.dirname(image)), _image_keys(image)
        ways = [(False, stem), (False, name), (True, stem), (True, name), (True, bare)]
        for depth in range(len(own), -1, -1):
            for way in [*ways, (False, bare)]:
                found = index.get((*way, own[:depth]), [])
                if not depth:
                    found = [m for m in found[:9] if _may_serve(own, inner[m], is_strict)]
                if found:
                    return [m for m in found if not m.lower().endswith(_LOSSY)] or found
        return []

    strict = [match(image, True) for image in images]
    return strict if any(strict) else [match(image, False) for image in images]


def _may_serve(image: tuple[str, ...], label_map: tuple[str, ...], is_strict: bool) -> bool:
    """Whether a map in these folders may belong to an image whose last folder is another."""
    ours, theirs = (next(filter(None, map(split_of, each)), None) for each in (image, label_map))
    return not label_map or not (is_strict or (ours and theirs and ours != theirs))


def _telling_folders(folder: str) -> tuple[str, ...]:
    """From the last one up, without those that only say what kind of file is in them."""
    names = [name for name in canonical(folder).split("/") if not _PLAIN_FOLDER.fullmatch(name)]
    return tuple(subset_key(name) if split_of(name) else name for name in names[::-1][:_DEEPEST])


def _stem(path: str) -> str:
    return posixpath.splitext(canonical(posixpath.basename(path)))[0]


def _unmarked(path: str) -> set[str]:
    """An image's own name may end in a mark too, as 1_l does beside 1_l_mask."""
    bare = _MAP_MARK.sub("", stem := _stem(path))
    return set() if bare == stem else {bare, re.sub(r"[-_. ][^-_. ]+$", "", stem)} - {stem}


def _image_keys(image: str) -> list[str]:
    stem = _stem(image)
    return [stem, canonical(posixpath.basename(image)), _IMAGE_MARK.sub("", stem)]
