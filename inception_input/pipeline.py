"""The Pipeline that users hold: a thin front to the engine and its adapters."""

import dataclasses
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from inception_input.adapters import pytorch
from inception_input.adapters.keras_feed import Feed
from inception_input.assembly import (
    choose_backend,
    class_names,
    evaluation_subset,
    make_job,
    open_dataset,
    splits,
)
from inception_input.config import Config
from inception_input.config.loading import config_for_state
from inception_input.engine.batch import Batch
from inception_input.engine.cursor import Cursor, Loop, unchanged
from inception_input.engine.stats import Stats
from inception_input.errors import ConfigError, brief, printable, require_keras, require_tensorflow
from inception_input.order.state import Progress

if TYPE_CHECKING:
    import keras
    import tensorflow as tf


class Pipeline:
    """An iterator over the batches of one subset, for use by one consumer thread.

    Threads start with the first batch. They stop at the end of the data, on an error, on `close()`,
    when a `for` loop is left, and when the pipeline is dropped. A later loop goes on with the next
    batch, and each loop after an evaluation's end gives its data again. As a context manager, the
    pipeline closes itself on leaving. See docs/pipeline.md for order, resuming and faults.

    Args:
        config: The settings, which `load_config` makes.
        subset: The subset to read. The default is the setting `subset` in training, and
            "validation" otherwise.
        training: If false, the pipeline makes one pass in file order, drops nothing, and applies
            `eval_transform` or the central crop.
        state: The `state` of an earlier batch. The pipeline starts with the batch after it.

    Attributes:
        config: The settings in use.
        subset: The name of the subset that is read.
        training: Whether this is a training pipeline.

    Raises:
        ConfigError: If `config` is not a Config, no data is found, or `state` belongs to other data
            or another order.
        DataError: If data that is needed at the start cannot be read.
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
        self.config = config = config_for_state(config, state)
        self.training = training
        self.subset = subset or (config.subset if training else evaluation_subset(config))
        self._dataset = open_dataset(config, self.subset)
        job = make_job(config, self._dataset, training, choose_backend(config))
        self._cursor = Cursor(job, Progress() if state is None else job.decode(state))
        self._num_epochs = job.order.num_epochs  # Keras's passes take the cursor further.
        self._feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
        self._has_begun = False
        self._follow_split()

    @property
    def num_classes(self) -> int | None:
        """The setting `num_classes`, or else the number that the class names imply, or None."""
        return self._cursor.job.processor.parser.num_classes

    @property
    def class_names(self) -> list[str] | None:
        """The names of the classes, indexed by the labels in a batch, or None if there are none."""
        return class_names(self.config, self._dataset)

    @property
    def num_records(self) -> int:
        """The number of records in an epoch, over all ranks. It may scan the shards once."""
        return self._cursor.job.count_records()

    def __len__(self) -> int:
        """Returns the number of batches in an epoch. It may scan the shards once."""
        return self._cursor.job.order.count_batches(self.num_records)

    def __repr__(self) -> str:
        """It leaves out the length, which may take a scan of the shards."""
        config = self.config
        ranks = f", rank={config.rank} of {config.world_size}" if config.world_size > 1 else ""
        return (
            f"Pipeline({printable(config.data_dir)!r}, subset={self.subset!r}, "
            f"training={self.training}, batch_size={config.batch_size}{ranks})"
        )

    def __next__(self) -> Batch[NDArray[Any]]:
        """Waits for the next batch, and returns it as a `Batch` of NumPy arrays.

        Raises:
            StopIteration: At the end of the run.
            DataError: If a record is bad and `max_bad_records` is used up, or a read keeps failing.
            ConfigError: If an image does not fit a step of the transform.
            PipelineError: If the pipeline is closed, has stalled for `stall_timeout_s`, or was made
                before a fork.
        """
        self._begin()
        return self._cursor.take(unchanged)

    def __iter__(self) -> Iterator[Batch[NDArray[Any]]]:
        """Returns an iterator over the remaining batches. Dropping it stops the threads.

        Raises:
            PipelineError: If this is a training pipeline, and an earlier loop has reached its end.
        """
        self._begin()
        return Loop(self._cursor, unchanged)

    def get_state(self) -> dict[str, Any]:
        """Returns a dict, fit for JSON, that says which batch comes next."""
        return self._cursor.job.codec().encode(self._cursor.tally.progress)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Goes back or forward to a saved position.

        Args:
            state: What `get_state` returned, or a batch's `state`.

        Raises:
            ConfigError: If the state belongs to other data or another order.
        """
        if (config := config_for_state(self.config, state)) != self.config:
            self._reopen(config, state)
            self._follow_split()
        progress = self._cursor.job.decode(state)
        self._cursor.seek(progress, self._num_epochs)
        self._cursor.has_been_read = False
        for feed in self._feeds if self.training else ():
            feed.restart(progress)

    def close(self) -> None:
        """Stops the threads for good. It can be called again, at any moment and from any thread."""
        self._cursor.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> Stats:
        """Returns a `Stats`, which says where the time goes and names the bottleneck.

        The counts cover the pipeline's whole life. The rates and shares of time cover only the
        period since its threads last started.
        """
        return self._cursor.stats()

    def as_tf_dataset(self, *, masked: bool = False, features: bool = False) -> "tf.data.Dataset":
        """Wraps the pipeline as a `tf.data.Dataset` for Keras. See docs/keras.md.

        Each pass over it is one run of `num_epochs` epochs, and goes on where the last one ended.

        Args:
            masked: Whether to give `(images, labels, mask)` in static shapes, with the mask as
                float32. Otherwise masked rows are left out, so that a batch may be short.
            features: Whether the first item is a dict of `images` and the setting's `features`.

        Returns:
            A dataset of `(images, labels)`. Several views come as a tuple. With Mixup or CutMix
                set, the labels are float32 rows with each class's share, in evaluation too.
        """
        require_tensorflow("as_tf_dataset()")
        from inception_input.adapters.tf_data import as_tf_dataset

        return as_tf_dataset(self._feed(self._num_epochs, masked, features))

    def as_keras(self, *, masked: bool = False, features: bool = False) -> "keras.utils.PyDataset":
        """Wraps the pipeline for Keras on any back end, without TensorFlow. See docs/keras.md.

        Args:
            masked, features: As in `as_tf_dataset`.

        Returns:
            A `keras.utils.PyDataset` of the same batches as `as_tf_dataset` gives. Each pass over
                it is one epoch, whatever `num_epochs` is.
        """
        require_keras("as_keras()")
        from inception_input.adapters.keras_dataset import PipelineDataset

        return PipelineDataset(self._feed(1, masked, features))

    def keras_callback(self) -> "keras.callbacks.Callback":
        """Returns a callback for `fit` that makes the pipeline's epoch follow Keras's.

        With it, `initial_epoch` and `BackupAndRestore` get the batches of an uninterrupted `fit`.
        """
        require_keras("keras_callback()")
        from inception_input.adapters.keras_dataset import FollowEpochs

        return FollowEpochs(self._feeds)

    def as_torch(self) -> pytorch.TorchBatches:
        """Wraps the pipeline for PyTorch. See docs/frameworks.md.

        Unless the config sets `world_size`, the rank and the world size come from
        `torch.distributed` if that is initialised.

        Returns:
            An iterator that has the pipeline's length and shares its position. Each `Batch` holds
                tensors, which are pinned if there is a GPU. Images have the shape (N, channels,
                height, width), and labels are int64.

        Raises:
            ConfigError: If PyTorch is not installed, or the world size would change after the first
                batch while `shuffle` is not "global".
        """
        self._follow_split()
        config = pytorch.with_rank(self.config)
        batches = pytorch.TorchBatches(self._cursor, config.rank, config.world_size)
        self.config = config
        return batches

    def _feed(self, epochs_in_pass: int | None, masked: bool, features: bool) -> Feed:
        self._begin()
        # Whatever has been looked at, an evaluation is whole.
        start = self._cursor.tally.progress if self.training else Progress()
        mixes = bool(self.config.mixup_alpha or self.config.cutmix_alpha)
        feed = Feed(
            self._cursor, start, epochs_in_pass, masked=masked, features=features, one_hot=mixes
        )
        self._feeds.add(feed)
        return feed

    def _begin(self) -> None:
        """What has to wait for the first batch, since the program may still be setting up."""
        if not self._has_begun:
            if self.training:
                pytorch.require_rank(self.config)
            if self._dataset.is_split:
                splits.require_unseen(self.config, self.subset)
            self._follow_split()
        self._has_begun = True

    def _follow_split(self) -> None:
        if self._dataset.is_split:
            older = splits.take_side(self, self.config, self.subset, self.training)
            config = dataclasses.replace(self.config, **older)
            if config != self.config and not self._cursor.tally.progress.position:
                self._reopen(config, None)

    def _reopen(self, config: Config, state: Mapping[str, Any] | None) -> None:
        dataset = open_dataset(config, self.subset)
        job = make_job(config, dataset, self.training, self._cursor.job.backend)
        self._cursor.move(job, Progress() if state is None else job.decode(state))
        self.config, self._dataset = config, dataset
