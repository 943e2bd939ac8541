"""Pixels that have not been made yet, and the table from Pillow's calls to the kernel's operations.

Pillow's Python checks the arguments and keeps the metadata, and then calls a method of the image's
C core. A `Recorded` stands in for that core. A call that the kernel can do to the bit gives another
`Recorded`, and any other goes to a real core.
"""

import contextlib
import functools
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from PIL import Image

from inception_input._native import BadImage, Misfit, PixelSource
from inception_input.patching.explaining import explain

Core = Any  # Pillow's ImagingCore.
Size = tuple[int, int]  # Width and height.
Operations = tuple[tuple[Any, ...], ...]  # native/augment/operation.h lists them.
Redo = Callable[[Core], Core]  # How Pillow would make an image from the one before it.

pillow_core: Any = vars(Image)["core"]
KERNEL_FILTERS = {0: 0, 2: 1, 3: 2, 1: 3, 4: 4, 5: 5}  # By Pillow's numbers.
NEAREST = 0
_ENHANCEMENTS = ("blend", "contrast", "saturation", "sharpness")  # Each takes a factor first.
_LONGEST_SIDE = 32000  # Pillow's fixed-point coordinates end soon after it.
_MOST_PIXELS = 2**27
_MOST_STEPS = 64
# Copying Pillow's own pixels for the kernel pays only for costly work. Recording takes longer than
# the work on a very small image, and the copy of a very large one takes too much memory.
_COSTLY = ("resize", "affine", "pad", "box_blur", "hue", *_ENHANCEMENTS)
FEWEST_COPIED_PIXELS, _MOST_COPIED_PIXELS = 2**12, 2**22
_SMOOTH = ((3, 3), 13, 0, (1, 1, 1, 1, 5, 1, 1, 1, 1))


class Recorded:
    """A source, or operations on a parent. Its pixels never change.

    In mode L, the kernel has three equal channels. In mode RGB, Pillow has a fourth byte in each
    pixel, which a few calls can see. `spare` is its value, or None if we do not know it.
    """

    __slots__ = (
        *("mode", "size", "spare", "parent", "operations", "redo", "steps"),
        *("pixels", "was_used", "core"),
    )
    _shares_photos = False  # Whether the last photo had several results made from it.

    def __init__(self, mode: str, size: Size, spare: int | None, redo: Redo) -> None:
        self.mode, self.size, self.spare, self.redo = mode, size, spare, redo
        self.parent: Recorded | None = None
        self.operations: Operations = ()
        self.steps = 0
        self.pixels: PixelSource | None = None  # A source has them, and so has a shared result.
        self.was_used = False
        self.core: Core = None  # Pillow's own, which may change, so no child may depend on it.

    @classmethod
    def of_jpeg(cls, mode: str, jpeg: PixelSource, decode: Callable[[], Core]) -> "Recorded":
        source = cls(mode, jpeg.size, 255, lambda _: (jpeg, decode())[1])
        source.pixels = jpeg
        opened: Recorded = source.copy()  # Its pixels can be kept, and the file stay beneath.
        return opened

    @classmethod
    def borrowing(cls, core: Core) -> "Recorded":
        """Stands in for a real core in mode RGB, for the length of one call."""
        borrower = cls("RGB", core.size, None, lambda _: core.copy())
        borrower.core = core
        return borrower

    @property
    def bands(self) -> int:
        return len(self.mode)

    @property
    def is_borrowed(self) -> bool:
        return self.parent is None and self.pixels is None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real(), name)

    # Making the pixels.

    def real(self) -> Core:
        if (core := self.core) is None:
            explain()
            core = self.core = self.make_core()
        return core

    def make_core(self) -> Core:
        """A new core of Pillow's, which holds every byte that Pillow would have put there."""
        made: bytes | PixelSource | None = None
        if self.mode == "L":
            made = self.to_bytes()
        elif self.spare is not None:
            made = self.run(PixelSource.render, self.spare)
        if made is None:
            return self.redo(self.parent and self.parent.make_core())
        return _mapped(made, self.mode, self.size).copy()

    def to_bytes(self) -> bytes | None:
        made: bytes | None = self.run(PixelSource.render_bytes, *self.size[::-1], self.bands)
        return made

    def run(self, render: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `render(source, operations, *arguments)`. Gives None if the kernel declines."""
        try:
            self._keep_what_is_shared()
            return render(*self._plan(), *arguments)
        except (BadImage, Misfit):
            return None

    def _plan(self) -> tuple[PixelSource, Operations]:
        node, operations = self, ()
        while node.pixels is None:
            assert node.parent
            node, operations = node.parent, node.operations + operations  # type: ignore[assignment]
        return node.pixels, operations

    def _keep_what_is_shared(self) -> None:
        """The last image on the way that an earlier result also came through is made only once."""
        node = self
        while node.parent and node.pixels is None:
            if node.was_used:
                return node._keep()
            node.was_used, node = True, node.parent
        if Recorded._shares_photos and node.pixels and node.pixels.is_jpeg:
            Recorded._shares_photos = False  # Until this photo proves to be shared too.
            node.pixels = node.pixels.render((), 255)
        return None

    def _keep(self) -> None:
        source, operations = self._plan()
        self.pixels = source.render(operations, 0) if operations or source.is_jpeg else source
        if not operations:
            Recorded._shares_photos = True

    # Recording.

    def then(
        self,
        operations: Operations,
        redo: Redo,
        size: Size | None = None,
        spare: int | None = None,
        mode: str | None = None,
    ) -> Core:
        """The result of the operations: recorded if that is sure to pay, and else Pillow's own."""
        parent: Recorded | None = self
        if self.steps == _MOST_STEPS or (size and not fits(size)):
            parent = None
        size = size or self.size
        if parent and self.is_borrowed:
            pixels = max(math.prod(size), math.prod(self.size))
            pays = operations and operations[0][0] in _COSTLY and pixels >= FEWEST_COPIED_PIXELS
            parent = self.own_copy() if pays else None
        if parent is None:
            return redo(self.real())
        child = Recorded(mode or self.mode, size, spare, redo)
        child.parent, child.operations, child.steps = parent, operations, self.steps + 1
        return child

    def own_copy(self) -> "Recorded | None":
        """Of a borrowed core, which the program may change after this call."""
        size = width, height = self.size
        if not fits(size) or width * height > _MOST_COPIED_PIXELS:
            return None
        pixels = PixelSource(height, width)
        _mapped(pixels, "RGB", size).paste(self.core, (0, 0, *size))
        source = Recorded("RGB", size, None, lambda _: _mapped(pixels, "RGB", size).copy())
        source.pixels = pixels
        return source

    # The methods of Pillow's core.

    def copy(self) -> Core:
        return self.then((), lambda core: core.copy(), spare=self.spare)

    def convert(self, mode: Any, *rest: Any) -> Core:
        def redo(core: Core) -> Core:
            return core.convert(mode, *rest)

        if type(mode) is str and all(_is_whole(dither, 0, 3) for dither in rest):
            if (self.mode, mode) == ("L", "RGB"):
                return self.then((), redo, spare=255, mode=mode)
            if (self.mode, mode) == ("RGB", "L") and not self.is_borrowed:
                return self.then((("saturation", 0),), redo, mode=mode)
        return redo(self.real())

    def crop(self, box: tuple[int, int, int, int]) -> Core:
        (left, top, right, bottom), (width, height) = box, self.size
        size = right - left, bottom - top
        if left >= 0 and top >= 0 and right <= width and bottom <= height:
            crop = ("crop", top, left, size[1], size[0])
            return self.then((crop,), lambda core: core.crop(box), size, self.spare)
        if left < width and top < height and right > 0 and bottom > 0:
            pad = ("pad", -top, bottom - height, -left, right - width, 0, 0)
            spare = 0 if self.spare == 0 else None
            return self.then((pad,), lambda core: core.crop(box), size, spare)
        return self.real().crop(box)

    def resize(self, size: Any, resample: Any, box: Any) -> Core:
        if not (
            _is_size(size)
            and _is_whole(resample, 0, 5)
            and type(box) is tuple
            and {*map(type, box)} == {int}
            and box == (0, 0, *self.size)
            and size != self.size
            and (resample != NEAREST or not self.is_borrowed)
        ):
            return self.real().resize(size, resample, box)
        size = width, height = int(size[0]), int(size[1])
        kind = KERNEL_FILTERS[resample]
        operations: Operations = (("resize", height, width, kind),)
        fewer_columns, fewer_rows = self.size[0] - width, self.size[1] - height
        if fewer_columns and fewer_rows > max(0, 2 * fewer_columns) and _always_goes_across_first():
            operations = (("resize", self.size[1], width, kind), *operations)
        spare = self.spare if resample == NEAREST else 0
        return self.then(operations, lambda core: core.resize(size, resample, box), size, spare)

    def transpose(self, method: Any) -> Core:
        if not _is_whole(method, 0, 6):
            return self.real().transpose(method)
        width, height = self.size
        swap = ("affine", width, height, NEAREST, 0, 0, 1, 0, 1, 0, 0)
        across, down = ("flip_across",), ("flip_down",)
        operations: Operations = (
            *((across,), (down,), (swap, down), (down, across)),
            *((swap, across), (swap,), (swap, down, across)),
        )[method]
        size = (height, width) if operations[0] is swap else self.size
        if self.is_borrowed:
            return self.core.transpose(method)
        return self.then(operations, lambda core: core.transpose(method), size, self.spare)

    def point(self, levels: Any, mode: Any) -> Core:
        table = _as_table(levels) if mode is None else b""
        if len(table) != 256 * self.bands:
            return self.real().point(levels, mode)
        look_up = ("look_up", table * (3 // self.bands))
        return self.then((look_up,), lambda core: core.point(list(table), None))

    def gaussian_blur(self, radii: Any) -> Core:
        radius = radii[0] if type(radii) is tuple and len(radii) == 2 else None
        if is_number(radius, 0.01, 64) and radii[1] is radius:
            return self.then((("box_blur", float(radii[0])),), lambda c: c.gaussian_blur(radii))
        return self.real().gaussian_blur(radii)

    def filter(self, *kernel: Any) -> Core:
        if kernel == _SMOOTH and min(self.size) >= 3:
            return self.then((("sharpness", 0),), lambda core: core.filter(*_SMOOTH))
        return self.real().filter(*kernel)

    def histogram(self, *rest: Any) -> Any:
        self.was_used = True  # Whoever counts the levels goes on to change them.
        counts = (
            None if rest or self.is_borrowed else self.run(PixelSource.count_levels, self.bands)
        )
        return counts or self.real().histogram(*rest)

    # Calls that Pillow spreads over several cores.

    def warp(self, canvas: Core, matrix: Any, resample: int, clears: bool) -> Core | None:
        """An affine map. The canvas has one colour, which the corners keep unless it `clears`."""
        if len(matrix) < 6 or not all(is_number(value, -1e4, 1e4) for value in matrix[:6]):
            return None
        numbers, size, fill = tuple(map(float, matrix[:6])), canvas.size, canvas.crop((0, 0, 1, 1))

        def redo(core: Core) -> Core:
            out = fill.resize(size, NEAREST)
            out.transform((0, 0, *size), core, Image.Transform.AFFINE, numbers, resample, clears)
            return out

        color = 0 if clears else packed(fill.getpixel((0, 0)))
        affine = ("affine", size[1], size[0], KERNEL_FILTERS[resample], color, *numbers)
        return self.then((affine,), redo, size)

    def enhanced(self, plain: "Recorded", factor: Any) -> Core | None:
        """The blend with `plain`, if that is what one of the enhancements makes of it at 0."""
        parent, make_plain = plain.parent, plain.redo
        if not (
            (plain.mode, self.mode) == ("RGB", "RGB")
            and is_number(factor, -1e3, 1e3)
            and len(plain.operations) == 1
            and plain.operations[0][0] in _ENHANCEMENTS
            and plain.operations[0][1] == 0
            and parent
            and parent.is_same(self)
        ):
            return None
        (name, _, *rest), factor = plain.operations[0], float(factor)
        return parent.then(
            ((name, factor, *rest),), lambda core: pillow_core.blend(make_plain(core), core, factor)
        )

    def is_same(self, other: "Recorded") -> bool:
        if not (other.is_borrowed and self.parent is None and self.size == other.size):
            return self is other
        copy = other.own_copy()
        return bool(
            copy and self.pixels and copy.pixels and bytes(copy.pixels) == bytes(self.pixels)
        )


def fits(size: Size) -> bool:
    """Whether an image of this size may be recorded."""
    width, height = size
    is_short = 0 < width <= _LONGEST_SIDE and 0 < height <= _LONGEST_SIDE
    return is_short and width * height <= _MOST_PIXELS


def is_number(value: Any, low: float, high: float) -> bool:
    return (type(value) in (float, int) or isinstance(value, Real)) and bool(low <= value <= high)


def packed(color: Any) -> int:
    """A pixel of mode RGB or L as the kernel's fill."""
    return int.from_bytes(bytes(color if type(color) is tuple else [color] * 3), "little")


def _is_whole(value: Any, low: float, high: float) -> bool:
    return isinstance(value, (int, Integral)) and low <= int(value) <= high


def _is_size(size: Any) -> bool:
    is_pair = type(size) is tuple and len(size) == 2
    return is_pair and _is_whole(size[0], 1, math.inf) and _is_whole(size[1], 1, math.inf)


def _as_table(levels: Any) -> bytes:
    """Pillow clips the levels. The table is empty if they are not natural numbers."""
    with contextlib.suppress(TypeError, ValueError):
        return bytes(levels)
    if {*map(type, levels)} == {int} and 0 <= min(levels) <= max(levels) < 2**31:
        return bytes([level if level < 256 else 255 for level in levels])
    return b""


def _mapped(pixels: bytes | PixelSource, mode: str, size: Size) -> Core:
    return pillow_core.map_buffer(pixels, size, "raw", 0, (mode, 0, 1))


@functools.cache
def _always_goes_across_first() -> bool:
    """Before version 13, Pillow never begins a resize with the vertical pass."""
    noise = _mapped(bytes(n * n * 37 % 251 for n in range(16 * 32)), "L", (16, 32))
    at_once, in_turn = noise.resize((15, 9), 3), noise.resize((15, 32), 3).resize((15, 9), 3)
    return list(at_once) == list(in_turn)
