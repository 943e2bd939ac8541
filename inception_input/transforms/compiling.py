"""Turns translated steps into a recipe, and refuses lists that cannot work."""

from collections.abc import Sequence

import numpy as np

from inception_input.errors import ConfigError
from inception_input.transforms.composition import Compose, Views, walk
from inception_input.transforms.functions import InPython, Map, PythonEnding
from inception_input.transforms.inception import InceptionCrop
from inception_input.transforms.recipe import LEVELS, Function, Node, Recipe, Scaling, Size, View
from inception_input.transforms.stage import ImageState
from inception_input.transforms.step import Register, Step
from inception_input.transforms.values import RandomErasing

_LARGEST_HALF = 65504


def compile_transform(
    transform: Compose, dtype: str = "float32", channels_first: bool = False
) -> Recipe:
    """`dtype` and `channels_first` come from the settings. Raises ConfigError."""
    functions: list[Function] = []

    def register(function: Function) -> int:
        functions.append(function)
        return len(functions) - 1

    before, each_view, after = _split_at_views(transform.transforms)
    views = []
    for number, own in enumerate(each_view):
        builder = _ViewBuilder(dtype, channels_first, register)
        views.append(
            builder.build([(0, step) for step in before] + [(number, s) for s in (*own, *after)])
        )
    return Recipe(tuple(views), tuple(functions), channels_first)


def _split_at_views(
    steps: Sequence[Step],
) -> tuple[Sequence[Step], list[Sequence[Step]], Sequence[Step]]:
    for place, step in enumerate(steps):
        if isinstance(step, Views):
            return steps[:place], [view.transforms for view in step.transforms], steps[place + 1 :]
    return steps, [()], ()


class _ViewBuilder:
    def __init__(self, dtype: str, channels_first: bool, register: Register) -> None:
        self._dtype, self._channels_first, self._register = dtype, channels_first, register

    def build(self, numbered: list[tuple[int, Step]]) -> View:
        """Each step comes with the number of the view whose random streams it uses."""
        steps = [step for _, step in numbered]
        ending = steps[-1] if steps and isinstance(steps[-1], InPython) else None
        stages = _follow_stages(steps[:-1] if ending else steps)
        last = stages[-1]
        dtype, scaling = self._output(last, ending is not None)
        nodes: list[Node] = []
        for place, ((view, step), stage) in enumerate(zip(numbered, stages, strict=False), 1):
            if ending and place == len(steps):
                given = dtype if last.dtype or last.scaling else None
                node = PythonEnding(
                    ending, given, last.channels, self._dtype, self._channels_first
                ).node(self._register)
            elif isinstance(step, RandomErasing):
                node = self._erasing(step, stage, last, dtype, scaling)
            elif step.KIND != "values":
                node = step.node(self._register)
            else:
                continue
            # Streams 0 and 1 are Inception's. The highest byte is left free.
            nodes.append(node._replace(stream=(view + 1) << 12 | len(nodes)))
        size, sizer = _follow_sizes(steps)
        return View(
            tuple(nodes),
            size,
            dtype,
            scaling,
            last.channels,
            last.is_normalised,
            ending is not None,
            sizer,
        )

    def _output(self, last: ImageState, is_for_python: bool) -> tuple[str, Scaling]:
        """The type and the scaling of what the native steps give."""
        if last.scaling is None:
            dtype = last.dtype or ("uint8" if is_for_python else self._dtype)
            return dtype, LEVELS if dtype == "uint8" else Scaling()
        if self._dtype == "uint8" and last.dtype is None:
            raise ConfigError(
                "Normalize gives floats, which uint8 cannot hold. Set dtype to float32 or float16."
            )
        is_half = last.dtype == "float16" or (self._dtype == "float16" and not is_for_python)
        extreme = np.abs(
            [last.scaling.black, last.scaling.black + 255 * last.scaling.per_level]
        ).max()
        if is_half and extreme > _LARGEST_HALF:
            raise ConfigError(
                "Normalize gives values too large for float16. Check its mean and std."
            )
        return "float16" if is_half else "float32", last.scaling

    def _erasing(
        self, step: RandomErasing, stage: ImageState, last: ImageState, dtype: str, scaling: Scaling
    ) -> Node:
        if step.is_noise and dtype == "uint8":
            raise step.refusal(
                "bytes cannot hold normal noise. Set dtype to float32, or give a value"
            )
        if stage.scaling or stage.dtype:
            return step.node_between(stage.scaling or LEVELS, scaling)
        # Before any tensor, its value is in the units that Normalize takes, or else the output's.
        return step.node_between(
            LEVELS._replace(divisor=255.0) if last.scaling else scaling, scaling
        )


def _follow_stages(steps: Sequence[Step]) -> list[ImageState]:
    """The stage before each step, and after the last."""
    stages, has_moved = [ImageState()], False
    for step in steps:
        if objection := stages[-1].objection(step):
            raise step.refusal(objection)
        for each in walk([step]):
            if has_moved and isinstance(each, InceptionCrop):
                raise each.refusal(
                    "it follows the record's boxes, so no step before it may move pixels"
                )
        has_moved = has_moved or any(each.KIND in ("moves", "mirrors") for each in walk([step]))
        stages.append(stages[-1].after(step))
    return stages


def _follow_sizes(steps: Sequence[Step]) -> tuple[Size | None, str]:
    """The size of the result if the steps fix it, and the last step that can change a size."""
    size: Size | None = None
    sizer, varies_by_chance = "a transform that does not resize", False
    for step in steps:
        before, size = size, step.size_after(size)
        runs_python = any(isinstance(each, Map | InPython) for each in walk([step]))
        if runs_python or size != before or (size is None and _can_resize(step)):
            sizer = step.name
            varies_by_chance = (
                size is None and not runs_python and (varies_by_chance or before is not None)
            )
    if varies_by_chance:
        raise ConfigError(
            f"{sizer} gives images of varying size, but a batch needs one size. Follow it with "
            "CenterCrop, RandomResizedCrop, or a Resize of both sides."
        )
    return size, sizer


def _can_resize(step: Step) -> bool:
    """Whether a step changes the size of a large image of an unusual shape."""
    try:
        return step.size_after((1999, 3001)) != (1999, 3001)
    except ConfigError:
        return True
