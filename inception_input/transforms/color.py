"""Steps that change colours, sharpen and blur. `p` is the probability that a step acts."""

from typing import Any

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import Node
from inception_input.transforms.step import (
    Register,
    Step,
    argument,
    in_any_order,
    sometimes,
    step,
    uniformly,
)

_factors = check.interval(check.number(0, 1000), lambda most: (max(0, 1 - most), 1 + most))
_turns = check.interval(check.number(-0.5, 0.5), lambda most: (-most, most))


@step
class ColorJitter(Step):
    """Makes up to four changes, in a random order.

    For the first three, a number x draws a factor from 1 - x to 1 + x, and two numbers are its
    bounds. The hue turns by up to `hue` of the circle either way, which is at most 0.5.
    """

    brightness: Any = argument(check.optional(_factors), default=0)
    contrast: Any = argument(check.optional(_factors), default=0)
    saturation: Any = argument(check.optional(_factors), default=0)
    hue: Any = argument(check.optional(_turns), default=0)

    def node(self, register: Register) -> Node:
        changes = [(name, bounds) for name, bounds in self.arguments().items() if bounds]
        return in_any_order(tuple(uniformly(bounds, Node(name, (0,))) for name, bounds in changes))


@step
class Grayscale(Step):
    """Makes the image grey. The output then has one channel, unless `num_output_channels` is 3."""

    num_output_channels: int = argument(check.number(1, 3, int), default=1)

    def validate(self) -> None:
        if self.num_output_channels == 2:
            raise self.refusal("num_output_channels is 2, but must be 1 or 3")

    def node(self, register: Register) -> Node:
        return Node("grayscale")


@step
class GaussianBlur(Step):
    """torchvision's blur: a Gaussian of `kernel_size` taps across and down, which must be odd.

    Its deviation is `sigma`, or is drawn from between two numbers.
    """

    kernel_size: Any = argument(check.repeated(check.number(1, 1001, int), 2))
    sigma: Any = argument(check.interval(check.number(1e-6, 1e6)), default=(0.1, 2.0))

    def validate(self) -> None:
        if not all(taps % 2 for taps in self.kernel_size):
            raise self.refusal(f"kernel_size is {self.kernel_size}, but must be odd")

    def node(self, register: Register) -> Node:
        return uniformly(self.sigma, Node("gaussian_blur", (0, *self.kernel_size)))


@step
class PillowGaussianBlur(Step):
    """Pillow's ImageFilter.GaussianBlur, as DINO and 3-Augment use it.

    Its deviation is `radius`, or is drawn from between two numbers.
    """

    radius: Any = argument(check.interval(check.number(0, 100)), default=(0.1, 2.0))

    def node(self, register: Register) -> Node:
        return uniformly(self.radius, Node("box_blur", (0,)))


@step
class RandomGrayscale(Step):
    """Makes the image grey, and keeps its number of channels."""

    p: float = argument(check.probability, default=0.1)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("grayscale"))


@step
class RandomSolarize(Step):
    """Inverts the levels from `threshold` up, which counts from 0 to 255."""

    threshold: float = argument(check.number(0, 256))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("solarize", (self.threshold,)))


@step
class RandomPosterize(Step):
    """Keeps the highest `bits` bits of each level."""

    bits: int = argument(check.number(0, 8, int))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("posterize", (self.bits,)))


@step
class RandomAdjustSharpness(Step):
    """A `sharpness_factor` of 0 smooths, 1 changes nothing, and 2 sharpens."""

    sharpness_factor: float = argument(check.number(0, 1000))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("sharpness", (self.sharpness_factor,)))


@step
class RandomAutocontrast(Step):
    """Stretches each channel, so that it reaches from 0 to 255."""

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("autocontrast"))


@step
class RandomEqualize(Step):
    """Flattens each channel's histogram."""

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("equalize"))


@step
class RandomInvert(Step):
    """Makes the negative."""

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("invert"))
