import pytest

from inception_input.ingest.job import make_shards
from inception_input.ingest.options import ShardOptions
from tests.support import class_folders


@pytest.fixture(scope="package")
def shards(tmp_path_factory):
    """Three classes: 71 images for training, and 19 for validation."""
    folder = tmp_path_factory.mktemp("training")
    options = {
        "train_directory": class_folders(folder / "photos", 30),
        "validation_fraction": 0.21,
        "train_shards": 3,
    }
    return make_shards(ShardOptions(output_directory=folder / "shards", **options)).folder


@pytest.fixture(scope="package")
def flags(shards):
    tiny = [
        "--image_size=16",
        "--batch_size=8",
        "--min_after_dequeue=20",
        "--warmup_steps=2",
        "--log_every_steps=5",
    ]
    return ["--config=small", f"--data_dir={shards}", *tiny]
