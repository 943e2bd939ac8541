"""What the commands share: absl flags derived from a schema, and errors without tracebacks."""

import dataclasses
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from absl import flags

from inception_input.config.loading import SETTINGS
from inception_input.config.names import advise_on_name
from inception_input.errors import ConfigError, DataError, InputError, PipelineError
from inception_input.schema import Setting

CONFIG_FLAG = dataclasses.replace(
    SETTINGS["data_dir"],
    name="config",
    section="config",
    help="A YAML file, or a bundled name such as imagenet, small or deit. Flags outrank it.",
)
PIPELINE_SECTIONS = ("data", "order", "image", "workers", "faults")


def config_flags(sections: Iterable[str] | None = None) -> list[Setting]:
    """--config, and the settings of some or all sections."""
    wanted = [s for s in SETTINGS.values() if sections is None or s.section in sections]
    return [CONFIG_FLAG, *wanted]


def parse_flags(
    argv: Sequence[str], settings: Iterable[Setting], about: str | None
) -> dict[str, Any]:
    """Like `parse_flags_and_paths`, for a command that takes only flags."""
    given, extra = parse_flags_and_paths(argv, settings, about)
    if extra:
        raise ConfigError(f"unexpected argument {extra[0]!r}; write flags as --name=value")
    return given


def parse_flags_and_paths(
    argv: Sequence[str], settings: Iterable[Setting], about: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Parses a command line, or prints the help and exits. Nothing is defined in absl's globals.

    Args:
        argv: The arguments, without the program's name.
        settings: One for each flag.
        about: The text that opens the help.

    Returns:
        The values of the flags that were given, and the other arguments in their order.

    Raises:
        ConfigError: A flag is unknown, or its value is wrong.
    """
    declared = {setting.name: setting for setting in settings}
    if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(argv):
        print(_help(about or "", declared.values()))
        sys.exit(0)
    registry = flags.FlagValues()
    registry.set_gnu_getopt(True)  # Flags may follow the paths.
    for name, setting in declared.items():
        define = flags.DEFINE_boolean if setting.type is bool else flags.DEFINE_string
        define(name, None, setting.help, flag_values=registry)
    try:
        _, *extra = registry(["", *argv])
    except flags.UnrecognizedFlagError as error:
        advice = advise_on_name(error.flagname, declared, "--{}") or "; see --help"
        raise ConfigError(f"unknown flag --{error.flagname}{advice}") from None
    except flags.Error as error:
        raise ConfigError(f"{error}. See --help.") from None
    given = [name for name in declared if registry[name].present]
    return {name: declared[name].convert(registry[name].value) for name in given}, extra


def _help(about: str, settings: Iterable[Setting]) -> str:
    sections: dict[str, list[str]] = {}
    for setting in settings:
        name = f"[no]{setting.name}" if setting.type is bool else setting.name
        text = f"{setting.description} Default: {setting.default_text}."
        body = textwrap.fill(text, 96, initial_indent=" " * 6, subsequent_indent=" " * 6)
        sections.setdefault(setting.section, []).append(f"  --{name}\n{body}")
    parts = [f"{section}:\n" + "\n".join(lines) for section, lines in sections.items()]
    return "\n\n".join([about.strip(), *parts])


def run_command(main: Callable[[Sequence[str]], int | None]) -> NoReturn:
    """Runs an entry point and exits. What users can mend is printed as one message."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        """A command may list the same shards several times, and need not repeat what it noticed."""
        message = record.getMessage()
        known = message in seen
        if record.name.startswith(
            (
                "inception_input.containers",
                "inception_input.assembly",
                "inception_input.discovery.labels",
            )
        ):
            seen.add(message)
        return not known

    handler.addFilter(is_new)
    logger = logging.getLogger("inception_input")
    logger.addHandler(handler)
    logger.propagate = False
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
