"""Reads every record's label once, and remembers them."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input._native import MalformedExample, Record, RecordStatus
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.example import BYTES, parse_example, text_feature
from inception_input.containers.folder import FolderShards
from inception_input.containers.parsing import BadRecord, Parser
from inception_input.containers.shards import Shards
from inception_input.containers.targets import Cell, Features, read_cell
from inception_input.files.cache import cache_path, keep_arrays, load_arrays
from inception_input.files.progress import progress_bar
from inception_input.queues.prefetch import Prefetcher

_THREADS = 4


def all_labels(shards: Shards, parser: Parser, cache_dir: str | None) -> NDArray[np.int64]:
    """As stored, in the shards' order. A record without a good one has -1."""
    if (labels := shards.stored_labels()) is not None:
        return labels
    if isinstance(shards, ChosenShards):
        return all_labels(shards.whole, parser, cache_dir)[shards.flags()]
    lenient = Parser(parser.image_keys, parser.label_keys, label_map=parser.label_map)

    def label_of(record: Any) -> int:
        try:
            return lenient.parse(record).label
        except BadRecord:
            return -1

    return _scan(
        shards, f"labels {lenient}", cache_dir, label_of, lambda found: np.array(found, np.int64)
    )


def count_text_labels(shards: Shards, parser: Parser, cache_dir: str | None) -> dict[str, int]:
    """The different texts that the records have for a label, sorted, and how many have each."""

    def text_of(record: Any) -> str:
        label = parser.stored_label(record)
        is_text = label and label.kind == BYTES and len(label.values) == 1
        return label.values[0].strip().decode(errors="replace") if label and is_text else ""

    def gather(texts: list[str]) -> NDArray[np.str_]:
        return np.array([(t, str(n)) for t, n in sorted(Counter(texts).items()) if t], str)

    found = _scan(shards, f"counted texts {parser.label_keys}", cache_dir, text_of, gather)
    return {text: int(count) for text, count in found.tolist()}


def sound_features(records: Iterable[Record]) -> list[Features]:
    found: list[Features] = []
    for record in records:
        with suppress(MalformedExample):
            found += [parse_example(record.payload)] if record.status is RecordStatus.GOOD else []
    return found


def cells_of(keys: Sequence[str], records: Iterable[Features]) -> list[Cell]:
    """The different ones. What cannot be read is a bad record once it is used."""
    cells = set[Cell | None]()
    for features in records:
        for key in keys:
            with suppress(KeyError, ValueError):
                cells.add(read_cell(key, features))
    return [cell for cell in cells if cell is not None]


def all_cells(shards: Shards, keys: Sequence[str], cache_dir: str | None) -> list[Cell]:
    """The different values that the records have under these keys."""
    if isinstance(folder := shards, FolderShards):
        ids = range(folder.counts()[0])
        return folder.watcher.run(
            lambda reads: cells_of(keys, (folder.further_features(id, reads) for id in ids))
        )

    def look(record: Any) -> list[Cell]:
        return cells_of(keys, sound_features([record]))

    def gather(found: list[list[Cell]]) -> NDArray[np.uint8]:
        cells = sorted({cell for cells in found for cell in cells})
        return np.frombuffer(json.dumps(cells).encode(), np.uint8)

    found = _scan(shards, f"cells {keys}", cache_dir, look, gather)
    return list(map(tuple, json.loads(found.tobytes())))


def split_folders(
    shards: Shards, numbers: Sequence[int], folder_of: Callable[[str], str], cache_dir: str | None
) -> list[str]:
    """The different folders that `folder_of` finds in the file names of these shards' records."""

    def look(record: Any) -> str | None:
        is_good = record.status is RecordStatus.GOOD
        return folder_of(text_feature(record.payload) or "") if is_good else None

    def gather(found: list[str | None]) -> NDArray[np.str_]:
        return np.array(sorted({folder for folder in found if folder is not None}), str)

    return list(_scan(shards, "split folders", cache_dir, look, gather, numbers).tolist())


def _scan(
    shards: Shards,
    purpose: str,
    cache_dir: str | None,
    look: Any,
    gather: Any,
    numbers: Sequence[int] = (),
) -> NDArray[Any]:
    """Of the shards with these numbers, or else of all."""
    files = [shards.files[number] for number in numbers] or shards.files
    key = [purpose, *(f"{file.path} {file.size} {file.stamp}" for file in files)]
    cache = cache_path(cache_dir, key, ".labels")
    if "found" in (kept := load_arrays(cache)):
        return kept["found"]
    found = []
    # The threads must find the counts or the side files read.
    shards.stored_counts() if numbers else shards.counts()
    bar = progress_bar("Reading labels", "shards", len(files))
    with (
        bar,
        Prefetcher(
            numbers or range(len(shards)),
            lambda n: list(map(look, shards.records(n))),
            _THREADS,
            "scanner",
        ) as results,
    ):
        for values in results:
            found += values
            bar.update()
    gathered: NDArray[Any] = gather(found)
    keep_arrays(cache, "the labels", found=gathered)
    return gathered
