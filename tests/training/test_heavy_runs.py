import json
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from inception_input.training.checkpoints import list_checkpoints, load_checkpoint
from tests.support import command, execute, isolated

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Trains as the command does, then saves this process's own copy of every variable.
WORKER = """
import os, sys, numpy as np
from inception_input.commands import flags
from inception_input.commands import train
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
    assert text.count("Resuming from step 12") == text.count("on 20 examples") == 2
    np.testing.assert_equal(dict(np.load(tmp_path / "host1.npz")), first)
    text = two_hosts(
        command("evaluate", f"--checkpoint_dir={tmp_path}/parts", "--run_once"), tmp_path
    )
    assert text.count('"examples": 20') == 2


# The last replica alone has rows that count, so only its gradients overflow. Then its images do.
OVERFLOW = """
import sys, numpy as np, inception_input as ii
from inception_input.training import setup
from inception_input.training.devices import Devices
from inception_input.training.learner import Learner
from inception_input.training.network import Network
config = setup.with_cluster_rank(ii.load_config(
    "small", data_dir=sys.argv[1], num_gpus=sys.argv[2], image_size=16, batch_size=8,
    mixed_precision="float16", min_after_dequeue=20))
devices = Devices(config)
with devices.strategy.scope():
    network = Network(config, 4)
learner, batch = Learner(config, devices, network), next(ii.Pipeline(config))
is_last = np.arange(8)[config.rank * 4 :][: len(batch.mask)] >= 4
def step(scale):
    learner._optimizer.dynamic_scale.assign(scale)
    before = learner.arrays()
    result = learner.step(next(devices.prefetch([batch])), 0, 0.01, False)
    after = learner.arrays()
    assert all(np.isfinite(a).all() for group in after.values() for a in group)
    pairs = [p for g in after if "/" in g for p in zip(before[g], after[g])]
    assert result.skipped == all(np.array_equal(*pair) for pair in pairs)
    return result.skipped, float(learner._optimizer.dynamic_scale.numpy()) / scale
batch.mask[:] = is_last
assert step(2.0**30) == (True, 0.5)
assert step(2.0) == (False, 1)
batch.images[is_last] *= 1e6
assert step(2.0) == (True, 0.5)
print("skipped together")
"""


def test_an_overflow_on_one_replica_is_skipped_by_all(shards, tmp_path):
    program = [sys.executable, "-c", OVERFLOW, shards]
    assert "skipped together" in execute([*program, 2])
    assert two_hosts([*program, 0], tmp_path).count("skipped together") == 2


def test_a_signal_ends_an_evaluation_which_the_resumed_run_repeats(flags, shards, tmp_path):
    shutil.copytree(shards, data := tmp_path / "shards")
    (validation,) = data.glob("validation-*")
    (long := tmp_path / "long").write_bytes(validation.read_bytes() * 100)
    validation.unlink()
    for number in range(500):
        (data / f"validation-{number}").hardlink_to(long)
    more = [f"--data_dir={data}", f"--train_dir={tmp_path}/run", "--max_steps=5"]
    train = command("train", *flags, *more, "--checkpoint_every_steps=1000")
    with subprocess.Popen(train, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("step 5/") for line in process.stdout)
        time.sleep(2)
        process.terminate()
        assert "Stopped at step 5." in process.communicate(timeout=30)[0]
    assert process.returncode == 143
    assert "step 5: validation accuracy" in execute([*train, "--num_examples=8"])


@pytest.mark.parametrize("kilobytes", [16, 2100])
def test_a_full_disk_is_one_message(flags, tmp_path, kilobytes):
    """The sizes fill it at the first summary and the checkpoint, or at the exported model."""
    train = command("train", *flags, f"--train_dir={tmp_path}", "--max_steps=2")
    mount = f"mount -t tmpfs -o size={kilobytes}k none {tmp_path}"
    text = execute(isolated(["sh", "-ec", f"{mount}; {shlex.join(train)}"]), status=1)
    assert f"No space left on device: '{tmp_path}/" in text.splitlines()[-1]
    assert "Traceback" not in text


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
    assert 170 < result["examples"] < 230
    assert result["top1"] >= 0.95
    shard = next(tmp_path.glob("validation-*"))
    lines = execute(command("predict", f"--checkpoint_dir={tmp_path}/run", "--json", shard))
    truth = {path.name: path.parent.name for path in real_data.glob("digits/*/*")}
    hits = [truth[p["file"]] == p["classes"][0] for p in map(json.loads, lines.splitlines())]
    assert (len(hits), np.mean(hits)) == (result["examples"], pytest.approx(result["top1"]))
