import pytest

from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import class_folders, command, execute

RUN = [
    "--max_steps=150",
    "--checkpoint_every_steps=25",
    "--summary_every_steps=50",
    "--keep_checkpoints=2",
]


@pytest.fixture(scope="package")
def shards(tmp_path_factory):
    """Three classes: 70 images for training, and 20 for validation."""
    folder = tmp_path_factory.mktemp("training")
    options = {
        "train_directory": class_folders(folder / "photos", 30),
        "validation_fraction": 0.18,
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


@pytest.fixture(scope="package")
def finished(flags, tmp_path_factory):
    """A train_dir, and what its training printed."""
    folder = tmp_path_factory.mktemp("run")
    return folder, execute(command("train", *flags, *RUN, f"--train_dir={folder}"))
