#!/usr/bin/env python3
"""The same as `python -m inception_input.check_shards`."""

from inception_input.check_shards import main
from inception_input.flags import run_command

if __name__ == "__main__":
    run_command(main)
