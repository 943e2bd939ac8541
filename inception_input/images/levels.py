"""Brings any decoded image to three channels of 8 bits, unless that would lose the picture."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageColor, ImageStat

from inception_input._native import BadImage
from inception_input.errors import ConfigError, brief

_VISIBLE_LEVELS = 16  # A picture that spans fewer of the 256 levels looks blank.
_STRAY_SHARE = 0.001  # So many values at each end may be hot pixels, or a filter's overshoot.
_SAMPLED_VALUES = 2**14

Color = tuple[int, int, int]


@dataclass(frozen=True)
class Levels:
    """How to make 8-bit RGB of other images. The fields are the settings of the same names.

    By default, as in TensorFlow, integers of 16 or 32 bits lose their low byte, floats are taken
    to run from 0 to 255, and alpha is dropped.
    """

    pixel_range: tuple[float, float] | None = None
    background_color: Color | None = None

    def to_rgb(
        self, image: Image.Image, full_values: Callable[[], NDArray[Any]] | None = None
    ) -> NDArray[np.uint8]:
        """The (height, width, 3) pixels of a loaded image.

        Args:
            image: in any mode.
            full_values: gives the (height, width, 3) values of a 16-bit colour file, of which
                Pillow keeps only the high bytes.

        Raises:
            BadImage: if the result would not show the picture.
        """
        if image.mode.startswith(("I", "F")):
            image = self._scale_grey(image)
        elif full_values:
            image = self._scale_color(image, full_values)
        if image.has_transparency_data:
            image = self._flatten(image if image.mode == "RGBA" else image.convert("RGBA"))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def _scale_grey(self, image: Image.Image) -> Image.Image:
        values = np.asarray(image)
        if self.pixel_range:
            return Image.fromarray(_scale(values, *self.pixel_range))
        _check_range(values, 1 if image.mode == "F" else 256)
        if image.mode == "F":
            return image
        return Image.fromarray((values >> 8).clip(0, 255).astype(np.uint8))

    def _scale_color(
        self, image: Image.Image, full_values: Callable[[], NDArray[Any]]
    ) -> Image.Image:
        if self.pixel_range:
            pixels = np.array(image)
            pixels[..., :3] = _scale(full_values(), *self.pixel_range)
            return Image.fromarray(pixels)
        low, high = _bulk(np.asarray(image)[..., :3])
        if high - low <= _VISIBLE_LEVELS:  # Only then is a second decoding needed.
            _check_range(full_values(), 256)
        return image

    def _flatten(self, image: Image.Image) -> Image.Image:
        alpha = image.getchannel("A")
        if self.background_color:
            ground = Image.new("RGBA", image.size, self.background_color)
            image = Image.alpha_composite(ground, image)
        image = image.convert("RGB")
        # On a ground that the user chose, a picture may be as faint as it is.
        if _shows_less_than(0.01 if self.background_color else 0.5, image, alpha):
            raise BadImage(
                "the picture lies in the alpha channel, and would come out blank. Set "
                "background_color to a colour that the picture does not have, such as "
                "--background_color=white for a dark drawing, or gray for dark and light ones"
            )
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


def _bulk(values: NDArray[Any]) -> tuple[float, float]:
    """The lowest and highest of the values, strays apart."""
    step = 1 + int((values.size / _SAMPLED_VALUES) ** (1 / min(values.ndim, 2)))
    sample = values[::step, ::step] if values.ndim > 1 else values[::step]
    low, high = np.quantile(sample, (_STRAY_SHARE, 1 - _STRAY_SHARE), method="nearest")
    return float(low), float(high)


def _check_range(values: NDArray[Any], level: int) -> None:
    """Refuses values that would be blank or clipped, when each `level` of them make one level."""
    if values.dtype.kind == "f" and not (values := values[np.isfinite(values)]).size:
        return
    low, high = _bulk(values)
    lowest, highest = float(values.min()), float(values.max())
    if low == high:  # A sparse picture consists of strays.
        low, high = lowest, highest
    if low == high or (high - low >= _VISIBLE_LEVELS * level and -level < low < high < 256 * level):
        return
    black, white = (lowest, highest) if high - low > (highest - lowest) / 2 else (low, high)
    if 0 <= black < white / 2:
        tops = (top for top in (1, 255, 1023, 4095, 16383, 65535) if white <= top)
        black, white = 0, next(tops, white)
    raise BadImage(
        f"the values run from {lowest:.10g} to {highest:.10g}, so the picture would come out "
        "blank or clipped. Set pixel_range to the values that stand for black and white, such as "
        f"--pixel_range={black:.10g},{white:.10g}"
    )


def _shows_less_than(share: float, flat: Image.Image, alpha: Image.Image) -> bool:
    """Whether too few pixels stand out from the ground, for the shape that `alpha` has."""
    counts = alpha.histogram()
    used = [level for level, count in enumerate(counts) if count]
    if used[-1] - used[0] < _VISIBLE_LEVELS:
        return False
    middle = (used[0] + used[-1]) // 2
    shape = min(sum(counts[: middle + 1]), sum(counts[middle + 1 :]))
    is_clear = alpha.point(lambda level: 255 * (level <= middle))
    ground = Image.new("RGB", flat.size, tuple(ImageStat.Stat(flat, is_clear).median))
    differs = ImageChops.difference(flat, ground).point(lambda gap: 255 * (gap >= _VISIBLE_LEVELS))
    return sum(differs.convert("L").histogram()[1:]) < share * shape
