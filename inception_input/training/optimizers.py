"""The update rule and its learning rate."""

import math
from collections.abc import Sequence

import keras

from inception_input.config import Config


def learning_rate(config: Config, step: int, num_records: int, last_step: int) -> float:
    """The rate for the update that follows `step` finished ones."""
    rate = config.initial_learning_rate
    if config.learning_rate_schedule == "staircase":
        stair = max(1, int(num_records / config.batch_size * config.num_epochs_per_decay))
        rate *= config.learning_rate_decay_factor ** (step // stair)
    elif step >= config.warmup_steps:
        progress = (step - config.warmup_steps) / max(1, last_step - config.warmup_steps)
        rate *= (1 + math.cos(math.pi * progress)) / 2
    return rate * min(1, (step + 1) / max(1, config.warmup_steps))


def build_optimizer(
    config: Config, variables: Sequence[keras.Variable]
) -> keras.optimizers.Optimizer:
    """The optimizer for these variables. With float16, it also scales the loss."""
    rate = config.initial_learning_rate
    if config.optimizer == "rmsprop":
        optimizer = keras.optimizers.RMSprop(
            rate, config.rmsprop_decay, config.momentum, config.rmsprop_epsilon
        )
    elif config.optimizer == "sgd":
        optimizer = keras.optimizers.SGD(rate, config.momentum)
    else:
        optimizer = keras.optimizers.Adam(rate)
    scaled = (
        keras.optimizers.LossScaleOptimizer(optimizer)
        if config.mixed_precision == "float16"
        else optimizer
    )
    scaled.build(variables)
    for variable in optimizer.variables if config.optimizer == "rmsprop" else ():
        # The mean square starts at 1 in the original, at 0 in Keras.
        if variable.name.endswith("velocity"):
            variable.assign(keras.ops.ones(variable.shape))
    return scaled
