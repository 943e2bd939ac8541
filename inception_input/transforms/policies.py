"""torchvision's policies, which draw operations and their strengths from a table."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from inception_input.transforms import arguments as check
from inception_input.transforms import learned_policies
from inception_input.transforms.recipe import Node
from inception_input.transforms.step import Register, Step, argument, sometimes, step

_BLENDS = {
    "Brightness": "brightness",
    "Color": "saturation",
    "Contrast": "contrast",
    "Sharpness": "sharpness",
}
_PLAIN = {
    "Identity": "all",
    "AutoContrast": "autocontrast",
    "Equalize": "equalize",
    "Invert": "invert",
}
DRAWN = (
    "Identity",
    "ShearX",
    "ShearY",
    "TranslateX",
    "TranslateY",
    "Rotate",
    *_BLENDS,
    "Posterize",
    "Solarize",
    "AutoContrast",
    "Equalize",
)
_bins = check.number(2, 1000, int)


class _Limits(NamedTuple):
    """What the operations do at full strength."""

    shear: float
    shift: float  # In pixels, or as a share of the side if it is below 1.
    degrees: float
    blend: float
    lost_bits: int


_USUAL = _Limits(0.3, 150 / 331, 30, 0.9, 4)
_WIDE = _Limits(0.99, 32, 135, 0.99, 6)


class _Table(NamedTuple):
    limits: _Limits
    bins: int
    interpolation: str
    fill: tuple[int, ...]
    as_v2: bool

    def operation(self, name: str, strengths: Sequence[int]) -> Node:
        """The operation at one of these strengths, which count from 0 to `bins - 1`."""
        if name in _PLAIN:
            return Node(_PLAIN[name])
        limits, shares = self.limits, [strength / (self.bins - 1) for strength in strengths]
        sampling = (check.FILTERS.index(self.interpolation), check.packed(self.fill))

        def signed(most: float) -> list[float]:
            return [sign * self._between(0, most, n) for n in strengths for sign in (1, -1)]

        if name in _BLENDS:
            amounts, node = (
                [1 + change for change in signed(limits.blend)],
                Node(_BLENDS[name], (0,)),
            )
        elif name == "Posterize":
            amounts, node = (
                [8 - round(limits.lost_bits * share) for share in shares],
                Node("posterize", (0,)),
            )
        elif name == "Solarize":
            top = 1 if self.as_v2 else 255
            amounts = [255 / top * self._between(top, 0, strength) for strength in strengths]
            node = Node("solarize", (0,))
        elif name == "Rotate":
            amounts, node = signed(limits.degrees), Node("rotation", (0, *sampling, 0, 0, 0, 0))
        elif name.startswith("Shear"):
            # torchvision goes by way of an angle in degrees, which can move the last bit.
            amounts = [
                math.tan(math.radians(math.degrees(math.atan(s)))) for s in signed(limits.shear)
            ]
            node = Node("shear", (0, *sampling, name == "ShearY"))
        else:
            # A shift in pixels is cut to a whole number, so its last bit shows.
            amounts = signed(limits.shift)
            if limits.shift < 1:
                amounts = [sign * limits.shift * share for share in shares for sign in (1, -1)]
            node = Node("shift", (0, *sampling, name == "TranslateY", limits.shift < 1, True))
        return Node("listed", tuple(amounts), (node,))

    def any_operation(self, strengths: Sequence[int]) -> Node:
        return Node("one", (), tuple(self.operation(name, strengths) for name in DRAWN))

    def _between(self, start: float, stop: float, strength: int) -> float:
        """As torch.linspace has it in float32, which counts from the nearer end."""
        first, last = np.float32(start), np.float32(stop)
        spacing = float((last - first) / np.float32(self.bins - 1))
        if strength < self.bins // 2:
            return float(np.float32(float(first) + spacing * strength))
        return float(np.float32(float(last) - spacing * (self.bins - 1 - strength)))


@step
class RandAugment(Step):
    """Applies several operations, each drawn from 14, at one fixed strength.

    This is torchvision's policy. timm's policy of the same name differs, and is `TimmAugment`.

    Args:
        num_ops: The number of operations for each image, from 0 to 100.
        magnitude: The strength, from 0 to `num_magnitude_bins - 1`.
        num_magnitude_bins: The number of strengths on the scale, from 2 to 1,000.
        interpolation: The filter for the operations that turn, shear or shift.
        fill: The colour of the area that those operations leave uncovered.
        as_v2: Whether to round as version 2 of torchvision's transforms does, and not version 1.
    """

    num_ops: int = argument(check.number(0, 100, int), default=2)
    magnitude: int = argument(check.number(0, 999, int), default=9)
    num_magnitude_bins: int = argument(_bins, default=31)
    interpolation: Any = argument(check.interpolation(), default="nearest")
    fill: Any = argument(check.color, default=None)
    as_v2: bool = argument(check.truth, default=False)

    def validate(self) -> None:
        if self.magnitude >= self.num_magnitude_bins:
            raise self.refusal(
                f"magnitude must be below num_magnitude_bins ({self.num_magnitude_bins})"
            )

    def node(self, register: Register) -> Node:
        table = _Table(_USUAL, self.num_magnitude_bins, self.interpolation, self.fill, self.as_v2)
        return Node("all", (), (table.any_operation([self.magnitude]),) * self.num_ops)


@step
class TrivialAugmentWide(Step):
    """Applies one of 14 operations, at a random strength.

    Args:
        num_magnitude_bins: The number of strengths to draw from, from 2 to 1,000.
        interpolation: The filter for the operations that turn, shear or shift.
        fill: The colour of the area that those operations leave uncovered.
        as_v2: Whether to round as version 2 of torchvision's transforms does, and not version 1.
    """

    num_magnitude_bins: int = argument(_bins, default=31)
    interpolation: Any = argument(check.interpolation(), default="nearest")
    fill: Any = argument(check.color, default=None)
    as_v2: bool = argument(check.truth, default=False)

    def node(self, register: Register) -> Node:
        table = _Table(_WIDE, self.num_magnitude_bins, self.interpolation, self.fill, self.as_v2)
        return table.any_operation(range(self.num_magnitude_bins))


@step
class AutoAugment(Step):
    """Draws a pair of operations from a learned policy, and applies each with its probability.

    Args:
        policy: The data set on which the policy was learned: "imagenet", "cifar10" or "svhn".
            torchvision's constant for one also works.
        interpolation: The filter for the operations that turn, shear or shift.
        fill: The colour of the area that those operations leave uncovered.
        as_v2: Whether to round as version 2 of torchvision's transforms does, and not version 1.
    """

    policy: Any = argument(check.word(*learned_policies.NAMES), default="imagenet")
    interpolation: Any = argument(check.interpolation(), default="nearest")
    fill: Any = argument(check.color, default=None)
    as_v2: bool = argument(check.truth, default=False)

    def node(self, register: Register) -> Node:
        table = _Table(_USUAL, 10, self.interpolation, self.fill, self.as_v2)
        parts = [
            tuple(
                sometimes(p, table.operation(name, [strength or 0])) for name, p, strength in part
            )
            for part in learned_policies.policy_parts(self.policy)
        ]
        return Node("one", (), tuple(Node("all", (), part) for part in parts))
