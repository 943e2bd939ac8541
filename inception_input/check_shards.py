"""`python -m inception_input.check_shards`, which is the same as `inception-input check`."""

from inception_input.commands.check import main
from inception_input.commands.flags import run_command

if __name__ == "__main__":
    run_command(main)
