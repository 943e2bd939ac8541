"""Pillow images that hold recorded pixels, and the moments at which those become real.

Such an image is of Pillow's own class. It only lacks the attribute `_im`, through which all of
Pillow reaches the core, so whatever has not been told of us gets real pixels by asking for them.
"""

import collections
import os
import weakref
from typing import Any

from PIL import Image

from inception_input._native import PixelSource
from inception_input.patching.explaining import explain
from inception_input.patching.recorded import Core, Recorded

KEY = "_recorded"
# An image that the program keeps must cost what it would without us. So the oldest are made real
# once this many have followed them, or their files and sources take this much memory.
_MOST_IMAGES, _MOST_BYTES = 8192, 24 << 20
_images: "collections.deque[weakref.ref[Image.Image]]" = collections.deque()


class _MissingCore:
    """Python asks it for `_im` only if the image itself has none."""

    def __get__(self, image: Image.Image | None, owner: type) -> Any:
        if image is None:
            return self
        if KEY in vars(image):
            explain()
            make_real(image)
        try:
            return vars(image)["_im"]
        except KeyError:
            raise AttributeError(f"{owner.__name__!r} object has no attribute '_im'") from None


def start() -> None:
    Image.Image._im = _MissingCore()  # type: ignore[assignment]


def stop() -> None:
    make_all_real()
    delattr(Image.Image, "_im")


def recorded_in(image: object) -> Recorded | None:
    state: dict[str, Any] = getattr(image, "__dict__", None) or {}
    node: Recorded | None = state.get(KEY)
    if node is None or "_im" in state or state["palette"] is not None:
        return None
    return node if state["_mode"] == node.mode and state["_size"] == node.size else None


def hold(image: Image.Image, core: Core) -> Image.Image:
    """Gives the image its core, whether that is recorded or real."""
    state = vars(image)
    if type(core) is not Recorded:
        state["_im"] = core
        return image
    state[KEY] = core
    state.pop("_im", None)
    _images.append(weakref.ref(image))
    if len(_images) > _MOST_IMAGES:
        _make_oldest_real()
    return image


def make_room() -> None:
    """Comes before each new source, and so never interrupts the work on one photo."""
    while _images and PixelSource.held_bytes() > _MOST_BYTES:
        _make_oldest_real()


def make_real(image: Image.Image) -> None:
    """Any thread may call it, and the first one's core stays."""
    state = vars(image)
    if (node := state.get(KEY)) and "_im" not in state:
        state.setdefault("_im", node.make_core() if node.core is None else node.core)
    if node:
        node.core = None
        state.pop(KEY, None)


def make_all_real() -> None:
    for _ in range(len(_images)):
        _make_oldest_real()


def _make_oldest_real() -> None:
    try:
        image = _images.popleft()()
    except IndexError:  # Another thread has taken the last.
        return
    if image is not None:
        make_real(image)


# Workers then share the pixels of preloaded images, where each would make its own.
os.register_at_fork(before=make_all_real)
