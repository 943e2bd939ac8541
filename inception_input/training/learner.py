"""One training step on any number of devices and hosts, and all that it changes."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from inception_input.config import Config
from inception_input.training.checkpoints import Groups
from inception_input.training.devices import DeviceBatch, Devices
from inception_input.training.network import Network, assign
from inception_input.training.optimizers import build_optimizer


class StepResult(NamedTuple):
    """Over all hosts, and without masked rows."""

    loss: float
    correct: float
    examples: float
    stop: bool  # Whether any host was asked to.
    skipped: bool  # Whether float16 overflowed on any replica, so that the weights are unchanged.


def masked_cross_entropy(
    logits: tf.Tensor, labels: tf.Tensor, mask: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """The sum over the rows that count. `labels` are class numbers, or rows of mixed targets."""
    classes = logits.shape[-1]
    targets = labels if labels.shape.rank == 2 else tf.one_hot(labels, classes)
    targets = targets * (1 - smoothing) + smoothing / classes
    return tf.reduce_sum(tf.nn.softmax_cross_entropy_with_logits(targets, logits) * mask)


class Learner:
    """Trains a network. It owns the optimizer and the averages of the weights."""

    def __init__(self, config: Config, devices: Devices, network: Network) -> None:
        self._config, self._devices, self._network = config, devices, network
        self._trainable = [variable for variable in network.weights if variable.trainable]
        self._statistics = [
            v for v in network.weights if not v.trainable and v.dtype.startswith("float")
        ]
        with devices.strategy.scope():
            self._optimizer = build_optimizer(config, self._trainable)
            self.averages = {
                name: [tf.Variable(variable.numpy(), trainable=False) for variable in group]
                for name, group in network.groups.items()
            }
        self._gradients = (
            tf.function(self._compute_gradients, jit_compile=True)
            if config.xla
            else self._compute_gradients
        )
        self._step = tf.function(self._run_step)

    def step(self, batch: DeviceBatch, number: int, rate: float, stop: bool) -> StepResult:
        """`number` counts the steps before this one."""
        decay = min(self._config.moving_average_decay, (1 + number) / (10 + number))
        scalars = tf.constant([rate, decay, stop], tf.float32)
        loss, correct, examples, stops, skipped = (
            self._step(batch.tensors, tf.constant(number, tf.int64), scalars).numpy().tolist()
        )
        return StepResult(loss, correct, examples, stops > 0, skipped > 0)

    def arrays(self) -> Groups:
        """A copy of every variable, as a checkpoint holds them."""
        return {
            name: [np.asarray(v.numpy()) for v in group]
            for name, group in self._variables().items()
        }

    def restore(self, arrays: Groups, source: object) -> None:
        """Sets every variable. Raises ConfigError, which names `source`, unless they fit."""
        assign(self._variables(), arrays, source)
        self._network.apply_normalizations()

    def adopt_averages(self) -> None:
        """Overwrites the weights, for the final model."""
        averages = {name: [v.numpy() for v in group] for name, group in self.averages.items()}
        assign(self._network.groups, averages, "the averages")

    def _variables(self) -> dict[str, list[Any]]:
        return {
            **{f"weights/{name}": group for name, group in self._network.groups.items()},
            **{f"averages/{name}": group for name, group in self.averages.items()},
            "seeds": self._network.seeds,
            "optimizer": self._optimizer.variables,
        }

    def _run_step(self, tensors: Any, number: tf.Tensor, scalars: tf.Tensor) -> tf.Tensor:
        rate, decay, stop = tf.unstack(scalars)
        getattr(self._optimizer, "inner_optimizer", self._optimizer).learning_rate.assign(rate)
        results = self._devices.strategy.run(self._run_replica, (*tensors, number, stop))
        totals, states = self._devices.first(results)
        if self._config.mixed_precision == "float16":
            skipped, count = totals[-1] > 0, len(self._statistics)
            decay = tf.where(skipped, 1.0, decay)
            pairs = zip(self._statistics, states, strict=False)
            kept = [tf.where(skipped, tf.convert_to_tensor(old.value), new) for old, new in pairs]
            states = [*kept, *states[count:]]
        for variable, value in zip([*self._statistics, *self._network.seeds], states, strict=True):
            variable.assign(value)
        for name, group in self._network.groups.items():
            for variable, average in zip(group, self.averages[name], strict=True):
                value = tf.convert_to_tensor(variable.value)
                average.assign(
                    average - (average - value) * (1 - decay) if value.dtype.is_floating else value
                )
        return totals

    def _run_replica(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        mask: tf.Tensor,
        number: tf.Tensor,
        stop: tf.Tensor,
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        context = tf.distribute.get_replica_context()
        replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
        seed = tf.stack([replica * 2**32 + self._config.seed, number])
        examples = context.all_reduce("SUM", tf.reduce_sum(mask))
        loss, correct, gradients, statistics, seeds = self._gradients(
            images, labels, mask, examples, seed
        )
        skipped = tf.constant(0.0)
        if self._config.mixed_precision == "float16":
            # Keras decides whether to skip a step from one replica's gradients, before it sums
            # them. So an overflow on any replica is made to show in the gradients of all.
            values = [loss, *gradients, *statistics]
            is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(v)) for v in values])
            skipped = context.all_reduce("SUM", tf.cast(~is_finite, tf.float32))
            gradients = [tf.where(skipped > 0, np.nan, gradients[0]), *gradients[1:]]
        self._optimizer.apply(gradients, self._trainable)  # It sums over the replicas.
        loss, correct, stops = tf.unstack(
            context.all_reduce("SUM", tf.stack([loss, correct, stop]))
        )
        # Each replica has its own batch-norm statistics, which would drift apart.
        if statistics and context.num_replicas_in_sync > 1:
            flat = context.all_reduce(
                "MEAN", tf.concat([tf.reshape(s, [-1]) for s in statistics], 0)
            )
            parts = tf.split(flat, [s.shape.num_elements() for s in statistics])
            statistics = [
                tf.reshape(part, s.shape) for part, s in zip(parts, statistics, strict=True)
            ]
        return tf.stack([loss, correct, examples, stops, skipped]), [*statistics, *seeds]

    def _compute_gradients(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        mask: tf.Tensor,
        examples: tf.Tensor,
        seed: tf.Tensor,
    ) -> tuple[Any, ...]:
        """Changes no variable, so XLA can compile it under any strategy."""
        config, network = self._config, self._network
        with tf.GradientTape() as tape:
            with keras.StatelessScope() as scope:
                logits, aux_logits = network.training_logits(images, seed)
            loss = masked_cross_entropy(logits, labels, mask, config.label_smoothing)
            if aux_logits is not None:
                loss += config.aux_loss_weight * masked_cross_entropy(
                    aux_logits, labels, mask, config.label_smoothing
                )
            decay = config.weight_decay * tf.add_n(
                [tf.nn.l2_loss(kernel.value) for kernel in network.kernels]
            )
            loss = (
                loss / tf.maximum(examples, 1) + decay / self._devices.strategy.num_replicas_in_sync
            )
            scaled_loss = self._optimizer.scale_loss(loss)
        gradients = tape.gradient(
            scaled_loss, [v.value for v in self._trainable], unconnected_gradients="zero"
        )
        # A mixed image counts as right for the class with the largest share in it.
        truth = tf.argmax(labels, 1, tf.int32) if labels.shape.rank == 2 else labels
        correct = tf.reduce_sum(mask * tf.cast(tf.argmax(logits, 1, tf.int32) == truth, tf.float32))

        def updated(variable: keras.Variable) -> tf.Tensor:
            value = scope.get_current_value(variable)
            return tf.convert_to_tensor(variable.value if value is None else value)

        return (
            loss,
            correct,
            gradients,
            list(map(updated, self._statistics)),
            list(map(updated, network.seeds)),
        )
