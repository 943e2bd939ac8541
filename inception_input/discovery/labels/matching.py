"""Matches the image names in label and box files to the files that were found."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from inception_input.discovery.names import FoundFile, canonical, stem


def path_parts(path: str) -> list[str]:
    """The folders and the file name, whether slashes or backslashes separate them."""
    return canonical(path).replace("\\", "/").split("/")


def _location(file: FoundFile) -> list[str]:
    return path_parts(f"{file.root.removesuffix('.tar')}/{file.name}")


@dataclass
class _Namesakes:
    """Files of one stem, by the folder that they lie in and by each folder below the root."""

    by_parent: dict[str, list[FoundFile]] = field(default_factory=lambda: defaultdict(list))
    by_folder: dict[str, list[FoundFile]] = field(default_factory=lambda: defaultdict(list))


class NameIndex:
    """Finds files by a reference, which may lack the extension or differ in case.

    It may also come with any folders before it, and those tell files of one name apart. One
    that leads through another subset's folder fits no file. `subsets` says of each such folder
    whether it is that of the files.
    """

    def __init__(
        self, files: Iterable[FoundFile], subsets: Mapping[str, bool] | None = None
    ) -> None:
        self.files, self._subsets = list(dict.fromkeys(files)), subsets or {}
        self._by_stem = defaultdict(list)
        self._class_folders = set()
        self._namesakes: dict[str, _Namesakes] = {}
        self._answers: dict[str, list[FoundFile]] = {}  # For the references that take a choice.
        for file in self.files:
            self._by_stem[stem(canonical(file.filename)).casefold()].append(file)
            self._class_folders.add(canonical(file.folder) if file.folder else None)

    def find(self, reference: str) -> list[FoundFile]:
        """The files that fit best. More than one means that the reference is ambiguous."""
        *folders, filename = path_parts(reference)
        key = stem(filename).casefold()
        found = self._by_stem.get(key, [])
        outer = [
            name for name in folders if name in self._subsets and name not in self._class_folders
        ]
        if outer and not self._subsets[outer[-1]]:
            return []
        if len(found) < 2:
            return [file for file in found if self._may_be(file, folders)]
        if reference not in self._answers:
            candidates = self._narrow(key, folders) if folders else found
            self._answers[reference] = _most_alike(candidates, folders, filename)
        return self._answers[reference]

    def _may_be(self, file: FoundFile, folders: list[str]) -> bool:
        """cat/1.jpg is not dog/1.jpg."""
        if not folders or folders[-1] not in self._class_folders or not file.folder:
            return True
        return folders[-1] in path_parts(file.name)[:-1]

    def _narrow(self, key: str, folders: list[str]) -> list[FoundFile]:
        """Every class may have its 1.jpg, so a lookup must not go through them all."""
        if key not in self._namesakes:
            self._namesakes[key] = namesakes = _Namesakes()
            for file in self._by_stem[key]:
                location = _location(file)
                for depth in (1, 2):
                    namesakes.by_parent["/".join(location[-1 - depth : -1])].append(file)
                for folder in set(path_parts(file.name)[:-1]) or {""}:
                    namesakes.by_folder[folder].append(file)
        namesakes = self._namesakes[key]
        for depth in (2, 1):
            beside = namesakes.by_parent.get("/".join(folders[-depth:]), [])
            if beside := [file for file in beside if self._may_be(file, folders)]:
                return beside
        if folders[-1] in self._class_folders:
            return namesakes.by_folder.get(folders[-1], []) + namesakes.by_folder.get("", [])
        return self._by_stem[key]


def _most_alike(files: list[FoundFile], folders: list[str], filename: str) -> list[FoundFile]:
    def likeness(file: FoundFile) -> tuple[list[bool], bool, bool]:
        *its_folders, its_name = _location(file)
        shared = [a == b for a, b in zip(reversed(folders), reversed(its_folders), strict=False)]
        return shared, its_name == filename, stem(its_name) == stem(filename)

    scores = list(map(likeness, files))
    best = max(scores, default=None)
    return [file for file, score in zip(files, scores, strict=True) if score == best]
