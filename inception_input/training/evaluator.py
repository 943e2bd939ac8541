"""Top-1 and top-5 accuracy, with each example counted once."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.pipeline import Batch, Pipeline
from inception_input.training.devices import Devices
from inception_input.training.network import Network


class Evaluator:
    """`stand_ins` are variables to use in place of the network's own, by group."""

    def __init__(
        self,
        config: Config,
        subset: str,
        devices: Devices,
        network: Network,
        stand_ins: Mapping[str, Sequence[tf.Variable]],
    ) -> None:
        self._config = dataclasses.replace(config, num_classes=network.num_classes)
        self._subset, self._devices, self._network = subset, devices, network
        self._pairs = [
            pair
            for name, group in stand_ins.items()
            for pair in zip(network.groups[name], group, strict=True)
        ]
        self._count = tf.function(
            lambda tensors: devices.first(devices.strategy.run(self._count_hits, tensors))
        )

    def run(self, step: int) -> dict[str, float]:
        totals = np.zeros(3)
        pipeline = Pipeline(self._config, subset=self._subset, training=False)
        with self._devices.prefetch(self._limited(pipeline)) as batches, pipeline:
            for batch in batches:
                totals += self._count(batch.tensors).numpy()
        examples, top1, top5 = totals.tolist()
        return {
            "step": step,
            "examples": int(examples),
            "top1": top1 / max(1, examples),
            "top5": top5 / max(1, examples),
        }

    def _limited(self, pipeline: Pipeline) -> Iterator[Batch[NDArray[Any]]]:
        config = self._config
        if config.num_examples is None:
            yield from pipeline
            return
        left = len(range(config.rank, config.num_examples, config.world_size))
        for _, batch in zip(
            range(0, config.num_examples, config.batch_size), pipeline, strict=False
        ):
            batch.mask[max(0, left) :] = False
            left -= len(batch.mask)
            yield batch

    def _count_hits(self, images: tf.Tensor, labels: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        with keras.StatelessScope(
            [(variable, tf.convert_to_tensor(other)) for variable, other in self._pairs]
        ):
            logits = self._network.model(images, training=False)
        # Unlike in_top_k this breaks ties, so a model that gives all classes alike is not perfect.
        best = tf.math.top_k(logits, min(5, self._network.num_classes)).indices
        hits = tf.cast(best == labels[:, None], tf.float32) * mask[:, None]
        counts = tf.stack([tf.reduce_sum(mask), tf.reduce_sum(hits[:, 0]), tf.reduce_sum(hits)])
        return tf.distribute.get_replica_context().all_reduce("SUM", counts)
