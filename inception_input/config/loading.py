"""Reads and writes configs as YAML."""

import dataclasses
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

import inception_input
from inception_input.config.names import advise_on_name
from inception_input.config.settings import Config
from inception_input.errors import ConfigError, brief, did_you_mean, sentence, without_secrets
from inception_input.files.text import read_text
from inception_input.schema import Implied, settings_of
from inception_input.transforms.yaml_form import to_plain

FORMAT_VERSION = 2
_VERSION_KEY = "config_version"
# On this grid, nearest neighbours stay centred on their pixels. Evaluation sees the whole map.
DEFAULTS_FOR_MAPS: dict[str, Any] = {"resize_grid": "tf2", "central_fraction": 1.0}
_OFF_OR_DEFAULT = "Write 'none' to turn it off, or leave it out for the default."
_ODD_SPACES = re.compile(r"^[\xa0 -]*(\w+\xa0*:[\xa0 ]*)?", re.MULTILINE)
_LISTED = "; docs/settings.md lists them all"

# The original programs' way to give min_after_dequeue, in units of 1,024 records.
MEMORY_FACTOR = dataclasses.replace(
    settings_of(Config)["min_after_dequeue"],
    name="input_queue_memory_factor",
    help="Another way to give min_after_dequeue, in units of 1024 records.",
    default_text="16",
)
SETTINGS = {**settings_of(Config), MEMORY_FACTOR.name: MEMORY_FACTOR}
_SECTIONS = list(dict.fromkeys(declared.section for declared in SETTINGS.values()))


def load_config(
    path_or_bundled_name: str | os.PathLike[str] | None = None, **settings: Any
) -> Config:
    """Makes a `Config` from keywords, a YAML file, or both.

    A keyword outranks the file, which outranks the default.

    Args:
        path_or_bundled_name: The path of a YAML file, or the name of a bundled one, such as
            "imagenet" or "demo". With None, no file is read.
        **settings: Any of the fields of `Config`, such as `data_dir` or `batch_size`. They are all
            described in docs/settings.md, and by `help(load_config)`.

    Raises:
        ConfigError: If the file is missing or malformed, a setting is unknown, or a value is wrong.
    """
    if path_or_bundled_name is None:
        return _make(_converted(settings))
    path = _find(os.fspath(path_or_bundled_name))
    values = _read(path) | _converted(settings)
    try:
        return _make(values)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


load_config.__doc__ = f"{inspect.getdoc(load_config)}\n\n" + "\n".join(
    f"{name} (default: {declared.default_text})\n    {declared.description}"
    for name, declared in SETTINGS.items()
)


def read_settings(path_or_bundled_name: str) -> dict[str, Any]:
    """The settings that a file gives, without the defaults. Raises ConfigError."""
    return _read(_find(path_or_bundled_name))


def dump_config(config: Config) -> str:
    """The YAML that loads as this config, but for the secrets in its URLs.

    Raises:
        ConfigError: If a transform runs Python.
    """
    sections: dict[str, Any] = {_VERSION_KEY: FORMAT_VERSION}
    for name, declared in settings_of(Config).items():
        value = getattr(config, name)
        if not isinstance(value, Implied):  # Such a default depends on where the config is used.
            sections.setdefault(declared.section, {})[name] = _hiding(to_plain(value))
    return _as_yaml(sections)


def is_dump(content: bytes) -> bool:
    """Whether it has the very form that `dump_config` gives, in any release, and so no notes."""
    try:
        found = yaml.safe_load(content)
        is_whole = isinstance(found, dict) and {_VERSION_KEY, "data", "evaluation"} <= found.keys()
        return is_whole and _as_yaml(found).encode() == content
    except (yaml.YAMLError, ValueError, RecursionError):
        return False


def config_for_state(config: Config, state: object) -> Config:
    """The settings with which a run goes on as it began, whichever release saved its state."""
    is_old = isinstance(state, Mapping) and state.get("version") == 1
    return dataclasses.replace(config, defaults_version=1) if is_old else config


def bundled_configs() -> dict[str, Path]:
    """They lie beside the package in a checkout, and inside it once installed."""
    packages = [Path(folder) for folder in inception_input.__path__]
    folders = [package / "configs" for package in packages]
    folders[:0] = [p.parent / "configs" for p in packages if (p.parent / "CMakeLists.txt").exists()]
    return {path.stem: path for folder in reversed(folders) for path in folder.glob("*.yaml")}


def _make(values: dict[str, Any]) -> Config:
    return Config(**(DEFAULTS_FOR_MAPS if values.get("label_maps") else {}) | values)


def _as_yaml(sections: dict[str, Any]) -> str:
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)


def _hiding(plain: Any) -> Any:
    if isinstance(plain, dict):
        return {key: _hiding(value) for key, value in plain.items()}
    if isinstance(plain, list):
        return list(map(_hiding, plain))
    return without_secrets(plain) if isinstance(plain, str) else plain


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path
    bundled = bundled_configs()
    if found := bundled.get(name.removeprefix("configs/").removesuffix(".yaml")):
        return found
    raise ConfigError(
        f"there is no config file {name!r}. Give a path, or one of the bundled names: "
        f"{', '.join(sorted(bundled))}."
    )


def _convert(name: str, value: object) -> Any:
    if name not in SETTINGS:
        raise ConfigError(f"unknown setting {name!r}{advise_on_name(name, SETTINGS) or _LISTED}")
    if value is None and "none" in SETTINGS[name].choices:
        raise ConfigError(f"{name} is None, which may mean off or the default. {_OFF_OR_DEFAULT}")
    return SETTINGS[name].convert(value)


def _converted(settings: dict[str, Any]) -> dict[str, Any]:
    values = {name: _convert(name, value) for name, value in settings.items()}
    if MEMORY_FACTOR.name in values:
        records = 1024 * values.pop(MEMORY_FACTOR.name)
        if values.setdefault("min_after_dequeue", records) != records:
            raise ConfigError(f"give min_after_dequeue or {MEMORY_FACTOR.name}, not both")
    return values


def _read(path: Path) -> dict[str, Any]:
    # Text that was copied from a web page has no-break spaces in its indents, and after colons.
    text = _ODD_SPACES.sub(lambda match: match[0].replace("\xa0", " "), read_text(path))
    values: dict[str, Any] = {}
    where, version = str(path), FORMAT_VERSION
    try:
        loader = yaml.SafeLoader(text)
        for key, node in _entries(loader.get_single_node()):
            where = f"{path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError("expected the name of a setting before the colon")
            name = key.value
            if name in values:
                raise ConfigError(f"{name} is set twice; remove one")
            if isinstance(node, yaml.MappingNode) and not (
                name in SETTINGS and SETTINGS[name].parse
            ):
                raise ConfigError(_explain_mapping(name))
            value = _value(loader, name, node)
            if _is_left_open(name, node):
                raise ConfigError(f"{name} has no value. {_OFF_OR_DEFAULT}")
            if name != _VERSION_KEY:
                values[name] = _convert(name, value)
            elif value in (1, "1"):
                version = 1
            elif value not in (FORMAT_VERSION, str(FORMAT_VERSION)):
                raise ConfigError(
                    f"{name} is {brief(value)}; upgrade inception-input to read this file"
                )
        where = str(path)
        return _converted(_from_version_1(values) if version == 1 else values)
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None
    except yaml.YAMLError as error:
        raise ConfigError(_explain_syntax(path, text, error)) from None
    except RecursionError:
        raise ConfigError(f"{where}: the YAML is nested too deeply. Remove the brackets.") from None


def _from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Such a file may be a run's stored config, so it keeps the defaults of its time."""
    if values.get("world_size") == 1:  # Dumps of this version always wrote 1.
        del values["world_size"]
    return {"defaults_version": 1, "train_dir": "/tmp/imagenet_train"} | values


def _is_left_open(name: str, node: yaml.Node) -> bool:
    """Whether nothing follows the colon, and None would turn off what is on by default."""
    is_empty = node.tag.endswith("null") and not node.value
    is_on = getattr(Config, name, None) is not None
    return is_empty and is_on and name in SETTINGS and SETTINGS[name].optional


def _value(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> object:
    # The schema knows the type better than YAML, which reads 010 as 8 and 2024-01-01 as a date.
    plain = isinstance(node, yaml.ScalarNode) and node.tag.endswith(("int", "bool", "timestamp"))
    return node.value if plain and name in SETTINGS else loader.construct_object(node, deep=True)


def _entries(node: yaml.Node | None, top: bool = True) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Each setting's key and value. A setting may stand in any section, or outside them all."""
    if node is None or node.tag.endswith("null"):
        return
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError("expected lines of the form 'name: value', with a space after the colon")
    for key, value in node.value:
        holds_settings = isinstance(value, yaml.MappingNode) or value.tag.endswith("null")
        if top and key.value in _SECTIONS and holds_settings:
            yield from _entries(value, top=False)
        else:
            yield key, value


def _explain_mapping(name: str) -> str:
    if name in SETTINGS:
        return f"{name} takes a plain value; if it starts with a brace, put it in quotes"
    problem = sentence(f"unknown section {name!r}{did_you_mean(name, _SECTIONS)}")
    return f"{problem} Sections: {', '.join(_SECTIONS)}"


def _explain_syntax(path: Path, text: str, error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).splitlines()[0]
    if mark is None:
        return f"{path}: malformed YAML: {problem}. Save the file as plain UTF-8 text."
    cure = "Check the indentation, colons and brackets, and quote values that start with { or *"
    line = text.split("\n")[mark.line]
    if "\t" in line:
        cure = "YAML forbids tabs: use spaces"
    elif line.startswith("```"):
        cure = "Remove the lines of backticks, which come from Markdown"
    return f"{path}, line {mark.line + 1}: malformed YAML: {problem}. {cure}."
