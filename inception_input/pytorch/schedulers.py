"""Refuses a schedule of learning rates that Accelerate would run through too soon.

PyTorch's loader has the length of a whole epoch until `prepare` shares it out, so Accelerate steps
a scheduler once for each rank. Ours has one rank's length from the start, and `prepare` tells it
nothing. So it can only look at what was prepared after its length was first taken.
"""

import gc
import sys
from typing import Any

from inception_input.errors import ConfigError


class SchedulerCheck:
    def __init__(self) -> None:
        self._prepared_before: set[int] | None = None
        self._is_done = False

    def note_length(self) -> None:
        if self._prepared_before is None and not self._is_done:
            self._prepared_before = set(map(id, _instances("AcceleratedOptimizer")))

    def run(self) -> None:
        before = self._prepared_before
        for each in () if before is None or self._is_done else _instances("AcceleratedScheduler"):
            is_hurried = each.step_with_optimizer and not each.split_batches
            if is_hurried and set(map(id, each.optimizers)).isdisjoint(before or ()):
                raise ConfigError(
                    "len(loader) was taken before Accelerate prepared the scheduler. It counts one "
                    "rank's steps, but Accelerate steps a scheduler once for each rank. Multiply "
                    "the schedule's length by accelerator.num_processes, and give the loader "
                    "rank=accelerator.process_index and world_size=accelerator.num_processes."
                )
        self._is_done = True


def _instances(name: str) -> list[Any]:
    module = sys.modules.get(f"accelerate.{name.removeprefix('Accelerated').lower()}")
    kind = getattr(module, name, None)
    return [each for each in gc.get_objects() if type(each) is kind] if kind else []
