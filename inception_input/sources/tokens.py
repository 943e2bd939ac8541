"""Language-model batches from one long run of tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from inception_input.checks import positive, require
from inception_input.errors import ConfigError


def ptb_iterator(
    tokens: ArrayLike, batch_size: int, num_steps: int
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Makes one pass over a text, in batches for a language model.

    The text is cut into `batch_size` rows. Each row of a batch goes on where that row of the batch
    before ended, so that a recurrent state can be carried over. Tokens that do not fill a whole
    batch are left out.

    Args:
        tokens: The text, as one flat sequence of token ids.
        batch_size: The number of rows in a batch.
        num_steps: The number of tokens in a row of a batch.

    Returns:
        An iterator of `(inputs, targets)`. Both have the shape (batch_size, num_steps) and the type
            of the tokens, and the targets are one token ahead of the inputs.

    Raises:
        ConfigError: If `tokens` is not one flat sequence, or is too short for one batch.
    """
    require(positive, batch_size=batch_size, num_steps=num_steps)
    text = np.asarray(tokens)
    if text.ndim != 1:
        raise ConfigError(f"tokens must be one flat sequence, but has the shape {text.shape}")
    length = len(text) // batch_size
    if length <= num_steps:
        raise ConfigError(
            f"the text is too short: it has {len(text)} tokens, and one batch needs "
            f"{batch_size * (num_steps + 1)}. Lower batch_size or num_steps."
        )
    rows = text[: batch_size * length].reshape(batch_size, length)
    return (
        (
            np.array(rows[:, start : start + num_steps]),
            np.array(rows[:, start + 1 : start + num_steps + 1]),
        )
        for start in range(0, length - num_steps, num_steps)
    )
