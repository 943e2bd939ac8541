"""What the commands share: absl flags derived from a schema, and errors without tracebacks."""

import dataclasses
import itertools
import logging
import os
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NoReturn

from absl import flags

from inception_input.config.fronts import choose_settings, refusal
from inception_input.config.loading import SETTINGS
from inception_input.errors import ConfigError, DataError, InputError, PipelineError, as_flag, log
from inception_input.schema import Setting

CONFIG_FLAG = dataclasses.replace(
    SETTINGS["data_dir"],
    name="config",
    section="config",
    help="A YAML file, or a bundled name such as imagenet or small. Flags outrank it.",
)
_FLAG_NAME = re.compile(r"^--(no-)?([\w-]+)")
_HELP_WIDTH, _HELP_INDENT = 100, 26


def config_flags(honours: Collection[str], without: Collection[str] = ()) -> list[Setting]:
    """--config, and the settings that a command uses, as `choose_settings` finds them."""
    return [CONFIG_FLAG, *choose_settings(honours, without).values()]


def parse_flags(
    argv: Sequence[str],
    settings: Iterable[Setting],
    about: str | None,
    common: Sequence[str] = (),
    data: str = "data_dir",
) -> dict[str, Any]:
    """As `parse_flags_and_paths`, for a command whose one plain argument is the setting `data`."""
    declared = {setting.name: setting for setting in settings}
    given, paths = parse_flags_and_paths(argv, declared.values(), about, common)
    if paths and data in declared and data not in given:
        given[data] = declared[data].convert(paths.pop(0))
    if paths:
        known = f"the data is already {given[data]!r}, so " if data in given else ""
        raise ConfigError(
            f"{known}the argument {paths[0]!r} is one too many. Write flags as --name=value, and "
            "put a path with spaces in quotes."
        )
    return given


def parse_flags_and_paths(
    argv: Sequence[str], settings: Iterable[Setting], about: str | None, common: Sequence[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """Parses a command line, or prints the help and exits. Nothing is defined in absl's globals.

    Args:
        argv: The arguments, without the program's name.
        settings: One for each flag.
        about: The text that opens the help, with one example.
        common: The flags that --help shows. Only --helpfull shows the others.

    Returns:
        The values of the flags that were given, and the other arguments in their order.

    Raises:
        ConfigError: A flag is unknown, or its value is wrong.
    """
    declared = {setting.name: setting for setting in settings}
    if asked := {"-h", "-help", "--help", "--helpshort", "--helpfull"} & set(argv):
        print(_help(about or "", declared, None if "--helpfull" in asked else common))
        sys.exit(0)
    registry = flags.FlagValues()
    registry.set_gnu_getopt(True)  # Flags may follow the paths.
    for name, setting in declared.items():
        define = flags.DEFINE_boolean if setting.type is bool else flags.DEFINE_string
        define(name, None, setting.help, flag_values=registry)
    try:
        arguments = _with_underscores(registry.read_flags_from_files(argv))
        _refuse_loose_truth(arguments, declared)
        _, *paths = registry(["", *arguments])
    except flags.UnrecognizedFlagError as error:
        problem = refusal(error.flagname, "this command", declared, "--{}")
        raise ConfigError(f"{problem} --helpfull lists its flags.") from None
    except flags.Error as error:
        raise ConfigError(f"{error}. See --help.") from None
    given = [name for name in declared if registry[name].present]
    return {name: declared[name].convert(registry[name].value) for name in given}, paths


def _with_underscores(argv: list[str]) -> list[str]:
    """--batch-size becomes --batch_size, and --no-flip becomes --noflip. Paths follow a bare --."""

    def respell(match: re.Match[str]) -> str:
        return f"--{'no' * bool(match[1])}{match[2].replace('-', '_')}"

    end = argv.index("--") if "--" in argv else len(argv)
    return [_FLAG_NAME.sub(respell, argument) for argument in argv[:end]] + argv[end:]


def _refuse_loose_truth(argv: Sequence[str], declared: dict[str, Setting]) -> None:
    """`--flip false` would turn the switch on, and take the word for a path."""
    for flag, word in itertools.pairwise(argv):
        setting = declared.get(flag[2:]) if flag.startswith("--") else None
        if setting and setting.type is bool and word.lower() in ("true", "false"):
            raise ConfigError(f"{flag} is a switch. Write {as_flag(setting.name, word)}.")


def _help(about: str, declared: dict[str, Setting], common: Sequence[str] | None) -> str:
    """With the `common` flags, or else with all of them by section."""
    if common is not None:
        more = f"--helpfull lists all {len(declared)} flags. Their names also take hyphens."
        parts = ["\n".join(_describe(declared[name]) for name in common), more]
    else:
        sections: dict[str, list[str]] = {}
        for setting in declared.values():
            sections.setdefault(setting.section, []).append(_describe(setting))
        parts = [f"{section}:\n" + "\n".join(lines) for section, lines in sections.items()]
    return "\n\n".join(filter(None, [about.strip(), *parts]))


def _describe(setting: Setting) -> str:
    name = f"  --{'[no]' * (setting.type is bool)}{setting.name}  ".ljust(_HELP_INDENT)
    text = f"{setting.description} Default: {setting.default_text}."
    indent = " " * _HELP_INDENT
    return textwrap.fill(text, _HELP_WIDTH, initial_indent=name, subsequent_indent=indent)


def run_command(main: Callable[[Sequence[str]], int | None]) -> NoReturn:
    """Runs an entry point and exits. What users can mend is printed as one message."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        """A command may list the same shards several times, and need not repeat what it noticed."""
        known = (message := record.getMessage()) in seen
        seen.add(message)
        return not known

    handler.addFilter(is_new)
    log.addHandler(handler)
    log.propagate = False
    for stream in (sys.stdout, sys.stderr):  # File names need not be valid text.
        stream.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        status = main(sys.argv[1:]) or 0
    except InputError as error:
        kind = next(
            k for k in (ConfigError, DataError, PipelineError, InputError) if isinstance(error, k)
        )
        sys.exit(f"{kind.__name__}: {error}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except OSError as error:
        sys.exit(
            f"Error: {error}. Check the path, its permissions and the free space; then run again."
        )
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        status = 130
    sys.exit(status)
