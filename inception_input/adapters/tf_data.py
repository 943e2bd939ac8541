"""A pipeline's batches as a tf.data.Dataset."""

import dataclasses
import itertools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.engine.batch import Batch, view_column
from inception_input.engine.cursor import Cursor, Loop
from inception_input.errors import PipelineError
from inception_input.order.state import Progress


def as_tf_dataset(cursor: Cursor, start: Progress, epochs_in_pass: int | None) -> tf.data.Dataset:
    rows, columns = cursor.job.order.rows, cursor.job.processor.columns
    specs = {
        name: tf.TensorSpec((rows, *column.shape), column.dtype)
        for name, column in columns.items()
        if column.dtype != "object"
    }
    views = tuple(specs[view_column(n)] for n in range(len(cursor.job.processor.recipe.views)))
    signature = (
        views if views[1:] else views[0],
        specs.get("targets", specs["labels"]),
        tf.TensorSpec((rows,), tf.float32),
    )
    passes = _Passes(cursor, start, epochs_in_pass or 0)
    # The batches are aligned as TensorFlow's own tensors are, so it takes them without a copy.
    dataset = tf.data.Dataset.from_generator(passes.iterate, output_signature=signature)
    return dataset.apply(tf.data.experimental.assert_cardinality(passes.cardinality))


class _Passes:
    """Keras iterates over a dataset once for each of its own epochs, and sometimes only peeks.

    An endless run just goes on. A finite one starts over, and in training a pass that follows a
    finished one takes the next epochs, so that it has a new order and new distortions.
    """

    def __init__(self, cursor: Cursor, start: Progress, epochs_in_pass: int) -> None:
        self._cursor, self._job, self._start = cursor, cursor.job, start
        self._epochs_in_pass = epochs_in_pass
        self._spent = False
        self._lock = threading.RLock()
        self._newest: object = None
        self.cardinality = tf.data.INFINITE_CARDINALITY
        if (last_epoch := self._job.order.num_epochs) is not None:
            left = max(0, last_epoch * self._job.count_records() - start.position)
            self.cardinality = self._job.order.count_batches(left)

    def iterate(self) -> Iterator[tuple[Any, ...]]:
        with self._lock:
            if self._spent:
                raise PipelineError(
                    "this dataset began in the middle of a finite run, which has now ended. For "
                    "more passes, raise num_epochs, or leave it unset and give steps_per_epoch."
                )
            self._newest = this_pass = object()
            if self._job.order.num_epochs is not None:
                self._cursor.move(self._job, self._start)
        loop = Loop(self._cursor, _to_tuple)
        for delivered in itertools.count(1):
            with self._lock:
                if self._newest is not this_pass:
                    raise PipelineError(
                        "a newer iterator has taken over this dataset; make a Pipeline for each"
                    )
                if (arrays := next(loop, None)) is None:
                    return
                if delivered == self.cardinality and self._job.order.training:
                    self._move_on()
            yield arrays

    def _move_on(self) -> None:
        order, records = self._job.order, self._epochs_in_pass * self._job.count_records()
        self._spent = self._start.position % records > 0
        self._start = self._start._replace(position=self._start.position + records)
        order = dataclasses.replace(
            order, num_epochs=(order.num_epochs or 0) + self._epochs_in_pass
        )
        self._job = dataclasses.replace(self._job, order=order)


def _to_tuple(batch: Batch[NDArray[Any]]) -> tuple[Any, ...]:
    images = batch.views if batch.views[1:] else batch.images
    return (
        images,
        batch.labels if batch.targets is None else batch.targets,
        batch.mask.astype(np.float32),
    )
