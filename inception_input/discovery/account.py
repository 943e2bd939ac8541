"""Every file is accounted for: it is read, it says something about the data, or it is left out."""

import os
from collections import defaultdict
from collections.abc import Iterable

from inception_input.errors import log, some_of


class Account:
    """What has become of the files that are no examples. Names start from the data folder.

    Attributes:
        side_files: those that gave labels, names or counts.
        left_out: the reason for each file or folder that was left out for a particular one.
        notes: what else the user should know, such as rows whose images are not there.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self.side_files: set[str] = set()
        self.left_out: dict[str, str] = {}
        self.notes: dict[str, None] = {}
        self._unreported: dict[str, list[str]] = defaultdict(list)

    def use(self, paths: Iterable[str | None]) -> None:
        """Notes side files, given by their names or whole paths."""
        self.side_files.update(self._short(path) for path in paths if path)

    def _short(self, path: str) -> str:
        is_local = path.startswith("/") and self._root.startswith("/")
        return (
            os.path.relpath(path, self._root) if is_local else path.removeprefix(f"{self._root}/")
        )

    def leave_out(self, names: Iterable[str], reason: str, stray: bool = True) -> None:
        """The reason speaks of one file, as in "it has no label".

        A stray is an image, a shard or a table that the user may have meant to be read.
        """
        for name in names:
            if name not in self.left_out and stray:
                self._unreported[reason].append(name)
            self.left_out.setdefault(name, reason)

    def note(self, message: str) -> None:
        self.notes[message] = None

    def warn(self) -> None:
        """Gives one warning for each reason and note."""
        for note in self.notes:
            log.warning("%s", note)
        for reason, names in self._unreported.items():
            if names := [name for name in names if name not in self.side_files]:
                many = f"{len(names):,} files ({some_of(names, 3)}), each"
                shown = many if names[1:] else names[0]
                log.warning("%s: left out %s because %s", self._root, shown, reason)
