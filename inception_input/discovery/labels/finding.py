"""Lists the files in a folder or a tar, without unpacking anything."""

import logging
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from inception_input.discovery.labels.guards import is_archive_name, warn_of_archives
from inception_input.discovery.names import has_image_suffix, is_synset
from inception_input.discovery.tree import is_clutter, list_tree
from inception_input.errors import ConfigError, DataError, some_of
from inception_input.images.formats import looks_like_image
from inception_input.storage.reads import Reads

_log = logging.getLogger(__name__)

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test"}
_LAYOUT = "Expected one folder for each class, as in {0}/cat/1.jpg and {0}/dog/2.jpg"

COMPRESSED_SIGNATURES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zX")  # zip, gz, bz2, xz.


@dataclass(frozen=True, slots=True)
class FoundFile:
    """A file in a folder, or a member of a tar."""

    name: str  # From the root, with slashes. An inner tar counts as a folder.
    path: str  # Of the file itself, or of the archive.
    offset: int
    size: int  # -1 for what is no regular file.
    modified: int

    @property
    def filename(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def folder(self) -> str | None:
        """The top folder that it lies in."""
        top, slash, _ = self.name.partition("/")
        return top if slash else None

    def read(self, most: int | None = None) -> bytes:
        """Its content, or the first `most` bytes. Raises OSError."""
        if self.size < 0:
            raise OSError(0, "it is a broken link, or not a regular file")
        with open(self.path, "rb", buffering=0) as file:
            data = os.pread(file.fileno(), wanted := min(self.size, most or self.size), self.offset)
        if len(data) < wanted:
            raise OSError(0, "it is shorter than when it was listed")
        return data

    def is_image(self) -> bool:
        """By its content. A file that cannot be read just now is judged by its name."""
        try:
            return looks_like_image(self.read(16))
        except OSError:
            return self.size >= 0 and has_image_suffix(self.name)


class NamedImage(FoundFile):
    """A file that counts as an image by its name alone, and need not be opened to tell."""

    def is_image(self) -> bool:
        return True


def find_files(root: Path, leave_out: Path | None = None) -> list[FoundFile]:
    """Every file in a folder or plain tar, sorted by name, except in the folder `leave_out`.

    Raises:
        ConfigError: if `root` does not exist, or is compressed.
        DataError: if a folder cannot be listed, or a tar is damaged.
    """
    if root.is_dir():
        files = list(_walk(str(root), str(leave_out) if leave_out else None))
    elif root.is_file():
        files = _without_wrapper(list(_list_archive(str(root), "")))
    else:
        raise ConfigError(f"{root} does not exist. {_LAYOUT.format(root)}.")
    return sorted(files, key=lambda file: file.name)


def find_images(root: Path, leave_out: Path) -> list[FoundFile]:
    """As `find_files`, but it is a ConfigError if none of the files is an image."""
    files = find_files(root, leave_out)
    if not any(file.is_image() for file in files):
        held = f", only {some_of(file.name for file in files)}" if files else ""
        raise ConfigError(f"there are no images in {root}{held}. {_LAYOUT.format(root)}.")
    return files


def class_folders(root: Path | str, files: Sequence[FoundFile], strict: bool = True) -> set[str]:
    """The top folders that hold images. It warns of those that seem to hold several classes.

    Args:
        root: the folder or archive, for messages.
        files: all that it holds, or the first few of each folder.
        strict: whether a `root` that seems a level too high raises ConfigError, or only warns.
    """
    direct: dict[str, list[FoundFile]] = defaultdict(list)
    deeper: dict[str, list[FoundFile]] = defaultdict(list)
    for file in files:
        if file.folder is not None:
            # Some sets keep each class's files in a folder named images.
            depth = file.name.count("/") - file.name.startswith(f"{file.folder}/images/")
            (direct if depth == 1 else deeper)[file.folder].append(file)
    filled = {folder for folder, held in direct.items() if any(f.is_image() for f in held)}
    nested = {folder for folder, held in deeper.items() if any(f.is_image() for f in held)} - filled
    splits = {folder for folder in filled | nested if folder.lower() in _SPLIT_NAMES}
    mostly_nested = sum(len(deeper[folder]) for folder in nested) > sum(map(len, direct.values()))
    only_splits = splits == filled and any(name.lower().startswith("train") for name in splits)
    if (nested and not filled) or mostly_nested or splits & nested or only_splits:
        folder = min(
            nested or filled, key=lambda name: (not name.lower().startswith("train"), name)
        )
        example = (deeper[folder] or direct[folder])[0]
        is_packed = os.path.isfile(root) or os.path.isfile(f"{root}/{folder}.tar")
        cure = f"Unpack it, and give {folder} alone" if is_packed else f"Try {root}/{folder}"
        problem = (
            f"{root} seems one level too high: it holds {example.name}. {_LAYOUT.format(root)}. "
            f"{cure}."
        )
        if strict:
            raise ConfigError(problem)
        _log.warning("%s", problem)
    else:
        _warn_of_subclasses(root, direct, deeper)
    _warn_of_numbered_tars(root, [held[0] for folder, held in direct.items() if folder in filled])
    return filled | nested


def _warn_of_subclasses(
    root: Path | str, direct: dict[str, list[FoundFile]], deeper: dict[str, list[FoundFile]]
) -> None:
    merged = []
    for folder, held in deeper.items():
        images = [file for file in held if has_image_suffix(file.name)]
        inner = sorted({"/".join(file.name.split("/")[:2]) for file in images})
        own = sum(has_image_suffix(file.name) for file in direct[folder])
        if len(inner) > 1 or len(images) >= max(own, 1):
            merged += inner
    if merged:
        _log.warning(
            "%s: some images lie a level deeper than the others, in %s. They get the class of "
            "their top folder. If these are classes of their own, move them up beside the others.",
            root,
            some_of(merged),
        )


def _warn_of_numbered_tars(root: Path | str, firsts: list[FoundFile]) -> None:
    """A tar counts as a class folder, but 00000.tar and 00001.tar are rarely classes."""
    names = [file.folder or "" for file in firsts if file.path.endswith(f"/{file.folder}.tar")]
    shapes = {re.sub(r"\d{3,}$", "#", name) for name in names if not is_synset(name)}
    if len(names) > 1 and len(shapes) == 1 and not any(map(is_archive_name, names)):
        warn_of_archives(root, names)


def _walk(root: str, leave_out: str | None) -> Iterator[FoundFile]:
    for folder, listing in list_tree(root, Reads(), leave_out=leave_out).items():
        for filename in listing.file_names():
            name = f"{folder}/{filename}" if folder else filename
            path = os.path.join(root, name)
            if not os.path.isfile(path):
                yield FoundFile(name, path, 0, -1, 0)
            elif name.endswith(".tar") and not folder:
                for member in _list_archive(path, f"{name.removesuffix('.tar')}/"):
                    if not os.path.exists(os.path.join(root, member.name)):  # Else it is unpacked.
                        yield member
            else:
                status = os.stat(path)
                yield FoundFile(name, path, 0, status.st_size, status.st_mtime_ns)


def _list_archive(path: str, prefix: str) -> Iterator[FoundFile]:
    with open(path, "rb") as file:
        if file.read(4).startswith(COMPRESSED_SIGNATURES):
            raise ConfigError(
                f"{path} is compressed, so its images cannot be read in shuffled order. Unpack "
                "it, or decompress it to a plain .tar."
            )
        file.seek(0)
        try:
            yield from _list_members(file, path, prefix, 0)
        except tarfile.TarError as error:
            raise DataError(
                f"{path} is not a whole tar archive ({error}). Download or copy it again."
            ) from None


def _list_members(file: IO[bytes], path: str, prefix: str, start: int) -> Iterator[FoundFile]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isdir() or is_clutter(member.name):
                continue
            name = prefix + member.name.removeprefix("./").lstrip("/")
            offset = start + member.offset_data
            if not member.isreg() or member.issparse():
                yield FoundFile(name, path, 0, -1, 0)
            elif name.endswith(".tar") and not start and (inner := archive.extractfile(member)):
                yield from _list_members(inner, path, f"{name.removesuffix('.tar')}/", offset)
            else:
                yield FoundFile(name, path, offset, member.size, int(member.mtime))
        # tarfile takes a cut or a damaged header for the end, which is marked by zeros.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it is cut or damaged at byte {start + archive.offset}")


def _without_wrapper(files: list[FoundFile]) -> list[FoundFile]:
    """An archive often has one top folder around the class folders."""
    while len({file.folder for file in files}) == 1 and any(f.name.count("/") > 1 for f in files):
        files = [
            FoundFile(f.name.partition("/")[2], f.path, f.offset, f.size, f.modified) for f in files
        ]
    return files
