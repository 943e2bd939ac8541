"""From a loader's data set and settings to the job that it runs."""

import contextlib
import dataclasses
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import data

from inception_input.adapters.pytorch import allocate_pinned, process_group
from inception_input.assembly import class_names, open_dataset, splits
from inception_input.config import Config
from inception_input.discovery.source import Source
from inception_input.errors import ConfigError, warn_once
from inception_input.order.course import Course
from inception_input.pytorch import arguments, ranks, sources
from inception_input.pytorch.items import Collation
from inception_input.pytorch.jobs import make_loader_job
from inception_input.pytorch.passes import Share
from inception_input.pytorch.samplers import Sampling
from inception_input.transforms.composition import walk
from inception_input.transforms.functions import InPython
from inception_input.transforms.translation import translate_quietly

# What may change between passes. The data and its order stay as they are.
_CHANGEABLE = ("transform", "image_size", "batch_size", "mixup_alpha", "cutmix_alpha")
_PLAIN_SAMPLERS = (data.DistributedSampler, data.RandomSampler, data.SequentialSampler)


class _OpenedData(NamedTuple):
    """It belongs to one process. A copy of the loader in another process opens its own."""

    process: int
    samples: sources.Samples
    records: Source


class _Prepared(NamedTuple):
    settings: dict[str, Any]
    config: Config
    share: Share


class Setup:
    """It follows the process group, which may start late, and what the program changes.

    Attributes:
        dataset: What `loader.dataset` gives.
        base_dataset: The data set under any Subsets, which has the transform.
        sampling: The program's sampler, if it is run.
        seed: With a sampler it is None until the first pass, which draws one where PyTorch does.
        state_version: It is 1 once such a state has been loaded, whose rules then apply.
    """

    def __init__(
        self,
        dataset: Any,
        settings: dict[str, Any],
        sampling: Sampling | None,
        generator: Any,
        collate_fn: Any,
        pins: bool,
    ) -> None:
        if isinstance(dataset, str | os.PathLike):
            settings = settings | {"data_dir": os.fspath(dataset) or None}
            dataset = sources.StoredImages(os.fspath(dataset), settings.pop("transform", None))
            self.base_dataset = dataset
        elif (listed := sources.as_listed(dataset, settings)) is not None:
            settings = {name: value for name, value in settings.items() if name != "transform"}
            settings |= {"exif": "apply"} if settings.get("exif", "auto") == "auto" else {}
            self.base_dataset = dataset = listed
        else:
            self.base_dataset = sources.image_folder_of(dataset, settings)
            settings = {"exif": "ignore"} | settings
            if not hasattr(dataset, "classes"):
                dataset.classes = self.base_dataset.classes
        shuffle = sampling.shuffles and "global" if sampling else settings["shuffle"]
        shuffle = shuffle if isinstance(shuffle, str) else "queue" if shuffle else "none"
        self.dataset, self._settings = dataset, settings | {"shuffle": shuffle}
        self.sampling, self.collate_fn, self._pins = sampling, collate_fn, pins
        self.state_version, self._evens_shares = 2, False
        self.seed: int | None = settings.get("seed")
        self._seed_is_common, self._has_generator = self.seed is not None, generator is not None
        if self.seed is None and not sampling:
            self.seed = arguments.draw_seed(generator)
        self._course: Course | None = None
        self._opened: _OpenedData | None = None
        self._prepared: _Prepared | None = None

    def share(self) -> Share:
        """It looks only for the changes that are quick to see."""
        opened, prepared = self._opened, self._prepared
        is_ours = opened and opened.process == os.getpid()
        if not is_ours or (opened and opened.samples and len(opened.samples) != len(self.dataset)):
            self._opened = None
        elif prepared and prepared.settings == self._all_settings():
            return prepared.share
        return self._prepare()

    def refresh(self) -> Share:
        """As `share`, after the longer look for changes that each pass begins with."""
        samples = sources.list_samples(self.dataset)  # == would fail on targets that are arrays.
        if self._opened and not all(map(operator.is_, self._opened.samples, samples)):
            self._opened = None
        self.share()
        job = self._prepare().job
        assert self._prepared
        if job.order.validation_fraction:
            splits.require_unseen(self._prepared.config, self._prepared.config.subset)
        if job.order.sources_have_own_epochs:  # A new batch_size must not change num_streams.
            self.keep_course(self._course or job.course())
        return self.share()

    def keep_course(self, course: Course | None) -> None:
        """Has all further passes go on with these streams."""
        if self._prepared and course != self._course:
            share = dataclasses.replace(self._prepared.share, course=course)
            self._course, self._prepared = course, self._prepared._replace(share=share)

    def count_steps(self) -> int:
        return len(self.sampling.batch_sampler) if self.sampling else self.share().steps

    def count_examples(self) -> int:
        return self.share().examples

    def collation(self) -> Collation:
        assert self._opened and self._prepared
        config, job = self._prepared.config, self._prepared.share.job
        has_own_labels = (
            job.processor.mixer or config.label_offset or config.unlabelled or config.label_maps
        )
        target_transform = getattr(self.base_dataset, "target_transform", None)
        if target_transform and job.processor.mixer:
            raise ConfigError(
                "mixup_alpha and cutmix_alpha mix the labels before the target_transform would get "
                "them. Apply it to the data set's samples, or mix in a collate_fn."
            )
        samples = [] if has_own_labels else self._opened.samples
        return Collation(job, samples, target_transform, self.collate_fn)

    @property
    def runs_foreign_code(self) -> bool:
        """Whether the transform has Python steps, whose state a program may change unseen."""
        transform = self._prepared and self._prepared.config.transform
        return bool(transform and any(isinstance(step, InPython) for step in walk([transform])))

    @property
    def takes_ranks_from_group(self) -> bool:
        is_given = self.sampling or any(name in self._settings for name in ("rank", "world_size"))
        return not is_given and (self._settings["shuffle"] != "none" or self.state_version == 1)

    @property
    def is_one_of_several(self) -> bool:
        """Whether other ranks may count on this one to take as many steps as they do."""
        if self.sampling:
            return self.sampling.num_replicas > 1 or (process_group() or (0, 1))[1] > 1
        return self.share().job.order.world_size > 1

    def settle_seed(self, drawn: int | None = None) -> None:
        """Has the ranks agree on a seed that was neither given nor loaded.

        Args:
            drawn: In a sampler's pass, the seed that it drew. Only the first one counts.
        """
        order, sampling = self.share().job.order, self.sampling
        world_size = sampling.num_replicas if sampling else order.world_size
        seed = self.seed = drawn if self.seed is None else self.seed
        if seed is None or self._seed_is_common or world_size == 1:
            return
        assert self._prepared
        name = f"{len(self.dataset)}-{order.batch_size}-{order.shuffle}"
        seed = ranks.agree_on_seed(seed, world_size, name, self._prepared.config.stall_timeout_s)
        if seed is None and self._has_generator and not sampling:
            raise ConfigError(
                "without torch.distributed, the ranks cannot agree on a seed from their "
                "generators. Give them all the same seed in place of generator."
            )
        if seed is None:
            known = sampling and sampling.attribute("seed")
            seed = known % 2**32 if isinstance(known, int) else 0
        self.seed, self._seed_is_common = seed, True

    def change(self, settings: dict[str, Any]) -> None:
        if fixed := sorted(set(settings) - set(_CHANGEABLE)):
            raise ConfigError(
                f"reconfigure cannot change {fixed[0]}, only {', '.join(_CHANGEABLE)}. Make a new "
                "loader, and call its set_epoch."
            )
        batch_sampler = self.sampling and "batch_size" in settings and self.sampling.batch_sampler
        if batch_sampler not in (None, False) and type(batch_sampler) is not data.BatchSampler:
            raise ConfigError("the batch_sampler decides the batch size. Change it there.")
        with self.undone_on_error():
            self._settings = self._settings | settings
            if self.sampling and "batch_size" in settings:
                sampler, drop_last = self.sampling.sampler, self.sampling.attribute("drop_last")
                given = {"batch_size": settings["batch_size"], "drop_remainder": drop_last}
                self.sampling = arguments.choose_sampling(
                    sampler, None, self.sampling.generator, given
                )
            self.share()
            assert self._prepared
            if "image_size" in settings and self._prepared.config.transform is not None:
                raise ConfigError("the transform decides the image size. Give a new transform.")
        if not self._is_pytorchs and "transform" in settings:
            self.base_dataset.transform = self._settings.pop("transform")

    def follow(self, version: int, order: Mapping[str, Any], seed: int | None) -> None:
        """Takes on the seed of a state, and the rules of the release that saved it."""
        if self._settings.get("seed") is None and seed is not None:
            self.seed, self._seed_is_common = seed, True
        if order["version"] == 1 != self._settings.get("defaults_version"):
            self._settings, self._opened = self._settings | {"defaults_version": 1}, None
        if version != 1:
            return
        self.state_version, sampling = 1, self.sampling
        if sampling and isinstance(sampler := sampling.sampler, _PLAIN_SAMPLERS):
            # Version 1 read these samplers' arguments, and made an order of its own from them.
            settings = {
                "shuffle": order["shuffle"] if sampling.shuffles else "none",
                "batch_size": sampling.attribute("batch_size"),
                "drop_remainder": sampling.attribute("drop_last"),
            }
            if isinstance(sampler, data.DistributedSampler):
                settings |= {"rank": sampler.rank, "world_size": sampler.num_replicas}
                self._evens_shares = sampler.drop_last
            self._settings, self.sampling = self._settings | settings, None

    @contextlib.contextmanager
    def undone_on_error(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            vars(self).update(before)
            raise

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_opened": None, "_prepared": None}

    @property
    def _is_pytorchs(self) -> bool:
        return not isinstance(self.base_dataset, sources.StoredImages | sources.ListedImages)

    def _all_settings(self) -> dict[str, Any]:
        settings = {"transform": self.base_dataset.transform} | self._settings
        settings.setdefault("num_preprocess_threads", ranks.share_of_cores())
        settings["seed"] = 0 if self.seed is None else self.seed
        if self.sampling:  # The job has one rank, and each pass gives it its batches.
            size = self.sampling.attribute("batch_size")
            rows = size if type(size) is int else 1
            return settings | {
                "batch_size": rows,
                "drop_remainder": False,
                "rank": 0,
                "world_size": 1,
            }
        default = process_group() if self.takes_ranks_from_group else None
        rank, world_size = ranks.choose_rank(settings, default or (0, 1))
        return settings | {"rank": rank, "world_size": world_size}

    def _prepare(self) -> Share:
        """It translates the transform anew, since only that shows every change in it."""
        settings, prepared = self._all_settings(), self._opened and self._prepared
        config = self._load_config(settings)
        if (opened := self._opened) is None:
            samples = sources.list_samples(self.dataset)
            if isinstance(self.base_dataset, sources.StoredImages):
                records = open_dataset(config, config.subset)
            else:
                records = sources.open_image_folder(config, samples, self.base_dataset)
            self._opened = opened = _OpenedData(os.getpid(), samples, records)
        if "label_offset" not in settings:
            offset = sources.offset_from_zero(opened.records)
            config = dataclasses.replace(config, label_offset=offset)
        if opened.records.is_split:
            older = splits.take_side(self, config, config.subset, training=True)
            if any(getattr(config, name) != value for name, value in older.items()):
                self._settings, self._opened = self._settings | older, None
                self.seed, self._seed_is_common = older["seed"], True
                return self._prepare()
        is_same = prepared and prepared.config == config
        if prepared and is_same and not self.runs_foreign_code:
            self._prepared = prepared._replace(settings=settings)
            return prepared.share
        asked = self._settings.keys() if self._is_pytorchs else None
        job = make_loader_job(config, opened.records, asked, self.collate_fn is not None)
        if prepared and is_same and prepared.share.job.processor.columns == job.processor.columns:
            return prepared.share  # Python steps give the size that they gave, so the cache stays.
        if isinstance(self.base_dataset, sources.StoredImages):
            self.base_dataset.count = job.count_records()
            self.base_dataset.classes = class_names(config, opened.records)
        allocate = allocate_pinned if self._pins and torch.cuda.is_available() else job.allocator()
        share = Share(dataclasses.replace(job, allocate=allocate), self._evens_shares, self._course)
        self._prepared = _Prepared(settings, config, share)
        return share

    def _load_config(self, settings: dict[str, Any]) -> Config:
        arguments.check_settings(settings)
        single: dict[str, Any] = {"rank": 0, "world_size": 1}
        for name in ("transform", "eval_transform"):
            if settings.get(name) is not None:
                single[name], warnings = translate_quietly(settings[name])
                for warning in warnings:
                    warn_once(warning, owner=self)
        config = arguments.FRONT.load_config(**settings | single)
        if config.transform is not None and config.eval_transform is not None:
            raise ConfigError(
                "a DataLoader applies transform whether or not it shuffles, so eval_transform "
                "would have no effect. Give each loader its steps as transform."
            )
        return dataclasses.replace(
            config,
            transform=config.eval_transform if config.transform is None else config.transform,
            batch_size=config.batch_size * settings["world_size"],
            rank=settings["rank"],
            world_size=settings["world_size"],
        )
