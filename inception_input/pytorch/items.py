"""From the engine's batch to the item that a loop gets."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import default_collate

from inception_input.adapters.pytorch import allocate_pinned, as_tensors
from inception_input.engine.batch import Batch, wanted_of
from inception_input.engine.job import Job
from inception_input.pytorch.results import RESULTS
from inception_input.pytorch.sources import Samples


@dataclasses.dataclass(frozen=True)
class Collation:
    """It runs on the consumer's thread, so the program's functions are called in order."""

    job: Job
    samples: Samples  # If there are any, they have the targets, by the records' ids.
    target_transform: Callable[[Any], Any] | None
    collate_fn: Callable[[list[Any]], Any] | None

    def __call__(self, batch: Batch[Any], rows: list[int]) -> Any:
        """`(images, labels)` of these rows, perhaps with features, or what `collate_fn` gives."""
        tensors = as_tensors(batch, self.job)
        features = {name: _select(column, rows) for name, column in tensors.features.items()}
        results = [result for (result,) in features.pop(RESULTS, ())]
        views = [_select(view, rows) for view in tensors.views]
        labels = _select(wanted_of(tensors), rows)
        if self.samples:
            labels = [self.samples[id][1] for id in batch.ids[rows].tolist()]
        if self.target_transform:
            labels = list(map(self.target_transform, _each(labels)))
        if self.collate_fn:
            images = results or (
                list(map(list, zip(*views, strict=True))) if views[1:] else views[0]
            )
            more = [
                dict(zip(features, row, strict=True))
                for row in zip(*map(_each, features.values()), strict=True)
            ]
            columns = [images, _each(labels), *([more] if more else [])]
            return self._pinned(self.collate_fn(list(zip(*columns, strict=True))))
        images = (
            self._pinned(default_collate(results)) if results else views if views[1:] else views[0]
        )
        if isinstance(labels, list):
            labels = self._pinned(default_collate(labels))
        return (images, labels, features) if features else (images, labels)

    def _pinned(self, value: Any) -> Any:
        pins = self.job.allocate is allocate_pinned
        return tree_map_only(torch.Tensor, torch.Tensor.pin_memory, value) if pins else value


def _select(column: Any, rows: list[int]) -> Any:
    if len(rows) == len(column):
        return column
    if rows[-1] < len(rows):
        return column[: len(rows)]
    return column[rows] if isinstance(column, torch.Tensor) else [column[row] for row in rows]


def _each(column: Any) -> list[Any]:
    """A column's values, with single numbers as Python's own."""
    is_numbers = isinstance(column, torch.Tensor) and column.ndim == 1
    return list(column.tolist() if is_numbers else column)
