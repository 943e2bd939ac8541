"""`python -m inception_input.make_shards`, which is the same as `inception-input make-shards`."""

from inception_input.commands.flags import run_command
from inception_input.commands.make_shards import main

if __name__ == "__main__":
    run_command(main)
