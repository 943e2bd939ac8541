"""What a loader reads: a data_dir, or the files that an ImageFolder has listed."""

import dataclasses
import functools
import itertools
import operator
import os
import posixpath
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Subset

from inception_input.assembly import open_listed_files
from inception_input.config import Config
from inception_input.config.fronts import SOURCE_SETTINGS
from inception_input.containers.folder import FileGroup, Layout
from inception_input.discovery.source import Source, numbered
from inception_input.errors import ConfigError, brief
from inception_input.storage.backends import is_local, normalise

Samples = Sequence[tuple[str, Any]]

_PATCH = "Keep PyTorch's DataLoader, and speed it up with inception_input.patch()."
_MOST_CLASSES = 1 << 16  # Beyond the data set's own, a label is taken for an id.

# An ImageFolder has already settled what these would.
_SELECTING = (
    "data_dir",
    "subset",
    "file_pattern",
    "validation_file_pattern",
    "validation_fraction",
    "image_key",
    "label_key",
    "labels_file",
    "train_labels_file",
    "validation_labels_file",
    "label_mapping_file",
    *SOURCE_SETTINGS,
)


@dataclasses.dataclass
class StoredImages:
    """`loader.dataset` for a data_dir. It describes the images, but cannot be indexed."""

    root: str
    transform: Any = dataclasses.field(repr=False)
    classes: list[str] | None = dataclasses.field(default=None, repr=False)
    count: int = 0

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes or ())}

    def __len__(self) -> int:
        return self.count


@dataclasses.dataclass
class ListedImages(Sequence[tuple[str, Any]]):
    """`loader.dataset` for a list of paths, whose targets are -1, or of (path, target) pairs."""

    samples: list[tuple[str, Any]] = dataclasses.field(repr=False)
    root: str
    transform: Any = dataclasses.field(repr=False)
    classes: None = None

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        return self.samples[index]


def as_listed(dataset: Any, settings: Mapping[str, Any]) -> ListedImages | None:
    """None unless it is a list or a Subset of one. Raises ConfigError if it has other things."""
    base = dataset
    while _reads_like(base, Subset):
        base = base.dataset
    if not isinstance(base, list | tuple | np.ndarray | ListedImages):
        return None
    samples = []
    for item in map(dataset.__getitem__, range(len(dataset))):
        pair = item if isinstance(item, list | tuple) else (item, -1)
        if len(pair) != 2 or not isinstance(pair[0], str | os.PathLike):
            raise ConfigError(
                f"the list has {brief(item)}, but must hold paths or (path, target) pairs. {_PATCH}"
            )
        samples.append((normalise(os.fspath(pair[0])), pair[1]))
    _refuse_selecting(settings, "a list", "Change the list")
    folders = {posixpath.dirname(path) + "/" for path, _ in samples}
    root = os.path.commonprefix(list(folders)).rpartition("/")[0] or "/"  # noqa: RUF071 - For URLs.
    if root.endswith(":/") or (root == "/" and not all(map(is_local, folders))):
        raise ConfigError("the list has paths in several stores. Read each with its own loader.")
    return ListedImages(samples, root, settings.get("transform"))


def offset_from_zero(dataset: Source) -> int:
    """Our own shards keep the label 0 free, as the original Inception programs do."""
    return int(bool(dataset.manifest and dataset.classes and 0 not in dataset.classes))


def image_folder_of(dataset: Any, settings: Mapping[str, Any]) -> Any:
    """The ImageFolder itself, or the one under any Subsets. Raises ConfigError for all else."""
    folder = dataset
    while _reads_like(folder, Subset):
        folder = folder.dataset
    module = sys.modules.get("torchvision.datasets.folder")
    name = type(folder).__name__
    if module is None or not isinstance(folder, module.DatasetFolder):
        raise ConfigError(
            f"a {name} cannot be taken over, because only its own code knows where its images "
            f"are. {_PATCH} Or give an ImageFolder, a list of paths or of (path, target) pairs, "
            "or the path of the data."
        )
    if not _reads_like(folder, module.DatasetFolder):
        raise ConfigError(
            f"{name} has a __getitem__ of its own, which would never be called. {_PATCH} Or give "
            "a plain ImageFolder, with features=['filename'] for the paths."
        )
    if folder.loader not in (module.default_loader, module.pil_loader):
        raise ConfigError(
            f"the {name} has a loader of its own, which would never be called. {_PATCH} Or put "
            "its work into the transform."
        )
    _refuse_selecting(settings, "an ImageFolder", "Use a Subset")
    return folder


def _refuse_selecting(settings: Mapping[str, Any], what: str, cure: str) -> None:
    if given := [setting for setting in _SELECTING if setting in settings]:
        raise ConfigError(
            f"{given[0]} has no effect on {what}, which has chosen its files and labels. {cure}, "
            "or give the folder's path in its place."
        )


def open_image_folder(config: Config, samples: Samples, folder: Any) -> Source:
    root = normalise(os.fspath(folder.root))
    if not samples:
        raise ConfigError(f"the data set from {folder.root} is empty. Give one that has images.")

    @functools.cache
    def from_root(directory: str) -> str:
        if not is_local(root):
            return directory[len(root) + 1 :]
        return "" if (path := os.path.relpath(directory or ".", root)) == "." else path

    labels = _class_numbers([target for _, target in samples], len(folder.classes or ()))
    if labels is None and (config.class_balance or config.mixup_alpha or config.cutmix_alpha):
        raise ConfigError(
            "class_balance, mixup_alpha and cutmix_alpha need targets that number the classes from "
            "0. Number the samples so, or use a sampler and a collate_fn."
        )
    labels = labels or [0] * len(samples)
    split = ((*os.path.split(path), n) for (path, _), n in zip(samples, labels, strict=True))
    groups = [
        FileGroup(from_root(directory), "/".join(name for _, name, _ in files), str(label))
        for (directory, label), files in itertools.groupby(split, lambda file: file[::2])
    ]
    count = 1 + max(labels)
    opened = open_listed_files(config, Layout(root, groups, list(map(str, range(count)))))
    if opened.parser.maps:
        return opened
    names = list(map(str, folder.classes or range(count)))
    # A program may have given the samples labels of its own.
    return opened if count > len(names) else dataclasses.replace(opened, classes=numbered(names))


def _class_numbers(targets: list[Any], num_classes: int) -> list[int] | None:
    try:
        labels = list(map(operator.index, targets))
    except TypeError:
        return None
    return (
        labels
        if min(labels) >= 0 and max(labels) < max(_MOST_CLASSES, num_classes, len(labels))
        else None
    )


def _reads_like(dataset: Any, kind: Any) -> bool:
    return isinstance(dataset, kind) and type(dataset).__getitem__ is kind.__getitem__


def list_samples(dataset: Any) -> Samples:
    """A copy of the paths and labels as they are now. It is empty for a data_dir."""
    if isinstance(dataset, StoredImages):
        return []
    if not isinstance(dataset, Subset):
        return list(dataset.samples[: len(dataset)])
    samples = list_samples(dataset.dataset)
    try:
        return [samples[index] for index in dataset.indices]
    except IndexError:
        raise ConfigError(
            f"the Subset has an index beyond its data set's {len(samples)} images. Correct it."
        ) from None
