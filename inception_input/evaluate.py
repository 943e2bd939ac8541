"""`python -m inception_input.evaluate`, which is the same as `inception-input evaluate`."""

from inception_input.commands.evaluate import main
from inception_input.commands.flags import run_command

if __name__ == "__main__":
    run_command(main)
