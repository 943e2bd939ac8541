"""Fast, repeatable and resumable input for image models, from shards or folders of images."""

import pkgutil

# In a checkout, this folder hides the installed package, which is where the extension is.
__path__ = pkgutil.extend_path(__path__, __name__)

from inception_input.config import Config, load_config
from inception_input.engine.batch import Batch
from inception_input.engine.stats import Stats
from inception_input.errors import ConfigError, DataError, InputError, PipelineError
from inception_input.pipeline import Pipeline
from inception_input.version import __version__

__all__ = [
    "Batch",
    "Config",
    "ConfigError",
    "DataError",
    "InputError",
    "Pipeline",
    "PipelineError",
    "Stats",
    "__version__",
    "load_config",
]
