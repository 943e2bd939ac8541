"""Steps that crop, resize, pad, flip and warp.

A `size` is one number for both sides, or a height and a width. An `interpolation` is "nearest",
"bilinear" or "bicubic", or torchvision's or Pillow's constant for one. A `fill` is one level from 0
to 255, or three. Resizing always antialiases, as Pillow does, whatever `antialias` says.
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
    if isinstance(value, list | tuple) and len(value) == 4:
        return (*each(value[:2]), *each(value[2:]))
    return (*each(value), 0.0, 0.0)


@step
class RandomResizedCrop(Step):
    """Cuts out a share `scale` of the area, with a width over height in `ratio`, and resizes it.

    With `interpolation="random"`, as in timm, each image draws bilinear or bicubic.
    """

    KIND = "moves"
    size: Any = argument(check.size)
    scale: Any = argument(check.area_range, default=(0.08, 1.0))
    ratio: Any = argument(check.ratio_range, default=(3 / 4, 4 / 3))
    interpolation: Any = argument(check.interpolation("random"), default="bilinear")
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
    """Resizes to a height and a width or, given one number, so that the shorter side has it.

    `max_size` then limits the longer side. With `size=None`, the longer side becomes `max_size`.
    """

    KIND = "moves"
    size: Any = argument(check.optional(check.several(check.side, 1, 2)))
    interpolation: Any = argument(check.interpolation(), default="bilinear")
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
        number = check.FILTERS.index(self.interpolation)
        if self.fixed_size:
            return Node("resize", (*self.size, number))
        return Node("resize_shorter", (*(self.size or (0,)), self.max_size or 0, number))


@step
class ResizeKeepRatio(Step):
    """timm's resize that keeps the shape: to cover `size` or, with `longest=1`, to fit into it."""

    KIND = "moves"
    size: Any = argument(check.size)
    longest: float = argument(check.probability, default=0.0)
    interpolation: Any = argument(check.interpolation("random"), default="bilinear")

    def node(self, register: Register) -> Node:
        return with_filter(
            self.interpolation, lambda n: Node("resize_keep_ratio", (*self.size, self.longest, n))
        )


@step
class CenterCrop(Step):
    """Cuts out the middle. A smaller image is padded first, by default with black."""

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
    """Pads as `Pad` does, and cuts out `size` anywhere. A smaller image needs `pad_if_needed`."""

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
    """Adds a border: one width, those across and down, or left, top, right and bottom.

    `padding_mode` is "constant", "edge", "reflect" or "symmetric". A negative width cuts.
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
    """Swaps left and right, with the probability `p`."""

    KIND = "mirrors"
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("flip_across"))


@step
class RandomVerticalFlip(Step):
    """Swaps top and bottom, with the probability `p`."""

    KIND = "mirrors"
    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, Node("flip_down"))


@step
class RandomRotation(Step):
    """Turns anticlockwise by up to `degrees` either way, or by an angle between two numbers.

    `center` is an x and a y. With `expand`, the image grows to hold all of the turned one.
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
    """Turns, shifts, scales and shears about `center`, and keeps the size.

    `translate` has the largest shifts across and down, as shares of the sides. `shear` is in
    degrees: the most across, two bounds across, or those and two bounds down.
    """

    KIND = "moves"
    degrees: Any = argument(_angles)
    translate: Any = argument(check.optional(check.several(check.probability, 2)), default=None)
    scale: Any = argument(check.optional(check.ratio_range), default=None)
    shear: Any = argument(check.optional(_shears), default=None)
    interpolation: Any = argument(check.interpolation(), default="nearest")
    fill: Any = argument(check.color, default=0)
    center: Any = argument(_center, default=None)

    def node(self, register: Register) -> Node:
        sampling = (check.FILTERS.index(self.interpolation), check.packed(self.fill))
        ranges = (
            *(self.translate or (0, 0)),
            *(self.scale or (1, 1)),
            *(self.shear or (0, 0, 0, 0)),
        )
        values = (0, *sampling, *ranges, *_center_values(self.center))
        return uniformly(self.degrees, Node("random_affine", values))
