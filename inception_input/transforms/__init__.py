"""Steps that turn a decoded image into what a model gets. docs/transforms.md is their guide.

    from inception_input import transforms as T

    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(mean, std)]
    config = inception_input.load_config(data_dir="shards", transform=steps)

A step that torchvision has keeps its name, arguments, defaults and distribution, and gives the
pixels that it gives on a Pillow image. Steps only describe work, which the pipeline's kernel does,
so they cannot be called on an image; `compile` makes a function of them. A wrong argument raises
ConfigError when the step is made.

`ToTensor`, `PILToTensor`, `ToDtype`, `Normalize` and `RandomErasing` work on the output's values,
and come last in a list. Flips may follow them. Crops and black padding may follow `ToTensor` and
`ToDtype`, but not `Normalize` or `RandomErasing`.

A range is two numbers with the smaller first. Each image draws a value from it. These arguments
mean the same in every step, unless the step says otherwise:

Args:
    size: A height and a width in pixels, or one number for both. Each is from 1 to 16,384.
    p: A probability from 0 to 1, which is applied to each image separately.
    interpolation: "nearest", "bilinear" or "bicubic", or torchvision's or Pillow's constant for one
        of them. A resize also takes "lanczos", "box" and "hamming", and "bicubic-across-first",
        which orders its two passes as PyTorch does on a tensor of bytes. Where a step allows
        "random", each image draws bilinear or bicubic.
    fill: One level from 0 to 255, or three for red, green and blue. None is black.
    padding: One width in pixels for all sides, two for left and right and for top and bottom, or
        four for left, top, right and bottom. A negative width cuts pixels off.
    padding_mode: "constant" uses `fill`, and "edge" repeats the outermost pixel. "reflect" and
        "symmetric" mirror the image, without and with its outermost pixel.
"""

from inception_input.transforms.color import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    PillowGaussianBlur,
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from inception_input.transforms.composition import (
    Compose,
    RandomApply,
    RandomChoice,
    RandomOrder,
    Views,
)
from inception_input.transforms.functions import Map
from inception_input.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResize,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
    ResizeKeepRatio,
)
from inception_input.transforms.inception import InceptionColor, InceptionCrop
from inception_input.transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
from inception_input.transforms.standalone import compile
from inception_input.transforms.timm_policies import TimmAugment
from inception_input.transforms.translation import translate
from inception_input.transforms.values import (
    Normalize,
    PILToTensor,
    RandomErasing,
    ToDtype,
    ToTensor,
)

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "GaussianBlur",
    "Grayscale",
    "InceptionColor",
    "InceptionCrop",
    "Map",
    "Normalize",
    "PILToTensor",
    "Pad",
    "PillowGaussianBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomOrder",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "ResizeKeepRatio",
    "TimmAugment",
    "ToDtype",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
    "compile",
    "translate",
]
