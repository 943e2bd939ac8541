"""What an image has become at some point in a list of steps, and so which steps may follow."""

from typing import NamedTuple

import numpy as np

from inception_input.transforms.color import Grayscale
from inception_input.transforms.composition import Compose, walk
from inception_input.transforms.recipe import LEVELS, Scaling
from inception_input.transforms.step import Step
from inception_input.transforms.values import (
    Normalize,
    PILToTensor,
    RandomErasing,
    ToDtype,
    ToTensor,
)

_UNIT = LEVELS._replace(divisor=255.0)
_LARGEST_SHARE = 4  # Of a mean or a deviation that can be meant for values from 0 to 1.


class ImageState(NamedTuple):
    dtype: str | None = None  # None until a step has made a tensor of it.
    scaling: Scaling | None = None  # None while it is bytes.
    is_normalised: bool = False
    is_erased: bool = False
    channels: int = 3
    is_wrapped: bool = False  # Whether the tensor would be of torchvision's class Image.
    last_value_step: str = ""  # The latest step that has worked on its values.

    def objection(self, step: Step) -> str | None:
        """Why the kernel cannot run this step here, if it cannot."""
        if step.KIND == "values":
            return self._objection_to_values(step)
        inner = [each for each in walk([step]) if not isinstance(each, Compose)]
        if any(each.KIND == "values" for each in inner):
            return "a step that works on the output's values cannot stand inside another"
        changes = [each for each in inner if isinstance(each, Grayscale) and each is not step]
        if any(each.num_output_channels != self.channels for each in changes):
            return "it would give some images one channel, and others three"
        if not self.last_value_step or all(each.KIND == "mirrors" for each in inner):
            return None
        if not (self.is_normalised or self.is_erased) and all(each.only_copies for each in inner):
            return None
        return f"it works on bytes, so it must come before {self.last_value_step}"

    def after(self, step: Step) -> "ImageState":
        if isinstance(step, Grayscale):
            return self._replace(channels=step.num_output_channels)
        if isinstance(step, RandomErasing):
            return self._replace(is_erased=True, last_value_step=step.name)
        if isinstance(step, Normalize):
            return self._replace(
                scaling=_normalise(self.scaling or _UNIT, step),
                is_normalised=True,
                last_value_step=step.name,
            )
        if isinstance(step, ToTensor):
            return self._replace(dtype="float32", scaling=_UNIT, last_value_step=step.name)
        if isinstance(step, ToDtype) and step.dtype != "uint8":
            # torchvision's ToDtype multiplies where its ToTensor divides, which rounds otherwise.
            scaling = self.scaling or (
                LEVELS._replace(multiplier=1 / 255) if step.scale else LEVELS
            )
            return self._replace(dtype=step.dtype, scaling=scaling, last_value_step=step.name)
        return self._replace(dtype="uint8") if isinstance(step, PILToTensor | ToDtype) else self

    def _objection_to_values(self, step: Step) -> str | None:
        wants_bytes = isinstance(step, ToTensor | PILToTensor) or (
            isinstance(step, ToDtype) and step.dtype == "uint8"
        )
        if wants_bytes and self.scaling:
            return f"it takes bytes, so it must come before {self.last_value_step}"
        if (
            isinstance(step, Normalize)
            and not self.scaling
            and max(*step.mean, *step.std) > _LARGEST_SHARE
        ):
            return (
                "it scales bytes to 0 to 1 first, but its mean or std is in levels. Divide them by "
                "255, or put ToDtype('float32') before it"
            )
        if (
            isinstance(step, Normalize)
            and self.channels == 1
            and len({*zip(step.mean, step.std, strict=True)}) > 1
        ):
            return "the image has one channel, so give one mean and one std, or use Grayscale(3)"
        if (
            isinstance(step, RandomErasing)
            and step.is_noise
            and self.dtype == "uint8"
            and not self.scaling
        ):
            return "bytes cannot hold normal noise, so put Normalize before it"
        return None


def _normalise(scaling: Scaling, step: Normalize) -> Scaling:
    """A second Normalize is folded into the first."""
    mean = np.add(scaling.mean, np.multiply(step.mean, scaling.std))
    return scaling._replace(
        mean=tuple(mean.tolist()), std=tuple(np.multiply(scaling.std, step.std).tolist())
    )
