"""The recipe seam: what the engine needs to know about the work on one image.

A recipe has one or more views, and a view is a list of nodes. For each example the kernel first
draws the nodes, which makes every random choice and gives a list of plain operations. It then
decodes the part of the image that those operations use, and runs them. What is drawn depends on the
example's key and size alone, and which random number goes to which choice is a stored format.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import PIL
from numpy.typing import NDArray

from inception_input import _native
from inception_input.errors import log
from inception_input.files.blobs import warn_of_refusal
from inception_input.images import png
from inception_input.images.decoding import decode_upright, decode_with_pillow
from inception_input.images.levels import Levels

Key = tuple[int, int, int]  # The seed, the epoch and the example's id.
Size = tuple[int, int]  # Height and width.
Boxes = Sequence[Sequence[float]]
Operations = list[tuple[str, tuple[float, ...]]]  # native/augment/operation.h lists them.
# Python that the kernel calls with an image's bytes, its size, a seed and the file that it is from.
Function = Callable[[bytearray, Size, int, bytes], NDArray[Any]]

DTYPES = ("float32", "float16", "uint8")  # In the kernel's order.


class Node(NamedTuple):
    """A fixed operation, or a sampler that draws some (native/augment/samplers.cc)."""

    name: str
    values: tuple[float, ...] = ()
    children: tuple["Node", ...] = ()
    stream: int = 0  # Which of the example's random streams an outermost node draws from,
    skipped_words: int = 0  # and where in that stream it starts.

    def native(self) -> _native.Step:
        children = [child.native() for child in self.children]
        return _native.make_step(self.name, self.values, children, self.stream, self.skipped_words)


class Scaling(NamedTuple):
    """A level becomes (level * multiplier / divisor - mean) / std. The default gives [-1, 1]."""

    multiplier: float = 1.0
    divisor: float = 127.5
    mean: tuple[float, ...] = (1.0, 1.0, 1.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    @property
    def black(self) -> NDArray[np.float64]:
        """Each channel's value at level 0."""
        return -np.array(self.mean, np.float64) / np.array(self.std, np.float64)

    @property
    def per_level(self) -> NDArray[np.float64]:
        return self.multiplier / self.divisor / np.array(self.std, np.float64)


LEVELS = Scaling(1.0, 1.0, (0.0, 0.0, 0.0))


@dataclasses.dataclass(frozen=True)
class View:
    nodes: tuple[Node, ...]
    size: Size | None  # None until an image has shown it, if the steps do not fix it.
    dtype: str
    scaling: Scaling = dataclasses.field(default_factory=Scaling)
    channels: int = 3
    is_normalised: bool = False
    ends_in_python: bool = False  # Then only an image can show its type, channels and range too.
    sizer: str = "the transform"  # The step to blame if the results differ in size.

    def to_levels(self, images: NDArray[Any]) -> NDArray[np.uint8]:
        """Finished images, with their channels last, as bytes of three channels to look at."""
        values, scaling = images[..., :3].astype(np.float64), self.scaling
        if images.dtype != np.uint8 and self.ends_in_python:
            values = 255 * (values - values.min()) / (np.ptp(values) or 1)
        elif images.dtype != np.uint8:
            values = (values - scaling.black) / scaling.per_level
        values = values[..., np.arange(3) % values.shape[-1]]
        return values.round().clip(0, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """It is thread-safe, and can be sent to another process."""

    views: tuple[View, ...]
    functions: tuple[Function, ...] = ()
    channels_first: bool = False
    fast_dct: bool = False
    scaled_decode: bool = False
    pillow_cmyk: bool = True
    max_image_pixels: int = 2**28
    apply_exif: bool = False
    decoded_cache_bytes: int = 0
    decoded_cache_dir: str = ""
    levels: Levels = dataclasses.field(default_factory=Levels)

    @property
    def has_sizes(self) -> bool:
        return all(view.size for view in self.views)

    def shape(self, number: int = 0) -> tuple[int, ...]:
        """Of one finished image of a view."""
        view = self.views[number]
        assert view.size is not None
        return (view.channels, *view.size) if self.channels_first else (*view.size, view.channels)

    @functools.cached_property
    def cache(self) -> _native.DecodedCache | None:
        if not self.decoded_cache_bytes:
            return None
        levels = (self.levels.pixel_range, self.levels.background_color)
        decoder = repr((PIL.__version__, self.apply_exif, *levels)).encode()
        folder = os.fsencode(self.decoded_cache_dir)
        return _native.DecodedCache(self.decoded_cache_bytes, folder, decoder)

    def check_cache(self) -> None:
        """Warns if the cache's folder cannot be written."""
        if self.decoded_cache_dir and self.cache:
            warn_of_refusal(self.cache, self.decoded_cache_dir, self.cache.refusal)

    @functools.cached_property
    def renderer(self) -> _native.Renderer:
        _warn_once_of_libjpeg()
        decode = decode_upright if self.apply_exif else decode_with_pillow
        return _native.Renderer(
            [_native.View([n.native() for n in v.nodes], *v.scaling, v.sizer) for v in self.views],
            fast_dct=self.fast_dct,
            scaled_decode=self.scaled_decode,
            pillow_cmyk=self.pillow_cmyk,
            max_image_pixels=self.max_image_pixels,
            channels_first=self.channels_first,
            apply_exif=self.apply_exif,
            cache=self.cache,
            decode=functools.partial(decode, levels=self.levels),
            inflate=png.inflate,
            has_plain_chunks=png.has_plain_chunks,
            call=functools.partial(_call, self.functions, self.apply_exif),
        )

    def draw(self, key: Key, height: int, width: int, boxes: Boxes = ()) -> Operations:
        """What the first view would do to an image of this size, up to any call of a function."""
        return _native.draw(self._first_steps, key, height, width, boxes)[0]

    def render(
        self, key: Key, file: bytes, out: NDArray[Any], boxes: Boxes = (), seek_index: bytes = b""
    ) -> Operations:
        """Fills `out` with the only view, and returns what was done. Raises BadImage and Misfit."""
        return self.renderer.render(key, file, [out[None]], boxes, seek_index)[0][0]

    def render_views(
        self, key: Key, file: bytes, boxes: Boxes = ()
    ) -> list[tuple[NDArray[Any], tuple[int, int, int, int]]]:
        """Each view in a new array, with the y, x, height and width of the part that it used."""
        arrays = [np.empty((1, *self.shape(n)), view.dtype) for n, view in enumerate(self.views)]
        done = self.renderer.render(key, file, arrays, boxes, b"")
        return [(array[0], source) for array, (_, source, _) in zip(arrays, done, strict=True)]

    def sized_by(self, key: Key, file: bytes, boxes: Boxes = ()) -> "Recipe":
        """The recipe with the sizes that this image gives. Raises BadImage and Misfit."""
        views, done = [], self.renderer.render(key, file, [], boxes, b"")
        for view, (_, _, (height, width, channels, dtype)) in zip(self.views, done, strict=True):
            if view.ends_in_python:
                view = dataclasses.replace(view, channels=channels, dtype=DTYPES[dtype])
            views.append(dataclasses.replace(view, size=(height, width)))
        return dataclasses.replace(self, views=tuple(views))

    @functools.cached_property
    def _first_steps(self) -> list[_native.Step]:
        return [node.native() for node in self.views[0].nodes]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _call(
    functions: Sequence[Function],
    is_upright: bool,
    number: int,
    data: bytearray,
    height: int,
    width: int,
    seed: int,
    file: bytes,
) -> NDArray[Any]:
    file = b"" if is_upright else file  # Its EXIF data would have a step turn the photo again.
    return np.ascontiguousarray(functions[number](data, (height, width), seed, file))[None]


def first_crop(operations: Operations) -> tuple[int, int, int, int]:
    """The y, x, height and width of the crop with which Inception's recipe begins."""
    y, x, height, width = map(int, operations[0][1])
    return y, x, height, width


def is_mirrored(operations: Operations) -> bool:
    return sum(name == "flip_across" for name, _ in operations) % 2 == 1


@functools.cache
def _warn_once_of_libjpeg() -> None:
    if not _native.LIBJPEG_VERSION:
        log.warning(
            "inception-input was built without libjpeg-turbo, so Pillow decodes every image, which "
            "is much slower. Install its headers (apt install libjpeg-dev, dnf install "
            "libjpeg-turbo-devel or conda install libjpeg-turbo), then install "
            "inception-input again."
        )
    elif not _native.can_feed_libjpeg():
        log.warning(
            "libjpeg-turbo %s does not work inside as we expect, so some JPEGs take a slower way. "
            "The pixels are the same. Versions 2.1 to 3.2 have full speed.",
            _native.LIBJPEG_VERSION,
        )
