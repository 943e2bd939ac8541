"""What `as_tf_dataset()` and `as_keras()` share: a batch in Keras's shape, and where a pass starts.

Keras takes a new iterator for each of its epochs, and for a look at the first batches before it
trains. An iterator that it has dropped may still be prefetching. So each pass keeps its own
position, and has the cursor seek it.
"""

import sys
import traceback
from typing import Any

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
        self.start = start
        self._batches_taken = 0  # Since `start`, by the pass that counts.
        self._counting: object = None

    def restart(self, start: Progress) -> None:
        """Has the next pass start there, whatever has been taken."""
        self.start, self._batches_taken = start, 0

    def begin_pass(self, steps: int | None) -> "Pass":
        """It starts after what the latest pass took, though a mere look uses nothing up.

        Args:
            steps: The batches in a pass, if it has an end.
        """
        if self.cursor.job.order.training and self._batches_taken:
            self.restart(self.advance(self.start, self._batches_used(steps)))
        this_pass = Pass(self, self.start)
        self._counting = None if _keras_is_looking() else this_pass.token
        return this_pass

    def note_batch(self, token: object) -> None:
        """Only the latest pass counts."""
        self._batches_taken += token is self._counting

    def look(self) -> Batch[NDArray[Any]]:
        """The first batch, which stays to be taken."""
        batch = Pass(self, self.start).take(0)
        self.cursor.move(self.cursor.job, self.start)
        return batch

    def follow(self, epoch: int, steps_per_epoch: int | None) -> None:
        """Has the next pass start where this epoch of Keras's starts in a whole `fit`."""
        if not self.cursor.job.order.training:
            return
        steps = self.count_batches(0) if self.epochs_in_pass else None
        steps = min(filter(None, (steps, steps_per_epoch)), default=0)
        start = self.advance(Progress(course=self.start.course), epoch * steps)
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
        job, taken = self.cursor.job, self._batches_taken
        if steps is None and job.shards.stored_counts() is not None:  # It is not worth a scan.
            steps = job.order.count_batches(job.count_records())
        steps = steps or taken + 1
        extra = taken % steps
        if extra <= _BATCHES_IN_A_LOOK:
            return taken - extra
        return taken - extra + steps if self.epochs_in_pass else taken


class Pass:
    """The batches of one of Keras's iterators, by their number."""

    def __init__(self, feed: Feed, start: Progress) -> None:
        self._feed, self._start = feed, start
        self.token = object()  # Others hold this, since holding the pass would make a cycle.
        self._next_step, self._next = 0, feed.advance(start, 0)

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
        feed.note_batch(self.token)
        return batch


def _keras_is_looking() -> bool:
    """Tells a look by who waits for the first batch, which a prefetching thread may be fetching.

    The number of batches cannot tell it. Prefetching may take a whole pass, or not, by chance.
    """
    return any(
        frame.f_code.co_name in _LOOKING_FUNCTIONS and "keras" in frame.f_code.co_filename
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    )


def _as_array(name: str, values: Any) -> NDArray[Any]:
    if not isinstance(values, list):
        return values  # type: ignore[no-any-return]
    if not all(isinstance(value, str | bytes | None) for value in values):
        raise ConfigError(
            f"the feature {name} is neither text nor numbers of one shape, so it makes no tensor. "
            "Leave it out of features, or read it from the pipeline's own batches."
        )
    return np.array([value or "" for value in values], object)
