"""Makes a plain tar of a compressed archive, whose images can then be read in any order."""

import gzip
import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from inception_input.discovery.labels.finding import COMPRESSED_SIGNATURES
from inception_input.errors import DataError

_ZIP = b"PK\x03\x04"


def is_compressed_archive(path: Path) -> bool:
    """Whether it is a file that starts as a zip, gzip, bzip2 or xz file does."""
    return path.is_file() and _start(path).startswith(COMPRESSED_SIGNATURES)


def repack(path: Path, folder: Path) -> Path:
    """Writes the tar into `folder`. No member is unpacked, so no name can lead out of it."""
    folder.mkdir()
    try:
        with tarfile.open(plain := folder / f"{path.name.partition('.')[0]}.tar", "w") as copy:
            (_copy_zip if _start(path) == _ZIP else _copy_tar)(path, copy)
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        RuntimeError,
        gzip.BadGzipFile,
    ) as error:
        raise DataError(
            f"{path} cannot be read as an archive ({error}). Download or copy it again."
        ) from None
    return plain


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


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
