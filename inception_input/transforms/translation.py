"""Turns whatever is given as a transform into a list of our steps."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from inception_input.errors import ConfigError, brief, log
from inception_input.transforms import from_timm, from_torchvision
from inception_input.transforms.compiling import compile_transform
from inception_input.transforms.composition import MOST_NESTING, MOST_STEPS, Compose, Views
from inception_input.transforms.functions import InPython, name_of
from inception_input.transforms.stage import ImageState
from inception_input.transforms.step import Step
from inception_input.transforms.yaml_form import read_yaml, step_from_plain

_LIBRARIES = ("torch", "torchvision", "timm", "inception_input")


class _Untranslatable(Exception):
    def __init__(self, foreign: object, reason: str) -> None:
        super().__init__(f"{name_of(foreign)} has no native version, because {reason.rstrip('.')}")


def translate(transform: Any) -> Compose:
    """Turns a transform into the steps that the kernel will run, as `load_config` does.

    Args:
        transform: One of our steps, a torchvision or timm transform, any other callable, a list of
            these, or steps as YAML text.

    Returns:
        A `Compose`, which shows what is native when it is printed. A step without a native version
            becomes an `InPython` step, together with the other library's steps that follow it, and
            a warning names it.

    Raises:
        ConfigError: If a step, an argument or the order is wrong. The message names the step.
    """
    translated, warnings = translate_quietly(transform)
    for warning in warnings:
        log.warning("%s", warning)
    return translated


def translate_quietly(transform: Any) -> tuple[Compose, list[str]]:
    """What `translate` gives, and the warnings that it would log."""
    translator = _Translator()
    given = read_yaml(transform) if isinstance(transform, str) else transform
    translated = Compose(translator.translate(given, ImageState()))
    compile_transform(translated)
    return translated, [
        f"{problem}. It and the steps after it run in Python, so their speed and their "
        "repeatability are their own."
        for problem in translator.problems
    ]


class _Translator:
    def __init__(self) -> None:
        self.problems: dict[str, None] = {}  # In order, and each once.
        self._count = 0

    def translate(
        self, transform: Any, stage: ImageState, depth: int = 0, in_foreign: bool = False
    ) -> list[Step]:
        """Within another library's container, an untranslatable step takes all of that along."""
        steps: list[Step] = []
        is_in_python = False
        for item in self._flatten(transform, depth):
            if isinstance(item, Step):
                found, is_in_python = (
                    [self._with_inner_steps(item, stage, depth, in_foreign)],
                    False,
                )
            elif is_in_python and isinstance(last := steps.pop(), InPython):
                found = [dataclasses.replace(last, steps=(*last.steps, item))]
            else:
                try:
                    found = self._translate_foreign(item, stage, depth)
                except _Untranslatable as problem:
                    if in_foreign:
                        raise
                    self.problems[str(problem)] = None
                    found, is_in_python = [InPython((item,), stage.is_wrapped)], True
                if (name := from_torchvision.class_name(item)) in ("ToImage", "ToPureTensor"):
                    stage = stage._replace(is_wrapped=name == "ToImage")
            for step in found:
                stage = stage.after(step)
            steps += found
        return steps

    def _flatten(self, transform: Any, depth: int) -> Iterator[Any]:
        self._count += 1
        if depth > MOST_NESTING or self._count > MOST_STEPS:
            raise ConfigError(
                f"a transform can have {MOST_STEPS} steps, nested {MOST_NESTING} deep, and no more."
            )
        if isinstance(transform, str | dict):
            transform = step_from_plain(transform)
        if isinstance(transform, list | tuple):
            parts: Any = transform
        elif type(transform) is Compose:
            parts = transform.transforms
        elif (parts := from_torchvision.parts_of(transform)) is None or _alteration(transform):
            yield _require_step(transform)
            return
        for part in parts:
            yield from self._flatten(part, depth + 1)

    def _with_inner_steps(
        self, step: Step, stage: ImageState, depth: int, in_foreign: bool
    ) -> Step:
        if not isinstance(step, Compose):
            return step
        inner = [self.translate(each, stage, depth + 1, in_foreign) for each in step.transforms]
        if isinstance(step, Views):
            return Views(*map(Compose, inner))
        return dataclasses.replace(
            step, transforms=[each[0] if len(each) == 1 else Compose(each) for each in inner]
        )

    def _translate_foreign(self, foreign: Any, stage: ImageState, depth: int) -> list[Step]:
        try:
            found = from_torchvision.translate_step(foreign, stage)
            found = from_timm.translate_step(foreign, stage) if found is None else found
        except ConfigError as error:
            raise _Untranslatable(
                foreign, str(error).removeprefix(f"{name_of(foreign)}: ")
            ) from None
        except AttributeError as error:  # Another version of the library keeps it elsewhere.
            raise _Untranslatable(foreign, f"this version of it has no {error.name}") from None
        if found is None:
            raise _Untranslatable(
                foreign, "it is not one of the very classes that can be translated"
            )
        if change := _alteration(foreign):
            raise _Untranslatable(foreign, change)
        found = [self._with_inner_steps(step, stage, depth, in_foreign=True) for step in found]
        for step in found:
            if objection := stage.objection(step) or from_torchvision.tensor_objection(step, stage):
                raise _Untranslatable(foreign, f"of where it stands: {objection}")
            stage = stage.after(step)
        return found


def _alteration(foreign: object) -> str | None:
    """What a program has done to a library's step, other than to set its arguments."""
    kind, own = type(foreign), getattr(foreign, "__dict__", {})
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return "it has a hook"
    replaced = [name for name in own if hasattr(kind, name)]
    for name, value in vars(kind).items():
        home = getattr(getattr(value, "__func__", value), "__globals__", {}).get("__name__")
        if home and home.partition(".")[0] not in _LIBRARIES:
            replaced.append(name)
    return f"its {replaced[0]} has been replaced" if replaced else None


def _require_step(item: Any) -> Any:
    if isinstance(item, type):
        raise ConfigError(f"{item.__name__} is a class, so call it: write {item.__name__}(...).")
    if type(item).__name__ == "partial" and getattr(item.func, "__module__", "").endswith(
        "_presets"
    ):
        raise ConfigError("a weights enum's transforms must be called: write weights.transforms().")
    if not isinstance(item, Step) and not callable(item):
        raise ConfigError(
            f"{brief(item)} is not a step. Give steps of inception_input.transforms, or a "
            "torchvision or timm transform."
        )
    return item
