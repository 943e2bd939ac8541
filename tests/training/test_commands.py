import csv
import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image

import inception_input as ii
from inception_input.training.checkpoints import list_checkpoints, load_checkpoint
from tests.support import ROOT, command, execute, flip_byte, wait_until
from tests.training.conftest import RUN


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def test_a_run_learns_and_says_only_what_matters(finished):
    lines = finished[1].splitlines()
    assert lines[0].startswith("70 training examples")
    assert "CPU" in lines[1]
    assert all(line.startswith(("step ", "Saved ", "Finished ")) for line in lines[2:-1])
    assert "was the bottleneck" in lines[-1]
    assert metrics(finished[0])[-1] | {"top1": 1} == {
        "version": 1,
        "kind": "evaluation",
        "step": 150,
        "examples": 20,
        "top1": 1,
        "top5": 1,
    }
    assert metrics(finished[0])[-1]["top1"] > 0.9


def test_train_dir_holds_config_summaries_checkpoints_and_a_model(tf, finished):
    folder = finished[0]
    assert [path.name for path in list_checkpoints(folder)] == [
        "checkpoint-00000125.npz",
        "checkpoint-00000150.npz",
    ]
    events = tf.compat.v1.train.summary_iterator(str(next(folder.glob("events.*"))))
    assert {value.tag for event in events for value in event.summary.value} == {
        *("loss", "learning_rate", "accuracy", "images_per_s", "input_wait", "queue_fill"),
        *("images/batch", "images/crops", "evaluation/top1", "evaluation/top5"),
    }
    model = tf.keras.models.load_model(folder / "model.keras")
    averages = load_checkpoint(list_checkpoints(folder)[-1]).groups("averages")
    np.testing.assert_equal(model.get_weights(), averages["backbone"] + averages["logits"])
    batches = list(ii.Pipeline(ii.load_config(folder / "config.yaml"), training=False))
    hits = np.concatenate([(np.argmax(model(b.images), 1) == b.labels)[b.mask] for b in batches])
    assert hits.mean() == pytest.approx(metrics(folder)[-1]["top1"])


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_killed_and_stopped_runs_end_with_the_same_weights(flags, finished, tmp_path):
    train = command("train", *flags, *RUN, f"--train_dir={tmp_path}", "--num_preprocess_threads=3")
    for number, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]:
        with subprocess.Popen(train, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
            assert any(line.startswith("Saved") for line in process.stdout)
            assert any(line.startswith("step") for line in process.stdout)
            process.send_signal(number)
            rest = process.communicate(timeout=60)[0]
        assert process.returncode == status
        if number != signal.SIGKILL:
            assert (
                f"Stopped at step {load_checkpoint(list_checkpoints(tmp_path)[-1]).step}." in rest
            )
    assert "Resuming from step" in execute(train)
    np.testing.assert_equal(
        *(
            load_checkpoint(list_checkpoints(folder)[-1]).arrays
            for folder in (tmp_path, finished[0])
        )
    )
    steps = [line["step"] for line in metrics(tmp_path) if line["kind"] == "training"]
    assert steps == sorted(set(steps))


def test_divergence_keeps_the_last_good_checkpoint(flags, finished, tmp_path):
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    train = command("train", *flags, f"--train_dir={tmp_path}")
    text = execute([*train, "--initial_learning_rate=1e30"], 1)
    assert "NaN" in text
    assert f"last good checkpoint is {tmp_path}/checkpoint-00000150.npz" in text
    assert "Traceback" not in text
    assert "seed is 5, but was 0" in execute([*train, "--seed=5"], 1)
    list_checkpoints(tmp_path)[-1].write_bytes(b"PK\x03\x04 cut")
    assert f"Remove it to go on from {tmp_path}/checkpoint-00000125.npz" in execute(train, 1)


def test_bad_validation_data_costs_no_training(flags, shards, tmp_path):
    shutil.copytree(shards, tmp_path / "shards")
    flip_byte(tmp_path / "shards" / "validation-00000-of-00001", 100)
    more = [f"--data_dir={tmp_path}/shards", f"--train_dir={tmp_path}", "--eval_every_steps=3"]
    assert "DataError: " in execute(command("train", *flags, *more), 1)
    assert load_checkpoint(list_checkpoints(tmp_path)[-1]).step == 3


@pytest.mark.slow
def test_evaluate_matches_the_classes_of_other_data_by_name(finished, shards, tmp_path):
    for name in ("dog", "eel"):  # These have the labels 0 and 1 here, but 2 and 3 in the model.
        shutil.copytree(shards.parent / "photos" / name, tmp_path / "new" / name)
    flags = [f"--checkpoint_dir={finished[0]}", f"--eval_dir={tmp_path}", "--subset=train"]
    evaluate = command("evaluate", tmp_path / "new", *flags, "--run_once")
    assert json.loads(execute(evaluate).splitlines()[-1])["top1"] > 0.9
    (tmp_path / "new" / "eel").rename(tmp_path / "new" / "fox")
    assert "classes that the model lacks: fox" in execute(evaluate, 1)


def test_evaluate_once_and_watching(finished, tmp_path):
    older, newer = list_checkpoints(finished[0])
    text = execute(
        command(
            "evaluate",
            f"--checkpoint_dir={finished[0]}",
            "--run_once",
            "--batch_size=6",
            "--dtype=uint8",
        )
    )
    assert json.loads(text.splitlines()[-1]) == {
        key: metrics(finished[0])[-1][key] for key in ("step", "examples", "top1", "top5")
    }
    rows = list(
        csv.DictReader((finished[0] / "eval/accuracy_by_class.csv").read_text().splitlines())
    )
    assert [row["class"] for row in rows] == ["cat", "dog", "eel"]
    assert sum(int(row["examples"]) for row in rows) == 20
    assert sum(int(row["correct"]) for row in rows) / 20 == metrics(finished[0])[-1]["top1"]
    assert Image.open(finished[0] / "eval/confusion_matrix.png").height > 100
    watch = command(
        "evaluate",
        f"--config={finished[0]}/config.yaml",
        f"--checkpoint_dir={tmp_path}",
        "--eval_interval_secs=0.1",
        "--num_examples=11",
    )
    assert "no checkpoint" in execute([*watch, "--run_once"], 1)
    with subprocess.Popen(watch, stdout=subprocess.DEVNULL, cwd=ROOT) as process:
        try:
            for count, path in enumerate([older, newer], 1):
                (tmp_path / path.name).symlink_to(path)
                wait_until(
                    lambda n=count: (
                        (tmp_path / "eval/metrics.jsonl").exists()
                        and len(metrics(tmp_path / "eval")) == n
                    ),
                    60,
                )
        finally:
            process.kill()
    assert [(line["step"], line["examples"]) for line in metrics(tmp_path / "eval")] == [
        (125, 11),
        (150, 11),
    ]


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_two_logical_devices_fine_tune_a_checkpoint(flags, finished, tmp_path):
    more = [
        "--num_gpus=2",
        "--num_classes=7",
        "--num_epochs=1",
        f"--pretrained_model_checkpoint_path={finished[0]}",
        "--fine_tune",
    ]
    text = execute(command("train", *flags, f"--train_dir={tmp_path}", *more))
    assert "2 logical devices" in text
    assert "a new head for 7 classes" in text
    assert "num_classes is 7, but the data's classes need 4 outputs" in text
    assert (metrics(tmp_path)[-1]["step"], metrics(tmp_path)[-1]["examples"]) == (9, 20)


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_run_with_transforms_and_mixing_learns_and_is_evaluated_at_another_size(flags, tmp_path):
    ending = "Normalize: {mean: 0.4, std: 0.2}"
    options = [
        f"--transform=[RandomResizedCrop: 16, RandomHorizontalFlip, {ending}, RandomErasing]",
        f"--eval_transform=[Resize: 24, CenterCrop: 20, {ending}]",
        "--mixup_alpha=0.4",
        "--cutmix_alpha=1",
    ]
    execute(command("train", *flags, *options, "--max_steps=150", f"--train_dir={tmp_path}"))
    assert metrics(tmp_path)[-1]["top1"] > 0.9
    assert "RandomResizedCrop:" in (tmp_path / "config.yaml").read_text()
    printed = execute(command("evaluate", f"--checkpoint_dir={tmp_path}", "--run_once"))
    assert json.loads(printed.splitlines()[-1])["top1"] == metrics(tmp_path)[-1]["top1"]
