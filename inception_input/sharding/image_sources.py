"""Finds the images that make_shards is given, and labels them by their folders or by a table."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from inception_input.discovery.labels import guards
from inception_input.discovery.labels.classes import ClassName, choose_classes
from inception_input.discovery.labels.finding import FoundFile, class_folders, find_images
from inception_input.discovery.labels.image_labels import (
    Labelling,
    TableRules,
    may_be_table,
    names_images,
    read_image_labels,
)
from inception_input.discovery.names import canonical, has_image_suffix
from inception_input.discovery.tree import list_one
from inception_input.errors import ConfigError, nearest, some_of
from inception_input.sharding.archives import is_compressed_archive, repack
from inception_input.sharding.options import ShardOptions

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One subset's input."""

    root: Path
    files: list[FoundFile]  # Each is to be written or rejected.
    labelling: Labelling
    tables: tuple[str, ...]  # Those that label the folder's images one by one, its own first.


def find_sources(
    options: ShardOptions, output: Path, scratch: Callable[[], Path], say: Callable[[str], None]
) -> dict[str, Source]:
    """The subsets that the flags give, training first. The arguments are `plan_from_images`'s."""
    given = {
        "train": (options.train_directory, options.train_labels_file),
        "validation": (options.validation_directory, options.validation_labels_file),
    }
    sources: dict[str, Source] = {}
    listed: dict[Path, list[FoundFile]] = {}
    for subset, (directory, table) in given.items():
        if not directory:
            continue
        root = Path(directory).expanduser()
        if (real := root.resolve()) == output.resolve():
            raise ConfigError(f"{output} holds the images. Give another --output_directory.")
        if real not in listed:
            plain = repack(root, scratch() / subset) if is_compressed_archive(root) else root
            listed[real] = find_images(plain, output)
        source = _label(options, subset, root, listed[real], table, sources.get("train"))
        if source.labelling.report:
            say(source.labelling.report)
        counts = Counter(source.labelling.by_file.values())
        guards.check_classes(next(iter(source.tables), root), counts, is_training=not sources)
        sources[subset] = source
    return _divide(**sources) if len(listed) < len(sources) else sources


def share_classes(options: ShardOptions, sources: dict[str, Source]) -> dict[int, ClassName]:
    """The one class map, by label. Raises ConfigError if validation has classes of its own."""
    class_list = options.labels_file
    if any(class_list in source.tables for source in sources.values()):
        class_list = None
    found = next(iter(sources.values())).labelling.classes
    if len(sources) == 2:
        validated = set(sources["validation"].labelling.by_file.values())
        if (extra := sorted(validated - found)) and not class_list:
            close = nearest(extra[0], found)
            guess = f" Is {extra[0]!r} meant to be {close!r}?" if close else ""
            raise ConfigError(
                f"validation has classes that training lacks: {some_of(extra)}.{guess} To keep "
                "them, or to choose among the classes, list them in --labels_file."
            )
        found = found | validated
    return choose_classes(found, class_list, options.imagenet_metadata_file, options.class_order)


def _label(
    options: ShardOptions,
    subset: str,
    root: Path,
    files: list[FoundFile],
    table: str | None,
    training: Source | None,
) -> Source:
    folders = set() if table else class_folders(root, files)
    if not table and not folders and options.labels_file:
        table = options.labels_file if names_images(options.labels_file, files) else None
    if not table and folders <= {"images"}:
        table = _table_within(root, files, options)
    if table:
        # A sidecar such as 1.xml must not compete with 1.jpg for its label.
        images = [file for file in files if has_image_suffix(file.name) or file.is_image()]
        is_list = not training or options.labels_file not in training.tables
        rules = TableRules(
            options.file_column,
            options.label_column,
            options.label_mapping_file,
            options.labels_file if is_list else None,
        )
        labelling = read_image_labels(
            table, images, rules, training.labelling if training else None
        )
        return Source(root, files, labelling, (table,))
    if not folders:
        raise ConfigError(
            f"the images in {root} are in no class folders. Expected one folder for each class, as "
            f"in {root}/cat/1.jpg; or give each image's class with --{subset}_labels_file."
        )
    if len(folders) == 1 and subset == "train":
        _log.warning("%s has one class only, %s. Is it one level too high?", root, *folders)
    if not training and not options.labels_file:  # Otherwise no label depends on these folders.
        tops = {file.folder for file in files if file.folder}
        tops.update(list_one(str(root)).folder_names() if root.is_dir() else ())
        mine = Path(options.output_directory or "").expanduser().resolve()
        empty = [
            name for name in tops - folders if not mine.is_relative_to((root / name).resolve())
        ]
        guards.warn_of_empty_folders(root, empty, keep_labels=False)
    by_file = {
        file: canonical(file.folder) for file in files if file.folder and file.folder in folders
    }
    return Source(root, files, Labelling(by_file, set(map(canonical, folders))), ())


def _table_within(root: Path, files: list[FoundFile], options: ShardOptions) -> str | None:
    """The only table in the folder that names its images, such as metadata.jsonl."""
    boxes = {Path(name.strip()).resolve() for name in (options.bounding_box_file or "").split(",")}
    paths = [f.path for f in files if not f.folder and not f.offset and may_be_table(f.name)]
    tables = [p for p in paths[:20] if Path(p).resolve() not in boxes and names_images(p, files)]
    return tables[0] if len(tables) == 1 else None


def _divide(train: Source, validation: Source) -> dict[str, Source]:
    """Two subsets of one folder. A file that neither has is rejected once, by the first."""
    trained, validated = train.labelling.by_file, validation.labelling.by_file
    guards.warn_of_overlap([file.name for file in validated if file in trained])
    rest = [file for file in train.files if file in trained or file not in validated]
    held_out = [file for file in validation.files if file in validated]
    tables = train.tables and tuple(dict.fromkeys(train.tables + validation.tables))
    return {
        "train": replace(train, files=rest, tables=tables),
        "validation": replace(validation, files=held_out),
    }
