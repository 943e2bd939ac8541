import json

import pytest

import inception_input as ii
from tests.streams.test_mixtures import config_of
from tests.support import class_folders, command, execute

pytestmark = pytest.mark.slow


@pytest.fixture
def mixture(tmp_path):
    class_folders(tmp_path / "a/train", classes=("cat", "dog"))
    class_folders(tmp_path / "a/val", 2, classes=("cat", "dog"))
    class_folders(tmp_path / "b", classes=("dog", "eel"))
    return {name: {"data_dir": str(tmp_path / name), "weight": 1} for name in "ab"}


def test_keras_gets_the_pipelines_batches(mixture):
    config = config_of(mixture, features=None, num_epochs=2)
    expected = [batch.labels.tolist() for batch in ii.Pipeline(config)]
    assert [
        labels.numpy().tolist() for _, labels in ii.Pipeline(config).as_tf_dataset()
    ] == expected
    feed = ii.Pipeline(config).as_keras()
    assert [feed[step][1].tolist() for step in range(len(feed))] == expected[:2]


def test_train_resumes_a_mixture_with_other_weights(mixture, tmp_path):
    flags = ["--model=small", "--image_size=32", "--batch_size=4", "--shuffle=streams"]
    flags += [f"--train_dir={tmp_path}/run", "--eval_every_steps=2"]
    execute(command("train", *flags, f"--mixture={json.dumps(mixture)}", "--max_steps=2"))
    mixture["b"]["weight"] = 3
    text = execute(command("train", *flags, f"--mixture={json.dumps(mixture)}", "--max_steps=4"))
    assert "24 training examples in a, b" in text
    assert "eel" in (tmp_path / "run/model.json").read_text()
    assert (tmp_path / "run/checkpoint-00000004.npz").exists()
