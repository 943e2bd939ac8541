import pytest

from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions


@pytest.fixture
def shard(tmp_path, tf):
    """Runs make_shards. Returns its summary, and each file's features as TensorFlow reads them."""

    def run(**options):
        summary = make_shards(
            ShardOptions(**{"output_directory": tmp_path / "out", "overwrite": True} | options)
        )
        records = {}
        for path in sorted(summary.folder.glob("*-of-*")):
            for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
                features = {
                    key.removeprefix("image/"): list(
                        getattr(feature, feature.WhichOneof("kind")).value
                    )
                    for key, feature in tf.train.Example.FromString(record).features.feature.items()
                }
                edges = (
                    features[f"object/bbox/{edge}"] for edge in ("xmin", "ymin", "xmax", "ymax")
                )
                features["boxes"] = [
                    tuple(round(v, 3) for v in box) for box in zip(*edges, strict=True)
                ]
                features["shard"] = path.name
                records[features["filename"][0].decode(errors="replace")] = features
        return summary, records

    return run
