"""Matches the image names in label and box files to the files that were found."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from inception_input.labelling.finding import FoundFile

_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|mpo|avif|ppm|pgm|jp2)$", re.IGNORECASE
)


NAME_TITLES = ("filename", "file", "image", "imageid", "imagename", "path", "filepath", "name")


def canonical(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems with it."""
    if not name.isascii():  # Outside a UTF-8 locale, file names come as undecoded bytes.
        name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return unicodedata.normalize("NFC", name)


def is_synset(name: str) -> bool:
    return re.fullmatch(r"n\d{8}", name) is not None


def has_image_suffix(name: str) -> bool:
    return _IMAGE_SUFFIX.search(name) is not None


def stem(name: str) -> str:
    return _IMAGE_SUFFIX.sub("", name)


def _parts(path: str) -> list[str]:
    return canonical(path).replace("\\", "/").split("/")


def _location(file: FoundFile) -> list[str]:
    in_archive = file.offset > 0
    return _parts(f"{file.path.removesuffix('.tar')}/{file.name}" if in_archive else file.path)


class NameIndex:
    """A reference may lack the extension, differ in case, or come with any folders before it."""

    def __init__(self, files: Iterable[FoundFile]) -> None:
        self._by_stem = defaultdict(list)
        self._class_folders = set()
        for file in files:
            self._by_stem[stem(canonical(file.filename)).casefold()].append(file)
            self._class_folders.add(canonical(file.folder) if file.folder else None)

    def find(self, reference: str) -> list[FoundFile]:
        """The files that fit best. More than one means that the reference is ambiguous."""
        *folders, filename = _parts(reference)
        found = self._by_stem.get(stem(filename).casefold(), [])
        if folders and folders[-1] in self._class_folders:  # cat/1.jpg is not dog/1.jpg.
            found = [f for f in found if not f.folder or folders[-1] in _parts(f.name)[:-1]]
        if len(found) < 2:
            return found

        def likeness(file: FoundFile) -> tuple[list[bool], bool, bool]:
            *its_folders, its_name = _location(file)
            shared = [
                a == b for a, b in zip(reversed(folders), reversed(its_folders), strict=False)
            ]
            return shared, its_name == filename, stem(its_name) == stem(filename)

        best = max(map(likeness, found))
        return [file for file in found if likeness(file) == best]
