"""Turns the image settings into the kernel's recipe, and applies it to one image."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from inception_input import _native
from inception_input._native import Distortion, Recipe, Resize
from inception_input.config import Config
from inception_input.images.decoding import decode_with_pillow, jpeg_info

# The orders of Brightness, Saturation, Hue and Contrast, of which each example draws one.
COLOR_ORDERS = {
    "inception": ["BSHC", "BCSH"],
    "slim": ["BSHC", "SBCH", "CHBS", "HSCB"],
    "fast": ["BS", "SB"],
    "none": [""],
}


def make_recipe(config: Config, training: bool) -> Recipe:
    _warn_once_without_libjpeg()
    method = config.resize_method
    return Recipe(
        training=training,
        area_range=config.area_range,
        aspect_ratio_range=config.aspect_ratio_range,
        min_object_covered=config.min_object_covered,
        central_fraction=config.central_fraction,
        flip=config.flip,
        resize_methods=list(Resize) if method == "random" else [Resize[method.upper()]],
        color_orders=COLOR_ORDERS[config.color_distortion],
        half_pixel_centers=config.resize_grid == "tf2",
        fast_dct=config.dct_method == "fast",
        scaled_decode=config.scaled_decode,
        max_image_pixels=config.max_image_pixels,
    )


def render(
    recipe: Recipe,
    key: tuple[int, int, int],
    data: bytes,
    out: NDArray[Any],
    boxes: Sequence[Sequence[float]] = (),
    seek_index: bytes = b"",
) -> Distortion:
    """Fills `out`, and returns what was done. `key` is (seed, epoch, id). Raises BadImage."""
    if info := jpeg_info(data):
        distortion = recipe.draw(key, info.height, info.width, boxes)
        if recipe.render_jpeg(data, seek_index, distortion, out):
            return distortion
    pixels = decode_with_pillow(data, recipe.max_image_pixels)
    distortion = recipe.draw(key, pixels.shape[0], pixels.shape[1], boxes)
    recipe.render_rgb(pixels, distortion, out)
    return distortion


@functools.cache
def _warn_once_without_libjpeg() -> None:
    if not _native.LIBJPEG_VERSION:
        logging.getLogger(__name__).warning(
            "inception-input was built without libjpeg-turbo, so Pillow decodes every image, which "
            "is much slower. Install its headers (apt install libjpeg-dev, dnf install "
            "libjpeg-turbo-devel or conda install libjpeg-turbo), then install "
            "inception-input again."
        )
