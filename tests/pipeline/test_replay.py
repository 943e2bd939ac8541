import random

import pytest

from inception_input.order.replay import replay_window
from inception_input.queues import RandomShuffleQueue


@pytest.mark.parametrize("seed", range(40))
def test_a_refilled_queue_goes_on_as_the_real_one_does(seed):
    rng = random.Random(seed)
    total, floor = rng.choice([1, 2, 50, 3000]), rng.choice([0, 1, 49, 50, 700])
    draws, options = rng.randint(0, total), {"seed": seed << 30, "first_epoch": seed % 3}

    def drain(items, first_draw=0):
        queue = RandomShuffleQueue(total + floor + 1, floor, first_draw=first_draw, **options)
        queue.enqueue_many(items)
        queue.close()
        return list(queue)

    window, arrived = replay_window(*options.values(), floor, total, draws)
    assert drain([*window, *range(arrived, total)], draws) == drain(range(total))[draws:]
