"""What `as_tf_dataset()` and `as_keras()` share: a batch in Keras's shape, and where a pass starts.

Keras takes a new iterator for each of its epochs, and for a look at the first batches before it
trains. An iterator that it has dropped may still be prefetching. So each pass keeps its own
position, and has the cursor seek it.
"""

import itertools
import sys
import threading
import traceback
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from inception_input.engine.batch import Batch, wanted_of
from inception_input.engine.cursor import Cursor
from inception_input.errors import ConfigError
from inception_input.order.state import Progress

# A look at one batch takes up to so many, through the prefetching of tf.data and tf.distribute.
_BATCHES_IN_A_LOOK = 8
# Where Keras looks at a batch to learn its shapes.
_LOOKING_FUNCTIONS = ("_symbolic_build", "_maybe_symbolic_build", "get_tf_dataset")


@dataclass
class _Use:
    batches: int = 0  # Since the feed's `start`.
    is_open: bool = False  # Whether a tf.data iterator is known to be in this pass.


class Feed:
    """A pipeline's batches for Keras, pass after pass.

    Args:
        cursor: The pipeline's.
        start: Where the first pass starts.
        epochs_in_pass: None if a pass has no end.
        masked: Whether masked rows stay, with the mask as a third item.
        features: Whether the first item is a dict.
        one_hot: Whether labels become one-hot, where a batch has no targets.
    """

    def __init__(
        self,
        cursor: Cursor,
        start: Progress,
        epochs_in_pass: int | None,
        *,
        masked: bool,
        features: bool,
        one_hot: bool,
    ) -> None:
        self.cursor, self.epochs_in_pass = cursor, epochs_in_pass
        self.masked, self.features = masked, features
        self.one_hot_classes = cursor.job.processor.parser.num_classes if one_hot else None
        if one_hot and not self.one_hot_classes:
            raise ConfigError(
                "with mixup_alpha or cutmix_alpha the labels are one-hot, and the data does not "
                "list the classes. Set num_classes."
            )
        cursor.move(replace(cursor.job, allocate=cursor.job.allocator()), cursor.tally.progress)
        self.start = start
        self._use = _Use()  # Of the latest pass. What older ones take does not count.

    def restart(self, start: Progress) -> None:
        """Has the next pass start there, whatever has been taken."""
        self.start, self._use.batches = start, 0

    def begin_pass(self, steps: int | None) -> "Pass":
        """It starts after what the latest pass took, though a mere look uses nothing up.

        Args:
            steps: The batches in a pass, if it has an end.
        """
        if self.cursor.job.order.training and self._use.batches:
            self.restart(self.advance(self.start, self._batches_used(steps)))
        self._use = _Use()
        return Pass(self, self.start, _Use() if _keras_is_looking() else self._use)

    def look(self) -> Batch[NDArray[Any]]:
        """The first batch, which stays to be taken."""
        batch = Pass(self, self.start, _Use()).take(0)
        self.cursor.move(self.cursor.job, self.start)
        return batch

    def follow(self, epoch: int, steps_per_epoch: int | None, is_first: bool) -> None:
        """Has the next pass start where this epoch of Keras's starts in a whole `fit`.

        Within a `fit`, a tf.data iterator may go on, and be ahead of Keras. That is left as it is.
        """
        if not self.cursor.job.order.training:
            return
        steps = self.count_batches(0) if self.epochs_in_pass else None
        steps = min(filter(None, (steps, steps_per_epoch)), default=0)
        start = self.advance(Progress(course=self.start.course), epoch * steps)
        reached = self.advance(self.start, self._use.batches).position
        is_near = start.position <= reached < self.advance(start, steps).position
        if is_first or not (self._use.is_open or is_near):
            self.restart(self.start if start.position == self.start.position else start)

    def count_batches(self, position: int) -> int:
        """From this position to the end of the pass in which it lies. Passes must have an end."""
        job = self.cursor.job
        records = (self.epochs_in_pass or 0) * job.count_records()
        return job.order.count_batches(records - position % records) if records else 0

    def last_epoch(self, position: int) -> int | None:
        """The `num_epochs` of a run that ends with the pass in which this position lies."""
        if not self.epochs_in_pass:
            return None
        records = self.epochs_in_pass * self.cursor.job.count_records()
        return (position // records + 1) * self.epochs_in_pass

    def advance(self, start: Progress, batches: int) -> Progress:
        """Where the run is so many batches on. A pass's last batch may be short or dropped."""
        job, position = self.cursor.job, start.position
        if self.epochs_in_pass and batches >= (left := self.count_batches(position)):
            passes, batches = divmod(batches - left, max(1, self.count_batches(0)))
            epoch = (self.last_epoch(position) or 0) + passes * self.epochs_in_pass
            position = epoch * job.count_records()
        return start._replace(position=position + batches * job.order.batch_size)

    def arrays(self, batch: Batch[NDArray[Any]]) -> tuple[Any, ...]:
        """`(inputs, labels)`, or `(inputs, labels, mask)`."""
        is_whole = self.masked or batch.mask.all()

        def rows(array: NDArray[Any]) -> NDArray[Any]:
            return array if is_whole else array[batch.mask]

        views = tuple(map(rows, batch.views))
        inputs: Any = views if views[1:] else views[0]
        if self.features:
            features = {name: rows(_as_array(name, v)) for name, v in batch.features.items()}
            inputs = features | {"images": inputs}
        labels = rows(wanted_of(batch))
        if self.one_hot_classes and batch.targets is None:
            labels = (labels[:, None] == np.arange(self.one_hot_classes)).astype(np.float32)
        return (inputs, labels, batch.mask.astype(np.float32)) if self.masked else (inputs, labels)

    def _batches_used(self, steps: int | None) -> int:
        job, taken = self.cursor.job, self._use.batches
        if steps is None and job.shards.stored_counts() is not None:  # It is not worth a scan.
            steps = job.order.count_batches(job.count_records())
        steps = steps or taken + 1
        extra = taken % steps
        if extra <= _BATCHES_IN_A_LOOK:
            return taken - extra
        return taken - extra + steps if self.epochs_in_pass else taken


class Pass:
    """The batches of one of Keras's iterators, by their number."""

    def __init__(self, feed: Feed, start: Progress, use: _Use) -> None:
        self._feed, self._start, self._use = feed, start, use
        self._next_step, self._next = 0, feed.advance(start, 0)

    def __enter__(self) -> Self:
        self._use.is_open = True
        return self

    def __exit__(self, *_: object) -> None:
        self._use.is_open = False
        self._feed.cursor.leave(self)

    def take(self, step: int) -> Batch[NDArray[Any]]:
        """Any step can be taken, but only the one after the latest has been read ahead."""
        if step != self._next_step:
            self._next = self._feed.advance(self._start, step)
        self._next_step = step + 1
        return self.take_next()

    def take_next(self) -> Batch[NDArray[Any]]:
        """The batch after the latest. It counts as no step."""
        feed = self._feed
        batch, after = feed.cursor.take_at(self._next, feed.last_epoch(self._next.position), self)
        self._next = feed.advance(after, 0)
        self._use.batches += 1
        return batch


def _keras_is_looking() -> bool:
    """Tells a look by who waits for the first batch, which a prefetching thread may be fetching.

    The number of batches cannot tell it. Prefetching may take a whole pass, or not, by chance. On
    another thread only `fit`'s own look counts, since training prefetches during validation's.
    """
    for thread, top in sys._current_frames().items():
        codes = [frame.f_code for frame, _ in traceback.walk_stack(top)]
        names = [code.co_name for code in codes if "keras" in code.co_filename]
        for name, caller in itertools.pairwise(names):
            if name in _LOOKING_FUNCTIONS and (caller == "fit" or thread == threading.get_ident()):
                return True
    return False


def _as_array(name: str, values: Any) -> NDArray[Any]:
    if not isinstance(values, list):
        return values  # type: ignore[no-any-return]
    if not all(isinstance(value, str | bytes | None) for value in values):
        raise ConfigError(
            f"the feature {name} is neither text nor numbers of one shape, so it makes no tensor. "
            "Leave it out of features, or read it from the pipeline's own batches."
        )
    return np.array([value or "" for value in values], object)
