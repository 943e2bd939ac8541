"""Each trainer runs for real, is killed, and goes on. Ranks are two gloo processes on loopback."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT, execute, isolated

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
pytest.importorskip("lightning")

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def train(trainer, launcher, photos, out, fatal_step=None):
    arguments = [
        sys.executable,
        *launcher,
        ROOT / "tests/pytorch/trainers.py",
        trainer,
        photos,
        out,
    ]
    # The shell is there because the first process of a namespace cannot kill itself.
    arguments = ["env", "GLOO_SOCKET_IFNAME=lo", "sh", "-c", '"$@"; exit $?', "sh", *arguments]
    if fatal_step is None:
        execute(isolated(arguments))
    else:
        done = subprocess.run(isolated([*arguments, str(fatal_step)]), capture_output=True)
        assert done.returncode


def log(out, kind, rank):
    return [json.loads(line) for line in (out / f"{kind}-{rank}.jsonl").read_text().splitlines()]


def assert_whole_epochs(out, kind, ranks):
    shares = [log(out, kind, rank) for rank in range(ranks)]
    steps = -(-21 // (4 * ranks))
    assert [len(share) for share in shares] == [3 * steps] * ranks
    for start in range(0, 3 * steps, steps):
        names = [n for share in shares for batch, _ in share[start : start + steps] for n in batch]
        assert len(names) == len(set(names)) == 21


@pytest.mark.parametrize(
    ("trainer", "launcher", "ranks", "fatal_steps"),
    [
        ("plain", [], 1, [8]),
        ("plain", TORCHRUN, 2, [4]),
        ("accelerate", TORCHRUN, 2, [4]),
        ("lightning-sampler", [], 1, [2, 6]),
        ("lightning-ddp", [], 2, [4]),
    ],
    ids=["plain", "torchrun", "accelerate", "lightning", "lightning-ddp"],
)
def test_a_killed_run_sees_the_batches_of_a_whole_one(
    photos, tmp_path, trainer, launcher, ranks, fatal_steps
):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(trainer, launcher, photos, whole)
    assert_whole_epochs(whole, "train", ranks)
    if "lightning" in trainer:
        assert_whole_epochs(whole, "val", 1)  # Each rank has them all.
        assert len(log(whole, "sanity", 0)) == 2
    for step in fatal_steps:
        train(trainer, launcher, photos, broken, step)
        assert log(broken, "train", 0) == log(whole, "train", 0)[:step]
    train(trainer, launcher, photos, broken)
    for rank in range(ranks):
        assert log(broken, "train", rank) == log(whole, "train", rank)


def test_lightning_starts_a_new_epoch_after_its_limit(photos, tmp_path):
    train("plain", [], photos, tmp_path / "whole")
    train("lightning-limited", [], photos, tmp_path / "limited")
    whole = log(tmp_path / "whole", "train", 0)
    assert log(tmp_path / "limited", "train", 0) == [whole[n] for n in (0, 1, 6, 7, 12, 13)]
