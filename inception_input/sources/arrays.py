"""Batches from data that is in memory, or mapped into it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inception_input.checks import optional, positive, require
from inception_input.errors import ConfigError, DataError
from inception_input.queues.producers import epoch_order, epochs


def to_one_hot(labels: NDArray[Any], num_classes: int) -> NDArray[np.float32]:
    """A label outside the classes gives a row of zeros."""
    return np.asarray(labels[..., None] == np.arange(num_classes), np.float32)


def check_labels(labels: NDArray[Any], num_classes: int, where: str) -> None:
    """Raises DataError, naming `where`, unless all are whole and from 0 to num_classes - 1."""
    wrong = (
        labels
        if labels.dtype.kind not in "iubf"
        else labels[(labels < 0) | (labels >= num_classes) | (labels % 1 != 0)]
    )
    if wrong.size:
        raise DataError(
            f"{where}: the label {wrong.flat[0]} is not a whole number from 0 to "
            f"{num_classes - 1}. Correct it, or raise num_classes."
        )


class ArrayDataset:
    """Makes batches from arrays of equal length, and copies only the rows of each batch.

    A batch is a tuple with one entry for each array. A list of sequences of unequal length gives
    two entries: the sequences, padded to the longest in the batch, and their int32 lengths.

    Args:
        *arrays: Arrays, memory maps or lists, each with one row for each example.
        shuffle: Whether each epoch has a new order.
        seed: It decides the orders, if `shuffle` is set.
        one_hot: Whether the last array holds labels, counted from 0, that are to arrive as float32
            one-hot rows.
        num_classes: The length of those rows. The default is the largest label plus 1.
        pad_value: The value with which sequences are padded.
        padded: The positions in `arrays`, counted from 0, of those to treat as sequences even if
            their lengths happen to agree.

    Attributes:
        num_examples: The number of rows in each array.
        epochs_completed: The number of epochs that `next_batch` has finished.

    Raises:
        ConfigError: If the arrays are empty or differ in length, or sequences differ in any axis
            but their first.
        DataError: If a label for `one_hot` is not a whole number from 0 to `num_classes - 1`.
    """

    def __init__(
        self,
        *arrays: Any,
        shuffle: bool = True,
        seed: int = 0,
        one_hot: bool = False,
        num_classes: int | None = None,
        pad_value: float = 0,
        padded: Sequence[int] = (),
    ) -> None:
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) != 1 or not lengths[0]:
            raise ConfigError(
                f"give arrays of one length, and not empty; these have the lengths {lengths}"
            )
        require(optional(positive), num_classes=num_classes)
        if any(not -len(arrays) <= place < len(arrays) for place in padded):
            raise ConfigError(
                f"padded is {padded!r}, but the arrays count from 0 to {len(arrays) - 1}"
            )
        padded = [place % len(arrays) for place in padded]
        self._columns = [
            _column(array, place in padded, pad_value) for place, array in enumerate(arrays)
        ]
        self._shuffle, self._seed = shuffle, seed
        self.num_examples = lengths[0]
        self._num_classes = None
        if one_hot:
            labels = np.asarray(arrays[-1])
            self._num_classes = num_classes or (
                max(0, int(labels.max())) + 1 if labels.dtype.kind in "iubf" else 1
            )
            check_labels(labels, self._num_classes, "the last array")
        self.epochs_completed = 0
        self._left = self._order(0)
        self._epochs_in_batches = 0

    def __len__(self) -> int:
        """Returns the number of examples."""
        return self.num_examples

    def next_batch(self, n: int) -> tuple[NDArray[Any], ...]:
        """Returns the next batch of an endless run, in which batches cross the ends of epochs.

        Args:
            n: The number of rows, which is at least 1 and may exceed the number of examples.
        """
        require(positive, n=n)
        parts = []
        while n:
            parts.append(self._left[:n])
            self._left, n = self._left[n:], n - len(parts[-1])
            if not len(self._left):
                self.epochs_completed += 1
                self._left = self._order(self.epochs_completed)
        return self._gather(np.concatenate(parts))

    def batches(
        self, batch_size: int, num_epochs: int | None = 1
    ) -> Iterator[tuple[NDArray[Any], ...]]:
        """Returns an iterator over the batches of whole epochs.

        A further call goes on with the next epoch's order. It does not affect `next_batch`.

        Args:
            batch_size: The number of rows in a batch. Each epoch's last batch may be shorter.
            num_epochs: The number of epochs, or None for no end.
        """
        require(positive, batch_size=batch_size)
        require(optional(positive), num_epochs=num_epochs)

        def generate() -> Iterator[tuple[NDArray[Any], ...]]:
            for _ in epochs(num_epochs):
                order = self._order(self._epochs_in_batches)
                self._epochs_in_batches += 1
                for start in range(0, len(order), batch_size):
                    yield self._gather(order[start : start + batch_size])

        return generate()

    def _order(self, epoch: int) -> NDArray[np.int64]:
        return epoch_order(self.num_examples, shuffle=self._shuffle, seed=self._seed, epoch=epoch)

    def _gather(self, rows: NDArray[np.int64]) -> tuple[NDArray[Any], ...]:
        parts = [
            column.gather(rows) if isinstance(column, _Sequences) else [np.asarray(column[rows])]
            for column in self._columns
        ]
        if self._num_classes:
            labels = parts[-1][0]
            parts[-1][0] = to_one_hot(
                labels[:, 0] if labels.shape[1:] == (1,) else labels, self._num_classes
            )
        return tuple(array for part in parts for array in part)


class _Sequences:
    def __init__(self, sequences: Sequence[Any], pad_value: float) -> None:
        self._sequences = [np.asarray(sequence) for sequence in sequences]
        filled = [sequence for sequence in self._sequences if len(sequence)] or self._sequences
        shapes = {sequence.shape[1:] for sequence in filled}
        if len(shapes) > 1:
            raise ConfigError(
                "sequences may differ only in their first axis, but their steps have the "
                f"shapes {shapes}"
            )
        self._step_shape = shapes.pop()
        self._dtype = np.result_type(*{sequence.dtype for sequence in filled})
        self._pad_value = pad_value

    def gather(self, rows: NDArray[np.int64]) -> list[NDArray[Any]]:
        lengths = np.array([len(self._sequences[row]) for row in rows], np.int32)
        padded = np.full(
            (len(rows), lengths.max(), *self._step_shape), self._pad_value, self._dtype
        )
        for out, row, length in zip(padded, rows, lengths, strict=True):
            if length:
                out[:length] = self._sequences[row]
        return [padded, lengths]


def _column(array: Any, padded: bool, pad_value: float) -> NDArray[Any] | _Sequences:
    boxed = isinstance(array, list | tuple) or getattr(array, "dtype", None) == np.dtype(object)
    nested = boxed and all(isinstance(item, list | tuple | np.ndarray) for item in array)
    if padded or (nested and len({len(item) for item in array}) > 1):
        return _Sequences(array, pad_value)
    return np.asarray(list(array) if nested else array)
