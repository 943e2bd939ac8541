"""The Pipeline that users hold: a thin front to the engine and its adapters."""

import logging
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from inception_input.adapters import pytorch
from inception_input.adapters.backends import choose_backend
from inception_input.assembly import class_names, evaluation_subset, make_job, open_dataset
from inception_input.config import Config
from inception_input.engine.batch import Batch
from inception_input.engine.cursor import Cursor, Loop
from inception_input.engine.stats import Stats
from inception_input.errors import ConfigError, brief
from inception_input.order.state import Progress, decode_state

if TYPE_CHECKING:
    import tensorflow as tf

__all__ = ["Batch", "Pipeline", "Stats"]


class Pipeline:
    """An iterator of batches from one subset's shards, for one consumer thread.

    Threads start with the first batch. They stop at the end of data, on an error, on `close()`,
    when a `for` loop is left, and when the object is dropped. After a loop was left, the next
    batch asked for is the one that would have come next.

    With `training=False` it makes one pass in file order, with `eval_transform` or the
    central crop, and `subset` defaults to "validation". `state` is an earlier `batch.state`.
    """

    def __init__(
        self,
        config: Config,
        *,
        subset: str | None = None,
        training: bool = True,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(config, Config):
            raise ConfigError(
                f"Pipeline takes a Config, but got {brief(config)}. Make one with "
                'load_config(data_dir="shards"), or with load_config("run.yaml").'
            )
        if isinstance(state, Mapping) and state.get("world_size", 1) != config.world_size:
            config = pytorch.with_rank(config)  # As as_torch() gave it when the state was saved.
        self.config = config
        self.training = training
        self.subset = subset or (config.subset if training else evaluation_subset(config))
        self._dataset = open_dataset(config, self.subset)
        job = make_job(config, self._dataset, training, choose_backend(config))
        self._start = Progress()
        if state is not None:
            names = [file.name for file in job.shards.files]
            self._start = decode_state(state, job.order, names, job.shards.explain_change)
        self._cursor = Cursor(job, self._start)
        self._may_warn_of_ranks = True

    @property
    def num_classes(self) -> int | None:
        """The setting or, failing that, what the data's class names imply."""
        return self._cursor.job.processor.parser.num_classes

    @property
    def class_names(self) -> list[str] | None:
        """`class_names[label]` names a delivered label. None if the data has no names."""
        return class_names(self.config, self._dataset)

    @property
    def num_records(self) -> int:
        """In an epoch, over all ranks. Like `len`, it may have to scan the shards once."""
        return self._cursor.job.count_records()

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return self._cursor.job.order.count_batches(self.num_records)

    def __repr__(self) -> str:
        """It leaves out the length, which may take a scan of the shards."""
        config = self.config
        ranks = f", rank={config.rank} of {config.world_size}" if config.world_size > 1 else ""
        return (
            f"Pipeline({config.data_dir!r}, subset={self.subset!r}, training={self.training}, "
            f"batch_size={config.batch_size}{ranks})"
        )

    def __next__(self) -> Batch[NDArray[Any]]:
        self._warn_of_ranks()
        return self._cursor.take(_unchanged)

    def __iter__(self) -> Iterator[Batch[NDArray[Any]]]:
        self._warn_of_ranks()
        return Loop(self._cursor, _unchanged)

    def close(self) -> None:
        """Stops the threads for good. It can be repeated, and called from anywhere."""
        self._cursor.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> Stats:
        """The counts cover the pipeline's life; the times, that of its latest threads."""
        return self._cursor.stats()

    def as_tf_dataset(self) -> "tf.data.Dataset":
        """(images, labels, mask as float32 sample weights), for Keras's `fit` and `evaluate`.

        Several views come as a tuple, and mixed targets in place of the labels.
        """
        from inception_input.adapters.tf_data import as_tf_dataset

        # Whatever has been looked at, an evaluation is whole.
        start = self._cursor.tally.progress if self.training else self._start
        return as_tf_dataset(self._cursor, start, self.config.num_epochs)

    def as_torch(self) -> pytorch.TorchBatches:
        """Batches of tensors, whose images have the shape NCHW. See docs/frameworks.md."""
        config = pytorch.with_rank(self.config)
        batches = pytorch.TorchBatches(self._cursor, config.rank, config.world_size)
        self.config = config
        return batches

    def _warn_of_ranks(self) -> None:
        if self._may_warn_of_ranks and pytorch.is_one_of_several(self.config):
            logging.getLogger(__name__).warning(
                "this process is one of several, but its Pipeline has no rank, so all of them get "
                "the same records. Use inception_input.pytorch.DataLoader or as_torch(), or set "
                "rank and world_size. If one process is to read everything, pass world_size=1."
            )
        self._may_warn_of_ranks = False


def _unchanged(batch: Batch[NDArray[Any]]) -> Batch[NDArray[Any]]:
    return batch
