"""The DataLoader: it keeps the place between passes, and starts a run of the engine for each."""

import os
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from inception_input.engine.cursor import Cursor
from inception_input.errors import ConfigError
from inception_input.pytorch import arguments
from inception_input.pytorch.devices import parse_device, to_device
from inception_input.pytorch.epochs import Epochs, Place
from inception_input.pytorch.setup import Setup


class EpochSampler:
    """`loader.sampler`, unless a DistributedSampler was given. Trainers tell it the epoch."""

    def __init__(self) -> None:
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch


class _Ahead(NamedTuple):
    epochs: Epochs
    place: Place
    cursor: Cursor


class DataLoader:
    """Yields `(images, labels)` for one epoch in each pass, as PyTorch's DataLoader does.

    Images are (N, channels, height, width) tensors with the transform's type and range, and labels
    are (N,) int64. Several views come as a list. The (N, classes) float32 targets of Mixup and
    CutMix take the place of the labels, and `features` come as a dict in a third item.

    Args:
        dataset: An ImageFolder, a Subset of one, or a path that could be the setting `data_dir`.
        batch_size: The number of examples in one rank's batch. An epoch's last may be shorter.
        shuffle: Whether each epoch has a new order. It may also be "queue" or "global".
        sampler: A DistributedSampler, whose rank, seed and epoch apply, or a plain RandomSampler or
            SequentialSampler. The loader shares the data among the ranks without one, too.
        batch_sampler: A plain BatchSampler over one of those samplers. It replaces `batch_size`,
            `shuffle`, `sampler` and `drop_last`.
        num_workers: The number of preprocessing threads. With 0, the host's ranks share its cores.
        collate_fn: Anything but None or PyTorch's `default_collate` is refused.
        pin_memory: Whether batches are written into pinned memory, if there is a GPU.
        drop_last: Whether an epoch's last batch is left out if it is short.
        timeout: The setting `stall_timeout_s`, unless it is 0.
        worker_init_fn, multiprocessing_context: These are refused, since the workers are threads.
        generator: A `torch.Generator` from which the loader draws its seed. That seed is not used
            with several ranks, with a DistributedSampler, or if `seed` is set.
        prefetch_factor: The number of finished batches that may wait, for each worker.
        persistent_workers, pin_memory_device, in_order: These are accepted, and have no effect.
        device: The device on which batches arrive. A GPU gets them on a side stream, one batch
            ahead.
        channels_last: Whether the images have the memory format `torch.channels_last`. Otherwise
            they are contiguous.
        **settings: Settings of `load_config`, such as `transform`, `subset` or `seed`. `num_epochs`
            can only be 1.

    Attributes:
        sampler: The DistributedSampler that was given, or else an object with its `set_epoch`.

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
        arguments.refuse_unsupported(
            collate_fn=collate_fn,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
        )
        if batch_sampler is not None:
            has_others = bool(batch_size != 1 or shuffle or sampler is not None or drop_last)
            sampler, batch_size, drop_last = arguments.unpack_batch_sampler(
                batch_sampler, has_others
            )
        dataset = settings.pop("data_dir", None) if dataset is None else dataset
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
        self._setup = Setup(dataset, settings, sampler, generator, pins)
        self._setup.epochs()  # Mistakes show here, and not at the first batch.
        self.sampler = sampler if arguments.is_distributed(sampler) else EpochSampler()
        self.batch_sampler = types.SimpleNamespace(sampler=self.sampler)
        self._to_resume: Mapping[str, Any] | None = None
        self._unfinished: tuple[Epochs, Place] | None = None  # The latest pass, until it ends.
        self._latest_pass: Place | None = None  # Its start, which tells it from any other.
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
    def batch_size(self) -> int:
        """The number of examples in a full batch of this rank."""
        return self._setup.epochs().job.order.rows

    @property
    def drop_last(self) -> bool:
        """Whether a short last batch is left out."""
        return self._setup.epochs().job.order.drop_remainder

    @property
    def epoch(self) -> int:
        """The epoch that the next pass will give or go on with, counted from 0."""
        return int(self.sampler.epoch)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. Without it, each pass takes the following epoch.

        Args:
            epoch: The epoch, counted from 0. A loaded state still applies if it lies in this epoch.
        """
        self.sampler.set_epoch(epoch)
        self._unfinished = None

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
        return self._setup.epochs().steps

    def __iter__(self) -> Iterator[Any]:
        """Yields one epoch's batches. Nothing happens until the first is asked for."""
        epochs = self._setup.refresh()
        self._setup.warn_of_shared_images()
        start = self._next_place(epochs)
        is_ready = self._ahead and self._ahead[:2] == (epochs, start)
        cursor = self._ahead.cursor if self._ahead and is_ready else epochs.open(start)
        following, steps = Place(start.epoch + 1), epochs.steps
        self._ahead = latest = None
        may_read_ahead = not self._setup.runs_foreign_code
        try:
            for item, place in to_device(epochs.batches(cursor, start), self.device):
                is_near_end = steps - place.step <= epochs.job.prefetch_batches + 1
                if is_near_end and may_read_ahead and not self._ahead:
                    self._ahead = _Ahead(epochs, following, epochs.open(following))
                    self._ahead.cursor.read_ahead()
                # The first batch uses the epoch up. A look at another pass meanwhile uses up none.
                if latest is None or self._latest_pass is not start:
                    self.sampler.epoch, self._to_resume = following.epoch, None
                self._unfinished = latest = epochs, place
                self._latest_pass = start
                yield item
        finally:
            cursor.pause()
        if latest is None:
            self.sampler.epoch, self._to_resume = following.epoch, None
        if self._unfinished is latest:
            self._unfinished = None

    def state_dict(self) -> dict[str, Any]:
        """Returns a dict, fit for JSON, that says which batch comes next. It serves every rank."""
        if self._unfinished and self._unfinished[1].epoch + 1 == self.epoch:
            epochs, place = self._unfinished
            return epochs.encode(place)
        epochs = self._setup.epochs()
        if self._to_resume and self._epoch_after(epochs.decode(self._to_resume)) == self.epoch:
            return dict(self._to_resume)
        return epochs.encode(self._next_place(epochs))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from a saved position.

        Args:
            state: A dict that `state_dict` returned, on any rank.

        Raises:
            ConfigError: If the data, or a setting that decides the order, has changed.
        """
        self._setup.follow(state)
        self.sampler.epoch = self._epoch_after(self._setup.epochs().decode(state))
        self._to_resume, self._unfinished = state, None

    def close(self) -> None:
        """Ends the threads that read the next epoch ahead. Dropping the loader does so too."""
        self._ahead = None

    def __repr__(self) -> str:
        order = self._setup.epochs().job.order
        ranks = f", rank={order.rank} of {order.world_size}" if order.world_size > 1 else ""
        return (
            f"DataLoader({os.fspath(self._setup.owner.root)!r}, batch_size={order.rows}, "
            f"shuffle={order.shuffle != 'none'}{ranks})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_ahead": None, "_unfinished": None}

    def _epoch_after(self, place: Place) -> int:
        return place.epoch + (0 < len(self) <= place.step)

    def _next_place(self, epochs: Epochs) -> Place:
        if not 0 <= self.epoch < 2**31:
            raise ConfigError(f"the epoch is {self.epoch}, but epochs count from 0. Set another.")
        if self._to_resume and self._to_resume["epoch"] == self.epoch:
            return epochs.decode(self._to_resume)
        return Place(self.epoch)
