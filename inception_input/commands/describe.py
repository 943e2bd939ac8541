"""Shows what a run would read, where each label comes from, and what is left out and why.

  inception-input describe photos

The exit status is 1 if training on the data would be refused.
"""

from collections.abc import Sequence

from inception_input.commands.flags import config_flags, parse_flags
from inception_input.config import load_config
from inception_input.discovery.description import FRONT, describe

_COMMON = """config file_pattern labels_file train_labels_file label_column split_column label_key
unlabelled validation_fraction""".split()  # noqa: SIM905


def main(argv: Sequence[str]) -> int:
    """Runs the command, and returns its exit status."""
    given = parse_flags(argv, config_flags(FRONT.settings), __doc__, _COMMON)
    config = load_config(given.pop("config", None), **given)
    print(found := describe(config))
    return int(config.subset in found.refusals or not found.subsets)
