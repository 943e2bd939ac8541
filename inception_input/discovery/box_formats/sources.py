"""Finds the box files in a folder or an archive, and hands each to the reader of its format."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from inception_input.discovery.box_formats.annotation import Annotation, unknown_format
from inception_input.discovery.box_formats.coco import parse_coco
from inception_input.discovery.box_formats.csv_boxes import parse_csv
from inception_input.discovery.box_formats.xml_boxes import parse_xml
from inception_input.discovery.box_formats.yolo import parse_yolo
from inception_input.discovery.names import is_clutter
from inception_input.discovery.tree import list_files
from inception_input.errors import ConfigError, some_of
from inception_input.files.text import decode_text, read_bytes, read_text

_TARS = (".tar", ".tar.gz", ".tgz")
_BOX_FILES = (".xml", ".txt")
_DEEPEST_ARCHIVE = 8


class _Member(NamedTuple):
    name: str
    where: str
    data: bytes


def read_annotations(path: Path) -> Iterator[Annotation]:
    """`path` is one file of any format, or a folder, tar or zip of XML or YOLO files.

    Raises:
        ConfigError: if it cannot be read, is in an unknown format, or has an ambiguous number.
    """
    if path.is_dir() or (path.name.endswith((*_TARS, ".zip")) and path.exists()):
        yield from _read_members(path)
    elif (text := read_text(path)).lstrip().startswith("<"):
        if (annotations := parse_xml(text, path.name, str(path))) is None:
            raise unknown_format(path, "it is XML with neither <object> nor <image name=...>")
        yield from annotations
    elif text.lstrip().startswith(("{", "[")):
        yield from parse_coco(text, path)
    elif (yolo := parse_yolo(text, path.name, str(path))).boxes:
        yield yolo
    else:
        yield from parse_csv(text, path)


def _read_members(path: Path) -> Iterator[Annotation]:
    """Text files beside XML are lists or captions, or have the same boxes again."""
    has_xml, texts, others = False, [], []
    for name, where, data in _members(path):
        if name.lower().endswith(".txt"):
            texts.append(_Member(name, where, data))
        elif data and (found := parse_xml(decode_text(data, where), name, where)) is not None:
            has_xml = True
            yield from found
        else:
            others.append(name)
    if has_xml:
        return
    annotations = [parse_yolo(decode_text(t.data, t.where), t.name, t.where) for t in texts]
    if not any(annotation.boxes for annotation in annotations):
        if problems := [annotation.problem for annotation in annotations if annotation.problem]:
            raise ConfigError(problems[0])
        if not annotations:
            raise unknown_format(
                path,
                f"it has no XML or text files with boxes, only {some_of(others, 3) or 'nothing'}; "
                "a CSV or JSON file is given by its own path",
            )
    yield from annotations


def _members(path: Path) -> Iterator[_Member]:
    """Files that cannot hold boxes are not read, and have no data."""
    try:
        if path.is_dir():
            for name in list_files(str(path)):
                data = read_bytes(path / name) if _is_wanted(name) else b""
                yield _Member(name, str(path / name), data)
        elif path.name.endswith(".zip"):
            yield from _zip_members(path)
        else:
            with path.open("rb") as archive:
                yield from _tar_members(archive, str(path))
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise ConfigError(
            f"{path} is not a whole {'zip' if path.suffix == '.zip' else 'tar'} archive "
            f"({error}). Download it again."
        ) from None


def _is_wanted(name: str) -> bool:
    return name.lower().endswith(_BOX_FILES)


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if not name.endswith("/") and not is_clutter(name):
                data = archive.read(name) if _is_wanted(name) else b""
                yield _Member(name, f"{path}: {name}", data)


def _tar_members(file: IO[bytes], path: str, depth: int = 1) -> Iterator[_Member]:
    if depth > _DEEPEST_ARCHIVE:
        raise ConfigError(f"{path} lies within {_DEEPEST_ARCHIVE} archives. Unpack the outer ones.")
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isreg() else None
            if content is None or is_clutter(member.name):
                continue
            where = f"{path}: {member.name}"
            if member.name.endswith(_TARS):
                yield from _tar_members(content, where, depth + 1)
            else:
                yield _Member(
                    member.name, where, content.read() if _is_wanted(member.name) else b""
                )
