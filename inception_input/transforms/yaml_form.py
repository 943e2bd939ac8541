"""Steps as plain lists and dicts, which is how YAML holds them."""

from typing import Any

import yaml

from inception_input.errors import ConfigError, brief, did_you_mean, sentence
from inception_input.transforms.composition import Compose, Views
from inception_input.transforms.functions import InPython, Map
from inception_input.transforms.step import STEPS, Step

_EXAMPLE = "Write each step as '- Name' or '- Name: {argument: value}'"


def read_yaml(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        problem = getattr(error, "problem", None) or type(error).__name__
        raise ConfigError(
            f"the steps are malformed YAML: {problem}. Write them as in "
            "'[{RandomResizedCrop: {size: 224}}, RandomHorizontalFlip]'."
        ) from None


def step_from_plain(plain: str | dict[Any, Any]) -> Step:
    """A name, or a name with its arguments or its first argument. Inner steps stay plain."""
    if isinstance(plain, dict) and len(plain) != 1:
        raise ConfigError(f"{brief(plain)} is not one step. {_EXAMPLE}, and indent its arguments.")
    name, given = (plain, None) if isinstance(plain, str) else next(iter(plain.items()))
    if name == "Views":
        if not isinstance(given, list):
            raise ConfigError("Views takes a list, with a list of steps for each view.")
        return Views(*given)
    if name not in STEPS:
        if str(name).lower() in ("mixup", "cutmix"):
            raise ConfigError(
                f"{name} works on a whole batch, so it is the setting {name.lower()}_alpha."
            )
        problem = f"there is no step {brief(name)}{did_you_mean(str(name), [*STEPS, 'Views'])}"
        raise ConfigError(f"{sentence(problem)} {_EXAMPLE}; docs/transforms.md lists them.")
    if isinstance(given, dict):
        return STEPS[name](**{str(key): value for key, value in given.items()})
    return STEPS[name](*[] if given is None else [given])


def to_plain(value: Any) -> Any:
    """What YAML can hold of translated steps, or of an argument. Raises ConfigError for Python."""
    if isinstance(value, Map | InPython):
        raise value.refusal("it runs Python, so it cannot be stored as YAML")
    if isinstance(value, Views):
        return {"Views": to_plain(value.transforms)}
    if type(value) is Compose:
        return to_plain(value.transforms)
    if isinstance(value, Step):
        arguments = {name: to_plain(given) for name, given in value.arguments().items()}
        return {value.name: arguments} if arguments else value.name
    if isinstance(value, dict):
        return {name: to_plain(each) for name, each in value.items()}
    return list(map(to_plain, value)) if isinstance(value, tuple) else value
