"""Which images are held out. It goes by their own names, so no other file or seed moves one."""

import dataclasses
import os
import posixpath
import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.containers.chosen import ChosenShards
from inception_input.containers.folder import FolderShards
from inception_input.containers.shards import Shards
from inception_input.discovery.names import canonical
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError
from inception_input.order import sampling


def held_out(
    names: Iterable[str], fraction: float, counts: list[int] | None = None
) -> NDArray[np.bool_]:
    """A flag for each image or, with `counts`, for each record of the shards with these names."""
    own = (canonical(name.rpartition("/")[2]).encode(errors="surrogateescape") for name in names)
    keys = np.fromiter(map(zlib.crc32, own), np.uint64)
    if counts is not None:
        starts = np.cumsum(counts) - counts
        numbers = np.arange(sum(counts)) - starts.repeat(counts)
        keys = keys.repeat(counts) << np.uint64(32) | numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(keys < np.uint64(fraction * 2.0**64))


def require_both_sides(flags: NDArray[np.bool_], setting: str, fraction: float) -> None:
    if flags.all() or not flags.any():
        raise ConfigError(
            f"{setting}={fraction} of {len(flags)} images leaves a subset empty, since the share "
            "is approximate. Change it, or add images."
        )


def divide(source: Source, config: Config, validation: bool) -> Source:
    """One side of what validation_fraction divides."""
    fraction = config.validation_fraction

    def choose(shards: Shards) -> NDArray[np.bool_]:
        if config.defaults_version == 1:
            flags = sampling.choose_share(
                _groups(shards), fraction, config.seed, sampling.VALIDATION
            )
        elif isinstance(shards, FolderShards):
            flags = held_out(map(os.fsdecode, shards.names()), fraction)
        else:
            names = (posixpath.basename(file.path) for file in shards.files)
            flags = held_out(names, fraction, shards.counts())
        require_both_sides(flags, "validation_fraction", fraction)
        return flags if validation else ~flags

    return dataclasses.replace(source, shards=ChosenShards(source.shards, choose), is_split=True)


def take_fraction(source: Source, fraction: float, seed: int) -> Source:
    """A seeded share of the records, above 0 and up to 1. Using an empty one is a ConfigError."""

    def choose(shards: Shards) -> NDArray[np.bool_]:
        flags = sampling.choose_share(_groups(shards), fraction, seed, sampling.FRACTION)
        if not flags.any():
            raise ConfigError(
                f"data_fraction={fraction} of {len(flags)} records leaves none. Raise it."
            )
        return flags

    return dataclasses.replace(source, shards=ChosenShards(source.shards, choose))


def _groups(shards: Shards) -> NDArray[np.int64]:
    """A seeded share is taken from each class of a folder, and otherwise from each shard."""
    labels = shards.stored_labels() if shards.needs_global_shuffle else None
    return np.arange(len(shards)).repeat(shards.counts()) if labels is None else labels
