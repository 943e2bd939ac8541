"""What preprocessing on Ray leaves to the trainer's process, and costs the workers."""

import math
import statistics
from functools import partial

from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace, our_batches

_WANTED_IMAGES_PER_S = 25_000


def run(workspace: Workspace) -> None:
    for batch_size in (32, 256):
        print(f"batches of {batch_size}, uint8, shuffle: global, indexed shards")
        ours = partial(
            our_batches,
            data_dir=workspace.indexed,
            dtype="uint8",
            shuffle="global",
            batch_size=batch_size,
        )
        on_ray, local = compare(
            {"on Ray": partial(ours, ray_address="local"), "local": ours}, workspace.rounds
        ).values()
        share = statistics.median(a / b for a, b in zip(on_ray.cpu_ms, local.cpu_ms, strict=True))
        cost = statistics.median(on_ray.child_cpu_ms)
        print(
            f"the trainer's process spends {share:.0%} of its local CPU time; the workers and "
            f"Ray's own processes spend {cost:.2f} ms an image, so {_WANTED_IMAGES_PER_S:,} "
            f"images/s would take {math.ceil(cost * _WANTED_IMAGES_PER_S / 1000)} cores"
        )
