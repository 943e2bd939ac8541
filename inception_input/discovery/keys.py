"""The file that keep_keys names: one key a line, or DataComp's array of uids."""

import io
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError
from inception_input.files import npy
from inception_input.files.text import decode_text
from inception_input.storage.reads import Reads
from inception_input.storage.stored_file import StoredFile

_UID = np.dtype("<u8,<u8")
_HEX = re.compile(r"[0-9a-fA-F]{32}")


class Keys:
    """`columns` are those that may hold a record's key. It is kept if any of them is listed."""

    def __init__(self, file: StoredFile, reads: Reads) -> None:
        start = file.read(0, 4096, reads)
        is_text = start[:2] in (b"\xff\xfe", b"\xfe\xff") or not re.search(rb"[\0-\x08]", start)
        self._listed: set[str] = set()
        self._uids = None if is_text else _read_uids(file, start.startswith(npy.MAGIC), reads)
        self.columns = ["uid"]
        if is_text:
            lines = decode_text(file.read(0, file.size, reads), file.path).splitlines()
            self._listed = set(filter(None, map(str.strip, lines)))
            self.columns += ["key", "__key__", "filename", "file_name"]

    def flags(self, columns: Mapping[str, Sequence[Any]], count: int) -> NDArray[np.bool_]:
        flags = np.zeros(count, bool)
        for name in columns.keys() & self.columns:
            texts = ["" if value is None else str(value) for value in columns[name]]
            if self._uids is not None:
                flags |= _are_among(texts, self._uids)
            else:
                forms = map(_forms_of_name if name.startswith("file") else lambda t: [t], texts)
                flags |= np.array([not self._listed.isdisjoint(each) for each in forms], bool)
        return flags


def _forms_of_name(path: str) -> Iterable[str]:
    """With and without its folders, and with and without its extension."""
    for name in (path, posixpath.basename(path)):
        yield from (name, posixpath.splitext(name)[0])


def _read_uids(file: StoredFile, is_npy: bool, reads: Reads) -> NDArray[Any]:
    """A local array that is sorted, as DataComp's are, is mapped and never held in memory."""
    try:
        if file.local:
            uids = np.load(file.path, "r") if is_npy else np.memmap(file.path, _UID, "r")
        else:
            data = file.read(0, file.size, reads)
            uids = np.load(io.BytesIO(data)) if is_npy else np.frombuffer(data, _UID)
        if uids.ndim != 1 or [field[1] for field in uids.dtype.descr] != ["<u8", "<u8"]:
            raise ValueError(f"it holds {uids.dtype}")
    except (ValueError, EOFError) as error:
        raise ConfigError(
            f"keep_keys: {file.path} is neither text nor an array of the type u8,u8 ({error}). "
            "Write one key on each line."
        ) from None
    uids = uids.view(_UID)
    for start in range(0, len(uids), 1 << 22):
        high, low = (uids[half][start : start + (1 << 22) + 1] for half in ("f0", "f1"))
        if ((high[1:] < high[:-1]) | (high[1:] == high[:-1]) & (low[1:] < low[:-1])).any():
            return np.asarray(uids[np.lexsort((uids["f1"], uids["f0"]))])
    return np.asarray(uids)


def _are_among(texts: list[str], uids: NDArray[Any]) -> NDArray[np.bool_]:
    is_uid = np.array([bool(_HEX.fullmatch(text)) for text in texts], bool)
    digits = "".join(text if ok else "0" * 32 for text, ok in zip(texts, is_uid, strict=True))
    own = np.frombuffer(bytes.fromhex(digits), ">u8").astype("<u8").view(_UID)
    if not len(uids):
        return np.zeros(len(texts), bool)
    return np.asarray(is_uid & (uids[np.searchsorted(uids, own).clip(max=len(uids) - 1)] == own))
