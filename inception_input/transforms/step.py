"""What every step has: checked arguments, a node for the kernel, and an effect on the size."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, dataclass_transform

from inception_input import _native
from inception_input.checks import Converter, checked
from inception_input.errors import ConfigError, did_you_mean, sentence
from inception_input.transforms.arguments import RESIZES
from inception_input.transforms.recipe import Function, Node, Size

S = TypeVar("S", bound="type[Step]")
Register = Callable[[Function], int]  # Adds a function to the recipe, and returns its number.

STEPS: dict[str, "type[Step]"] = {}  # By name.
_TRIAL_DRAWS = 16


def argument(convert: Converter, *, default: Any = dataclasses.MISSING) -> Any:
    return dataclasses.field(default=default, metadata={"convert": convert})


@dataclasses.dataclass(frozen=True, repr=False)
class Step:
    """A subclass declares its arguments, and gives its node. By default it works on bytes."""

    # What it does to an image, which decides where in a list it may stand:
    #   mirrors   it may stand anywhere
    #   moves     it changes the size, or where pixels are
    #   recolors  it changes levels
    #   values    it works on the output's values, which values.py describes
    KIND: ClassVar[str] = "recolors"
    map_fill: ClassVar[Any] = None  # What a translated step was told to fill masks with.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            try:
                value = checked(field.name, getattr(self, field.name), field.metadata["convert"])
            except ConfigError as error:
                raise self.refusal(str(error)) from None
            object.__setattr__(self, field.name, value)
        self.validate()

    def validate(self) -> None:
        """Raises ConfigError if the arguments do not go together."""

    def node(self, register: Register) -> Node:
        """Returns the kernel's form of this step. `register` numbers any Python function in it."""
        raise self.refusal("it cannot stand inside another step")

    def size_after(self, size: Size | None) -> Size | None:
        """Returns the height and width that this step makes of `size`.

        None stands for a size that depends on the image, or on chance.

        Raises:
            ConfigError: If an image of that size does not fit the step.
        """
        if self.KIND != "moves":
            return size
        if size is None:
            return self.fixed_size
        steps = [self.node(lambda _: 0).native()]
        try:
            sizes = {_native.draw(steps, (0, 0, n), *size, ())[1] for n in range(_TRIAL_DRAWS)}
        except _native.Misfit as error:
            problem = str(error)
            raise (
                ConfigError(f"{problem}.") if self.name in problem else self.refusal(problem)
            ) from None
        return sizes.pop() if len(sizes) == 1 else None

    @property
    def fixed_size(self) -> Size | None:
        """The size that it gives whatever it gets, if there is one."""
        return None

    @property
    def only_copies(self) -> bool:
        """Whether it only cuts and copies pixels, or adds black, and so does the same to floats."""
        return False

    @property
    def name(self) -> str:
        """What messages call this step."""
        return type(self).__name__

    def arguments(self) -> dict[str, Any]:
        """Returns the arguments that differ from their defaults, by name."""
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.default is dataclasses.MISSING
            or field.metadata["convert"](field.default) != getattr(self, field.name)
        }

    def refusal(self, problem: str) -> ConfigError:
        """Returns a ConfigError that names this step and the `problem`."""
        return ConfigError(sentence(f"{self.name}: {problem}"))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.arguments().items())
        return f"{self.name}({listed})"


@dataclass_transform(frozen_default=True, field_specifiers=(argument,))
def step(cls: S) -> S:
    """Makes a subclass of Step a frozen dataclass, and lists it under its name."""
    dataclasses.dataclass(frozen=True, repr=False)(cls)
    initialise, signature = cls.__init__, inspect.signature(cls)

    @functools.wraps(initialise)
    def checking(self: Step, /, *values: Any, **named: Any) -> None:
        known = f"Its arguments are: {', '.join(signature.parameters) or 'none'}"
        if unknown := sorted(named.keys() - signature.parameters.keys()):
            hint = did_you_mean(unknown[0], signature.parameters)
            raise self.refusal(f"{sentence(f'it has no argument {unknown[0]!r}{hint}')} {known}")
        try:
            signature.bind(*values, **named)
        except TypeError as error:
            raise self.refusal(f"{error}. {known}") from None
        initialise(self, *values, **named)

    cls.__init__ = checking  # type: ignore[assignment]
    STEPS[cls.__name__] = cls
    return cls


def sometimes(p: float, *nodes: Node) -> Node:
    return Node("maybe", (p,), nodes)


def uniformly(bounds: tuple[float, ...], node: Node) -> Node:
    """The node, with its first value drawn from between the bounds."""
    return Node("uniform", bounds, (node,))


def in_any_order(nodes: tuple[Node, ...]) -> Node:
    return Node("some", (len(nodes), *[1] * len(nodes)), nodes) if nodes else Node("all")


def with_filter(interpolation: str, make_node: Callable[[int], Node]) -> Node:
    """`make_node` takes a filter's number. For "random", each image draws bilinear or bicubic."""
    if interpolation == "random":
        return Node("one", (), (make_node(1), make_node(2)))
    return make_node(RESIZES.index(interpolation))
