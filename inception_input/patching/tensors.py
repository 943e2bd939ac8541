"""What takes the place of torchvision's functions. It is imported only after PyTorch is."""

import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.nn.modules import module as hooks
from torch.utils import _pytree as trees
from torch.utils.dlpack import to_dlpack

from inception_input._native import PixelSource
from inception_input.patching.pillow import as_image, loaded_core_of, new_image
from inception_input.patching.recorded import Recorded
from inception_input.patching.replacing import Function, Replacement
from inception_input.patching.trials import calls, sample

V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"
_ANY_TENSOR = (torch.empty(0),)
_NO_NORMALIZE = (0.0, 0.0, 0.0, 1.0, 1.0, 1.0)
# The steps that make a tensor of floats, and those that make one of bytes.
_TO_FLOATS = {
    f"{V1}.transforms.ToTensor",
    f"{V2}._deprecated.ToTensor",
    "timm.data.transforms.MaybeToTensor",
}
_TO_BYTES = {
    f"{V1}.transforms.PILToTensor",
    f"{V2}._type_conversion.PILToTensor",
    f"{V2}._type_conversion.ToImage",
}
_TO_TENSORS = _TO_FLOATS | _TO_BYTES
_SCALERS = {f"{V1}.transforms.ConvertImageDtype", f"{V2}._misc.ToDtype"}
_NORMALIZERS = {f"{V1}.transforms.Normalize", f"{V2}._misc.Normalize"}
_MOST_ENDINGS = 64


class _Ending(NamedTuple):
    """How the kernel does steps that turn each level into a float."""

    scaling: tuple[float, ...]  # A multiplier, a divisor, three means and three deviations.
    channels_first: bool = True  # In memory. The shape always has them first.
    kind: Any = torch.Tensor

    def make(self, node: Recorded | None) -> Any:
        if node and node.is_borrowed:
            node = node.own_copy()
        if not node or node.mode != "RGB" or min(node.size) == 1:  # Such strides are arbitrary.
            return None
        width, height = node.size
        strides = (height * width, width, 1) if self.channels_first else (1, 3 * width, 3)
        tensor = torch.empty_strided((3, height, width), strides, dtype=torch.float32)
        stored = to_dlpack(tensor if self.channels_first else tensor.permute(1, 2, 0))
        if not node.run(PixelSource.render_floats, stored, self.channels_first, self.scaling):
            return None
        return tensor if self.kind is torch.Tensor else tensor.as_subclass(self.kind)


_TO_TENSOR = _Ending((1.0, 255.0, *_NO_NORMALIZE))
_endings: dict[object, _Ending | None] = {}


def is_plain_torch() -> bool:
    return not (
        torch.get_default_dtype() is not torch.float32
        or torch.overrides.has_torch_function(_ANY_TENSOR)  # A mode, such as a default device.
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
    )


def _is_colored(value: object) -> bool:
    return isinstance(value, Image.Image) and value.mode == "RGB"


def to_tensor(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and _is_colored(args[0]) and is_plain_torch():
        tensor = _TO_TENSOR.make(loaded_core_of(args[0]))
        if tensor is not None:
            return tensor
    return original(*args, **kwargs)


def compose(takes_several: bool, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Runs the steps in turn, but lets the kernel do those that turn an image into floats."""
    fits = not kwargs and (len(args) == 2 or (len(args) > 2 and takes_several))
    steps: Any = getattr(args[0], "transforms", None) if fits else None
    if (
        torch.compiler.is_compiling()
        or type(steps) not in (list, tuple)
        or _TO_TENSORS.isdisjoint(map(name_of, steps))
    ):
        return original(*args, **kwargs)
    inputs, place, are_several = args[1:], 0, len(args) > 2
    while place < len(steps):
        count, outputs = _fuse(steps, place, inputs)
        if not count:
            count, outputs = 1, steps[place](*inputs)
        inputs, place = outputs if are_several else (outputs,), place + count
    return outputs


def name_of(step: Any) -> str:
    return _name_of_class(step.__class__)


@functools.lru_cache(1024)
def _name_of_class(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _fuse(steps: Sequence[Any], start: int, inputs: Sequence[Any]) -> tuple[int, Any]:
    """How many steps from `start` on it has done, and their result."""
    if name_of(steps[start]) not in _TO_TENSORS:
        return 0, None
    is_alone = len(inputs) == 1 and isinstance(inputs[0], Image.Image | torch.Tensor | np.ndarray)
    sample = inputs if len(inputs) > 1 else inputs[0]
    leaves, tree = ([sample], None) if is_alone else trees.tree_flatten(sample)
    images = [n for n, leaf in enumerate(leaves) if _is_colored(leaf)]
    if not images or not is_plain_torch():
        return 0, None
    fused, ending = _ending_of(steps[start : start + 3])
    if ending and is_alone:
        tensor = ending.make(loaded_core_of(sample))
        return 0 if tensor is None else len(fused), tensor
    if not ending or ending.kind is torch.Tensor:  # Of plain tensors, only the first is changed.
        return 0, None
    # The steps still see the masks, boxes and labels, but only one pixel of each image.
    made = {n: ending.make(loaded_core_of(leaves[n])) for n in images}
    made = {n: tensor for n, tensor in made.items() if tensor is not None}
    if not made:
        return 0, None
    rest = [Image.new("RGB", (1, 1)) if n in made else leaf for n, leaf in enumerate(leaves)]
    for step in fused:
        rest = step(rest)
    return len(fused), trees.tree_unflatten([made.get(n, x) for n, x in enumerate(rest)], tree)


def _ending_of(steps: Sequence[Any]) -> tuple[Sequence[Any], _Ending | None]:
    """The first steps that the kernel can do at once, and how."""
    names = [*map(name_of, steps), "", ""]
    count = 1 if names[0] in _TO_FLOATS else 2
    if count == 2 and names[1] not in _SCALERS:
        return (), None
    numbers: tuple[Any, ...] = _NO_NORMALIZE
    if names[count] in _NORMALIZERS:
        numbers = (*_three(steps[count].mean), *_three(steps[count].std))
        count += 1
    fused = steps[:count]
    if len(numbers) != 6 or any(map(_is_altered, fused)):
        return (), None
    if names[0].endswith("ToImage") and not all(name.startswith(V2) for name in names[:count]):
        return (), None  # The result's class would depend on a global setting.
    library = sys.modules[f"{V1}.functional"]
    key = (numbers, *map(_describe, fused), library.to_tensor, library.normalize)
    if key not in _endings and len(_endings) < _MOST_ENDINGS:
        _endings[key] = _find_ending(fused, numbers)
    return fused, _endings.get(key)


def _three(values: Any) -> tuple[float, ...]:
    is_tensor = type(values) is torch.Tensor and values.is_cpu and not values.requires_grad
    if is_tensor or type(values) is np.ndarray:
        values = values.tolist()
    values = values if type(values) in (list, tuple) else [values]
    if len(values) not in (1, 3) or not {float, int, np.float32, np.float64} >= {
        *map(type, values)
    }:
        return ()
    return (*values,) * (3 // len(values))


def _is_altered(step: Any) -> bool:
    state = vars(step)
    return bool(
        state.get("_forward_hooks")
        or state.get("_forward_pre_hooks")
        or "forward" in state
        or "transform" in state
        or "_compiled_call_impl" in state
    )


def _describe(step: Any) -> object:
    """All that decides what a step of ours does, apart from a mean and a deviation."""
    kind, state = type(step), vars(step)
    dtype = state.get("dtype")
    methods = kind.__call__, getattr(kind, "forward", None), getattr(kind, "transform", None)
    return kind, methods, tuple(dtype.items()) if type(dtype) is dict else dtype, state.get("scale")


def _find_ending(steps: Sequence[Any], numbers: tuple[float, ...]) -> _Ending | None:
    """The steps treat each value by itself, so an image with every level tries them fully."""
    for step in steps:
        code = [m for m in _describe(step)[1] if m]  # type: ignore[index]
        if not all(getattr(m, "__module__", "").startswith(("torch", "timm.")) for m in code):
            return None
    levels = Image.frombytes("RGB", (32, 8), bytes(range(256)) * 3)
    try:
        expected: Any = functools.reduce(lambda value, step: step(value), steps, levels)
        for scale in (1.0, 255.0), (1 / 255, 1.0), (1.0, 1.0):
            ending = _Ending(
                (*scale, *map(float, numbers)), expected.is_contiguous(), type(expected)
            )
            if _observe(ending.make(loaded_core_of(levels))) == _observe(expected):
                return ending
    except Exception:  # The steps raise it again when they run on the program's image.
        pass
    return None


def _observe(tensor: Any) -> object:
    facts = tensor.dtype, tensor.shape, tensor.stride(), tensor.requires_grad
    return type(tensor), facts, tensor.numpy().tobytes()


def adjust_hue(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    share = [*args[1:], kwargs.get("hue_factor")][0]
    if args and len(args) + len(kwargs) == 2 and isinstance(share, float) and abs(share) <= 0.5:
        return _recolor(original, args[0], share, ("hue", share), 0)
    return original(*args, **kwargs)


def to_grayscale(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    channels = [*args[1:], kwargs.get("num_output_channels")][0]
    if args and len(args) + len(kwargs) == 2 and type(channels) is int and channels == 3:
        return _recolor(original, args[0], channels, ("saturation", 0), 255)
    return original(*args, **kwargs)


def _recolor(
    original: Function, image: Any, argument: Any, operation: tuple[Any, ...], spare: int
) -> Any:
    node = loaded_core_of(image) if getattr(image, "mode", None) == "RGB" else None
    if not node or "transparency" in image.info:
        return original(image, argument)
    return new_image(
        node.then((operation,), lambda core: original(as_image(core), argument).im, spare=spare)
    )


def _try_composing(package: str, function: Function, is_ours: bool) -> object:
    library = sys.modules[package]
    steps = [library.PILToTensor(), library.ConvertImageDtype(torch.float32)]
    if package == V2:
        steps = [library.ToImage(), library.ToDtype(torch.float32, scale=True)]
    steps = [library.CenterCrop(20), *steps, library.Normalize([0.4], [0.3]), torch.neg]
    return _observe(function(library.Compose(steps), sample(is_ours)))


def torchvision_replacements(package: str) -> Iterator[Replacement]:
    trial = functools.partial(_try_composing, package)
    composing = functools.partial(compose, package == V2)
    if package == V2:
        yield Replacement(f"{V2}._container", "Compose.forward", composing, trial)
        return
    yield Replacement(f"{V1}.transforms", "Compose.__call__", composing, trial)
    yield Replacement(
        f"{V1}.functional", "to_tensor", to_tensor, lambda f, is_ours: _observe(f(sample(is_ours)))
    )
    for name, ours, each in (
        ("adjust_hue", adjust_hue, (0.13, -0.4)),
        ("to_grayscale", to_grayscale, (3,)),
    ):
        yield Replacement(f"{V1}._functional_pil", name, ours, calls(*zip(each)))
