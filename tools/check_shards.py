#!/usr/bin/env python3
"""The same as `python -m inception_input.check_shards`."""

from inception_input.commands.check import main
from inception_input.commands.flags import run_command

if __name__ == "__main__":
    run_command(main)
