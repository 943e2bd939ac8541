"""`python -m inception_input.preview`, which is the same as `inception-input preview`."""

from inception_input.commands.flags import run_command
from inception_input.commands.preview import main

if __name__ == "__main__":
    run_command(main)
