"""Brings any decoded image to three channels of 8 bits, and notices when that loses the picture."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from inception_input.errors import ConfigError, brief

_DARKEST_SHARE = 1 / 16  # An image that stays below this share of its range looks black.
_SAMPLED_SIDE = 256
_SAME_COLOR_LEVELS = 12

Color = tuple[int, int, int]


class Loss(NamedTuple):
    """Says that the conversion to 8-bit RGB has lost a picture.

    The kind is "range" if its values, from `low` to `high`, came out nearly black or were clipped.
    It is "alpha" if the picture lay in the alpha channel.
    """

    kind: Literal["range", "alpha"]
    low: float = 0
    high: float = 0

    def explain(self) -> str:
        """What happened and what to do, worded to follow the name of one or more images."""
        if self.kind == "alpha":
            return (
                "the picture lies in the alpha channel, which is dropped, so it comes out blank. "
                "Set background_color to a colour that the picture does not have, such as "
                "--background_color=white for a dark drawing."
            )
        low = min(self.low, 0)
        tops = (top for top in (1, 255, 1023, 4095, 16383, 65535) if self.high <= top)
        high = self.high if low else next(tops, self.high)
        return (
            f"the values run from {self.low:.10g} to {self.high:.10g}, so the picture comes out "
            "black or clipped. Set pixel_range to the values that stand for black and white, "
            f"such as --pixel_range={low:.10g},{high if high > low else 0:.10g}."
        )


Notice = Callable[[Loss], None]


class LossWarner:
    """A Notice that logs one warning for each kind of loss."""

    def __init__(self) -> None:
        self._first: dict[str, Loss] = {}

    def __call__(self, loss: Loss) -> None:
        if self._first.setdefault(loss.kind, loss) is loss:  # One step, so threads cannot race.
            logging.getLogger(__name__).warning(
                "in at least one image, %s check_shards names such images.", loss.explain()
            )


@dataclass(frozen=True)
class Levels:
    """How to make 8-bit RGB of other images. The fields are the settings of the same names.

    By default, as in TensorFlow, integers of 16 or 32 bits lose their low byte, floats are taken
    to run from 0 to 255, and alpha is dropped.
    """

    pixel_range: tuple[float, float] | None = None
    background_color: Color | None = None

    def to_rgb(
        self,
        image: Image.Image,
        full_values: Callable[[], NDArray[Any]] | None = None,
        notice: Notice | None = None,
    ) -> NDArray[np.uint8]:
        """The (height, width, 3) pixels of a loaded image.

        Args:
            image: in any mode. Its `info` may be changed.
            full_values: gives the (height, width, 3) values of a 16-bit colour file, of which
                Pillow keeps only the high bytes.
            notice: is called if the result does not show the picture.
        """
        if image.mode.startswith(("I", "F")):
            image = self._scale_grey(image, notice)
        elif full_values:
            image = self._scale_color(image, full_values, notice)
        if image.has_transparency_data:
            if self.background_color:
                ground = Image.new("RGBA", image.size, self.background_color)
                image = Image.alpha_composite(ground, image.convert("RGBA"))
            elif notice and _lies_in_alpha(image):
                notice(Loss("alpha"))
        image.info.pop("transparency", None)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def _scale_grey(self, image: Image.Image, notice: Notice | None) -> Image.Image:
        values = np.asarray(image)
        if self.pixel_range:
            return Image.fromarray(_scale(values, *self.pixel_range))
        if notice:
            _check_range(values, 256 if image.mode == "F" else 65536, notice)
        if image.mode == "F":
            return image
        return Image.fromarray((values >> 8).clip(0, 255).astype(np.uint8))

    def _scale_color(
        self, image: Image.Image, full_values: Callable[[], NDArray[Any]], notice: Notice | None
    ) -> Image.Image:
        if self.pixel_range:
            pixels = np.array(image)
            pixels[..., :3] = _scale(full_values(), *self.pixel_range)
            return Image.fromarray(pixels)
        if notice and np.asarray(image)[..., :3].max() < 256 * _DARKEST_SHARE:
            _check_range(full_values(), 65536, notice)
        return image


def parse_color(value: object) -> Color:
    """Reads a name such as white, a code such as #ff8000, or three levels from 0 to 255.

    Raises:
        ConfigError: for anything else.
    """
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()
    with contextlib.suppress(ValueError):
        is_levels = text.strip("[(")[:1].isdigit()
        red, green, blue = ImageColor.getrgb(f"rgb({text.strip('[]()')})" if is_levels else text)  # type: ignore[misc]
        if max(red, green, blue) <= 255:
            return red, green, blue
    raise ConfigError(
        f"{brief(value)} is no colour. Give a name such as white, a code such as '#ff8000', or "
        "three levels such as 255,128,0"
    )


def require_spread(pixel_range: tuple[float, float] | None) -> None:
    """Raises ConfigError if the setting `pixel_range` has one value for both black and white."""
    if pixel_range and pixel_range[0] == pixel_range[1]:
        raise ConfigError(
            f"pixel_range is {pixel_range}, but must be two different numbers, such as 0,4095"
        )


def _scale(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    """What is not a number becomes black."""
    scaled = np.nan_to_num((values.astype(np.float64).clip(low, high) - low) * (255 / (high - low)))
    return np.asarray(scaled.round(), np.uint8)


def _check_range(values: NDArray[Any], end: int, notice: Notice) -> None:
    """The values have been taken to lie from 0 to just below `end`."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    if not values.any():
        return
    low, high = float(values.min()), float(values.max())
    level = end / 256
    if low <= -level or high >= end or high < end * _DARKEST_SHARE:
        notice(Loss("range", low, high))


def _lies_in_alpha(image: Image.Image) -> bool:
    """Whether the transparent part has one colour, and most of the opaque part has it too."""
    size = (min(image.width, _SAMPLED_SIDE), min(image.height, _SAMPLED_SIDE))
    pixels = np.asarray(image.resize(size, Image.Resampling.NEAREST).convert("RGBA")).reshape(-1, 4)
    alpha = pixels[:, 3]
    lowest, highest = int(alpha.min()), int(alpha.max())
    if lowest == highest:
        return False
    is_opaque = alpha > (lowest + highest) // 2
    colors = pixels[:, :3].astype(np.int16)
    ground = colors[~is_opaque]
    difference = np.abs(colors - np.median(ground[:: 1 + len(ground) // 512], axis=0))
    is_alike = (difference <= _SAME_COLOR_LEVELS).all(axis=1)
    return bool(is_alike[~is_opaque].mean() > 0.9 and is_alike[is_opaque].mean() > 0.5)
