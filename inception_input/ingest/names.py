"""Matches the image names in label and box files to the files that were found."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from inception_input.ingest.finding import FoundFile

_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|mpo|avif|ppm|pgm|jp2)$", re.IGNORECASE
)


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


class NameIndex:
    """A reference may lack the extension, differ in case, or come with any folders before it."""

    def __init__(self, files: Iterable[FoundFile]) -> None:
        self._by_stem = defaultdict(list)
        for file in files:
            self._by_stem[stem(canonical(file.filename)).casefold()].append(file)

    def find(self, reference: str) -> list[FoundFile]:
        """The files that fit best. More than one means that the reference is ambiguous."""
        *folders, filename = _parts(reference)
        found = self._by_stem.get(stem(filename).casefold(), [])
        if len(found) < 2:
            return found

        def likeness(file: FoundFile) -> tuple[int, bool, bool]:
            *its_folders, its_name = _parts(file.name)
            shared = sum(
                a == b for a, b in zip(reversed(folders), reversed(its_folders), strict=False)
            )
            return shared, its_name == filename, stem(its_name) == stem(filename)

        best = max(map(likeness, found))
        return [file for file in found if likeness(file) == best]
