"""The devices and hosts that work together, and the way of a batch onto them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from inception_input.config import Config
from inception_input.engine.batch import ALIGNMENT, Batch
from inception_input.errors import ConfigError, DataError, PipelineError
from inception_input.queues.prefetch import NotReady, Prefetcher
from inception_input.training.gpus import warn_of_unused_gpu

_POLL_S = 0.2


class DeviceBatch(NamedTuple):
    """A batch, with its copy on the devices."""

    host: Batch[NDArray[Any]]
    tensors: Any  # Images, labels or mixed targets, and mask, for each replica.


def to_tensor(array: NDArray[Any]) -> tf.Tensor:
    """Shares the array's memory. tf.convert_to_tensor would cost as much as decoding the images."""
    if array.ctypes.data % ALIGNMENT:  # TensorFlow would abort. The small arrays come this way.
        return tf.convert_to_tensor(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


class Devices:
    """The devices that a config asks for. Make it before anything else uses TensorFlow.

    Raises:
        ConfigError: This host has fewer GPUs than num_gpus.
    """

    def __init__(self, config: Config) -> None:
        tf.get_logger().setLevel("INFO" if config.log_device_placement else "ERROR")
        tf.debugging.set_log_device_placement(config.log_device_placement)
        self.rank, self._hosts = config.rank, config.world_size
        count = max(1, config.num_gpus)
        gpus = tf.config.list_physical_devices("GPU") if config.num_gpus else []
        if 0 < len(gpus) < count:
            raise ConfigError(f"num_gpus is {count}, but this host has {len(gpus)}. Lower it.")
        tf.config.set_visible_devices(gpus[:count], "GPU")
        # By default TensorFlow takes all of a GPU's memory, so no other command could share it.
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        self._lacks_gpu = bool(config.num_gpus) and not gpus
        kind = "GPU" if gpus else "CPU"
        self.description = f"Running on {count} GPU(s)"
        if not gpus:
            if not config.xla:  # Which would then refuse max pooling, even on a CPU.
                tf.config.experimental.enable_op_determinism()
            self.description = "No GPU is in use: running on the CPU"
            if count > 1:
                if self._hosts > 1:
                    raise ConfigError("with several hosts and no GPU, num_gpus must be 0 or 1")
                logical = [tf.config.LogicalDeviceConfiguration()] * count
                tf.config.set_logical_device_configuration(
                    tf.config.list_physical_devices("CPU")[0], logical
                )
                self.description += f", as {count} logical devices"
        self._names = [f"/{kind}:{number}" for number in range(count)]
        if self._hosts > 1:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
            self._names = list(self.strategy.extended.worker_devices)
            self.description += f", as host {self.rank} of {self._hosts}"
        elif count > 1:
            self.strategy = tf.distribute.MirroredStrategy(self._names)
        else:
            self.strategy = tf.distribute.get_strategy()

    def warn_if_no_gpu(self) -> None:
        """Warns if a GPU was asked for and is present, but TensorFlow cannot use it."""
        if self._lacks_gpu:
            warn_of_unused_gpu()

    def prefetch(self, batches: Iterable[Batch[NDArray[Any]]]) -> Prefetcher[DeviceBatch]:
        """A thread moves the next batches to the devices while they compute."""
        return Prefetcher(batches, self._place, name="to_device")

    def next_batch(
        self, batches: Prefetcher[DeviceBatch], should_stop: Callable[[], bool]
    ) -> DeviceBatch | None:
        """The next batch, or None at their end.

        A single host also gives None as soon as it should stop. Several hosts can only stop
        together, after a batch.
        """
        while not (self._hosts == 1 and should_stop()):
            try:
                return batches.get(_POLL_S)
            except NotReady:
                continue
            except StopIteration:
                break
        return None

    @contextlib.contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turns a full device and a lost host into PipelineErrors."""
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise PipelineError(
                f"the device has run out of memory ({_first_line(error)}). Lower batch_size, or "
                "stop other programs that use the device."
            ) from error
        except (
            tf.errors.UnavailableError,
            tf.errors.AbortedError,
            tf.errors.CancelledError,
        ) as error:
            if self._hosts == 1:
                raise
            raise PipelineError(
                f"another host has stopped or cannot be reached ({_first_line(error)}). Its own "
                "output says why. Then run the same command again on every host."
            ) from error

    def gather(self, values: Sequence[int]) -> list[list[int]]:
        """Every host's values, by rank. All hosts must call it together."""
        if self._hosts == 1:
            return [list(values)]
        mine = self._per_replica([tf.constant([values], tf.int64)] * len(self._names))
        rows: list[list[int]] = self.strategy.gather(mine, axis=0).numpy().tolist()
        return rows[:: len(self._names)]

    def first(self, values: Any) -> Any:
        """This host's first replica's part of what `strategy.run` returned."""
        return self.strategy.experimental_local_results(values)[0]

    def _place(self, batch: Batch[NDArray[Any]]) -> DeviceBatch:
        def spread(array: NDArray[Any]) -> Any:
            placed = []
            for name, part in zip(self._names, np.split(array, len(self._names)), strict=True):
                tensor = to_tensor(part)
                with tf.device(name):
                    placed.append(tf.identity(tensor))
            return self._per_replica(placed)

        if batch.labels.min() < 0:
            raise DataError(
                "an example has no label (-1), so it cannot be trained or evaluated on. "
                "Use a labelled subset."
            )
        labels = batch.labels if batch.targets is None else batch.targets
        return DeviceBatch(
            batch, [spread(a) for a in (batch.images, labels, batch.mask.astype(np.float32))]
        )

    def _per_replica(self, values: list[tf.Tensor]) -> Any:
        # The ids count over all hosts.
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group % len(values)]
        )


def _first_line(error: tf.errors.OpError) -> str:
    """TensorFlow's message may open with the Python stack of the op, and ends with the cause."""
    lines = [line.strip() for line in str(error.message).splitlines() if line[:1].strip()]
    causes = [line for line in lines if not line.startswith(("Graph execution", "Detected at"))]
    return (causes or [type(error).__name__])[0][:200]
