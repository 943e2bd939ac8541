"""Our steps for torchvision's, in both of its versions. Only its exact classes are known."""

import dataclasses
import sys
from typing import Any

import numpy as np
from PIL import Image

from inception_input.errors import ConfigError
from inception_input.transforms import (
    color,
    composition,
    geometry,
    learned_policies,
    policies,
    values,
)
from inception_input.transforms.stage import ImageState
from inception_input.transforms.step import Step

_Resizing = (
    geometry.Resize | geometry.RandomResize | geometry.RandomResizedCrop | geometry.ResizeKeepRatio
)
_Drawing = policies.RandAugment | policies.TrivialAugmentWide
_Warping = geometry.RandomRotation | geometry.RandomAffine | policies.AutoAugment | _Drawing
_ON_BYTES = "bicubic-across-first"

# These keep their arguments in attributes of the same names.
_ALIKE: dict[str, type[Step]] = {
    kind.__name__: kind
    for kind in (
        geometry.RandomResizedCrop,
        geometry.Resize,
        geometry.RandomResize,
        geometry.CenterCrop,
        geometry.RandomCrop,
        geometry.Pad,
        geometry.RandomHorizontalFlip,
        geometry.RandomVerticalFlip,
        geometry.RandomRotation,
        geometry.RandomAffine,
        color.ColorJitter,
        color.Grayscale,
        color.RandomGrayscale,
        color.GaussianBlur,
        color.RandomSolarize,
        color.RandomPosterize,
        color.RandomAdjustSharpness,
        color.RandomAutocontrast,
        color.RandomEqualize,
        color.RandomInvert,
        policies.RandAugment,
        policies.TrivialAugmentWide,
        policies.AutoAugment,
        values.Normalize,
        values.RandomErasing,
        values.ToTensor,
        values.PILToTensor,
        composition.RandomApply,
        composition.RandomChoice,
        composition.RandomOrder,
    )
}


def class_name(foreign: object) -> str | None:
    """The name of its class, if that is one of torchvision's transforms and not a subclass."""
    kind = type(foreign)
    is_theirs = kind.__module__.startswith("torchvision.transforms.")
    return kind.__name__ if is_theirs or _is_torch(foreign, "Sequential", "Identity") else None


def parts_of(foreign: Any) -> list[Any] | None:
    """The steps that it only applies in turn, if it is such a container."""
    if class_name(foreign) == "Compose":
        return list(foreign.transforms)
    return list(foreign) if _is_torch(foreign, "Sequential") else None


def translate_step(foreign: Any, stage: ImageState) -> list[Step] | None:
    """None for a class that we do not know. Raises ConfigError for an argument that we lack."""
    name = class_name(foreign)
    if name is None:
        return None
    if name in _ALIKE:
        return [_translate_alike(name, foreign, stage)]
    if name == "ImageClassification":  # What a weights enum's transforms() gives.
        resize = geometry.Resize(
            foreign.resize_size, foreign.interpolation, antialias=foreign.antialias
        )
        return [
            resize,
            geometry.CenterCrop(foreign.crop_size),
            values.ToTensor(),
            values.Normalize(foreign.mean, foreign.std),
        ]
    if name in ("Identity", "ToPureTensor"):
        return []
    if name == "RGB":
        return [] if stage.channels == 3 else [color.Grayscale(3)]
    if name == "ToImage":
        return [] if stage.dtype else [values.PILToTensor()]
    if name == "ToDtype" and stage.dtype:
        dtype = _for_images(foreign.dtype, stage)
        return [values.ToDtype(dtype, foreign.scale)] if dtype else []
    if name == "ConvertImageDtype" and stage.dtype:
        converted = values.ToDtype(foreign.dtype, True)
        divides = not _is_version_2(foreign) and stage.dtype == "uint8" != converted.dtype
        return [values.ToTensor(), converted] if divides else [converted]
    return None


def _translate_alike(name: str, foreign: Any, stage: ImageState) -> Step:
    kind = _ALIKE[name]
    given = {
        f.name: getattr(foreign, f.name)
        for f in dataclasses.fields(kind)
        if hasattr(foreign, f.name)
    }
    if name == "RandomErasing" and (given["value"] is None or isinstance(given["value"], str)):
        given["value"] = "random"
    if name == "RandomErasing" and stage.dtype is None and stage.scaling is None:
        raise ConfigError("it needs a tensor")
    if name == "RandomCrop" and _is_version_2(foreign) and given["padding"]:
        left, right, top, bottom = given["padding"]
        given["padding"] = (left, top, right, bottom)
    if "as_v2" in kind.__dataclass_fields__:
        given["as_v2"] = _is_version_2(foreign)
    # Version 2 works from copies that it has made of these two.
    fills = getattr(foreign, "_fill", given.get("fill"))
    if hasattr(foreign, "_log_ratio") and not np.allclose(
        foreign._log_ratio.exp().tolist(), foreign.ratio
    ):
        raise ConfigError("its ratio has been changed, which it follows only in part")
    if "fill" in given:
        given["fill"] = _for_images(fills, stage)
        require_black_on_floats(given["fill"], stage)
    if name == "ColorJitter" and given["hue"] is not None and not np.any(given["hue"]):
        raise ConfigError("it turns the hue by 0, which rounds the colours")
    translated = kind(**given)
    is_bicubic = isinstance(translated, _Resizing) and translated.interpolation == "bicubic"
    if is_bicubic and stage.dtype == "uint8" and _is_version_2(foreign):
        translated = kind(**given | {"interpolation": _ON_BYTES})
    if isinstance(fills, dict):
        masks = sys.modules["torchvision"].tv_tensors.Mask
        object.__setattr__(translated, "map_fill", fills.get(masks))
    if isinstance(translated, policies.AutoAugment):
        theirs = (
            foreign.policies
            if hasattr(foreign, "policies")
            else getattr(foreign, "_policies", None)
        )
        if theirs != learned_policies.policy_parts(translated.policy):
            raise ConfigError("its policy has been changed")
    if isinstance(translated, _Drawing) and hasattr(foreign, "_AUGMENTATION_SPACE"):
        table = foreign._AUGMENTATION_SPACE
        homes = {getattr(make, "__module__", None) for make, _ in table.values()}
        if set(table) != set(policies.DRAWN) or homes != {type(foreign).__module__}:
            raise ConfigError("its table of operations has been changed")
    return translated


def require_black_on_floats(fill: Any, stage: ImageState) -> None:
    """The kernel fills bytes, of which a fraction would make black."""
    if stage.scaling and np.any(fill):
        raise ConfigError("it fills a tensor of floats")


def _for_images(argument: Any, stage: ImageState) -> Any:
    """Version 2 takes a dict with a value for each type of input, such as images and masks."""
    if not isinstance(argument, dict):
        return argument
    if stage.dtype is None:
        kind: Any = Image.Image
    elif stage.is_wrapped:
        kind = sys.modules["torchvision"].tv_tensors.Image
    else:
        kind = sys.modules["torch"].Tensor
    return argument.get(kind, argument.get("others"))


def tensor_objection(step: Step, stage: ImageState) -> str | None:
    """Why a step on a tensor differs by more than a level's rounding from the same on an image."""
    if stage.dtype is None:
        return None
    if isinstance(step, _Resizing) and (
        step.interpolation not in ("bilinear", _ON_BYTES) or not getattr(step, "antialias", True)
    ):
        difference = "resizes"
    elif isinstance(step, _Warping):
        difference = "warps"
    elif isinstance(step, color.ColorJitter) and any(step.hue or ()):
        difference = "turns the hue of"
    else:
        return None
    return (
        f"PyTorch {difference} a tensor in another way than a Pillow image. Put it before the step "
        "that makes the tensor"
    )


def _is_version_2(foreign: object) -> bool:
    return ".v2." in type(foreign).__module__


def _is_torch(foreign: object, *names: str) -> bool:
    return (
        type(foreign).__module__.startswith("torch.nn.modules.") and type(foreign).__name__ in names
    )
