"""A pipeline's batches as a tf.data.Dataset."""

import atexit
import itertools
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.adapters.keras_feed import Feed
from inception_input.engine.batch import Batch, allocate_rows, make_batch
from inception_input.errors import InputError

_LEAVING_SECONDS = 0.2
_is_exiting = threading.Event()
_open_passes: "weakref.WeakKeyDictionary[object, Feed]" = weakref.WeakKeyDictionary()


@atexit.register
def _end_passes() -> None:
    """TensorFlow would wait for ever for a prefetching thread that is in Python when that ends."""
    _is_exiting.set()
    if feeds := list(_open_passes.values()):
        for feed in feeds:
            feed.cursor.close()
        time.sleep(_LEAVING_SECONDS)  # Nothing tells when TensorFlow's own Python is done.


def as_tf_dataset(feed: Feed) -> tf.data.Dataset:
    job, epochs = feed.cursor.job, feed.epochs_in_pass
    order, steps, fewest_rows = job.order, None, job.order.batch_size
    if epochs:
        steps = feed.count_batches(feed.start.position)
    if epochs and not order.drop_remainder:
        records = epochs * job.count_records()
        sizes = (records, records - feed.start.position % records)  # Of a pass, and of the first.
        fewest_rows = min(size % order.batch_size or order.batch_size for size in sizes)
    # Ranks must take equally many steps, and tf.distribute expects some batches to be empty.
    keeps_empty = feed.masked or order.world_size > 1

    def iterate() -> Iterator[tuple[Any, ...]]:
        try:
            with feed.begin_pass(steps) as this_pass:
                _open_passes[this_pass] = feed
                for step in itertools.count() if steps is None else range(steps):
                    batch = this_pass.take(step)
                    if keeps_empty or batch.mask.any():
                        yield feed.arrays(batch)
        except InputError:
            if not _is_exiting.is_set():
                raise

    is_static = feed.masked or (fewest_rows == order.batch_size and not job.max_bad_records)
    signature = _signature(feed, order.rows if is_static else None)
    # The batches are aligned as TensorFlow's own tensors are, so it takes them without a copy.
    dataset = tf.data.Dataset.from_generator(iterate, output_signature=signature)
    if not epochs or keeps_empty or job.max_bad_records * epochs < fewest_rows:
        cardinality = tf.data.INFINITE_CARDINALITY if steps is None else steps
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    options = tf.data.Options()
    # We read ahead ourselves. A second buffer would grow, and each batch in it needs new memory.
    options.experimental_optimization.inject_prefetch = False
    if order.world_size > 1:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)


def _signature(feed: Feed, rows: int | None) -> Any:
    def spec(array: NDArray[Any]) -> tf.TensorSpec:
        return tf.TensorSpec((rows, *array.shape[1:]), tf.as_dtype(array.dtype))

    return tf.nest.map_structure(spec, feed.arrays(_example_batch(feed)))


def _example_batch(feed: Feed) -> Batch[NDArray[Any]]:
    """Only the data can tell the features' types. The other columns are known without a read."""
    processor = feed.cursor.job.processor
    if feed.features and processor.features:
        return feed.look()
    columns = {name: c for name, c in processor.columns.items() if c.dtype != "object"}
    return make_batch(allocate_rows(columns, 1, np.zeros), np.ones(1, bool), dict)
