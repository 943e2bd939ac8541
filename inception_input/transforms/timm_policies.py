"""timm's RandAugment and 3-Augment, from the strings that name them."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import Node
from inception_input.transforms.step import (
    Register,
    Step,
    argument,
    sometimes,
    step,
    uniformly,
    with_filter,
)

_BLENDS = {
    "Color": "saturation",
    "Contrast": "contrast",
    "Brightness": "brightness",
    "Sharpness": "sharpness",
}
_WARPS = ("ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
_PLAIN = ("AutoContrast", "Equalize", "Invert")
_TWO_WAYS = ("Posterize", "Solarize", *_BLENDS)  # With `inc1`, these grow with the strength.
_USUAL = (*_PLAIN, "Rotate", "SolarizeAdd", *_WARPS)
_RISING_BLENDS = tuple(f"{name}Increasing" for name in _BLENDS)
_THREE = ("SolarizeIncreasing", "Desaturate", "GaussianBlur")

# The operations of RandAugment, by the part of the string that chooses them.
EQUAL_SETS = {
    "inc0": (*_USUAL, *_TWO_WAYS),
    "inc1": (*_USUAL, *(f"{name}Increasing" for name in _TWO_WAYS)),
    "t3a": _THREE,
}
WEIGHTED_SETS: dict[str, dict[str, float]] = {
    "t3aw": dict.fromkeys(_THREE, 6.0)
    | {"Rotate": 3, "ShearX": 2, "ShearY": 2}
    | dict.fromkeys((*_PLAIN, "PosterizeIncreasing", *_RISING_BLENDS), 1),
    "tweights": dict.fromkeys(
        (*_PLAIN, "PosterizeIncreasing", "SolarizeIncreasing", "SolarizeAdd", *_RISING_BLENDS), 0.05
    )
    | dict.fromkeys(("ColorIncreasing", "SharpnessIncreasing", "AutoContrast"), 0.25)
    | {"Rotate": 3, "ShearX": 2, "ShearY": 2, "TranslateXRel": 1, "TranslateYRel": 1},
}
# 3-Augment applies one of these, each at its own magnitude.
THREE_AUGMENT = {"Solarize": 5, "Desaturate": 10, "GaussianBlurRand": 10}

_KEYS = {
    "m": check.number(0, 100, int),
    "n": check.number(0, 100, int),
    "p": check.probability,
    "mstd": check.number(0, math.inf),
    "mmax": check.number(0, 100, int),
    "inc": check.number(0, 1, int),
}
_DEFAULTS = {"m": 10, "n": 2, "p": 0.5, "mstd": 0, "mmax": 10, "inc": 0}
_FORM = "a string of timm's such as 'rand-m9-mstd0.5-inc1' or '3a'"


class _Amount(NamedTuple):
    """How an operation's amount follows from a strength, which is a tenth of the magnitude."""

    scale: float
    truncate: bool = False
    signed: bool = False
    offset: float = 0
    lowest: float = -math.inf
    highest: float = math.inf


_AMOUNTS = {
    "Posterize": _Amount(4, truncate=True),
    "PosterizeIncreasing": _Amount(-4, truncate=True, offset=4),
    "Solarize": _Amount(256, truncate=True, highest=256),
    "SolarizeIncreasing": _Amount(-256, truncate=True, offset=256, lowest=0),
    "SolarizeAdd": _Amount(110, truncate=True, highest=128),
    "Desaturate": _Amount(-0.5, offset=0.5, lowest=0),
    "GaussianBlur": _Amount(1.9, offset=0.1, highest=2),
    "GaussianBlurRand": _Amount(2, highest=2),
    "Rotate": _Amount(30, signed=True),
    **dict.fromkeys(_WARPS[:2], _Amount(0.3, signed=True)),
    **dict.fromkeys(_WARPS[2:], _Amount(0.45, signed=True)),
    **dict.fromkeys(_BLENDS, _Amount(1.8, offset=0.1)),
    **dict.fromkeys(_RISING_BLENDS, _Amount(0.9, signed=True, offset=1, lowest=0.1)),
}
_KERNEL_NAMES = _BLENDS | {
    "Posterize": "posterize",
    "Solarize": "solarize",
    "SolarizeAdd": "solarize_add",
    "Desaturate": "saturation",
    "GaussianBlur": "box_blur",
}


def _parse(policy: Any) -> dict[str, Any]:
    """Raises ValueError."""
    kind, *parts = policy.split("-") if isinstance(policy, str) else [""]
    if kind not in ("rand", "3a"):
        raise ValueError(_FORM)
    found: dict[str, Any] = {}
    for part in parts:
        match = re.fullmatch(r"([a-z]+)(\d.*)", part)
        if kind == "rand" and (part == "t3a" or part in WEIGHTED_SETS):
            found["set"] = part
        elif match and match[1] in (_KEYS if kind == "rand" else ["mstd"]):
            try:
                found[match[1]] = _KEYS[match[1]](match[2])
            except ValueError as wanted:
                raise ValueError(f"{_FORM}, in which {match[1]} is {wanted}") from None
        else:
            raise ValueError(f"{_FORM}, and those have no part {part!r}")
    options = _DEFAULTS | {"kind": kind, "set": f"inc{found.get('inc', 0)}"} | found
    if (weights := WEIGHTED_SETS.get(str(options["set"]))) and found.get("n", 0) > len(weights):
        raise ValueError(f"{_FORM}, in which n is at most {len(weights)} for weighted operations")
    return options


def _policy(value: Any) -> Any:
    _parse(value)
    return value


@step
class TimmAugment(Step):
    """Applies timm's RandAugment or 3-Augment, as its `auto_augment` argument does.

    Args:
        policy: "rand" or "3a", followed by options with hyphens, as in "rand-m9-mstd0.5-inc1". `m`
            is the magnitude (by default 10), `mstd` its standard deviation (0), and `mmax` its
            limit (10). `n` is the number of operations (2), and `p` the probability of each (0.5).
            `inc1` makes every operation grow stronger with the magnitude. `t3a`, `t3aw` and
            `tweights` choose other sets of operations. "3a" takes only `mstd`.
        interpolation: The filter for the operations that turn, shear or shift, or "random".
        fill: The colour of the area that those operations leave uncovered. The default is
            ImageNet's mean colour.
    """

    policy: str = argument(_policy)
    interpolation: Any = argument(check.interpolation("random"), default="random")
    fill: Any = argument(check.color, default=(124, 116, 104))

    def node(self, register: Register) -> Node:
        options = _parse(self.policy)
        if options["kind"] == "3a":
            three = [self._operation(name, options | {"m": m}) for name, m in THREE_AUGMENT.items()]
            return Node("one", (), tuple(three))
        weights = WEIGHTED_SETS.get(options["set"])
        names = weights or EQUAL_SETS[options["set"]]
        nodes = tuple(sometimes(options["p"], self._operation(name, options)) for name in names)
        if weights:  # Only then does timm draw without replacement.
            return Node("some", (options["n"], *weights.values()), nodes)
        return Node("all", (), (Node("one", (), nodes),) * options["n"])

    def _operation(self, name: str, options: Mapping[str, Any]) -> Node:
        if name in _PLAIN:
            return Node(name.lower())
        deviation = -1 if options["mstd"] > 100 else options["mstd"] / 10
        strength = (options["m"] / 10, deviation, (options["mmax"] or 10) / 10)

        def with_amount(node: Node) -> Node:
            return Node("strength", (*strength, *_AMOUNTS[name]), (node,))

        def warp(filter_number: int) -> Node:
            sampling, is_down = (0, filter_number, check.packed(self.fill)), "Y" in name
            if name == "Rotate":
                return with_amount(Node("rotation", (*sampling, 0, 0, 0, 0)))
            if name.startswith("Shear"):
                return with_amount(Node("shear", (*sampling, is_down)))
            return with_amount(Node("shift", (*sampling, is_down, True, False)))

        if name == "Rotate" or name in _WARPS:
            return with_filter(self.interpolation, warp)
        if name == "GaussianBlurRand":  # The amount is the upper bound of its radius.
            return with_amount(uniformly((0, 0.1), Node("box_blur", (0,))))
        return with_amount(Node(_KERNEL_NAMES[name.removesuffix("Increasing")], (0,)))
