"""One rank's batches for one epoch: as many as every other rank has, and none of them empty."""

import dataclasses
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

import torch

from inception_input.adapters.pytorch import as_tensors
from inception_input.engine.batch import Batch
from inception_input.engine.cursor import Cursor
from inception_input.engine.job import Job
from inception_input.errors import ConfigError
from inception_input.order.state import Progress, decode_state

STATE_VERSION = 1

Item = tuple[Any, ...]  # Images, labels, and perhaps features.


class Place(NamedTuple):
    epoch: int
    step: int = 0  # The batches of that epoch that have been delivered.
    bad_records: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Epochs:
    """Everything that decides what a loader delivers from a given place on."""

    job: Job
    evens_shares: bool  # Whether to leave out the few examples that some ranks have in excess.

    @property
    def steps(self) -> int:
        return self.job.order.count_batches(self._size)

    def open(self, place: Place) -> Cursor:
        """A cursor for `batches`. It has no threads yet."""
        order = dataclasses.replace(self.job.order, num_epochs=place.epoch + 1)
        step = place.step - (self._borrows and place.step == self.steps - 1)
        progress = self._progress(place._replace(step=step))
        return Cursor(dataclasses.replace(self.job, order=order), progress)

    def batches(self, cursor: Cursor, start: Place) -> Generator[tuple[Item, Place], None, None]:
        """Each batch, with the place after it."""
        steps, rows = self.steps, self.job.order.rows
        own_steps, borrowed, bad_records = steps - self._borrows, None, start.bad_records
        for step in range(start.step, steps):
            if step < own_steps or borrowed is None:
                item = self._take(cursor, self._share - min(step, own_steps - 1) * rows)
                if step >= own_steps - 1 and self._borrows:
                    # It will be read again after a resume, so its bad records do not count yet.
                    item, borrowed = (
                        self._select(item, slice(-1)),
                        self._select(item, slice(-1, None)),
                    )
                    item = item if len(item[1]) else borrowed
                else:
                    bad_records = cursor.tally.progress.bad_records
            if step == own_steps and borrowed is not None:
                item = borrowed
            yield item, Place(start.epoch, step + 1, bad_records)

    def encode(self, place: Place) -> dict[str, Any]:
        order = self.job.codec().encode(self._progress(place))
        order.pop("rank", None)
        return {"version": STATE_VERSION, "epoch": place.epoch, "step": place.step, "order": order}

    def decode(self, state: Mapping[str, Any]) -> Place:
        """Raises ConfigError, naming the difference, unless the state fits."""
        order, shards = self.job.order, self.job.shards
        try:
            version, epoch, step = state["version"], state["epoch"], state["step"]
            saved = {**state["order"], "rank": order.rank}
            is_sound = all(type(n) is int and 0 <= n < 2**31 for n in (epoch, step))
        except (KeyError, IndexError, TypeError):
            version, is_sound = STATE_VERSION, False
        if version != STATE_VERSION:
            raise ConfigError(
                f"the loader's state has version {version!r}, but this release reads version "
                f"{STATE_VERSION}. Upgrade inception-input, or start without the state."
            )
        if not is_sound:
            raise ConfigError(
                "the state is not one that this DataLoader's state_dict() gave. Pass that dict "
                "whole, or start without the state."
            )
        if not step:  # An epoch can start with any batch size and on any number of ranks.
            saved |= {"batch_size": order.batch_size, "world_size": order.world_size}
        elif saved.get("batch_size") != order.batch_size:
            raise ConfigError(
                f"cannot resume in mid-epoch: batch_size times the number of ranks is "
                f"{order.batch_size}, but was {saved.get('batch_size')} when the state was saved. "
                "Set it back, or leave the state out and start an epoch with set_epoch."
            )
        names = [file.name for file in shards.files]
        progress = decode_state(saved, order, names, shards.explain_change)
        return Place(epoch, step, progress.bad_records)

    @property
    def _size(self) -> int:
        """The examples that all ranks together deliver, with any that drop_last leaves out."""
        count = self.job.count_records()
        return count - count % self.job.order.world_size * self.evens_shares

    @property
    def _share(self) -> int:
        return self.job.order.share(self.job.order.rank, 0, self._size)

    @property
    def _borrows(self) -> bool:
        """Whether the last batch would be empty, and takes an example from the one before it."""
        steps = self.steps
        return steps > 1 and self._share == (steps - 1) * self.job.order.rows

    def _progress(self, place: Place) -> Progress:
        size = self.job.count_records()
        done = min(size, place.step * self.job.order.batch_size)
        return Progress(place.epoch * size + done, place.epoch, place.bad_records)

    def _take(self, cursor: Cursor, most: int) -> Item:
        def convert(batch: Batch[Any]) -> Item:
            rows = batch.mask[:most].nonzero()[0].tolist() or [0]  # A masked row is a repeat.
            tensors = as_tensors(batch, self.job)
            item: Item = (
                list(tensors.views) if len(batch.views) > 1 else tensors.images,
                tensors.labels if tensors.targets is None else tensors.targets,
                *([tensors.features] if tensors.features else []),
            )
            if len(rows) == len(batch.mask):
                return item
            return self._select(item, slice(len(rows)) if rows[-1] < len(rows) else rows)

        return cursor.take(convert)

    def _select(self, item: Item, rows: slice | list[int]) -> Item:
        def select(column: Any) -> Any:
            if isinstance(rows, slice) or isinstance(column, torch.Tensor):
                return column[rows]
            return [column[row] for row in rows]

        return map_columns(item, select)


def map_columns(item: Item, function: Callable[[Any], Any]) -> Item:
    """Applies the function to each view, the labels and each feature."""
    images, labels, *features = item
    return (
        list(map(function, images)) if isinstance(images, list) else function(images),
        function(labels),
        *({name: function(column) for name, column in each.items()} for each in features),
    )
