"""Our steps for torchvision's, in both of its versions. Only its exact classes are known."""

import dataclasses
import sys
from typing import Any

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

_Resizing = geometry.Resize | geometry.RandomResize | geometry.RandomResizedCrop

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
    if not _has_own_behaviour(foreign):
        if class_name(foreign) == "Compose":
            return list(foreign.transforms)
        if _is_torch(foreign, "Sequential"):
            return list(foreign)
    return None


def translate_step(foreign: Any, stage: ImageState) -> list[Step] | None:
    """None for a class that we do not know. Raises ConfigError for an argument that we lack."""
    name = class_name(foreign)
    if name is None or _has_own_behaviour(foreign):
        return None
    if name in _ALIKE:
        return [_translate_alike(name, foreign, stage)]
    if name == "ImageClassification":  # What a weights enum's transforms() gives.
        resize = geometry.Resize(
            foreign.resize_size, foreign.interpolation, antialias=foreign.antialias
        )
        _require_pillows_resize(resize, stage)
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
    fills = given.get("fill")
    translated = kind(**given | ({"fill": _for_images(fills, stage)} if "fill" in given else {}))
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
    if isinstance(translated, _Resizing):
        _require_pillows_resize(translated, stage)
    return translated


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


def _require_pillows_resize(step: _Resizing, stage: ImageState) -> None:
    if stage.dtype and (not step.antialias or step.interpolation not in ("bilinear", "bicubic")):
        raise ConfigError(
            "on a tensor, only antialiased bilinear and bicubic resizing are like Pillow's"
        )


def _is_version_2(foreign: object) -> bool:
    return ".v2." in type(foreign).__module__


def _is_torch(foreign: object, *names: str) -> bool:
    return (
        type(foreign).__module__.startswith("torch.nn.modules.") and type(foreign).__name__ in names
    )


def _has_own_behaviour(foreign: object) -> bool:
    """Whether a method has been replaced on this very object."""
    methods = {"forward", "transform", "make_params", "get_params"}
    return not methods.isdisjoint(getattr(foreign, "__dict__", ()))
