"""A Pipeline as a tf.data.Dataset."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.errors import PipelineError
from inception_input.order.plan import count_batches
from inception_input.pipeline import Pipeline


def as_tf_dataset(pipeline: Pipeline) -> tf.data.Dataset:
    config = pipeline.config
    rows = config.batch_size // config.world_size
    signature = (
        tf.TensorSpec((rows, config.image_size, config.image_size, 3), config.dtype),
        tf.TensorSpec((rows,), tf.int32),
        tf.TensorSpec((rows,), tf.float32),
    )
    passes = _Passes(pipeline)
    # The batches are aligned as TensorFlow's own tensors are, so it takes them without a copy.
    dataset = tf.data.Dataset.from_generator(passes.iterate, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(passes.cardinality))


class _Passes:
    """Keras iterates over a dataset once for each of its own epochs, and sometimes only peeks.

    An endless run just goes on. A finite one starts over, and in training a pass that follows a
    finished one takes the next epochs, so that it has a new order and new distortions.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._start, self._last_epoch = pipeline._tally.progress, pipeline._num_epochs
        if not pipeline.training:  # Whatever has been looked at, an evaluation is whole.
            self._start = pipeline._initial_progress
        self._spent = False
        self._lock = threading.RLock()
        self._newest: object = None
        self.cardinality = tf.data.INFINITE_CARDINALITY
        if self._last_epoch is not None:
            config, end = pipeline.config, self._last_epoch * pipeline.num_records
            left = max(0, end - self._start.position)
            self.cardinality = count_batches(
                left, config.batch_size, pipeline.training and config.drop_remainder
            )

    def iterate(self) -> Iterator[tuple[NDArray[Any], ...]]:
        pipeline = self._pipeline
        with self._lock:
            if self._spent:
                raise PipelineError(
                    "this dataset began in the middle of a finite run, which has now ended. For "
                    "more passes, raise num_epochs, or leave it unset and give steps_per_epoch."
                )
            self._newest = this_pass = object()
            if self._last_epoch is not None:
                pipeline._seek(self._start, self._last_epoch)
        delivered = 0
        try:
            while True:
                with self._lock:
                    if self._newest is not this_pass:
                        raise PipelineError(
                            "a newer iterator has taken over this dataset; make a Pipeline for each"
                        )
                    if (batch := next(pipeline, None)) is None:
                        return
                    delivered += 1
                    if delivered == self.cardinality and pipeline.training:
                        self._move_on()
                yield batch.images, batch.labels, batch.mask.astype(np.float32)
        finally:
            with self._lock:
                if self._newest is this_pass:
                    pipeline._pause()

    def _move_on(self) -> None:
        epochs = self._pipeline.config.num_epochs or 0
        self._spent = self._start.position % (epochs * self._pipeline.num_records) > 0
        self._start = self._start._replace(
            position=self._start.position + epochs * self._pipeline.num_records
        )
        self._last_epoch = (self._last_epoch or 0) + epochs
