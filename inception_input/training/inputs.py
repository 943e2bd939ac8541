"""What the network gets in training and in evaluation. It is settled before TensorFlow loads."""

import dataclasses
from typing import NamedTuple

import numpy as np

from inception_input.assembly import make_recipe
from inception_input.config import Config
from inception_input.errors import ConfigError, log
from inception_input.transforms.recipe import View


class Inputs(NamedTuple):
    """The images of training and of evaluation."""

    training: View
    evaluation: View  # Also what the saved model takes.

    @property
    def side_lengths(self) -> tuple[int | None, int | None]:
        """The height and width that the backbone is built for. It takes any, if they differ."""
        size = self.training.size
        return size if size and size == self.evaluation.size else (None, None)

    @property
    def shortest_side(self) -> int:
        return min(side for view in self for side in view.size or ())


def describe_inputs(config: Config) -> Inputs:
    """Raises ConfigError if a network cannot take them."""
    training = _first_view(config, True)
    evaluation = _first_view(config, False)
    first, second = (
        [view.scaling.black, 255 * view.scaling.per_level] for view in (training, evaluation)
    )
    if (training.is_normalised or evaluation.is_normalised) and not np.allclose(
        first, second, atol=1e-4
    ):
        raise ConfigError(
            "transform and eval_transform normalise differently, so the model would be evaluated "
            "on other values than it learns from. End both with the same Normalize."
        )
    return Inputs(training, evaluation)


def for_keras(config: Config) -> Config:
    """Keras's networks take one view, with its channels last."""
    if (views := len(make_recipe(config, True).views)) > 1:
        log.warning(
            "transform makes %d views, but this trainer is a classifier and uses only the first",
            views,
        )
    return dataclasses.replace(config, data_format="channels_last")


def _first_view(config: Config, training: bool) -> View:
    view = make_recipe(config, training).views[0]
    if view.size is None:
        raise ConfigError(
            f"the network needs a known input size, but {'' if training else 'eval_'}transform "
            f"leaves it open after {view.sizer}. Add CenterCrop, RandomResizedCrop, or a Resize of "
            "both sides."
        )
    return view
