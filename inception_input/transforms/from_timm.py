"""Our steps for those that timm's create_transform builds. Only its exact classes are known."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from inception_input.errors import ConfigError
from inception_input.transforms import arguments, geometry, timm_policies, values
from inception_input.transforms.from_torchvision import require_black_on_floats
from inception_input.transforms.stage import ImageState
from inception_input.transforms.step import Step


def translate_step(foreign: Any, stage: ImageState) -> list[Step] | None:
    """None for a class that we do not know. Raises ConfigError for an argument that we lack."""
    if not type(foreign).__module__.startswith("timm.data."):
        return None
    match type(foreign).__name__:
        case "MaybeToTensor":
            return [] if stage.dtype else [values.ToTensor()]
        case "MaybePILToTensor":
            return [] if stage.dtype else [values.PILToTensor()]
        case "RandomResizedCropAndInterpolation":
            interpolation = _interpolation(foreign.interpolation)
            return [
                geometry.RandomResizedCrop(
                    foreign.size, foreign.scale, foreign.ratio, interpolation
                )
            ]
        case "ResizeKeepRatio" if not (foreign.random_scale_prob or foreign.random_aspect_prob):
            return [
                geometry.ResizeKeepRatio(
                    foreign.size, foreign.longest, _interpolation(foreign.interpolation)
                )
            ]
        case "CenterCropOrPad":
            require_black_on_floats(foreign.fill, stage)
            return [geometry.CenterCrop(foreign.size, foreign.fill, foreign.padding_mode)]
        case "RandomErasing" if stage.dtype or stage.scaling:
            return [_erasing(foreign)]
        case "RandAugment":
            return [_rand_augment(foreign)]
        case "AutoAugment":
            return [_three_augment(foreign)]
    return None


def _interpolation(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        return given
    try:
        is_usual = sorted(map(arguments.interpolation(), given)) == ["bicubic", "bilinear"]
    except ValueError:
        is_usual = False
    return "random" if is_usual else given


def _erasing(foreign: Any) -> Step:
    return values.RandomErasing(
        foreign.probability,
        (foreign.min_area, foreign.max_area),
        [round(math.exp(bound), 12) for bound in foreign.log_aspect_ratio],
        "random" if foreign.per_pixel else "color" if foreign.rand_color else 0,
        count=(foreign.min_count, foreign.max_count),
    )


def _rand_augment(foreign: Any) -> Step:
    """timm keeps no policy string, so it is worked out again from the operations."""
    operations, weights = list(foreign.ops), foreign.choice_weights
    first, names = _require_alike(operations, "prob", "magnitude"), [op.name for op in operations]
    if weights is None:
        sets = [
            part for part, ours in timm_policies.EQUAL_SETS.items() if sorted(ours) == sorted(names)
        ]
    else:
        sets = [
            part
            for part, ours in timm_policies.WEIGHTED_SETS.items()
            if sorted(ours) == sorted(names)
            and np.allclose([ours[n] / sum(ours.values()) for n in names], weights)
        ]
    if not sets:
        raise ConfigError("it has its own list of operations")
    parts = [
        "rand",
        _part("m", first.magnitude),
        _part("n", foreign.num_layers, 2),
        _part("p", first.prob, 0.5),
    ]
    return _policy([*parts, *_spread(first), sets[0]], first)


def _three_augment(foreign: Any) -> Step:
    operations = [operation for part in foreign.policy for operation in part]
    first = _require_alike(operations)
    found = [[(op.name, op.prob, op.magnitude) for op in part] for part in foreign.policy]
    if found != [[(name, 1, m)] for name, m in timm_policies.THREE_AUGMENT.items()]:
        raise ConfigError("of timm's policies, only those that begin with rand or 3a are native")
    return _policy(["3a", *_spread(first)], first)


def _require_alike(operations: Sequence[Any], *more: str) -> Any:
    """Returns the first operation, if all are as timm made them and share their settings."""
    module = sys.modules["timm.data.auto_augment"]
    for operation in operations:
        is_usual = (
            type(operation) is module.AugmentOp
            and operation.aug_fn is module.NAME_TO_OP[operation.name]
            and operation.level_fn is module.LEVEL_TO_ARG[operation.name]
            and operation.hparams.get("translate_pct", 0.45) == 0.45
        )
        shared = ("kwargs", "magnitude_std", "magnitude_max", *more)
        if not is_usual or any(getattr(operation, n) != getattr(operations[0], n) for n in shared):
            raise ConfigError("its operations are not ones that a policy string gives")
    if not operations:
        raise ConfigError("it has no operations")
    return operations[0]


def _spread(operation: Any) -> list[str]:
    if (
        100 < operation.magnitude_std < math.inf
    ):  # In a string, that would mean a uniform magnitude.
        raise ConfigError("its magnitude_std is above 100")
    return [
        _part("mstd", min(operation.magnitude_std, 101), 0),
        _part("mmax", operation.magnitude_max or 10, 10),
    ]


def _part(key: str, value: float, default: float | None = None) -> str:
    return "" if value == default else key + np.format_float_positional(value, trim="-")


def _policy(parts: Sequence[str], operation: Any) -> Step:
    options = operation.kwargs
    return timm_policies.TimmAugment(
        "-".join(filter(None, parts)), _interpolation(options["resample"]), options["fillcolor"]
    )
