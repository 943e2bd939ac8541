import json
import shlex
import shutil
import sys

import numpy as np
import pytest

from inception_input.training.checkpoints import list_checkpoints, load_checkpoint
from tests.support import command, execute, isolated

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Trains as the command does, then saves this process's own copy of every variable.
WORKER = """
import os, sys, numpy as np
from inception_input import flags, train
from inception_input.training import setup
quiet_start = setup.quiet_start
def start(config):
    from inception_input.training.learner import Learner
    step = Learner.step
    def step_and_save(self, *arguments):
        result = step(self, *arguments)
        np.savez(os.environ["DUMP"], *sum(self.arrays().values(), []))
        return result
    Learner.step = step_and_save
    return quiet_start(config)
setup.quiet_start = start
flags.run_command(train.main)
"""


def two_hosts(arguments, tmp_path):
    def host(index):
        cluster = {
            "cluster": {"worker": ["127.0.0.1:7100", "127.0.0.1:7101"]},
            "task": {"type": "worker", "index": index},
        }
        return shlex.join(
            [
                "env",
                f"TF_CONFIG={json.dumps(cluster)}",
                f"DUMP={tmp_path}/host{index}.npz",
                *map(str, arguments),
            ]
        )

    return execute(isolated(["sh", "-ec", f"{host(1)} & {host(0)}; wait $!"]), timeout=280)


def test_two_hosts_agree_resume_and_count_each_example_once(flags, tmp_path):
    train = [sys.executable, "-c", WORKER, *flags, "--learning_rate_schedule=staircase"]
    two_hosts([*train, f"--train_dir={tmp_path}/whole", "--max_steps=20"], tmp_path)
    first, second = (dict(np.load(tmp_path / f"host{n}.npz")) for n in (0, 1))
    np.testing.assert_equal(first, second)
    for steps in (12, 20):
        text = two_hosts(
            [*train, f"--train_dir={tmp_path}/parts", f"--max_steps={steps}"], tmp_path
        )
    assert text.count("Resuming from step 12") == text.count("on 19 examples") == 2
    np.testing.assert_equal(dict(np.load(tmp_path / "host1.npz")), first)
    text = two_hosts(
        command("evaluate", f"--checkpoint_dir={tmp_path}/parts", "--run_once"), tmp_path
    )
    assert text.count('"examples": 19') == 2


@pytest.mark.parametrize(
    "more",
    [
        ["--xla", "--num_gpus=2", "--dtype=uint8"],
        ["--mixed_precision=float16", "--num_gpus=2", "--dtype=float16", "--optimizer=rmsprop"],
        ["--mixed_precision=bfloat16", "--optimizer=sgd"],
        ["--model=EfficientNetB0", "--image_size=32", "--dtype=uint8"],
    ],
    ids=lambda more: more[0],
)
def test_other_settings_train_and_resume_exactly(flags, tmp_path, more):
    train = command(
        "train",
        *flags,
        "--max_steps=6",
        "--checkpoint_every_steps=3",
        "--eval_every_steps=none",
        *more,
    )
    execute([*train, f"--train_dir={tmp_path}/whole"])
    middle, end = list_checkpoints(tmp_path / "whole")
    (tmp_path / "parts").mkdir()
    shutil.copy(middle, tmp_path / "parts")
    execute([*train, f"--train_dir={tmp_path}/parts"])
    np.testing.assert_equal(
        load_checkpoint(tmp_path / "parts" / end.name).arrays, load_checkpoint(end).arrays
    )
    assert not np.array_equal(
        *(load_checkpoint(path).arrays["weights/logits"][0] for path in (middle, end))
    )


def test_inception_trains_on_real_photos(real_data, tmp_path):
    for path in real_data.glob("imagenet-sample/*"):
        (folder := tmp_path / "photos" / path.name[:9]).mkdir(parents=True)
        shutil.copy(path, folder)
    execute(
        command(
            "make_shards",
            f"--train_directory={tmp_path}/photos",
            f"--output_directory={tmp_path}/shards",
        )
    )
    execute(
        command(
            "train",
            "--config=configs/imagenet.yaml",
            f"--data_dir={tmp_path}/shards",
            f"--train_dir={tmp_path}/run",
            "--max_steps=2",
            "--batch_size=4",
        )
    )
    first = json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[0])
    # Two heads that know nothing, and the decay of 22 million weights of deviation 0.088.
    assert first["loss"] == pytest.approx(
        1.4 * np.log(1001) + 4e-5 * 21.8e6 * 0.088**2 / 2, abs=0.4
    )
    shutil.rmtree(tmp_path / "run")


def test_the_small_recipe_learns_real_digits(real_data, tmp_path):
    execute(
        command(
            "make_shards",
            f"--train_directory={real_data}/digits",
            "--validation_fraction=0.2",
            f"--output_directory={tmp_path}",
        )
    )
    execute(
        command("train", "--config=small", f"--data_dir={tmp_path}", f"--train_dir={tmp_path}/run")
    )
    result = json.loads(
        execute(command("evaluate", f"--checkpoint_dir={tmp_path}/run", "--run_once")).splitlines()[
            -1
        ]
    )
    assert result["examples"] == 200
    assert result["top1"] >= 0.95
