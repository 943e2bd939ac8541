"""Steps that change colours, sharpen and blur."""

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
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness, contrast, saturation: The range of a factor, within 0 to 1,000, where 1 changes
            nothing. One number x stands for `max(0, 1 - x)` to `1 + x`. With 0 or None, that change
            is left out.
        hue: The range of a turn, as a share of the colour circle within -0.5 to 0.5. One number x
            stands for -x to x. With 0 or None, the hue stays as it is.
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
    """Makes the image grey.

    Args:
        num_output_channels: 1 for a single channel, or 3 for three equal ones.
    """

    num_output_channels: int = argument(check.number(1, 3, int), default=1)

    def validate(self) -> None:
        if self.num_output_channels == 2:
            raise self.refusal("num_output_channels is 2, but must be 1 or 3")

    def node(self, register: Register) -> Node:
        return Node("grayscale")


@step
class GaussianBlur(Step):
    """Blurs with a Gaussian kernel of a fixed size, as torchvision does.

    Args:
        kernel_size: The kernel's width and height, or one number for both. Each is an odd number
            from 1 to 1,001.
        sigma: The standard deviation in pixels, or a range for it. It must be above 0.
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
    """Blurs as Pillow's `ImageFilter.GaussianBlur` does, which DINO and 3-Augment use.

    Args:
        radius: The standard deviation in pixels, from 0 to 100, or a range for it.
    """

    radius: Any = argument(check.interval(check.number(0, 100)), default=(0.1, 2.0))

    def node(self, register: Register) -> Node:
        return uniformly(self.radius, Node("box_blur", (0,)))


@step
class RandomGrayscale(Step):
    """Makes some images grey, and keeps their number of channels.

    Args:
        p: The probability that an image is made grey.
    """

    p: float = argument(check.probability, default=0.1)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("grayscale"))


@step
class RandomSolarize(Step):
    """Inverts the bright levels of some images.

    Args:
        threshold: The lowest level that is inverted, from 0 to 256. Levels reach 255 here, not 1.
        p: The probability that an image is solarized.
    """

    threshold: float = argument(check.number(0, 256))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("solarize", (self.threshold,)))


@step
class RandomPosterize(Step):
    """Reduces the number of levels in some images.

    Args:
        bits: How many of each level's highest bits are kept, from 0 to 8.
        p: The probability that an image is posterized.
    """

    bits: int = argument(check.number(0, 8, int))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("posterize", (self.bits,)))


@step
class RandomAdjustSharpness(Step):
    """Sharpens or smooths some images.

    Args:
        sharpness_factor: A number from 0 to 1,000. 0 smooths, 1 changes nothing, and more sharpens.
        p: The probability that an image is changed.
    """

    sharpness_factor: float = argument(check.number(0, 1000))
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("sharpness", (self.sharpness_factor,)))


@step
class RandomAutocontrast(Step):
    """Stretches each channel of some images, so that it reaches from 0 to 255.

    Args:
        p: The probability that an image is stretched.
    """

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("autocontrast"))


@step
class RandomEqualize(Step):
    """Flattens the histogram of each channel of some images.

    Args:
        p: The probability that an image is equalized.
    """

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("equalize"))


@step
class RandomInvert(Step):
    """Turns some images into their negatives.

    Args:
        p: The probability that an image is inverted.
    """

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("invert"))
