"""Steps that run Python: a user's function, and what could not be translated."""

import contextlib
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from inception_input._native import BadImage
from inception_input.errors import brief
from inception_input.images.formats import open_image
from inception_input.transforms import arguments as check
from inception_input.transforms.recipe import DTYPES, Node, Size
from inception_input.transforms.step import Register, Step, argument, step

_BYTES = DTYPES.index("uint8")


def _callable(value: Any) -> Any:
    if not callable(value):
        raise ValueError("a Python function, which YAML cannot give")
    return value


def name_of(foreign: object) -> str:
    return getattr(foreign, "__qualname__", None) or type(foreign).__name__


def _as_rgb(owner: Step, result: Any, cure: str) -> NDArray[np.uint8]:
    pixels = np.asarray(result.convert("RGB")) if isinstance(result, Image.Image) else result
    is_array = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8
    if not (is_array and pixels.ndim == 3 and pixels.shape[2] == 3 and pixels.size):
        raise owner.refusal(f"it returned {_describe(result)}, but {cure}")
    return np.asarray(pixels)


def _as_pillow(data: bytearray, size: Size, file: bytes) -> Image.Image:
    """It has the file's `info`, as in PyTorch, so that a step can read its EXIF data."""
    image = Image.frombytes("RGB", size[::-1], data)
    with contextlib.suppress(BadImage):
        image.info = open_image(file).info if file else {}
    image.info.pop("transparency", None)  # It is meant for the file's own mode.
    return image


def _describe(result: Any) -> str:
    if hasattr(result, "shape") and hasattr(result, "dtype"):
        return f"{result.dtype} of the shape {tuple(result.shape)}"
    return (
        f"a {type(result).__name__}" if isinstance(result, list | tuple | dict) else brief(result)
    )


@step
class Map(Step):
    """Calls a Python function on each image, on a preprocessing thread.

    Native steps may follow it. The run stays repeatable if the function takes all of its randomness
    from `rng`, which depends only on the seed, the epoch and the example.

    Args:
        function: It is called as `function(image, rng)`, from several threads at once. `image` is a
            uint8 array of (height, width, 3), which it may change, and `rng` is a NumPy Generator.
            It returns such an array of any size, or a Pillow image. Any other result raises
            ConfigError.
    """

    function: Any = argument(_callable)

    def node(self, register: Register) -> Node:
        return Node("function", (register(self.call), False, _BYTES, False))

    def size_after(self, size: Size | None) -> Size | None:
        return None

    def call(self, data: bytearray, size: Size, seed: int, file: bytes = b"") -> NDArray[np.uint8]:
        """Runs the function for the kernel, on RGB `data` of this `size`, with this `seed`.

        The `file` is not used.
        """
        result = self.function(
            np.frombuffer(data, np.uint8).reshape(*size, 3), np.random.default_rng(seed)
        )
        return _as_rgb(self, result, "must return a uint8 array of (height, width, 3)")

    @property
    def name(self) -> str:
        return (
            f"Map({name_of(self.function)})" if callable(getattr(self, "function", None)) else "Map"
        )

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class InPython(Step):
    """Another library's steps, which get what they would get in PyTorch."""

    steps: tuple[Any, ...] = argument(tuple)
    wraps_tensor: bool = argument(check.truth, default=False)  # In torchvision's Image class.

    def node(self, register: Register) -> Node:
        """For use before further native steps."""
        return Node("function", (register(self.call), False, _BYTES, False))

    def size_after(self, size: Size | None) -> Size | None:
        return None

    def call(self, data: bytearray, size: Size, seed: int, file: bytes) -> NDArray[np.uint8]:
        cure = "the native step after it needs a Pillow image"
        return _as_rgb(self, self.apply(_as_pillow(data, size, file)), cure)

    def apply(self, value: Any) -> Any:
        for each in self.steps:
            value = each(value)
        return value

    @property
    def name(self) -> str:
        return f"InPython({', '.join(map(name_of, self.steps))})"

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PythonEnding:
    """Runs the steps with which a view ends, and gives their result as a row of the batch."""

    step: InPython
    tensor_dtype: str | None  # Of the tensor that they get, or None if they get a Pillow image.
    channels: int  # That they get.
    dtype: str  # The setting.
    channels_first: bool

    def node(self, register: Register) -> Node:
        given = DTYPES.index(self.tensor_dtype or "uint8")
        return Node("function", (register(self), True, given, self.tensor_dtype is not None))

    def __call__(self, data: bytearray, size: Size, seed: int, file: bytes) -> NDArray[Any]:
        result = self.step.apply(self._given(data, size, file))
        torch = sys.modules.get("torch")
        if torch and isinstance(result, torch.Tensor) and result.ndim == 3:
            values = self._from_tensor(result, torch)
        else:
            values = self._from_pixels(result)
        return values.transpose(2, 0, 1) if self.channels_first else values

    def _given(self, data: bytearray, size: Size, file: bytes) -> Any:
        if self.tensor_dtype is None:
            image = _as_pillow(data, size, file)
            return image.getchannel(0) if self.channels == 1 else image
        import torch

        tensor = torch.from_numpy(
            np.frombuffer(data, self.tensor_dtype).reshape(3, *size)[: self.channels]
        )
        return (
            sys.modules["torchvision"].tv_tensors.Image(tensor)
            if self.step.wraps_tensor
            else tensor
        )

    def _from_tensor(self, tensor: Any, torch: Any) -> NDArray[Any]:
        if tensor.dtype != torch.uint8:
            is_half = tensor.dtype == torch.float16 or self.dtype == "float16"
            if tensor.dtype not in (torch.float16, torch.float32):
                raise self.step.refusal(
                    f"it returned {tensor.dtype}, but a batch holds float32, float16 or uint8. End "
                    "with one of those, and convert each batch in your loop"
                )
            tensor = tensor.to(torch.float16 if is_half else torch.float32)
        values: NDArray[Any] = tensor.numpy(force=True)
        return values.transpose(1, 2, 0)

    def _from_pixels(self, result: Any) -> NDArray[Any]:
        """An image that never became a tensor follows the setting dtype."""
        cure = "a transform must give one tensor of (channels, height, width), or one Pillow image"
        if isinstance(result, list | tuple):
            cure += ". For several, use inception_input.transforms.Views(first, second)"
        elif isinstance(result, np.ndarray) and result.dtype != np.uint8:
            cure += ". Make a tensor of an array with torch.from_numpy"
        elif isinstance(result, np.ndarray) and self.dtype != "uint8":
            raise self.step.refusal(
                "it returned a NumPy array of bytes. Set dtype to uint8 to keep them, or end with "
                "Image.fromarray for floats from -1 to 1"
            )
        pixels = _as_rgb(self.step, result, cure)[
            ..., : 1 if getattr(result, "mode", "") == "L" else 3
        ]
        return (
            pixels if self.dtype == "uint8" else (pixels / np.float32(127.5) - 1).astype(self.dtype)
        )
