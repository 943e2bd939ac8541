"""The DataLoader: it keeps the place between passes, and starts a run of the engine for each."""

import dataclasses
import os
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from torch.utils.data import default_collate

from inception_input.engine.cursor import Cursor
from inception_input.errors import ConfigError, printable
from inception_input.pytorch import arguments
from inception_input.pytorch.devices import parse_device, to_device
from inception_input.pytorch.passes import Place, Share, Taken, sampled_batches
from inception_input.pytorch.samplers import OwnSampler, SetEpoch
from inception_input.pytorch.schedulers import SchedulerCheck
from inception_input.pytorch.setup import Setup
from inception_input.pytorch.state import encode, resume


@dataclasses.dataclass
class _Pass:
    epoch: int
    mark: tuple[int, int]  # Of the sampler's epoch, which this pass has used up.
    unfinished: tuple[Share, Place] | None = None


class _Ahead(NamedTuple):
    share: Share
    place: Place
    cursor: Cursor


class DataLoader:
    """Yields `(images, labels)` for one epoch in each pass, as PyTorch's DataLoader does.

    Images are (N, channels, height, width) tensors with the transform's type and range, and labels
    are (N,) int64. Several views come as a list. The (N, classes) float32 targets of Mixup and
    CutMix take the place of the labels, and `features` come as a dict in a third item.

    Args:
        dataset: An ImageFolder, a list of paths or of (path, target) pairs, a Subset of either, or
            a path that could be the setting `data_dir`.
        batch_size: The number of examples in one rank's batch. An epoch's last may be shorter.
        shuffle: Whether each epoch has a new order. It may also be "queue" or "global".
        sampler: Any iterable of indices. It is run in each pass, and the loader gives exactly those
            examples. Its epoch is advanced unless somebody has set it since the last pass.
        batch_sampler: The same for lists of indices. It replaces `batch_size`, `shuffle`, `sampler`
            and `drop_last`.
        num_workers: The number of preprocessing threads. With 0, the host's ranks share its cores.
        collate_fn: It gets each batch as a list of `(image, target)`, on the loop's own thread.
        pin_memory: Whether batches are written into pinned memory, if there is a GPU.
        drop_last: Whether an epoch's last batch is left out if it is short.
        timeout: The setting `stall_timeout_s`, unless it is 0.
        worker_init_fn, multiprocessing_context: These are refused, since the workers are threads.
        generator: The `torch.Generator` from which the seed is drawn, unless `seed` is set. The
            default is PyTorch's own. All ranks take the seed of rank 0.
        prefetch_factor: The number of finished batches that may wait, for each worker.
        persistent_workers, pin_memory_device, in_order: These are accepted, and have no effect.
        device: The device on which batches arrive. A GPU gets them on a side stream, one batch
            ahead.
        channels_last: Whether the images have the memory format `torch.channels_last`. Otherwise
            they are contiguous.
        **settings: Settings of `load_config`, such as `transform`, `subset` or `seed`. `num_epochs`
            can only be 1.

    Attributes:
        sampler: The one that was given, or else an object with a length and `set_epoch`.

    Raises:
        ConfigError: If an argument is wrong or cannot be honoured. The message says what to use.
        DataError: During a pass, if an image is bad and `max_bad_records` is used up, or a read
            keeps failing.
        PipelineError: During a pass, if no batch comes for `stall_timeout_s`.
    """

    __class_getitem__ = classmethod(types.GenericAlias)  # type: ignore[var-annotated]

    def __init__(
        self,
        dataset: Any = None,
        batch_size: int = 1,
        shuffle: bool | str | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: Any = None,
        channels_last: bool = False,
        **settings: Any,
    ) -> None:
        arguments.refuse_processes(worker_init_fn, multiprocessing_context)
        arguments.FRONT.check(settings)
        dataset = settings.pop("data_dir", None) if dataset is None else dataset
        dataset = "" if dataset is None and settings.get("mixture") else dataset
        settings = {
            **arguments.worker_settings(num_workers, prefetch_factor, timeout),
            "batch_size": batch_size,
            "shuffle": shuffle,
            "drop_remainder": drop_last,
            "data_format": "channels_last" if channels_last else "channels_first",
            **settings,
        }
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.device = parse_device(device)
        pins = pin_memory or (self.device is not None and self.device.type == "cuda")
        sampling = arguments.choose_sampling(sampler, batch_sampler, generator, settings)
        self.collate_fn = collate_fn or default_collate
        own_collate_fn = None if collate_fn is default_collate else collate_fn
        self._setup = setup = Setup(dataset, settings, sampling, generator, own_collate_fn, pins)
        setup.share()  # Mistakes show here, and not at the first batch.
        setup.collation()
        is_given = sampling and sampling.sampler is not None
        self.sampler = (
            sampling.sampler if sampling and is_given else OwnSampler(setup.count_examples)
        )
        self._set_epoch = SetEpoch.install(batch_sampler, self.sampler)
        self._scheduler_check = SchedulerCheck()
        self._loaded: tuple[Mapping[str, Any], Place] | None = None  # Until a pass takes it up.
        self._latest: _Pass | None = None
        self._ahead: _Ahead | None = None

    @property
    def dataset(self) -> Any:
        """The data set that was given or, for a path, one with a length, classes and transform."""
        return self._setup.dataset

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, indexed by label, or None if the data has no names."""
        return self.dataset.classes  # type: ignore[no-any-return]

    @property
    def batch_sampler(self) -> Any:
        """The one that is run, or else an object with the loader's length and its `sampler`."""
        sampling = self._setup.sampling
        return sampling.batch_sampler if sampling else OwnSampler(self.__len__, self.sampler)

    @property
    def batch_size(self) -> int | None:
        """The number of examples in a full batch of this rank, unless a batch sampler hides it."""
        sampling = self._setup.sampling
        return sampling.attribute("batch_size") if sampling else self._setup.share().job.order.rows

    @property
    def drop_last(self) -> bool:
        """Whether a short last batch is left out."""
        if sampling := self._setup.sampling:
            return bool(getattr(sampling.batch_sampler, "drop_last", False))
        return self._setup.share().job.order.drop_remainder

    @property
    def epoch(self) -> int:
        """The epoch that the next pass will give or go on with, counted from 0."""
        return (
            self._latest.epoch + 1 if self._latest and self._is_used_up() else self._set_epoch.epoch
        )

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. Without it, each pass takes the following epoch.

        Args:
            epoch: The epoch, counted from 0. A loaded state still applies if it lies in this epoch.
        """
        self._set_epoch(epoch)

    def reconfigure(self, **settings: Any) -> None:
        """Changes settings from the next pass on, as progressive resizing does.

        Args:
            **settings: New values for `transform`, `image_size`, `batch_size`, `mixup_alpha` or
                `cutmix_alpha`.

        Raises:
            ConfigError: For any other setting, a wrong value, or `image_size` where a transform
                decides the size. Nothing is changed then.
        """
        self._setup.change(settings)

    def __len__(self) -> int:
        """Returns the number of batches in a whole epoch, which is the same on every rank."""
        if self._setup.takes_ranks_from_group and self._setup.is_one_of_several:
            self._scheduler_check.note_length()
        return self._setup.count_steps()

    def __iter__(self) -> Iterator[Any]:
        """Yields one epoch's batches. Nothing happens until the first is asked for."""
        self._scheduler_check.run()
        start = self._next_place()
        if self._is_used_up():
            self._set_epoch(start.epoch)
        share, batches = self._begin(start)
        this = _Pass(start.epoch, self._set_epoch.mark)  # A sampler may have advanced by itself.
        collate, keeps_step = self._setup.collation(), self._setup.is_one_of_several
        # A row that is not good repeats an example, which only a rank that must keep step wants.
        items = ((collate(b, rows or [0]), at) for b, rows, at in batches if rows or keeps_step)
        for item, place in to_device(items, self.device):
            if this.unfinished and self._latest is not this:
                self._set_epoch(start.epoch)  # A nested iterator must not advance the epoch.
                this.mark = self._set_epoch.mark
            this.unfinished, self._latest, self._loaded = (share, place), this, None
            yield item
        if this.unfinished is None:
            self._latest, self._loaded = this, None
        this.unfinished = None

    def state_dict(self) -> dict[str, Any]:
        """Returns a dict, fit for JSON, that says which batch comes next. It serves every rank."""
        if self._latest and self._latest.unfinished and self._is_used_up():
            return encode(self._setup, *self._latest.unfinished)
        if self._loaded and self._epoch_after(self._loaded[1]) == self.epoch:
            return dict(self._loaded[0])
        place = self._next_place()
        self._setup.settle_seed()
        return encode(self._setup, self._setup.share(), place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a saved position.

        Args:
            state: A dict that `state_dict` returned, on any rank.

        Raises:
            ConfigError: If the data, or a setting that decides the order, has changed.
        """
        with self._setup.undone_on_error():
            place = resume(self._setup, state)
        self._set_epoch(self._epoch_after(place))
        self._loaded = state, place

    def close(self) -> None:
        """Ends the threads that read the next epoch ahead. Dropping the loader does so too."""
        self._ahead = None

    def __repr__(self) -> str:
        order, root = self._setup.share().job.order, os.fspath(self._setup.base_dataset.root)
        ranks = f", rank={order.rank} of {order.world_size}" if order.world_size > 1 else ""
        if sampling := self._setup.sampling:
            given = sampling.batch_sampler if sampling.sampler is None else sampling.sampler
            how = f"sampler={type(given).__name__}"
        else:
            how = f"shuffle={order.shuffle != 'none'}"
        return f"DataLoader({printable(root)!r}, batch_size={self.batch_size}, {how}{ranks})"

    def __getstate__(self) -> dict[str, Any]:
        latest = self._latest and dataclasses.replace(self._latest, unfinished=None)
        return vars(self) | {"_ahead": None, "_latest": latest}

    def _is_used_up(self) -> bool:
        return self._latest is not None and self._latest.mark == self._set_epoch.mark

    def _epoch_after(self, place: Place) -> int:
        if drawn := place.drawn:
            return place.epoch + int(drawn["ends"] and place.step >= drawn["steps"])
        return place.epoch + (place.step > 0 and 0 < self._setup.count_steps() <= place.step)

    def _next_place(self) -> Place:
        if not 0 <= self.epoch < 2**31:
            raise ConfigError(f"the epoch is {self.epoch}, but epochs count from 0. Set another.")
        if not self._loaded or self._loaded[1].epoch != self.epoch:
            return Place(self.epoch)
        # The process group may have started since, or the batch size may have changed.
        return self._loaded[1] if self._setup.sampling else resume(self._setup, self._loaded[0])

    def _begin(self, start: Place) -> tuple[Share, Iterator[Taken]]:
        setup = self._setup
        if not (sampling := setup.sampling):
            setup.settle_seed()
            share = setup.refresh()
            return share, self._own_batches(share, start)
        seed, stretches = sampling.run(len(self.dataset), start.drawn)
        setup.settle_seed(seed)
        share = setup.refresh()
        return share, sampled_batches(share.job, stretches, start, sampling.rank)

    def _own_batches(self, share: Share, start: Place) -> Iterator[Taken]:
        """Near the end of the epoch, it starts to read the following one."""
        ahead, self._ahead = self._ahead, None
        is_ready = ahead and ahead.share is share and ahead.place == start
        cursor = ahead.cursor if ahead and is_ready else share.open(start)
        del ahead
        following = Place(start.epoch + 1)
        near_end = share.steps - share.job.prefetch_batches - 1
        may_read_ahead = not self._setup.runs_foreign_code
        for taken in share.batches(cursor, start):
            if taken.place.step >= near_end and may_read_ahead and not self._ahead:
                self._ahead = _Ahead(share, following, share.open(following))
                self._ahead.cursor.read_ahead()
            yield taken
