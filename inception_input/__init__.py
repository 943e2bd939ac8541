"""Fast, repeatable and resumable input for image models, from shards or folders of images."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

# In a checkout, this folder hides the installed package, which is where the extension is.
__path__ = pkgutil.extend_path(__path__, __name__)

if TYPE_CHECKING:
    from inception_input.config import Config, load_config
    from inception_input.discovery.description import Description, describe
    from inception_input.engine.batch import Batch
    from inception_input.engine.stats import Stats
    from inception_input.errors import ConfigError, DataError, InputError, PipelineError
    from inception_input.patching import patch, unpatch
    from inception_input.pipeline import Pipeline
    from inception_input.version import __version__

__all__ = [
    "Batch",
    "Config",
    "ConfigError",
    "DataError",
    "Description",
    "InputError",
    "Pipeline",
    "PipelineError",
    "Stats",
    "__version__",
    "describe",
    "load_config",
    "patch",
    "unpatch",
]

# Each name is imported when it is first used. `inception-input run` imports this package before
# the user's program, which may yet set the variables that NumPy reads when it is imported.
_HOMES = {
    "Batch": "engine.batch",
    "Config": "config",
    "ConfigError": "errors",
    "DataError": "errors",
    "Description": "discovery.description",
    "InputError": "errors",
    "Pipeline": "pipeline",
    "PipelineError": "errors",
    "Stats": "engine.stats",
    "__version__": "version",
    "describe": "discovery.description",
    "load_config": "config",
    "patch": "patching",
    "unpatch": "patching",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in ("config", "errors", "pipeline", "queues", "transforms"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
