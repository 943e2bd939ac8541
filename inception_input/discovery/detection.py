"""Tells which container a data folder holds, by the content of its files."""

import posixpath
import re
from collections.abc import Callable, Sequence

from inception_input.containers.signatures import SNIFFED_BYTES, Kind, kind_by_start
from inception_input.discovery.listing import (
    NUMBERED,
    UNFINISHED_SUFFIX,
    Lister,
    Selection,
    subset_names,
    warn_of_gaps,
)
from inception_input.discovery.names import has_image_suffix
from inception_input.errors import NoShardsError, some_of
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

# The first kind that is found counts: img2dataset leaves Parquet files beside its tars.
_KINDS: tuple[Kind, ...] = ("tfrecord", "webdataset", "parquet", "array_record")
_SUBSETS = ("train", "validation", "test")
_SNIFFED_SHAPES, _SNIFFED_EACH = 20, 3


def find_files(
    lister: Lister,
    selection: Selection,
    subset: str,
    reads: Reads,
    is_data: Callable[[Kind, list[StoredFile]], bool],
) -> tuple[Kind, list[StoredFile]] | None:
    """The kind and the subset's files, or None if there seem to be no shards. Raises ConfigError.

    Tars and Parquet files that no pattern of the user's names count only if `is_data` says so.
    """
    matched = lister.match(selection.patterns(subset))
    kind, files = _sniff(matched, reads)
    if kind == "tfrecord" or (kind is None and any(NUMBERED.fullmatch(f.name) for f in matched)):
        return "tfrecord", lister.shards(subset)
    if kind and selection.own_patterns(subset):
        return kind, lister.shards(subset, files)
    if selection.own_patterns(subset) or not selection.data_dir:
        return None
    places = [
        "",
        "data/",
        *(
            f"{top}{name}/"
            for top in ("", "data/", "default/")
            for s in {*_SUBSETS, subset}
            for name in subset_names(s)
        ),
    ]
    folders = [place for place in dict.fromkeys(places) if lister.has_folder(place)]
    kind, files = _sniff(lister.match([f"{folder}*" for folder in folders]), reads)
    if kind is None or not is_data(kind, files):
        return None
    if kind == "tfrecord":
        return kind, lister.shards(subset)  # It says which file_pattern they need.
    own = [file for file in files if _is_named(file, subset)]
    if subset == "train" and not any(_is_named(file, s) for file in files for s in _SUBSETS):
        own = files
    if not own:
        cure = (
            "set validation_fraction to hold out some" if subset == "validation" else "check subset"
        )
        raise NoShardsError(
            f"no file in {selection.data_dir} is named for the subset {subset!r}; there are "
            f"{some_of((file.name for file in files), 3)}. Set a file pattern, or {cure}."
        )
    warn_of_gaps(own)
    return kind, own


def _is_named(file: StoredFile, subset: str) -> bool:
    """Of several subsets in a name, the last counts."""
    names = {name: s for s in (*_SUBSETS, subset) for name in subset_names(s)}
    words = [
        word for word in re.split(r"[-_./]|(?<=[a-z])(?=\d)", file.name.lower()) if word in names
    ]
    if subset.lower() not in names.values() or not subset.isalpha():
        return subset in file.name
    return bool(words) and words[-1] in subset_names(subset)


def _sniff(files: Sequence[StoredFile], reads: Reads) -> tuple[Kind | None, list[StoredFile]]:
    """Looks into a few files of each shape of name. So a damaged one is kept, and reported."""
    by_shape: dict[str, list[StoredFile]] = {}
    for file in files:
        if not has_image_suffix(file.name) and not UNFINISHED_SUFFIX.search(file.name):
            by_shape.setdefault(
                re.sub(r"\d+", "0", posixpath.basename(file.name).partition(".")[2]), []
            ).append(file)
    kinds = {
        shape: next(filter(None, (_kind_of(file, reads) for file in alike[:_SNIFFED_EACH])), None)
        for shape, alike in list(by_shape.items())[:_SNIFFED_SHAPES]
    }
    for kind in _KINDS:
        if found := [file for shape in kinds if kinds[shape] == kind for file in by_shape[shape]]:
            return kind, sorted(found, key=lambda file: file.path)
    return None, []


def _kind_of(file: StoredFile, reads: Reads) -> Kind | None:
    if (
        NUMBERED.fullmatch(file.name)
        and "array_record" not in file.name
        and not (file.local and file.size)
    ):
        return "tfrecord"  # Its name says enough, and a look would cost a request.
    return kind_by_start(file.read(0, SNIFFED_BYTES, reads) if file.size else b"")
