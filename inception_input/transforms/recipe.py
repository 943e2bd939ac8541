"""The recipe seam: what the engine needs to know about the work on one image.

A recipe is a list of nodes. For each example the kernel first draws them, which makes every random
choice and gives a list of plain operations. It then decodes the part of the image that those
operations use, and runs them. What is drawn depends on the example's key and size alone.
"""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from inception_input import _native
from inception_input.images.decoding import decode_with_pillow

Key = tuple[int, int, int]  # The seed, the epoch and the example's id.
Operations = list[tuple[str, tuple[float, ...]]]  # native/augment/operation.h lists them.


class Node(NamedTuple):
    """A fixed operation, or a sampler that draws some (native/augment/step.h)."""

    name: str
    values: tuple[float, ...] = ()
    children: tuple["Node", ...] = ()
    stream: int = 0  # Which of the example's random streams an outermost node draws from,
    skipped_words: int = 0  # and where in that stream it starts.

    def native(self) -> _native.Step:
        children = [child.native() for child in self.children]
        return _native.make_step(self.name, self.values, children, self.stream, self.skipped_words)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """It is thread-safe, and can be sent to another process."""

    nodes: tuple[Node, ...]
    shape: tuple[int, ...]  # Of one finished image.
    dtype: str
    fast_dct: bool
    scaled_decode: bool
    max_image_pixels: int

    @functools.cached_property
    def renderer(self) -> _native.Renderer:
        _warn_once_without_libjpeg()
        return _native.Renderer(
            [node.native() for node in self.nodes],
            fast_dct=self.fast_dct,
            scaled_decode=self.scaled_decode,
            max_image_pixels=self.max_image_pixels,
            decode=decode_with_pillow,
        )

    def draw(
        self, key: Key, height: int, width: int, boxes: Sequence[Sequence[float]] = ()
    ) -> Operations:
        """What would be done to an image of this size."""
        return self.renderer.draw(key, height, width, boxes)

    def render(
        self,
        key: Key,
        file: bytes,
        out: NDArray[Any],
        boxes: Sequence[Sequence[float]] = (),
        seek_index: bytes = b"",
    ) -> Operations:
        """Fills `out` from an encoded image, and returns what was done. Raises BadImage."""
        return self.renderer.render(key, file, out[None], boxes, seek_index)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def first_crop(operations: Operations) -> tuple[int, int, int, int]:
    """The y, x, height and width of the crop with which Inception's recipe begins."""
    y, x, height, width = map(int, operations[0][1])
    return y, x, height, width


def is_mirrored(operations: Operations) -> bool:
    return sum(name == "flip_across" for name, _ in operations) % 2 == 1


@functools.cache
def _warn_once_without_libjpeg() -> None:
    if not _native.LIBJPEG_VERSION:
        logging.getLogger(__name__).warning(
            "inception-input was built without libjpeg-turbo, so Pillow decodes every image, which "
            "is much slower. Install its headers (apt install libjpeg-dev, dnf install "
            "libjpeg-turbo-devel or conda install libjpeg-turbo), then install "
            "inception-input again."
        )
