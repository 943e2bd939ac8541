"""The settings of the pipeline, training and evaluation, and how they are loaded."""

from inception_input.config.loading import dump_config, load_config
from inception_input.config.settings import Config

__all__ = ["Config", "dump_config", "load_config"]
