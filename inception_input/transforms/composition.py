"""Steps that hold others. Until they are translated, those may be torchvision's or timm's too."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import Node, Size
from inception_input.transforms.step import Register, Step, argument, in_any_order, sometimes, step

# A random stream is numbered by its view and its step, which sets these limits.
MOST_VIEWS, MOST_STEPS = 255, 4000
MOST_NESTING = 20


def _steps(value: Any) -> tuple[Any, ...]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise ValueError("a list of steps")
    return tuple(value)


@step
class Compose(Step):
    """Applies steps one after another. A plain list does the same.

    Args:
        transforms: A list of steps, which may include torchvision's and timm's.
    """

    transforms: Any = argument(_steps)

    def node(self, register: Register) -> Node:
        return Node("all", (), self.nodes(register))

    def nodes(self, register: Register) -> tuple[Node, ...]:
        """Returns the kernel's form of each inner step. `register` is as in `node`."""
        return tuple(each.node(register) for each in self.transforms)

    def size_after(self, size: Size | None) -> Size | None:
        for each in self.transforms:
            size = each.size_after(size)
        return size

    def __repr__(self) -> str:
        more = [f", {name}={value!r}" for name, value in self.arguments().items()][1:]
        return f"{self.name}([{self.listing()}]{''.join(more)})"

    def listing(self) -> str:
        """Returns the inner steps as indented text, with one on each line."""
        lines = "".join(f"{each!r},\n" for each in self.transforms)
        return lines and "\n" + textwrap.indent(lines, "    ")


@step
class RandomApply(Compose):
    """Applies either all of its steps or none of them.

    Args:
        transforms: A list of steps.
        p: The probability that the steps are applied.
    """

    p: float = argument(check.probability, default=0.5)

    def node(self, register: Register) -> Node:
        return sometimes(self.p, *self.nodes(register))

    def size_after(self, size: Size | None) -> Size | None:
        changed = super().size_after(size) if self.p else size
        return changed if self.p == 1 or changed == size else None


@step
class RandomChoice(Compose):
    """Applies one of its steps, chosen at random.

    Args:
        transforms: A list of at least one step.
        p: One weight for each step. The weights need not add up to 1, but must not be negative or
            all 0. With None, all steps are equally likely.
    """

    p: Any = argument(check.optional(check.several(check.number(0, 1e9))), default=None)

    def validate(self) -> None:
        if not self.transforms or (
            self.p is not None and (len(self.p) != len(self.transforms) or not any(self.p))
        ):
            raise self.refusal("give at least one step and, in p, one weight for each, not all 0")

    def node(self, register: Register) -> Node:
        return Node("some", (1, *(self.p or [1] * len(self.transforms))), self.nodes(register))

    def size_after(self, size: Size | None) -> Size | None:
        possible = itertools.compress(self.transforms, self.p or itertools.repeat(1))
        sizes: set[Size | None] = {each.size_after(size) for each in possible}
        return sizes.pop() if len(sizes) == 1 else None


@step
class RandomOrder(Compose):
    """Applies all of its steps, in a random order.

    Args:
        transforms: A list of steps.
    """

    def node(self, register: Register) -> Node:
        return in_any_order(self.nodes(register))

    def size_after(self, size: Size | None) -> Size | None:
        changes = [after for each in self.transforms if (after := each.size_after(size)) != size]
        if len(changes) == 1 and changes[0] == super().size_after(size) == Compose(
            self.transforms[::-1]
        ).size_after(size):
            size = changes.pop()
        return None if changes else size


class Views(Compose):
    """Makes several images of each photo, which is decoded once. They arrive as `batch.views`.

    Steps before it are drawn once for all views, and steps after it are drawn anew for each. A
    transform can have only one `Views`, which cannot stand inside another step.

    Args:
        *transforms: A step or a list of steps for each view. There can be from 1 to 255 views.
    """

    def __init__(self, *transforms: Any) -> None:
        super().__init__(transforms)

    def validate(self) -> None:
        if not 1 <= len(self.transforms) <= MOST_VIEWS:
            raise self.refusal(f"give from 1 to {MOST_VIEWS} transforms, one for each view")

    def node(self, register: Register) -> Node:
        raise self.refusal("a transform can have only one, and not inside another step")

    def __repr__(self) -> str:
        return f"Views({self.listing()})"


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps and all that they hold."""
    for each in steps:
        yield each
        if isinstance(each, Compose):
            yield from walk(each.transforms)
