"""The `inception-input` command, whose subcommands are the package's entry points."""

import importlib
from collections.abc import Sequence

from inception_input.commands.flags import run_command
from inception_input.errors import ConfigError, did_you_mean
from inception_input.version import __version__

# Each one's module, and what it does.
_COMMANDS = {
    "run": ("run", "Run an unchanged PyTorch program with faster input."),
    "make-shards": ("make_shards", "Write TFRecord shards from images or other shards."),
    "describe": ("describe", "Show what a run would read, and what it would leave out."),
    "check": ("check", "Read and decode every record, and list the bad ones."),
    "index": ("index", "Count the records of shards once, for all runs and ranks."),
    "preview": ("preview", "Draw a sheet of what the model gets."),
    "train": ("train", "Train a Keras model."),
    "evaluate": ("evaluate", "Measure a checkpoint's accuracy."),
    "predict": ("predict", "Name the classes of images with a trained model."),
}


def main() -> None:
    run_command(_dispatch)


def _dispatch(argv: Sequence[str]) -> int | None:
    name = argv[0] if argv else "--help"
    # Messages call these two by the names of their scripts, so those serve too.
    name = {"make_shards": "make-shards", "check_shards": "check"}.get(name, name)
    if name == "--version":
        print(f"inception-input {__version__}")
    elif name in ("-h", "--help", "help"):
        print("Usage: inception-input COMMAND [DATA] [FLAGS], or inception-input --version\n")
        for command, (_, about) in _COMMANDS.items():
            print(f"  {command:13}{about}")
        print("\ninception-input COMMAND --help shows an example and the usual flags.")
    elif name in _COMMANDS:
        module = importlib.import_module(f"inception_input.commands.{_COMMANDS[name][0]}")
        status: int | None = module.main(argv[1:])
        return status
    else:
        advice = did_you_mean(name, _COMMANDS) or f"; the commands are {', '.join(_COMMANDS)}"
        raise ConfigError(f"unknown command {name!r}{advice}")
    return None


if __name__ == "__main__":
    main()
