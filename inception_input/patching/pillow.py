"""What takes the place of Pillow's functions. Each gets the original as its first argument."""

import functools
import io
import opcode
import sys
import types
from typing import Any

from PIL import Image, ImageFile, ImageFilter, JpegImagePlugin

from inception_input._native import LIBJPEG_VERSION, PixelSource
from inception_input.patching.explaining import explain, is_explaining
from inception_input.patching.holding import KEY, hold, make_real, make_room, recorded_in
from inception_input.patching.recorded import (
    FEWEST_COPIED_PIXELS,
    Core,
    Recorded,
    fits,
    packed,
    pillow_core,
)
from inception_input.patching.replacing import Function

_Jpeg = JpegImagePlugin.JpegImageFile
_PLAIN_FILES = (io.BufferedReader, io.BytesIO, io.FileIO)  # Reading these runs no foreign code.
_LONGEST_FILE = 32 << 20
_RELIED_ON = ("size", "mode", "im", "_new", "_crop", "copy", "convert", "resize", "reduce")
ENHANCERS = {"Brightness": ("blend", 0, 0), "Contrast": ("contrast", 0), "Color": ("saturation", 0)}
_usual_kinds: dict[type, bool] = {}
_RealCore = type(pillow_core.new("L", (0, 0)))


def load(original: Function, image: Any) -> Any:
    """Reads a JPEG's bytes, and leaves the image and its file as Pillow's decoding would."""
    inherited = ImageFile.ImageFile.load
    if not image.tile and KEY not in image.__dict__:
        return inherited(image)
    if image.tile and type(image) is _Jpeg and inherited is original:
        _take_jpeg(image)
    # Most callers only want the file read. One who takes the pixels gets Pillow's own access.
    if recorded_in(image) and not image.tile:
        caller = sys._getframe(1).f_back
        if caller and _drops_result(caller):
            return _LateAccess(image)
    return inherited(image)


def _drops_result(frame: types.FrameType) -> bool:
    """Whether the call that is under way is a statement by itself. Zeros are inline caches."""
    following = frame.f_code.co_code[frame.f_lasti + 2 : frame.f_lasti + 40 : 2]
    return following.lstrip(b"\0").startswith(bytes([opcode.opmap["POP_TOP"]]))


class _LateAccess:
    """In case `load` was called by C code, such as `map`, which does keep the result."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    @functools.cached_property
    def _access(self) -> Any:
        return Image.Image.load(self._image)

    def __getitem__(self, place: Any) -> Any:
        return self._access[place]

    def __setitem__(self, place: Any, color: Any) -> None:
        self._access[place] = color


def _take_jpeg(image: Any) -> None:
    file, mode, size, block = image.fp, image.mode, image.size, image.decodermaxblock
    if (
        not LIBJPEG_VERSION
        or type(file) not in _PLAIN_FILES
        or image.tile != [("jpeg", (0, 0, *size), 0, (mode, ""))]
        or image.decoderconfig
        or image.layers != {"RGB": 3, "L": 1}.get(mode)
        or image.palette
        or image._im is not None
        or "load_read" in vars(image)
        or "jpeg" in Image.DECODERS
        or image.info.get("progressive")
        or block < 1
        or not fits(size)
    ):
        return
    try:
        if file.seek(0, io.SEEK_END) > _LONGEST_FILE:
            return
        file.seek(0)
        data = file.read()
    except (OSError, ValueError):  # Pillow meets the same fault, and raises it.
        return
    make_room()
    jpeg = PixelSource.of_plain_jpeg(data)
    if jpeg is None or jpeg.size != size:
        return
    hold(image, Recorded.of_jpeg(mode, jpeg, functools.partial(_decode, data, mode, size)))
    image.tile, image.readonly, image.map, image.fp = [], 0, None, None
    if image._exclusive_fp and image._close_exclusive_fp_after_loading:
        file.close()
    else:
        file.seek(min(len(data), -(-jpeg.length // block) * block))


def _decode(data: bytes, mode: str, size: tuple[int, int]) -> Core:
    return Image.frombytes(mode, size, data, "jpeg", mode, "").im


def explain_decoding(original: Function, image: Any) -> Any:
    if image.tile:
        explain(
            "the JPEG is progressive, in CMYK, damaged or drafted, or comes from an unusual stream"
            if image.format == "JPEG"
            else f"the file is in the format {image.format}"
        )
    return original(image)


class _StandIn(Image.Image):
    """Shares an image's attributes, and shows one of Pillow's own methods a recording core."""

    __slots__ = ("_node", "_owner")

    def __init__(self, owner: Image.Image) -> None:
        self.__dict__, self._owner = owner.__dict__, owner
        self._node = recorded_in(owner)

    def load(self) -> None:
        if not self._node:
            self._owner.load()

    @property  # type: ignore[misc]
    def im(self) -> Core:
        self._node = self._node or core_of(self._owner)
        return self._node or self._owner.im

    def _new(self, im: Core) -> Image.Image:
        return hold(Image.Image._new(self, im), im)


def _is_usual(image: object) -> bool:
    """Whether it is of one of Pillow's classes that differ from Image only in how they load."""
    kind = type(image)
    if kind not in _usual_kinds:
        if not (issubclass(kind, Image.Image) and kind.__module__.startswith("PIL.")):
            return False
        _usual_kinds[kind] = all(getattr(kind, n) is getattr(Image.Image, n) for n in _RELIED_ON)
    return _usual_kinds[kind]


def core_of(image: Any) -> Recorded | None:
    """What records the calls on an image that has been loaded, if anything can."""
    if node := recorded_in(image):
        return node
    core: Core = vars(image).get("_im") if _is_usual(image) else None
    if type(core) is not _RealCore or image.palette or image.size != core.size:
        return None
    if image.mode != "RGB" or core.mode != "RGB":
        return None
    make_room()
    return Recorded.borrowing(core)


def loaded_core_of(image: Any) -> Recorded | None:
    """For a call whose original would begin by loading the image."""
    if not recorded_in(image) and _is_usual(image) and image.mode in ("RGB", "L"):
        try:
            image.load()
        except AttributeError:  # Pillow 11 raises it for a closed file, and NumPy would hide it.
            return None
    return core_of(image)


def cheap(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A method that is recorded only if the image's pixels are not real yet."""
    if args and type(image := args[0]) in (Image.Image, _Jpeg):
        state = image.__dict__
        if KEY in state or state.get("tile"):
            return _on_stand_in(original, args, kwargs)
    return original(*args, **kwargs)


def costly(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A method for which it pays to copy real pixels."""
    state = args[0].__dict__ if args and _is_usual(args[0]) else {}
    if KEY in state or (state.get("tile") and state["_mode"] in ("RGB", "L")):
        return _on_stand_in(original, args, kwargs)
    if state.get("_mode") == "RGB":
        if _is_large(state["_size"]) or (len(args) > 1 and _is_large(args[1])):
            return _on_stand_in(original, args, kwargs)
    elif state and is_explaining() and not state.get("tile"):
        explain(f"the image's mode is {state['_mode']}")
    return original(*args, **kwargs)


def _is_large(size: Any) -> bool:
    is_size = type(size) is tuple and len(size) == 2 and type(size[0]) is type(size[1]) is int
    return is_size and size[0] * size[1] >= FEWEST_COPIED_PIXELS


def _on_stand_in(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    stand_in = _StandIn(args[0])
    result = original(stand_in, *args[1:], **kwargs)
    if stand_in._node and stand_in._node.core is not None:
        make_real(args[0])
    return result


# The next three would hand the stand-in or its core to the program's own code, or change them.


def filter(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = [*args[1:], *kwargs.values(), None][0]
    if given is ImageFilter.SMOOTH or type(given) in (ImageFilter.GaussianBlur, ImageFilter.SMOOTH):
        return costly(original, *args, **kwargs)
    return original(*args, **kwargs)


def point(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(given, Image.ImagePointHandler) for given in (*args, *kwargs.values())):
        return original(*args, **kwargs)
    return cheap(original, *args, **kwargs)


def exif_transpose(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs.get("in_place"):
        return original(*args, **kwargs)
    return cheap(original, *args, **kwargs)


def tobytes(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        if type(image := args[0]) is _Jpeg:
            image.load()
        if (node := recorded_in(image)) and (made := node.to_bytes()):
            return made
    return original(*args, **kwargs)


def transformer(original: Function, canvas: Any, /, *args: Any, **kwargs: Any) -> None:
    """The part of `transform` that draws on the new image, which already has its fill."""
    if len(args) == 6 and not kwargs:
        _, image, method, matrix, resample, clears = args
        if (
            isinstance(method, int)
            and method == Image.Transform.AFFINE
            and isinstance(resample, int)
            and resample in (0, 2, 3)
            and type(matrix) in (tuple, list)
            and min(canvas.size) > 0
            and (node := loaded_core_of(image))
            and node.mode == canvas.mode
            and (made := node.warp(canvas.im, matrix, resample, clears)) is not None
        ):
            hold(canvas, made)
            return
    original(canvas, *args, **kwargs)


def blend(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 3 and not kwargs and (plain := recorded_in(args[0])):
        node = core_of(args[1])
        if node and (made := node.enhanced(plain, args[2])) is not None:
            return hold(args[0]._new(made), made)
    return original(*args, **kwargs)


def new_image(core: Core) -> Image.Image:
    """It has no `info`."""
    return hold(Image.Image()._new(core), core)


def as_image(core: Core) -> Image.Image:
    return Image.Image()._new(core)


def enhancer(kind: str, original: Function, /, *args: Any, **kwargs: Any) -> None:
    """An enhancer blends an image with a plain version of it, which need never be made."""
    if len(args) == 2 and not kwargs:
        self, image = args
        # Brightness does not load the image yet, and so raises none of its file's errors.
        is_ready = kind != "Brightness" or not getattr(image, "tile", None)
        node = None
        if is_ready and getattr(image, "mode", None) == "RGB":
            node = core_of(image) if kind == "Brightness" else loaded_core_of(image)
        if node and "transparency" not in image.info:

            def redo(core: Core) -> Core:
                if kind == "Color":
                    return core.convert("L").convert("RGB")
                original(scratch := Image.Image(), as_image(core))
                return scratch.degenerate.im  # type: ignore[attr-defined]

            plain = node.then((ENHANCERS[kind],), redo)
            self.image = image
            if kind == "Color":
                self.intermediate_mode, self.degenerate = "L", hold(image._new(plain), plain)
            else:
                self.degenerate = new_image(plain)
            return
    original(*args, **kwargs)


def stretch(name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The plain forms of autocontrast and equalize, whose tables take long to make in Python."""
    if len(args) == 1 and not kwargs and (node := recorded_in(image := args[0])):
        made = node.then(((name,),), lambda core: original(as_image(core)).im)
        return hold(image._new(made), made)
    return original(*args, **kwargs)


def expand(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("image", "border", "fill"), args, strict=False)) | kwargs
    image, border, fill = given.get("image"), given.get("border"), given.get("fill", 0)
    is_large = _is_large(getattr(image, "size", None)) and not getattr(image, "tile", None)
    node = core_of(image) if is_large else recorded_in(image)
    sides = border if type(border) is tuple else (border,)
    if not (
        node
        and given.keys() <= {"image", "border", "fill"}
        and len(given) == len(args) + len(kwargs)
        and len(sides) in ((2, 4) if sides is border else (1,))
        and all(type(side) is int and side >= 0 for side in sides)
        and "transparency" not in image.info  # type: ignore[union-attr]
    ):
        return original(*args, **kwargs)
    left, top, right, bottom = sides * (4 // len(sides))
    corner = original(Image.new(node.mode, (1, 1)), 1, fill)  # Pillow reads the colour.
    color = packed(corner.getpixel((0, 0)))
    width, height = node.size
    fill = tuple(fill) if type(fill) is list else fill
    return new_image(
        node.then(
            (("pad", top, bottom, left, right, 0, color),),
            lambda core: original(as_image(core), border, fill).im,
            (left + width + right, top + height + bottom),
        )
    )
