"""Steps that turn a decoded image into what a model gets. docs/transforms.md describes them.

    from inception_input import transforms as T

    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(mean, std)]
    config = inception_input.load_config(data_dir="shards", transform=steps)

A step that torchvision has keeps its name, arguments, defaults and distribution, and gives the
pixels that it gives on a Pillow image. Steps only describe work, which the pipeline's kernel does.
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
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
    ResizeKeepRatio,
)
from inception_input.transforms.inception import InceptionColor, InceptionCrop
from inception_input.transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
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
    "translate",
]
