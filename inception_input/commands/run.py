"""Runs a command with patch() in every Python that it starts.

    inception-input run python train.py
    inception-input run --explain torchrun --nproc-per-node 8 train.py

--explain logs, once for each place in the program, what made Pillow do the work.
"""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from inception_input.errors import ConfigError, log

_STARTUP = Path(__file__).resolve().parent.parent / "patching" / "startup"


def main(argv: Sequence[str]) -> int:
    """The command takes this process's place, and so gets its signals and gives its status."""
    command, environment = list(argv), dict(os.environ)
    while command and command[0].startswith("-"):
        flag = command.pop(0)
        if flag == "--":
            break
        if flag in ("-h", "--help"):
            print(__doc__)
            return 0
        if flag != "--explain":
            raise ConfigError(f"run has no flag {flag}. Its only one is --explain.")
        environment["INCEPTION_INPUT_EXPLAIN"] = "1"
    if not command:
        raise ConfigError("run needs a command, as in: inception-input run python train.py")
    if command[0].endswith(".py") and os.path.isfile(command[0]) and not shutil.which(command[0]):
        command.insert(0, sys.executable)
    folders = [str(_STARTUP), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        log.error("%s cannot be run: %s. Check its name and PATH.", command[0], error.strerror)
        return 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.
