"""Types a source's features, and finds the form and the classes of other targets than a class."""

import contextlib
import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from inception_input._native import Record
from inception_input.containers.example import FLOATS
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.containers.targets import (
    MAP_KEY,
    SEPARATORS,
    TARGETS_KEY,
    Cell,
    Features,
    LabelMaps,
    Targets,
    read_numbers,
    split_cell,
)
from inception_input.containers.values import JSON, column_type
from inception_input.discovery.label_scan import all_cells, cells_of, sound_features
from inception_input.discovery.labels.class_lists import read_class_list
from inception_input.discovery.labels.classes import order_classes
from inception_input.discovery.opening import first_records, stored_classes
from inception_input.discovery.site import Site, split_names
from inception_input.discovery.source import FOLDER, Source, numbered
from inception_input.errors import ConfigError, DataError, as_flag, some_of

_USUAL_KEYS = ("targets", "target", "labels", "label", "image/class/label", "cls", "class", "tags")
_FLAG = re.compile(r"-?[01](\.\d*)?|true|false|yes|no|nan")
_MOST_CLASSES = 2**24


def with_targets(site: Site, source: Source, training: Callable[[], Source | None]) -> Source:
    """Our own shards tell which targets they hold. Raises ConfigError and DataError."""
    config, parser = site.wanted, source.parser
    stored = source.manifest.targets if source.manifest else ()
    if stored and not (config.other_targets or config.unlabelled or config.label_key):
        maps = MAP_KEY if "label_maps" in stored else None
        label_type = next((kind for kind in ("numbers", "multilabel") if kind in stored), "class")
        config = dataclasses.replace(config, label_maps=maps, label_type=label_type)  # type: ignore[arg-type]
    names = split_names(config.features)
    if not config.other_targets and set(names) <= {"filename", "boxes"}:
        return source
    where, first = site.tree.root, sound_features(records := first_records(source))
    types = tuple((name, column_type(name, first)) for name in names)
    parser = dataclasses.replace(parser, column_types=types)
    if not config.other_targets:
        return dataclasses.replace(source, parser=parser)

    classes = [known.name for known in source.manifest.classes.values()] if stored else []  # type: ignore[union-attr]
    if path := site.locate(config.labels_file):
        site.account.use([path])
        classes = list(read_class_list(path, site.watcher).names)
    parser, report = dataclasses.replace(parser, label_keys=()), []
    if config.label_maps:
        is_ours = source.kind == FOLDER or "label_maps" in stored
        key = MAP_KEY if is_ours else config.label_maps
        _require(where, first, [] if is_ours else [key], "label_maps")
        parser = dataclasses.replace(
            parser,
            image_keys=tuple(name for name in parser.image_keys if name != key),
            maps=LabelMaps(key, config.ignore_label, config.label_maps_upright),
        )
        if (config.num_classes or len(classes)) in (1, 2) and config.ignore_label == 255:
            _refuse_white_objects(site, parser, records)
        report.append(f"label maps from {config.label_maps}.")
    if config.label_type != "class":
        model = training() or source
        first = first if model is source else sound_features(first_records(model))
        keys = site.target_keys or _guess_keys(where, model, first, config.label_type)
        _require(where, first, keys, "label_column" if source.kind == FOLDER else "label_key")
        if config.label_type == "numbers":
            targets = _find_numbers(where, keys, first)
        else:
            known = classes or stored_classes(site, model, keys[0])
            scan = functools.partial(all_cells, model.shards, keys, config.cache_dir)
            targets = _find_several_labels(site, keys, first, known, scan)
        parser, classes = (
            dataclasses.replace(parser, targets=targets),
            [*targets.classes] or classes,
        )
        what = "numbers" if targets.form == "numbers" else "classes, several to an image,"
        report.append(f"{targets.width:,} {what} from {some_of(map(repr, keys))}.")
    return dataclasses.replace(
        source,
        parser=parser,
        classes=numbered(classes),
        classes_are_complete=True,
        report="\n".join(report),
    )


def _refuse_white_objects(site: Site, parser: Parser, records: Sequence[Record]) -> None:
    """Masks are often saved as black and white, and 255 would then hide all that is to be found."""
    values = set[int]()
    for record in records:
        with contextlib.suppress(BadRecord):
            values.update(np.unique(parser.read_map(record, True, site.config.max_image_pixels)))
        if values - {0, 255}:
            return
    if len(values) == 2:
        raise ConfigError(
            f"the first label maps of {site.tree.root} hold only 0 and 255, and 255 is "
            "ignore_label, so one class would be left. Save the objects as 1. Or take the values "
            f"as they are: give {as_flag('ignore_label', -1)} and {as_flag('num_classes', 256)}."
        )


def _present(first: Sequence[Features]) -> list[str]:
    keys = {key.removesuffix(JSON) for features in first for key in features}
    return sorted(key for key in keys if "@" not in key)


def _require(where: str, first: Sequence[Features], keys: Sequence[str], setting: str) -> None:
    present = _present(first)
    if lacking := [key for key in keys if first and key not in present]:
        raise ConfigError(
            f"{where} has no column or feature {lacking[0]!r}, but {some_of(present, 40)}. "
            f"Correct {setting}."
        )


def _guess_keys(
    where: str, source: Source, first: Sequence[Features], kind: str
) -> tuple[str, ...]:
    """The one with a usual name, a table's only column, or all its columns of 0 and 1."""
    present, columns = _present(first), source.columns
    if source.manifest and kind in source.manifest.targets:
        return (TARGETS_KEY,)
    if len(usual := tuple(key for key in present if key.lower() in _USUAL_KEYS)) == 1:
        return usual
    if len(columns) == 1 or (
        kind == "multilabel" and _are_flags(columns, cells_of(columns, first))
    ):
        return columns
    raise ConfigError(
        f"cannot tell which of the columns or features in {where} hold the targets. It has "
        f"{some_of(columns or present, 40) or 'none'}. Set label_key or label_column."
    )


def _find_numbers(where: str, keys: tuple[str, ...], first: Sequence[Features]) -> Targets:
    """Most of the first records tell how many there are. Raises DataError if none has any."""
    widths, problem = Counter[int](), "there are no sound records"
    for features in first:
        try:
            widths[sum(len(read_numbers(key, features)) for key in keys)] += 1
        except (KeyError, ValueError) as error:
            problem = f"in one, {error}"
    if not widths:
        raise DataError(
            f"none of the first records of {where} has numbers in {some_of(map(repr, keys))} "
            f"({problem}). Name other columns, or set label_type to class or multilabel."
        )
    return Targets(keys, "numbers", widths.most_common(1)[0][0])


def _find_several_labels(
    site: Site,
    keys: tuple[str, ...],
    first: Sequence[Features],
    classes: Sequence[str],
    all_cells: Callable[[], Collection[Cell]],
) -> Targets:
    """`classes` are those that are listed, if any. `all_cells` reads every training record's."""
    where, num_classes, offset = site.tree.root, site.config.num_classes, site.config.label_offset
    cells = cells_of(keys, first)
    lists = [each[keys[0]] for each in first if keys[0] in each]
    are_shares = any(kind == FLOATS and len(values) > 1 for kind, values in lists) and all(
        0 <= value <= 1 for kind, values in lists if kind == FLOATS for value in values
    )
    if keys == (TARGETS_KEY,) or are_shares or _are_flags(keys, cells):
        width = _find_numbers(where, keys, first).width
        names = keys if width == len(keys) and keys != (TARGETS_KEY,) else tuple(classes)
        if {len(names) or width, num_classes or width} != {width}:
            raise ConfigError(
                f"{where} has 0 or 1 for each of {width} classes, which num_classes or "
                "labels_file contradicts. Leave that out."
            )
        return Targets(keys, "flags", width, names)
    if classes or (num_classes and _are_ids(_names(cells))):
        return Targets(keys, "names", num_classes or len(classes), tuple(classes), offset)
    found = _names(all_cells())
    if not found:
        raise DataError(f"no record of {where} has a label in {keys[0]!r}. Name another column.")
    if not _are_ids(found):
        names = tuple(order_classes(found, site.config.class_order, in_table=True))
        return Targets(keys, "names", num_classes or len(names), names)
    if not 0 < (width := max(map(int, found)) + 1 - offset) <= _MOST_CLASSES:
        raise ConfigError(
            f"the ids in {where} would make {width:,} classes. List them in labels_file, or "
            "correct label_offset."
        )
    return Targets(keys, "names", width, (), offset)


def _are_flags(keys: Sequence[str], cells: Sequence[Cell]) -> bool:
    """Columns of 0 and 1, or lists of them that cannot be ids, since one repeats a value.

    Some sets also have -1 there, for no or for unsure. That is a bad record, and never a class.
    """
    lists = [names for cell in cells if (names := split_cell(cell, at_spaces=True))]
    words = {word.lower() for names in lists for word in names}
    if not words or not all(map(_FLAG.fullmatch, words)):
        return False
    repeats = any(len(set(names)) < len(names) for names in lists)
    is_even = len(set(map(len, lists))) == 1
    return len(keys) > 1 or repeats or (is_even and not words <= {"0", "1", "-1", "yes", "no"})


def _names(cells: Collection[Cell]) -> set[str]:
    """Spaces separate names only in a column that has no other separator."""
    at_spaces = not any(len(cell) != 1 or SEPARATORS.search(cell[0]) for cell in cells)
    return {name for cell in cells for name in split_cell(cell, at_spaces)}


def _are_ids(names: Collection[str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,18}", name) for name in names)
