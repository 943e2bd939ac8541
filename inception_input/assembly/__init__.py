"""Turns a Config into the engine's parts, each of which takes only the values that it needs."""

from inception_input.assembly.jobs import (
    evaluation_subset,
    make_job,
    make_parser,
    open_dataset,
    recipe_for,
    require_batch_memory,
)
from inception_input.assembly.recipes import make_recipe, size_recipe

__all__ = [
    "evaluation_subset",
    "make_job",
    "make_parser",
    "make_recipe",
    "open_dataset",
    "recipe_for",
    "require_batch_memory",
    "size_recipe",
]
