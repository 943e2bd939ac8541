"""Inception's recipe as a preset of nodes, and its crop and colours as steps.

Which random number goes to which choice is a stored format: a resumed run must get the pixels that
the release which began it would have given.
"""

from typing import Any

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import Node, Size
from inception_input.transforms.step import Register, Step, argument, step

RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area")  # In the kernel's order.

# The orders of the colour changes, of which each example draws one.
_B, _S, _H, _C = (f"inception_{name}" for name in ("brightness", "saturation", "hue", "contrast"))
COLOR_ORDERS: dict[str, list[tuple[str, ...]]] = {
    "inception": [(_B, _S, _H, _C), (_B, _C, _S, _H)],
    "slim": [(_B, _S, _H, _C), (_S, _B, _C, _H), (_C, _H, _B, _S), (_H, _S, _C, _B)],
    "fast": [(_B, _S), (_S, _B)],
    "none": [()],
}


def crop_node(
    area_range: tuple[float, float], aspect_ratio_range: tuple[float, float], covered: float
) -> Node:
    return Node("inception_crop", (*area_range, *aspect_ratio_range, covered))


def resize_node(size: tuple[int, int], method: str, grid: str) -> Node:
    methods = RESIZE_METHODS if method == "random" else (method,)
    choices = [
        Node("inception_resize", (*size, RESIZE_METHODS.index(m), grid == "tf2")) for m in methods
    ]
    return Node("one", (), tuple(choices))


def color_node(distortion: str) -> Node:
    orders = [tuple(Node(name, (0,)) for name in order) for order in COLOR_ORDERS[distortion]]
    return Node("inception_color", (), tuple(Node("all", (), order) for order in orders))


def training_preset(crop: Node, resize: Node, flip: bool, color: Node) -> tuple[Node, ...]:
    """The crop has stream 0. Stream 1 gives the flip, four amounts, the method and the order."""
    mirror = Node("one", (), (Node("all"), Node("flip_across"))) if flip else Node("all")
    return (
        crop,
        resize._replace(stream=1, skipped_words=5),
        mirror._replace(stream=1),
        color._replace(stream=1, skipped_words=1),
    )


def evaluation_preset(central_fraction: float, resize: Node) -> tuple[Node, ...]:
    return Node("inception_central_crop", (central_fraction,)), resize


@step
class InceptionCrop(Step):
    """Cuts out a random box around the record's bounding boxes, as Inception's recipe does.

    No step before it may move pixels, since the bounding boxes would not move with them.

    Args:
        size: The size to which the crop is resized. With None, it is not resized.
        area_range: The range of the crop's area, as a share of the image's, above 0 and up to 1.
        aspect_ratio_range: The range of the crop's width over its height.
        min_object_covered: The share of some bounding box that the crop must hold, from 0 to 1. For
            a record without boxes, the whole image is the box.
        resize_method: "bilinear", "nearest", "bicubic" or "area", or "random" to draw one of the
            four for each image.
        resize_grid: "tf1" aligns the top left corners when resizing, and "tf2" the pixel centres.
    """

    KIND = "moves"
    size: Any = argument(check.optional(check.size), default=None)
    area_range: Any = argument(check.interval(check.number(1e-6, 1)), default=(0.05, 1.0))
    aspect_ratio_range: Any = argument(check.ratio_range, default=(0.75, 1.33))
    min_object_covered: float = argument(check.probability, default=0.1)
    resize_method: str = argument(check.word("random", *RESIZE_METHODS), default="random")
    resize_grid: str = argument(check.word("tf1", "tf2"), default="tf1")

    @property
    def fixed_size(self) -> Size | None:
        return (self.size[0], self.size[1]) if self.size else None

    def node(self, register: Register) -> Node:
        crop = crop_node(self.area_range, self.aspect_ratio_range, self.min_object_covered)
        if self.size is None:
            return crop
        return Node("all", (), (crop, resize_node(self.size, self.resize_method, self.resize_grid)))


@step
class InceptionColor(Step):
    """Changes brightness, saturation, hue and contrast at random, as Inception's recipe does.

    Args:
        color_distortion: "inception" draws one of two orders of the changes, and "slim" one of
            four. "fast" changes only brightness and saturation, and "none" changes nothing.
    """

    color_distortion: str = argument(check.word(*COLOR_ORDERS), default="inception")

    def node(self, register: Register) -> Node:
        return color_node(self.color_distortion)
