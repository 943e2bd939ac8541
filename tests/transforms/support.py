"""Runs transforms on single images, and repeats drawn operations with Pillow."""

import functools
import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from inception_input import transforms as T
from inception_input.transforms import arguments
from inception_input.transforms.compiling import compile_transform
from tests.support import encode, photo

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILTERS = [Image.Resampling[name.upper()] for name in arguments.FILTERS]


def recipe_of(transform, dtype="uint8", channels_first=False):
    return compile_transform(T.translate(transform), dtype, channels_first)


def render(recipe, file, number=0):
    """The only view, at whatever size this image gives."""
    key = (0, 0, number)
    return (recipe if recipe.has_sizes else recipe.sized_by(key, file)).render_views(key, file)[0][
        0
    ]


def apply(transform, file, number=0, **options):
    return render(recipe_of(transform, **options), file, number)


def opened(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


@functools.cache
def kinds_of_image():
    return {
        "4:4:4": encode(photo(131, 177), subsampling=0, quality=92),
        "4:2:0": encode(photo(203, 98, 1), quality=92),
        "progressive": encode(photo(64, 80, 2), progressive=True),
        "grey": encode(photo(70, 70, 3), mode="L"),
        "cmyk": encode(photo(50, 67, 4), mode="CMYK"),
        "png": encode(photo(33, 49, 5) // 3 + 40, "PNG"),
        "one pixel": encode(photo(1, 1)),
        "a line": encode(photo(2, 37), "PNG"),
    }


def unpacked(fill):
    return tuple(int(fill) >> shift & 255 for shift in (0, 8, 16))


def pad(image, top, bottom, left, right, mode, fill):
    top, bottom, left, right = sides = [int(side) for side in (top, bottom, left, right)]
    if mode == 0:
        return ImageOps.expand(image, (left, top, right, bottom), unpacked(fill))
    cut = image.crop(
        (-min(left, 0), -min(top, 0), image.width + min(right, 0), image.height + min(bottom, 0))
    )
    widths = [*np.maximum(sides, 0).reshape(2, 2), (0, 0)]
    return Image.fromarray(np.pad(cut, widths, ["edge", "reflect", "symmetric"][int(mode) - 1]))


def shift_hue(image, turn):
    hue, *others = image.convert("HSV").split()
    return Image.merge(
        "HSV", (hue.point(lambda level: (level + int(255 * turn)) % 256), *others)
    ).convert("RGB")


PILLOW = {
    "crop": lambda image, y, x, height, width: image.crop((x, y, x + width, y + height)),
    "flip_across": ImageOps.mirror,
    "flip_down": ImageOps.flip,
    "resize": lambda image, height, width, n: image.resize(
        (int(width), int(height)), FILTERS[int(n)]
    ),
    "pad": pad,
    "affine": lambda image, height, width, n, fill, *matrix: image.transform(
        (int(width), int(height)),
        Image.Transform.AFFINE,
        matrix,
        FILTERS[int(n)],
        fillcolor=unpacked(fill),
    ),
    "brightness": lambda image, factor: ImageEnhance.Brightness(image).enhance(factor),
    "contrast": lambda image, factor: ImageEnhance.Contrast(image).enhance(factor),
    "saturation": lambda image, factor: ImageEnhance.Color(image).enhance(factor),
    "sharpness": lambda image, factor: ImageEnhance.Sharpness(image).enhance(factor),
    "hue": shift_hue,
    "grayscale": lambda image: image.convert("L").convert("RGB"),
    "invert": ImageOps.invert,
    "solarize": ImageOps.solarize,
    "solarize_add": lambda image, added: image.point(
        lambda x: min(255, x + int(added)) if x < 128 else x
    ),
    "posterize": lambda image, bits: (
        ImageOps.posterize(image, int(bits)) if bits > 0 else image.point(lambda _: 0)
    ),
    "autocontrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "box_blur": lambda image, radius: image.filter(ImageFilter.GaussianBlur(radius)),
}


def repeat_with_pillow(recipe, file, number=0):
    """What Pillow makes of the whole image, by the operations that the recipe draws for it."""
    image = opened(file)
    for name, values in recipe.draw((0, 0, number), image.height, image.width):
        image = PILLOW[name](image, *values)
    return np.asarray(image)
