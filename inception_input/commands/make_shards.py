"""Writes TFRecord shards from images, labels and boxes, or adds seek indexes to existing ones.

  inception-input make-shards photos --validation_fraction=0.1 --output_directory=shards

If it is interrupted, the same command finishes the job.
"""

import warnings
from collections.abc import Sequence

from inception_input.commands.flags import parse_flags
from inception_input.errors import DataError
from inception_input.schema import settings_of
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions

_COMMON = (
    *("output_directory", "validation_fraction", "validation_directory", "train_labels_file"),
    *("labels_file", "bounding_box_file", "max_side", "train_shards", "index_shards", "overwrite"),
)


def main(argv: Sequence[str]) -> None:
    """Runs the command. Raises DataError if most images are unusable or have no label."""
    flags = settings_of(ShardOptions).values()
    options = ShardOptions(**parse_flags(argv, flags, __doc__, _COMMON, data="train_directory"))
    warnings.filterwarnings("ignore", module="PIL")  # Mostly of EXIF, and naming no file.
    if options.ray_address:
        from inception_input.engine.ray.cluster import Cluster

        cluster = Cluster(options.ray_address, options.ray_timeout_s)
        summary = make_shards(
            options, cluster.call, max(options.num_threads, 2 * cluster.cpus()), print
        )
    else:
        summary = make_shards(options, say=print)
    print(summary)
    sound = [rejection for rejection in summary.total.rejections if rejection.is_sound]
    if lost := len(sound) + summary.total.lost:
        example = f", such as {sound[0].file}: {sound[0].reason}" if sound else ""
        raise DataError(
            f"{lost:,} images that may be sound were left out{example}. Mend the cause and run "
            "again. The shards have all the other images."
        )
    for subset, tally in summary.subsets.items():
        if len(tally.rejections) > tally.written or not tally.written:
            raise DataError(
                f"most images of the subset {subset} are unusable. The reasons are above; mend "
                "the files, then run again with --overwrite."
            )
