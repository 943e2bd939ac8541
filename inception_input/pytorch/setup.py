"""From a loader's data set and settings to the epochs that it gives."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

import torch

from inception_input.adapters.backends import choose_backend
from inception_input.adapters.pytorch import allocate_pinned, is_one_of_several
from inception_input.assembly import class_names, make_job, open_dataset
from inception_input.config import Config, load_config
from inception_input.config.loading import config_for_state
from inception_input.discovery.source import Dataset
from inception_input.engine.batch import RecyclingAllocator
from inception_input.errors import ConfigError
from inception_input.pytorch import arguments, sources
from inception_input.pytorch.epochs import Epochs
from inception_input.transforms.composition import walk
from inception_input.transforms.functions import InPython

_log = logging.getLogger(__name__)

# What may change between passes. The data and its order stay as they are.
_CHANGEABLE = ("transform", "image_size", "batch_size", "mixup_alpha", "cutmix_alpha")
# By data_dir: the validation_fraction and seed of the latest loader that trained on a split.
_trained_splits: dict[str | None, tuple[float, int]] = {}


@dataclasses.dataclass
class _Made:
    """It belongs to one process. A copy of the loader in another process makes its own."""

    process: int
    given: object  # The settings and the transform that the config was made from.
    config: Config  # Of a single process.
    samples: sources.Samples
    records: Dataset
    ranks: tuple[int, int] | None = None
    epochs: Epochs | None = None


class Setup:
    def __init__(
        self, dataset: Any, settings: dict[str, Any], sampler: Any, generator: Any, pins: bool
    ) -> None:
        if isinstance(dataset, str | os.PathLike):
            settings = settings | {"data_dir": os.fspath(dataset)}
            dataset = sources.StoredImages(settings["data_dir"], settings.pop("transform", None))
            self.owner, size = dataset, None
        else:
            self.owner, size = sources.image_folder_of(dataset, settings), len(dataset)
            if not hasattr(dataset, "classes"):
                dataset.classes = self.owner.classes
        shuffle = arguments.choose_shuffle(settings["shuffle"], sampler, size)
        self.dataset, self._settings = dataset, settings | {"shuffle": shuffle}
        self._sampler, self._pins = sampler, pins
        self._drawn_seed = arguments.draw_seed(getattr(sampler, "generator", None) or generator)
        self._made: _Made | None = None
        self._has_warned = False

    def epochs(self) -> Epochs:
        """It follows the process group, which may start late, and the transform as it changes."""
        made = self._make()
        ranks = arguments.choose_rank(self._settings, self._sampler)
        if made.epochs is None or made.ranks != ranks:
            made.epochs, made.ranks = self._make_epochs(made, *ranks), ranks
        return made.epochs

    def refresh(self) -> Epochs:
        """As `epochs`, after the longer look for changes that each pass begins with."""
        if self._made and self._made.samples != sources.list_samples(self.dataset):
            self._made = None
        epochs, made = self.epochs(), self._make()
        if self.runs_foreign_code and made.ranks:  # It may give another size now.
            fresh = self._make_epochs(made, *made.ranks)
            if fresh.job.processor.recipe.views != epochs.job.processor.recipe.views:
                made.epochs = epochs = fresh
        return epochs

    @property
    def runs_foreign_code(self) -> bool:
        """Whether the transform has Python steps, whose state a program may change unseen."""
        transform = self._make().config.transform
        return transform is not None and any(isinstance(s, InPython) for s in walk([transform]))

    def change(self, settings: dict[str, Any]) -> None:
        if fixed := sorted(set(settings) - set(_CHANGEABLE)):
            raise ConfigError(
                f"reconfigure cannot change {fixed[0]}, only {', '.join(_CHANGEABLE)}. Make a new "
                "loader, and call its set_epoch."
            )
        before, self._settings = self._settings, self._settings | settings
        try:
            if "image_size" in settings and self._make().config.transform is not None:
                raise ConfigError("the transform decides the image size. Give a new transform.")
            self.epochs()
        except ConfigError:
            self._settings = before
            raise
        if isinstance(self.owner, sources.StoredImages) and "transform" in settings:
            self.owner.transform = self._settings.pop("transform")

    def follow(self, state: object) -> None:
        """Takes on the defaults of the release that saved the state."""
        config = self._make().config
        if isinstance(state, Mapping) and config_for_state(config, state.get("order")) != config:
            self._settings, self._made = self._settings | {"defaults_version": 1}, None

    def warn_of_shared_images(self) -> None:
        """Of ranks that read the same images, and of validation on images that were trained on."""
        made = self._make()
        config, problem = made.config, None
        has_rank = "world_size" in self._settings or arguments.is_distributed(self._sampler)
        if not has_rank and made.ranks == (0, 1) and is_one_of_several(Config()):
            problem = (
                "this process is one of several, but torch.distributed is not initialised, so each "
                "of them gets every image. Call init_process_group, or give rank and world_size."
            )
        split = config.validation_fraction, config.seed
        if made.records.is_split and config.subset != "validation":
            _trained_splits[config.data_dir] = split
        elif made.records.is_split and _trained_splits.get(config.data_dir, split) != split:
            problem = (
                f"this loader holds out validation images by validation_fraction={split[0]} and "
                f"seed={split[1]}, but the training loader has other values, and so trains on some "
                "of them. Give both loaders the same."
            )
        if problem and not self._has_warned:
            self._has_warned = True
            _log.warning("%s", problem)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": None}

    def _make(self) -> _Made:
        made = self._made if self._made and self._made.process == os.getpid() else None
        if made and made.samples and len(made.samples) != len(self.dataset):
            made = None
        transform = self._settings.get("transform", self.owner.transform)
        given = (self._settings, transform, repr(transform))  # The repr shows a change in place.
        if made and made.given == given:
            return made
        arguments.check_settings(self._settings)
        single: dict[str, Any] = {"transform": transform, "rank": 0, "world_size": 1}
        config = load_config(None, **self._settings | single)
        if config.transform is None:
            config = dataclasses.replace(config, transform=config.eval_transform)
        elif config.eval_transform is not None and config.shuffle == "none":
            _log.warning(
                "a DataLoader applies transform even when it does not shuffle, so eval_transform "
                "has no effect. Give the evaluation's steps as transform."
            )
        samples = made.samples if made else sources.list_samples(self.dataset)
        if made:
            records = made.records
        elif isinstance(self.owner, sources.StoredImages):
            records = open_dataset(config, config.subset)
        else:
            records = sources.open_image_folder(config, samples, self.owner)
        if "label_offset" not in self._settings:
            config = dataclasses.replace(config, label_offset=sources.offset_from_zero(records))
        self._made = _Made(os.getpid(), given, config, samples, records)
        return self._made

    def _make_epochs(self, made: _Made, rank: int, world_size: int) -> Epochs:
        config = dataclasses.replace(
            made.config,
            batch_size=made.config.batch_size * world_size,
            rank=rank,
            world_size=world_size,
            seed=arguments.choose_seed(self._settings, self._sampler, self._drawn_seed, world_size),
        )
        training = config.shuffle != "none" or config.transform is not None
        job = make_job(config, made.records, training, choose_backend(config))
        if isinstance(self.owner, sources.StoredImages):
            self.owner.count = job.count_records()
            self.owner.classes = class_names(config, made.records)
        order = dataclasses.replace(
            job.order, drop_remainder=config.drop_remainder, restarts_ranks_each_epoch=True
        )
        # One allocator serves all passes, so that none begins with fresh pages.
        recycling = RecyclingAllocator(4 * len(job.processor.recipe.views))
        allocate = allocate_pinned if self._pins and torch.cuda.is_available() else recycling
        job = dataclasses.replace(job, order=order, allocate=allocate)
        return Epochs(job, getattr(self._sampler, "drop_last", False))
