"""`python -m inception_input.predict`, which is the same as `inception-input predict`."""

from inception_input.commands.flags import run_command
from inception_input.commands.predict import main

if __name__ == "__main__":
    run_command(main)
