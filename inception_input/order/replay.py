"""Works out what a RandomShuffleQueue holds after some draws, without running it.

Records are named by their place in the order of arrival. While records still arrive, the window is
full before each draw, with the newest record in its last slot. The draw takes one slot's record
and moves that newest one there. So afterwards a slot holds the record that was newest at the last
draw to hit it, which NumPy finds for millions of draws at once. Only the draws that empty the
window at the end of an epoch are replayed one by one.
"""

import numpy as np
from numpy.typing import NDArray

from inception_input.queues.queue import shuffle_generator

_DRAWS_AT_ONCE = 1 << 20


def replay_window(
    seed: int, epoch: int, floor: int, total: int, draws: int
) -> tuple[NDArray[np.int64], int]:
    """The window, slot by slot, and how many of the epoch's `total` records have arrived."""
    floor = min(floor, total)
    steady_draws = min(draws, total - floor)
    if not floor:
        return np.empty(0, np.int64), draws
    # NumPy's Mersenne Twister gives the same numbers as Python's from the same state.
    *key, position = shuffle_generator(seed, epoch).getstate()[1]
    generator = np.random.RandomState()
    generator.set_state(("MT19937", np.array(key, np.uint32), position, 0, 0.0))
    window = np.arange(floor + 1)
    for first in range(0, steady_draws, _DRAWS_AT_ONCE):
        newest = floor + np.arange(first, min(steady_draws, first + _DRAWS_AT_ONCE))
        slots = (generator.random_sample(len(newest)) * (floor + 1)).astype(np.int64)
        np.maximum.at(window, slots, newest)
    size = floor
    for uniform in generator.random_sample(draws - steady_draws).tolist():
        window[int(uniform * size)] = window[size - 1]
        size -= 1
    return window[:size], floor + steady_draws
