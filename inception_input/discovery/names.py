"""What the name of a file or a class tells."""

import re
import unicodedata

_IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|gif|bmp|webp|tiff?|mpo|avif|ppm|pgm|jp2|hei[cf]|hif)$", re.IGNORECASE
)
_FOREIGN_IMAGE_SUFFIX = re.compile(
    r"\.(jpe|jxl|j2k|pbm|pnm|tga|exr|hdr|psd|svg|dcm|dng|cr[23]|nef|arw|raf|orf|rw2)$",
    re.IGNORECASE,
)

NAME_TITLES = ("filename", "file", "image", "imageid", "imagename", "path", "filepath", "name")
LABEL_TITLES = {
    *("label", "labels", "class", "classes", "classname", "category", "synset", "wnid"),
    *("target", "predictionstring"),
}
_SPLIT_NAME = re.compile(
    r"(seg[-_ ])?(train(ing|val)?|val(id(ation)?)?|test(ing)?|eval(uation)?|dev)"
    r"[-_ ]?(set|data|images|\d*)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


def canonical(name: str) -> str:
    """macOS stores an accent apart from its letter, and other systems with it."""
    if not name.isascii():  # Outside a UTF-8 locale, file names come as undecoded bytes.
        name = name.encode(errors="surrogateescape").decode(errors="surrogateescape")
    return unicodedata.normalize("NFC", name)


def is_synset(name: str) -> bool:
    """Whether it is a WordNet id such as n01440764, as ImageNet's classes have."""
    return re.fullmatch(r"n\d{8}", name) is not None


def is_number(text: str) -> bool:
    """Whether it is a whole or decimal number, with a point or a comma."""
    return _NUMBER.fullmatch(text) is not None


def is_split_name(name: str) -> bool:
    """Whether it is a name such as train, val2017 or test_set."""
    return _SPLIT_NAME.fullmatch(name) is not None


def has_image_suffix(name: str) -> bool:
    """Whether it ends as the names of the image formats that we read do, in any case."""
    return _IMAGE_SUFFIX.search(name) is not None


def has_foreign_image_suffix(name: str) -> bool:
    """Whether it ends as the names of images do, but not of those that `has_image_suffix` takes."""
    return _FOREIGN_IMAGE_SUFFIX.search(name) is not None


def stem(name: str) -> str:
    """The name without its extension, if that is an image's."""
    return _IMAGE_SUFFIX.sub("", name)
