"""The list of Pillow's functions that we replace, each with the calls on which it is compared."""

import functools
import io
import random
from collections.abc import Callable, Iterator
from typing import Any

from PIL import Image, ImageEnhance, ImageFilter, ImageOps, JpegImagePlugin

from inception_input.patching import pillow
from inception_input.patching.recorded import Recorded
from inception_input.patching.replacing import Function, Replacement

_SIZE = (37, 43)
# It only logs, so there is nothing to compare.
EXPLAINED_DECODING = Replacement(
    "PIL.ImageFile", "ImageFile.load", pillow.explain_decoding, lambda *_: None
)


@functools.cache
def _noise(size: tuple[int, int]) -> Image.Image:
    return Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1]))


def as_recorded(image: Image.Image) -> Image.Image:
    source = Recorded.borrowing(image.im).own_copy()
    assert source
    source.spare = 255
    return pillow.new_image(source.copy())


def sample(is_recorded: bool) -> Image.Image:
    image = (
        as_recorded(_noise(_SIZE)) if is_recorded else Image.Image()._new(_noise(_SIZE).im.copy())
    )
    image.info["comment"] = "kept"
    return image


def observe(result: Any) -> object:
    """An image's pixels are taken straight from the kernel, and then as a core."""
    if not isinstance(result, Image.Image):
        return result
    direct = pillow.tobytes(Image.Image.tobytes, result)
    stored = result.tobytes("raw", "RGBX" if result.mode == "RGB" else result.mode)
    return type(result), result.mode, result.size, result.info, direct, stored, sorted(vars(result))


def calls(*each: tuple[Any, ...]) -> Callable[[Function, bool], object]:
    return lambda function, is_ours: [observe(function(sample(is_ours), *args)) for args in each]


@functools.cache
def _jpegs() -> list[bytes]:
    files = []
    for mode, subsampling in ("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0):
        image = Image.Image()._new(_noise((83, 70)).im.convert(mode))
        image.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=subsampling)
        files.append(file.getvalue())
    return files


def _try_loading(function: Function, _: bool) -> object:
    found = []
    for file in map(io.BytesIO, _jpegs()):
        image = JpegImagePlugin.JpegImageFile(file)
        function(image)
        found.append((observe(image), image.tile, image.fp, image.readonly, file.tell()))
    return found


def _try_warping(function: Function, is_ours: bool) -> object:
    found = []
    for resample in 0, 2, 3:
        canvas, matrix = Image.new("RGB", _SIZE, (9, 8, 7)), (0.91, 0.33, -4.2, -0.27, 1.13, 3.6)
        function(canvas, (0, 0, *_SIZE), sample(is_ours), 0, matrix, resample, resample == 2)
        found.append(observe(canvas))
    return found


def _try_blending(function: Function, is_ours: bool) -> object:
    found = []
    for kind in "Brightness", "Contrast", "Color", "Sharpness":
        made = getattr(ImageEnhance, kind)(sample(is_ours))
        found += [observe(function(made.degenerate, made.image, factor)) for factor in (0.37, 1.61)]
    return found


def _try_enhancer(function: Function, is_ours: bool) -> object:
    function(made := ImageEnhance._Enhance(), sample(is_ours))
    return [(name, observe(value)) for name, value in sorted(vars(made).items())]


def _try_stretching(function: Function, is_ours: bool) -> object:
    return observe(function(sample(is_ours).point(lambda level: 30 + level * level // 400)))


def _try_turning(function: Function, is_ours: bool) -> object:
    image = sample(is_ours)
    image.getexif()[274] = 6
    return observe(function(image))


def pillow_replacements() -> Iterator[Replacement]:
    Image.preinit()  # The usual plugins come in their usual order.
    resizes = [((19, 31), kind) for kind in range(6)] + [
        ((35, 11), 3),
        ((50, 20), 2),
        ((60, 70), 1),
    ]
    for name, ours, trial in (
        ("Image.tobytes", pillow.tobytes, calls(())),
        ("Image.copy", pillow.cheap, calls(())),
        ("Image.convert", pillow.cheap, calls(("L",), ("RGB",))),
        ("Image.crop", pillow.cheap, calls(((3, 5, 20, 30),), ((-3, 5, 20, 50),))),
        ("Image.resize", pillow.costly, calls(*resizes)),
        ("Image.transpose", pillow.cheap, calls(*((method,) for method in range(7)))),
        ("Image.point", pillow.point, calls(([n * 7 % 251 for n in range(768)],))),
        ("Image.histogram", pillow.cheap, calls(())),
        (
            "Image.filter",
            pillow.filter,
            calls((ImageFilter.GaussianBlur(1.7),), (ImageFilter.SMOOTH,)),
        ),
        ("Image._Image__transformer", pillow.transformer, _try_warping),
    ):
        yield Replacement("PIL.Image", name, ours, trial)
    for kind in pillow.ENHANCERS:
        ours = functools.partial(pillow.enhancer, kind)
        yield Replacement(ImageEnhance.__name__, f"{kind}.__init__", ours, _try_enhancer)
    yield Replacement("PIL.Image", "blend", pillow.blend, _try_blending)
    yield Replacement(ImageOps.__name__, "expand", pillow.expand, calls(((1, 2, 3, 4), "teal")))
    for name in "autocontrast", "equalize":
        ours = functools.partial(pillow.stretch, name)
        yield Replacement(ImageOps.__name__, name, ours, _try_stretching)
    yield Replacement(ImageOps.__name__, "exif_transpose", pillow.exif_transpose, _try_turning)
    yield Replacement(JpegImagePlugin.__name__, "JpegImageFile.load", pillow.load, _try_loading)
