"""Tells what files hold: by their first bytes, and only if those are damaged by their names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from inception_input.containers.signatures import SNIFFED_BYTES, kind_by_start, why_no_shard
from inception_input.discovery.names import has_foreign_image_suffix
from inception_input.discovery.shard_sets import NUMBERED, shape_of
from inception_input.discovery.tree import Tree
from inception_input.errors import DataError
from inception_input.images.formats import looks_like_image
from inception_input.storage import backends

TFRECORD, WEBDATASET, PARQUET, ARRAY_RECORD = "tfrecord", "webdataset", "parquet", "array_record"
CONTAINERS = (TFRECORD, WEBDATASET, PARQUET, ARRAY_RECORD)
IMAGE, UNFINISHED = "image", "unfinished"
UNREAD = "unread"  # It is sound, but in a form that we do not read, such as a zip file.
UNKNOWN = "unknown"  # It is empty or binary, and could be a shard whose start is damaged.

_UNFINISHED_SUFFIX = re.compile(r"[._](tmp|part|partial|incomplete|gstmp|crdownload)$")
# Spark and pyarrow start the names of their summaries with an underscore.
_NEVER_DATA = re.compile(
    r"^_[^.]*$|[._-](idx|index|jsonl?|txt|cls|[ct]sv|xml|pbtxt|ya?ml|md|md5|sha\d*|crc|log|np[yz]"
    r"|table|py|html?|mat|pdf)(\.gz)?$",
    re.IGNORECASE,
)
_SUFFIXES = {
    WEBDATASET: re.compile(r"\.(tar|tar\.gz|tgz)$"),
    PARQUET: re.compile(r"\.parquet$"),
    ARRAY_RECORD: re.compile(r"\.array_?record\b"),
    TFRECORD: re.compile(r"\.(tfrec\w*|records?)\b|\d-of-\d+(\.(gz|z|zz|zlib))?$"),
}
_TRIED_OF_A_SHAPE, _TRIED_OF_A_SUFFIX = 3, 20


def classify(tree: Tree, names: Iterable[str]) -> dict[str, str]:
    """The kind of each file that holds data. The files must not be named as images are.

    Files with like names are of one kind, so a damaged one stays among them and is reported.
    """
    by_shape: dict[str, list[str]] = defaultdict(list)
    kinds = {}
    for name in names:
        filename = posixpath.basename(name)
        if _UNFINISHED_SUFFIX.search(filename):
            kinds[name] = UNFINISHED
        elif not _NEVER_DATA.search(filename) and not has_foreign_image_suffix(filename):
            by_shape[shape_of(filename)].append(name)
    verdicts: dict[str, list[str | None]] = defaultdict(list)  # By suffix.
    for shape, alike in by_shape.items():
        earlier = verdicts[posixpath.splitext(shape)[1]]
        if len(earlier) < _TRIED_OF_A_SUFFIX or len(set(earlier)) > 1:
            earlier.append(_kind_of_all(tree, alike))
        if kind := earlier[-1]:
            kinds |= dict.fromkeys(alike, kind)
    return kinds


def kind_by_name(name: str) -> str | None:
    """The container that a name promises, if any."""
    return next((kind for kind, suffix in _SUFFIXES.items() if suffix.search(name)), None)


def _kind_of_all(tree: Tree, alike: list[str]) -> str | None:
    kind = None
    for name in alike[:_TRIED_OF_A_SHAPE]:
        if (kind := _look_into(tree, name)) not in (None, UNKNOWN):
            return kind
    return kind_by_name(alike[0]) or kind


def _look_into(tree: Tree, name: str) -> str | None:
    is_remote = not backends.is_local(tree.path(name))
    if is_remote and NUMBERED.search(name) and kind_by_name(name) == TFRECORD:
        return TFRECORD  # Its name says enough, and a look would cost a request.
    try:
        start = tree.read(name, SNIFFED_BYTES)
    except DataError:
        if kind_by_name(name):
            raise
        return None
    if kind := kind_by_start(start) or (IMAGE if looks_like_image(start) else None):
        return kind
    if why_no_shard(start) and b"\0" in start:
        return UNREAD
    is_text = len(start) > 1 and not re.search(rb"[\x00-\x08\x0e-\x1f]", start)
    return None if is_text else UNKNOWN
