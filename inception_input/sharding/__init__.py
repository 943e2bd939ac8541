"""From images, labels and boxes as they lie on disk, to shards. `job.make_shards` leads."""
