"""Turns a Config into the engine's parts, each of which takes only the values that it needs."""

from inception_input.assembly.datasets import (
    class_names,
    make_parser,
    open_dataset,
    open_listed_files,
)
from inception_input.assembly.jobs import (
    choose_backend,
    evaluation_subset,
    make_job,
    recipe_for,
    require_batch_memory,
)
from inception_input.assembly.recipes import make_recipe, size_recipe
from inception_input.discovery.site import make_watcher

__all__ = [
    "choose_backend",
    "class_names",
    "evaluation_subset",
    "make_job",
    "make_parser",
    "make_recipe",
    "make_watcher",
    "open_dataset",
    "open_listed_files",
    "recipe_for",
    "require_batch_memory",
    "size_recipe",
]
