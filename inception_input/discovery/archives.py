"""Archives of loose files, such as ImageNet's tar of tars, which make_shards reads in place."""

import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from inception_input.containers.folder import Member
from inception_input.discovery.names import is_clutter
from inception_input.discovery.tree import Tree, split
from inception_input.errors import DataError

_ZIP = b"PK\x03\x04"
_COMPRESSED = (_ZIP, b"\x1f\x8b", b"BZh", b"\xfd7zX")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error)


def open_tars(tree: Tree) -> None:
    """Makes a root that is a tar look like a folder, and so each tar that lies in the root.

    Raises:
        DataError: if one is damaged.
    """
    if os.path.isfile(tree.root):
        members = dict(_list_tar(tree.root, ""))
        # An archive often has one top folder around the class folders.
        while len({name.split("/")[0] for name in members}) == 1 and any(
            name.count("/") > 1 for name in members
        ):
            members = {name.partition("/")[2]: member for name, member in members.items()}
        return tree.graft(members, [])
    tars = [name for name in split(tree.listing("").files) if name.endswith(".tar")]
    members = {
        name: member
        for tar in tars
        for name, member in _list_tar(tree.path(tar), f"{tar.removesuffix('.tar')}/")
        if not os.path.exists(tree.path(name))  # Otherwise it has been unpacked.
    }
    return tree.graft(members, tars)


def is_compressed_archive(path: str | Path) -> bool:
    """Whether it is a file that starts as a zip, gzip, bzip2 or xz file does."""
    return os.path.isfile(path) and _start(path).startswith(_COMPRESSED)


def repack(path: Path, folder: Path) -> Path:
    """Writes a plain tar into `folder`. No member is unpacked, so no name can lead out of it."""
    try:
        with tarfile.open(plain := folder / f"{path.name.partition('.')[0]}.tar", "w") as copy:
            (_copy_zip if _start(path) == _ZIP else _copy_tar)(path, copy)
    except (*_DAMAGE, EOFError, RuntimeError) as error:
        raise DataError(
            f"{path} cannot be read as an archive ({error}). Download or copy it again."
        ) from None
    return plain


def _start(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(4)


def _list_tar(path: str, prefix: str) -> Iterator[tuple[str, Member]]:
    try:
        with open(path, "rb") as file:
            yield from _list_members(file, path, prefix, 0)
    except tarfile.TarError as error:
        raise DataError(
            f"{path} is not a whole tar archive ({error}). Download or copy it again."
        ) from None


def _list_members(
    file: IO[bytes], path: str, prefix: str, start: int
) -> Iterator[tuple[str, Member]]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in archive:
            if member.isdir() or is_clutter(member.name):
                continue
            name = prefix + member.name.removeprefix("./").lstrip("/")
            offset = start + member.offset_data
            if not member.isreg() or member.issparse():
                yield name, Member(path, 0, -1, 0)
            elif name.endswith(".tar") and not start and (inner := archive.extractfile(member)):
                yield from _list_members(inner, path, f"{name.removesuffix('.tar')}/", offset)
            else:
                yield name, Member(path, offset, member.size, int(member.mtime))
        # tarfile takes a cut or a damaged header for the end, which is marked by zeros.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it is cut or damaged at byte {start + archive.offset}")


def _copy_zip(path: Path, copy: tarfile.TarFile) -> None:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                member = tarfile.TarInfo(info.filename)
                member.size, member.mtime = info.file_size, info.CRC  # It only tells of a change.
                with archive.open(info) as content:
                    copy.addfile(member, content)


def _copy_tar(path: Path, copy: tarfile.TarFile) -> None:
    with tarfile.open(path) as archive:
        for member in archive:
            copy.addfile(member, archive.extractfile(member) if member.isreg() else None)
        # Only at its very end does a compressed stream show that it is whole.
        while archive.fileobj and archive.fileobj.read(1 << 20):
            pass
