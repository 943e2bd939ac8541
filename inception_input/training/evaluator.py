"""Top-1 and top-5 accuracy, with each example counted once."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.engine.batch import Batch
from inception_input.errors import DataError
from inception_input.pipeline import Pipeline
from inception_input.training.confusion import Confusion
from inception_input.training.devices import Devices
from inception_input.training.network import Network


class Evaluation(NamedTuple):
    """The result over all hosts."""

    metrics: dict[str, float]  # step, examples, top1 and top5.
    confusion: Confusion


class Evaluator:
    """Evaluates a network on one subset.

    Args:
        config: The run's settings.
        subset: The subset to read.
        devices: Where the network lives.
        network: The network, whose weights may change between runs.
        stand_ins: Variables to use in place of the network's own, by group.
        outputs: The network's output for each label as it is stored, if they differ.
    """

    def __init__(
        self,
        config: Config,
        subset: str,
        devices: Devices,
        network: Network,
        stand_ins: Mapping[str, Sequence[tf.Variable]],
        outputs: Mapping[int, int] | None = None,
    ) -> None:
        self._config = dataclasses.replace(config, num_classes=network.num_classes)
        if outputs:
            self._config = dataclasses.replace(config, label_offset=0, num_classes=max(outputs) + 1)
        self._outputs = outputs
        self._subset, self._devices, self._network = subset, devices, network
        self._pairs = [
            pair
            for name, group in stand_ins.items()
            for pair in zip(network.groups[name], group, strict=True)
        ]
        self._count = tf.function(self._run_batch)

    def run(self, step: int, should_stop: Callable[[], bool] = lambda: False) -> Evaluation | None:
        """Makes one pass. All hosts must call it together.

        Returns None if `should_stop()` became true on any host. Raises what a Pipeline does.
        """
        totals, pairs, classes = np.zeros(3), [], self._network.num_classes
        pipelines: list[Pipeline] = []
        with self._devices.prefetch(self._batches(pipelines)) as batches:
            try:
                while batch := self._devices.next_batch(batches, should_stop):
                    counts, best = self._count(batch.tensors, tf.constant(float(should_stop())))
                    *sums, stops = counts.numpy()
                    if stops:
                        return None
                    totals += sums
                    pair = batch.host.labels.astype(np.int64) * classes + best.numpy()
                    pairs += np.where(batch.host.mask, pair, -1).tolist()
            finally:
                for pipeline in pipelines:
                    pipeline.close()
        if self._config.world_size == 1 and should_stop():
            return None
        examples, top1, top5 = totals.tolist()
        metrics = {
            "step": step,
            "examples": int(examples),
            "top1": top1 / max(1, examples),
            "top5": top5 / max(1, examples),
        }
        everyones = (pair for host in self._devices.gather(pairs) for pair in host)
        return Evaluation(metrics, Counter(divmod(p, classes) for p in everyones if p >= 0))

    def _batches(self, opened: list[Pipeline]) -> Iterator[Batch[NDArray[Any]]]:
        """It opens the data in the prefetching thread, so that slow storage cannot delay a stop."""
        config = self._config
        opened.append(pipeline := Pipeline(config, subset=self._subset, training=False))
        batches = map(self._relabel, pipeline)
        if config.num_examples is None:
            yield from batches
            return
        left = len(range(config.rank, config.num_examples, config.world_size))
        for _, batch in zip(
            range(0, config.num_examples, config.batch_size), batches, strict=False
        ):
            batch.mask[max(0, left) :] = False
            left -= len(batch.mask)
            yield batch

    def _relabel(self, batch: Batch[NDArray[Any]]) -> Batch[NDArray[Any]]:
        if outputs := self._outputs:
            if unnamed := set(batch.labels[batch.mask].tolist()) - outputs.keys():
                raise DataError(
                    f"the label {min(unnamed)} has no name in this data, so it cannot be matched "
                    "to a class of the model. Name the classes with labels_file."
                )
            batch.labels[:] = [outputs.get(label, 0) for label in batch.labels.tolist()]
        return batch

    def _run_batch(self, tensors: Any, stop: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The sums over all hosts, and the best class for each of this host's rows."""
        strategy = self._devices.strategy
        results = strategy.experimental_local_results(
            strategy.run(self._count_hits, (*tensors, stop))
        )
        return results[0][0], tf.concat([best for _, best in results], 0)

    def _count_hits(
        self, images: tf.Tensor, labels: tf.Tensor, mask: tf.Tensor, stop: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with keras.StatelessScope(
            [(variable, tf.convert_to_tensor(other)) for variable, other in self._pairs]
        ):
            logits = self._network.model(images, training=False)
        # Unlike in_top_k this breaks ties, so a model that gives all classes alike is not perfect.
        best = tf.math.top_k(logits, min(5, self._network.num_classes)).indices
        hits = tf.cast(best == labels[:, None], tf.float32) * mask[:, None]
        counts = [tf.reduce_sum(mask), tf.reduce_sum(hits[:, 0]), tf.reduce_sum(hits), stop]
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.stack(counts)), best[:, 0]
