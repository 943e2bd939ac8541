"""Inception's recipe, as a preset of nodes.

Which random number goes to which choice is a stored format: a resumed run must get the pixels that
the release which began it would have given.
"""

from inception_input.transforms.recipe import Node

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
