"""What the name of a file or a class tells."""

import posixpath
import re
import unicodedata
from typing import NamedTuple

from inception_input.discovery.splits import is_plain_split
from inception_input.storage import backends

_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|mpo|avif|ppm|pgm|jp2|hei[cf]|hif)$", re.IGNORECASE
)
_FOREIGN_IMAGE_SUFFIX = re.compile(
    r"\.(jxl|tga|exr|hdr|psd|svg|dcm|dng|cr[23]|nef|arw|raf|orf|rw2)$",
    re.IGNORECASE,
)
_CLUTTER = {
    *("thumbs.db", "ehthumbs.db", "ehthumbs_vista.db", "desktop.ini"),  # Windows
    *("$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "network trash folder", "temporary items"),  # macOS
    *("lost+found", "__pycache__", "_ipynb_checkpoints"),  # Linux and notebooks
    *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot"),  # Synology
    *("@recycle", "@recently-snapshot", "@__thumb", "@transcode", "~snapshot"),  # QNAP and NetApp
}
_TABLE_NAME = re.compile(
    r"\.([ct]sv|jsonl|parquet)$|(label|annotation).*\.txt$|^(labels?|metadata)\.json$|^captions\.txt$",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(\d{1,99}([.,]\d{0,99})?|\.\d{1,99})([eE][-+]?\d{1,9})?")

IMAGENET_VALIDATION = re.compile(r"ILSVRC\d+_val_(\d+)")
NAME_TITLES = ("filename", "file", "image", "imageid", "imagename", "path", "filepath", "name")
LABEL_TITLES = {
    *("label", "labels", "class", "classes", "classname", "category", "synset", "wnid"),
    *("target", "predictionstring"),
}


class FoundFile(NamedTuple):
    """A file, as label and box files refer to it."""

    root: str
    name: str  # From the root, with slashes.

    @property
    def path(self) -> str:
        return backends.join(self.root, self.name)

    @property
    def filename(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def folder(self) -> str:
        """The top folder that it lies in, if any."""
        return self.name.partition("/")[0] if "/" in self.name else ""


def canonical(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems with it."""
    if not name.isascii():  # Outside a UTF-8 locale, file names come as undecoded bytes.
        name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return unicodedata.normalize("NFC", name)


def is_hidden(name: str) -> bool:
    """Whether a file or folder is hidden, or one that a system or a storage box left."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_clutter(path: str) -> bool:
    """Whether any part of a path is hidden."""
    return any(is_hidden(part) for part in path.split("/") if part not in (".", ".."))


def is_synset(name: str) -> bool:
    """Whether it is a WordNet id such as n01440764, as ImageNet's classes have."""
    return re.fullmatch(r"n\d{8}", name) is not None


def is_imagenet_validation(file: FoundFile) -> bool:
    """Whether it is named as ImageNet's validation images are."""
    return IMAGENET_VALIDATION.match(file.filename) is not None


def is_imagenets(path: str) -> bool:
    """Whether its name or a folder says that it is one of ImageNet's, which are never turned."""
    return any(is_synset(name) or IMAGENET_VALIDATION.match(name) for name in path.split("/"))


def is_number(text: str) -> bool:
    """Whether it is a whole or decimal number, with a point or a comma."""
    return _NUMBER.fullmatch(text) is not None


def is_id(text: str) -> bool:
    """Whether it is a whole number that could stand for a class."""
    return text.isdecimal() and len(text) < 10


def has_image_suffix(name: str) -> bool:
    """Whether it ends as the names of the image formats that we read do, in any case."""
    return _IMAGE_SUFFIX.search(name) is not None


def has_foreign_image_suffix(name: str) -> bool:
    """Whether it ends as the names of images do, but not of those that `has_image_suffix` takes."""
    return _FOREIGN_IMAGE_SUFFIX.search(name) is not None


def may_be_table(name: str) -> bool:
    """Whether a file is named as label tables and lists of a subset's images are."""
    filename = posixpath.basename(name)
    is_list = filename.endswith(".txt") and is_plain_split(filename[:-4])
    return is_list or (bool(_TABLE_NAME.search(filename)) and "submission" not in filename)


def stem(name: str) -> str:
    """The name without its extension, if that is an image's."""
    return _IMAGE_SUFFIX.sub("", name)
