"""`python -m inception_input.train`, which is the same as `inception-input train`."""

from inception_input.commands.flags import run_command
from inception_input.commands.train import main

if __name__ == "__main__":
    run_command(main)
