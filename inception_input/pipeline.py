"""The Pipeline that users hold: its life, and its ways out to other frameworks."""

import os
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.containers.dataset import Dataset
from inception_input.engine.batch import Allocator, Batch, RecyclingAllocator
from inception_input.engine.join import Tally
from inception_input.engine.run import Run
from inception_input.engine.stats import Stats, diagnose
from inception_input.engine.variety import MixingMonitor
from inception_input.errors import PipelineError
from inception_input.order.plan import Plan, count_batches, make_plan, shuffle_mode
from inception_input.order.state import Progress, StateCodec, decode_state
from inception_input.queues import Coordinator

if TYPE_CHECKING:
    import tensorflow as tf

    from inception_input.adapters.pytorch import TorchBatches

__all__ = ["Batch", "Pipeline", "Stats"]


class Pipeline:
    """An iterator of batches from one subset's shards, for one consumer thread.

    Threads start with the first batch. They stop at the end of data, on an error, on `close()`,
    when a `for` loop is left, and when the object is dropped. After a loop was left, the next
    batch asked for is the one that would have come next.

    With `training=False` it makes one pass in file order, with the central crop and no
    distortion, and `subset` defaults to "validation". `state` is an earlier `batch.state`.
    """

    def __init__(
        self,
        config: Config,
        *,
        subset: str | None = None,
        training: bool = True,
        state: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(state, Mapping) and state.get("world_size", 1) != config.world_size:
            config = _with_torch_rank(config)  # As as_torch() gave it when the state was saved.
        self.config = config
        self.training = training
        self.subset = subset or (config.subset if training else "validation")
        self._dataset = Dataset(config, self.subset)
        progress = (
            Progress() if state is None else decode_state(state, config, self._dataset, training)
        )
        self._initial_progress = progress
        self._tally = Tally(progress, MixingMonitor(shuffle_mode(config, training) == "queue"))
        self._num_epochs = config.num_epochs if training else 1
        self._allocator: Allocator | None = None
        self._process = os.getpid()
        self._run: Run | None = None
        self._end: BaseException | None = None  # What every further `next` raises.

    @property
    def num_classes(self) -> int | None:
        """The setting or, failing that, what the manifest implies."""
        return self._dataset.num_classes

    @property
    def num_records(self) -> int:
        """In an epoch, over all ranks. Like `len`, it may have to scan the shards once."""
        return self._dataset.count_records()

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        drop_remainder = self.training and self.config.drop_remainder
        return count_batches(self.num_records, self.config.batch_size, drop_remainder)

    def __next__(self) -> Batch[NDArray[Any]]:
        if os.getpid() != self._process:
            raise PipelineError(
                "this Pipeline was made before a fork, and its threads do not exist in the child. "
                "Make it in the process that uses it; with PyTorch, use as_torch() in place of a "
                "DataLoader."
            )
        if isinstance(self._end, StopIteration):
            raise StopIteration
        if self._end is not None:
            raise self._end
        try:
            run = self._run if self._run and not self._run.stopped else self._start()
            return run.next_batch()
        except BaseException as error:
            self._pause()
            if isinstance(error, Exception):  # After Ctrl-C, it can go on.
                self._end = StopIteration() if isinstance(error, StopIteration) else error
            raise

    def __iter__(self) -> Iterator[Batch[NDArray[Any]]]:
        try:
            while True:
                yield next(self)
        except StopIteration:
            return
        finally:
            self._pause()

    def close(self) -> None:
        """Stops the threads for good. It can be repeated, and called from any thread."""
        self._end = self._end or PipelineError("the pipeline is closed; make a new one")
        self._pause()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stats(self) -> Stats:
        """The counts cover the pipeline's life; the times, that of its latest threads."""
        tally, stages = self._tally, self._run.stats() if self._run else ()
        counts = (
            tally.batches,
            tally.examples,
            tally.bad_records,
            tally.boxes_repaired,
            tally.boxes_dropped,
        )
        if not tally.batches or not stages:
            return Stats(stages, *counts, None, "Bottleneck: unknown until a batch has come.")
        return Stats(stages, *counts, *diagnose(self.config, *stages[-2:]))

    def as_tf_dataset(self) -> "tf.data.Dataset":
        """(images, labels, mask as float32 sample weights), for Keras's `fit` and `evaluate`."""
        from inception_input.adapters.tf_data import as_tf_dataset

        return as_tf_dataset(self)

    def as_torch(self) -> "TorchBatches":
        """Batches of tensors, with channels-last NCHW images. See docs/frameworks.md."""
        from inception_input.adapters.pytorch import TorchBatches

        return TorchBatches(self)

    def _plan(self) -> Plan:
        position = self._tally.progress.position
        return make_plan(self.config, self._dataset, self.training, self._num_epochs, position)

    def _start(self) -> Run:
        plan = self._plan()
        codec = StateCodec.of(self.config, self._dataset, self.training)
        coordinator = Coordinator()
        # The threads do not refer to this object, so dropping it can stop them.
        self._stop_threads = weakref.finalize(self, _close_in, self._process, coordinator)
        try:
            self._run = Run(
                plan, codec, self._tally, self._allocator or RecyclingAllocator(), coordinator
            )
        except BaseException:
            self._stop_threads()
            raise
        if self._end is not None:  # Another thread closed it meanwhile.
            self._pause()
        return self._run

    def _pause(self) -> None:
        if self._run and os.getpid() == self._process:
            self._run.stop()
            self._stop_threads()

    def _seek(self, progress: Progress, num_epochs: int | None) -> None:
        """For adapters whose consumers iterate more than once."""
        self._pause()
        self._tally.progress, self._num_epochs = progress, num_epochs
        if isinstance(self._end, StopIteration):
            self._end = None


def _with_torch_rank(config: Config) -> Config:
    from inception_input.adapters.pytorch import with_rank

    return with_rank(config)


def _close_in(process: int, coordinator: Coordinator) -> None:
    if os.getpid() == process:  # In a forked child, the locks may be held for ever.
        coordinator.close()
