"""Steps that crop, resize, pad, flip and warp.

The package's docstring describes the arguments that they share.
"""

from typing import Any

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import Node, Size
from inception_input.transforms.step import (
    Register,
    Step,
    argument,
    sometimes,
    step,
    uniformly,
    with_filter,
)

_angles = check.interval(check.number(-1e6, 1e6), lambda most: (-most, most))
_center = check.optional(check.several(check.number(-1e6, 1e6), 2))


def _center_values(center: tuple[float, ...] | None) -> tuple[float, ...]:
    return (1, *center) if center else (0, 0, 0)


def _pad_node(padding: tuple[int, ...], mode: str, fill: tuple[int, ...]) -> Node:
    left, top, right, bottom = padding
    return Node("pad", (top, bottom, left, right, *_border(mode, fill)))


def _border(mode: str, fill: tuple[int, ...]) -> tuple[int, int]:
    return check.PADDING_MODES.index(mode), check.packed(fill)


def _shears(value: Any) -> tuple[float, ...]:
    """The least and most degrees across, and then down."""
    each = check.interval(check.number(-89, 89), lambda most: (-most, most))
    if len(values := check.several(lambda item: item)(value)) == 4:
        return (*each(values[:2]), *each(values[2:]))
    return (*each(value), 0.0, 0.0)


@step
class RandomResizedCrop(Step):
    """Cuts out a box of random area and shape, and resizes it.

    Args:
        size: The size of the result.
        scale: The range of the box's area, as a share of the image's.
        ratio: The range of the box's width over its height.
        interpolation: The filter for resizing, or "random".
        antialias: It has no effect. Resizing always antialiases, as in Pillow.
    """

    KIND = "moves"
    size: Any = argument(check.size)
    scale: Any = argument(check.area_range, default=(0.08, 1.0))
    ratio: Any = argument(check.ratio_range, default=(3 / 4, 4 / 3))
    interpolation: Any = argument(check.interpolation("random", resizes=True), default="bilinear")
    antialias: bool | None = argument(check.optional(check.truth), default=True)

    @property
    def fixed_size(self) -> Size:
        return self.size[0], self.size[1]

    def node(self, register: Register) -> Node:
        resize = with_filter(
            self.interpolation, lambda number: Node("resize", (*self.size, number))
        )
        return Node("all", (), (Node("scaled_crop", (*self.scale, *self.ratio)), resize))


@step
class Resize(Step):
    """Resizes to a given size, or keeps the proportions and gives one side a given length.

    Args:
        size: A height and a width, or one number for the length of the shorter side. With None, the
            longer side gets the length `max_size`.
        interpolation: The filter for resizing.
        max_size: A limit on the longer side, which can leave the shorter one below `size`. It must
            be greater than `size`, and does not go with a height and a width.
        antialias: It has no effect. Resizing always antialiases, as in Pillow.
    """

    KIND = "moves"
    size: Any = argument(check.optional(check.several(check.side, 1, 2)))
    interpolation: Any = argument(check.interpolation(resizes=True), default="bilinear")
    max_size: int | None = argument(check.optional(check.side), default=None)
    antialias: bool | None = argument(check.optional(check.truth), default=True)

    def validate(self) -> None:
        if self.size is None and self.max_size is None:
            raise self.refusal("give size or max_size")
        if self.size and self.max_size and (len(self.size) == 2 or self.max_size <= self.size[0]):
            raise self.refusal("max_size goes only with one number for size, and must exceed it")

    @property
    def fixed_size(self) -> Size | None:
        return (self.size[0], self.size[1]) if len(self.size or ()) == 2 else None

    def node(self, register: Register) -> Node:
        number = check.RESIZES.index(self.interpolation)
        if self.fixed_size:
            return Node("resize", (*self.size, number))
        return Node("resize_shorter", (*(self.size or (0,)), self.max_size or 0, number))


@step
class RandomResize(Step):
    """Gives the shorter side a random length, and keeps the proportions.

    Args:
        min_size: The least length.
        max_size: The length stays below this one.
        interpolation: The filter for resizing.
        antialias: It has no effect. Resizing always antialiases, as in Pillow.
    """

    KIND = "moves"
    min_size: int = argument(check.side)
    max_size: int = argument(check.side)
    interpolation: Any = argument(check.interpolation(resizes=True), default="bilinear")
    antialias: bool | None = argument(check.optional(check.truth), default=True)

    def validate(self) -> None:
        if self.max_size <= self.min_size:
            raise self.refusal("max_size must exceed min_size. For one size, use Resize")

    def node(self, register: Register) -> Node:
        resize = Node("resize_shorter", (0, 0, check.RESIZES.index(self.interpolation)))
        return Node("whole", (self.min_size, self.max_size), (resize,))


@step
class ResizeKeepRatio(Step):
    """Resizes to cover a box or to fit into it, and keeps the proportions, as timm does.

    Args:
        size: The size of the box.
        longest: With 0 the image covers the box, and with 1 it fits into the box. A number between
            them gives a size in between.
        interpolation: The filter for resizing, or "random".
    """

    KIND = "moves"
    size: Any = argument(check.size)
    longest: float = argument(check.probability, default=0.0)
    interpolation: Any = argument(check.interpolation("random", resizes=True), default="bilinear")

    def node(self, register: Register) -> Node:
        return with_filter(
            self.interpolation, lambda n: Node("resize_keep_ratio", (*self.size, self.longest, n))
        )


@step
class CenterCrop(Step):
    """Cuts out the middle of the image. A smaller image is padded first.

    Args:
        size: The size of the result.
        fill: The colour of constant padding.
        padding_mode: How the padding is filled.
    """

    KIND = "moves"
    size: Any = argument(check.size)
    fill: Any = argument(check.color, default=0)
    padding_mode: str = argument(check.padding_mode, default="constant")

    @property
    def fixed_size(self) -> Size:
        return self.size[0], self.size[1]

    @property
    def only_copies(self) -> bool:
        return not any(self.fill)

    def node(self, register: Register) -> Node:
        return Node("center_crop", (*self.size, *_border(self.padding_mode, self.fill)))


@step
class RandomCrop(Step):
    """Cuts out a box of a fixed size at a random place.

    Args:
        size: The size of the result.
        padding: The widths of a border that is added first, or None for no border.
        pad_if_needed: Whether an image that is still too small is padded further. Otherwise such an
            image raises ConfigError.
        fill: The colour of constant padding.
        padding_mode: How the padding is filled.
    """

    KIND = "moves"
    size: Any = argument(check.size)
    padding: Any = argument(check.optional(check.padding), default=None)
    pad_if_needed: bool = argument(check.truth, default=False)
    fill: Any = argument(check.color, default=0)
    padding_mode: str = argument(check.padding_mode, default="constant")

    @property
    def fixed_size(self) -> Size:
        return self.size[0], self.size[1]

    @property
    def only_copies(self) -> bool:
        return not any(self.fill)

    def node(self, register: Register) -> Node:
        border = _border(self.padding_mode, self.fill)
        crop = Node("random_crop", (*self.size, *border, self.pad_if_needed))
        if self.padding is None:
            return crop
        return Node("all", (), (_pad_node(self.padding, self.padding_mode, self.fill), crop))


@step
class Pad(Step):
    """Adds a border around the image.

    Args:
        padding: The widths of the border.
        fill: The colour of a constant border.
        padding_mode: How the border is filled.
    """

    KIND = "moves"
    padding: Any = argument(check.padding)
    fill: Any = argument(check.color, default=0)
    padding_mode: str = argument(check.padding_mode, default="constant")

    @property
    def only_copies(self) -> bool:
        return not any(self.fill)

    def node(self, register: Register) -> Node:
        return _pad_node(self.padding, self.padding_mode, self.fill)


@step
class RandomHorizontalFlip(Step):
    """Swaps left and right in some images.

    Args:
        p: The probability that an image is flipped.
    """

    KIND = "mirrors"
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("flip_across"))


@step
class RandomVerticalFlip(Step):
    """Swaps top and bottom in some images.

    Args:
        p: The probability that an image is flipped.
    """

    KIND = "mirrors"
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("flip_down"))


@step
class RandomRotation(Step):
    """Turns the image anticlockwise by a random angle.

    Args:
        degrees: The range of the angle. One number x stands for -x to x.
        interpolation: The filter for sampling the turned image.
        expand: Whether the result grows to hold all of the turned image. Otherwise the size stays.
        center: The x and y of the pivot, in pixels from the top left. The default is the middle.
        fill: The colour of the area that the turned image does not cover.
    """

    KIND = "moves"
    degrees: Any = argument(_angles)
    interpolation: Any = argument(check.interpolation(), default="nearest")
    expand: bool = argument(check.truth, default=False)
    center: Any = argument(_center, default=None)
    fill: Any = argument(check.color, default=0)

    def node(self, register: Register) -> Node:
        sampling = (check.FILTERS.index(self.interpolation), check.packed(self.fill))
        values = (0, *sampling, self.expand, *_center_values(self.center))
        return uniformly(self.degrees, Node("rotation", values))


@step
class RandomAffine(Step):
    """Turns, shifts, scales and shears the image by random amounts, and keeps its size.

    Args:
        degrees: The range of the angle. One number x stands for -x to x, so 0 turns nothing.
        translate: The largest horizontal and vertical shifts in either direction, as shares of the
            width and the height from 0 to 1. With None, there is no shift.
        scale: The range of the factor by which the image is enlarged, or None to keep its scale.
        shear: The range of the horizontal shear in degrees, within -89 to 89. One number x stands
            for -x to x, and four numbers add a range for the vertical shear. With None, there is no
            shear.
        interpolation: The filter for sampling the warped image.
        fill: The colour of the area that the warped image does not cover.
        center: The x and y of the pivot, in pixels from the top left. The default is the middle.
        as_v2: Whether to round as version 2 of torchvision's transforms does, and not version 1.
    """

    KIND = "moves"
    degrees: Any = argument(_angles)
    translate: Any = argument(check.optional(check.several(check.probability, 2)), default=None)
    scale: Any = argument(check.optional(check.ratio_range), default=None)
    shear: Any = argument(check.optional(_shears), default=None)
    interpolation: Any = argument(check.interpolation(), default="nearest")
    fill: Any = argument(check.color, default=0)
    center: Any = argument(_center, default=None)
    as_v2: bool = argument(check.truth, default=False)

    def node(self, register: Register) -> Node:
        sampling = (check.FILTERS.index(self.interpolation), check.packed(self.fill))
        ranges = (
            *(self.translate or (0, 0)),
            *(self.scale or (1, 1)),
            *(self.shear or (0, 0, 0, 0)),
        )
        values = (0, *sampling, *ranges, *_center_values(self.center), self.as_v2)
        return uniformly(self.degrees, Node("random_affine", values))
