"""A pipeline's batches as a PyDataset, and the callback that ties their epochs to Keras's."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import keras

from inception_input.adapters.keras_feed import Feed, Pass
from inception_input.errors import ConfigError


class PipelineDataset(keras.utils.PyDataset):
    """Each pass is one epoch.

    `fit` asks for the batches in a random order, which would undo all reading ahead. They are
    shuffled already, so there each index gets the next batch that the pass has not given yet.
    """

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed
        self._lock = threading.RLock()
        self._pass: Pass | None = None
        self._steps: dict[int, int] = {}  # The step that each index has got in this pass.
        self._is_driven_by_keras = False

    def __len__(self) -> int:
        return self._feed.count_batches(0)

    @property
    def num_batches(self) -> int:
        """Keras asks for it whenever it starts an iterator, and gives no other sign of that."""
        with self._lock:
            self._pass = None
        return len(self)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Keras 3.10 has none, and Python's stand-in would not ask for `num_batches`."""
        for index in range(self.num_batches):
            yield self[index]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index, order = range(len(self))[index], self._feed.cursor.job.order
        with self._lock:
            if self._pass is None:
                self._pass, self._steps = self._feed.begin_pass(len(self)), {}
            step = len(self._steps) if self._is_driven_by_keras else index
            batch = self._pass.take(self._steps.setdefault(index, step))
            # A training step on no rows would spoil batch normalisation's averages.
            may_skip = order.training and order.world_size == 1 and not self._feed.masked
            while may_skip and not batch.mask.any():
                batch = self._pass.take_next()
        return self._feed.arrays(batch)

    def on_epoch_begin(self) -> None:
        _refuse_second_sharding()
        self._is_driven_by_keras = True

    def on_epoch_end(self) -> None:
        with self._lock:
            if len(self._steps) == len(self):
                self._pass = None


class FollowEpochs(keras.callbacks.Callback):
    """Tells a pipeline's datasets which epoch Keras begins."""

    def __init__(self, feeds: Iterable[Feed]) -> None:
        super().__init__()
        self._feeds, self._is_first = feeds, True

    def on_train_begin(self, logs: Any = None) -> None:
        self._is_first = True

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        steps = self.params.get("steps")
        if steps:  # Keras rounds an epoch up to whole executions.
            steps += -steps % self.model.steps_per_execution
        for feed in self._feeds:
            feed.follow(epoch, steps, self._is_first)
        self._is_first = False


def _refuse_second_sharding() -> None:
    distribution = keras.distribution.distribution()
    if getattr(distribution, "auto_shard_dataset", False) and distribution.num_processes > 1:
        raise ConfigError(
            "Keras's distribution would give each process only some of this pipeline's batches. "
            "Make it with auto_shard_dataset=False, and give the pipeline rank and world_size."
        )
