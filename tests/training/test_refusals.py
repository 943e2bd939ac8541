"""What the commands refuse before they load TensorFlow, so that it would not be lost or wrong."""

import shutil

import pytest

import inception_input as ii
from inception_input.assembly import open_dataset
from inception_input.commands import evaluate, predict, preview, train
from inception_input.training import saved_run
from inception_input.training.checkpoints import list_checkpoints
from tests.support import ROOT


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run", ignore=shutil.ignore_patterns("eval"))


@pytest.mark.parametrize("name", ["config.yaml", "model.keras", "model.json", "metrics.jsonl"])
@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_train_replaces_no_file_of_someone_elses(flags, finished, tmp_path, name, has_checkpoint):
    (tmp_path / name).write_text("seed: 0")
    if has_checkpoint:
        shutil.copy(list_checkpoints(finished[0])[-1], tmp_path)
    with pytest.raises(ii.ConfigError, match=f"{name} is in the way.*--train_dir"):
        train.main([*flags, f"--train_dir={tmp_path}"])
    assert (tmp_path / name).read_text() == "seed: 0"


def test_a_run_that_saved_nothing_can_start_again_unless_it_has_a_model(run):
    saved_run.require_room(run, resumes=True)
    with pytest.raises(ii.ConfigError, match=r"model\.keras is in the way"):
        saved_run.require_room(run, resumes=False)
    (run / "model.keras").unlink()
    shutil.copy(ROOT / "tests/fixtures/v1/config.yaml", run)
    saved_run.require_room(run, resumes=False)


def test_notes_in_a_runs_config_are_kept_when_it_resumes(run):
    config = ii.load_config(run / "config.yaml")
    noted = (run / "config.yaml").read_text() + "# A note.\n"
    (run / "config.yaml").write_text(noted)
    for _ in range(2):
        saved_run.write_run(config, open_dataset(config, "train"), run)
    assert [path.read_text() for path in run.glob("config.edited*")] == [noted]


@pytest.mark.parametrize("name", ["accuracy_by_class.csv", "confusion_matrix.png", "metrics.jsonl"])
def test_evaluate_replaces_no_file_of_someone_elses(run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ii.ConfigError, match=f"{name} is in the way.*--eval_dir"):
        evaluate.main([f"--checkpoint_dir={run}", f"--eval_dir={tmp_path}", "--run_once"])


def test_predict_replaces_no_table_of_someone_elses(run, tmp_path):
    (tmp_path / "labels.csv").write_text("file,label")
    with pytest.raises(ii.ConfigError, match="is in the way"):
        predict.main(["a.jpg", f"--checkpoint_dir={run}", f"--output={tmp_path}/labels.csv"])


@pytest.mark.parametrize("name", ["sheet.png", "sheet.jpg"])
def test_preview_replaces_its_own_sheet_but_no_photo(shards, tmp_path, name):
    arguments = [str(shards), "--count=1", "--image_size=16", f"--output={tmp_path / name}"]
    preview.main(arguments)
    preview.main(arguments)
    shutil.copy(shards.parent / "photos/cat/cat0.jpg", tmp_path / name)
    with pytest.raises(ii.ConfigError, match="is in the way"):
        preview.main(arguments)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--fine_tune", "needs weights to start from"),
        ("--num_classes=3", "Pass --num_classes=4"),
        ("--subset=validation", "eval_every_steps needs validation data"),
        ("--data_dir=https://ana:***@host/shards", "Give the whole URL with --data_dir"),
    ],
)
def test_train_refuses_what_it_cannot_do(flags, tmp_path, flag, message):
    with pytest.raises(ii.ConfigError, match=message):
        train.main([*flags, f"--train_dir={tmp_path}", "--eval_every_steps=5", flag])


def test_evaluate_guesses_no_settings(run):
    with pytest.raises(ii.ConfigError, match=r"image_size is 64 in small, but .* trained with 16"):
        evaluate.main([f"--checkpoint_dir={run}", "--config=small"])
    (run / "config.yaml").unlink()
    with pytest.raises(ii.ConfigError, match=r"has no config\.yaml"):
        evaluate.main([f"--checkpoint_dir={run}"])


def test_a_config_leaves_what_it_does_not_name_as_it_was_in_training(run, tmp_path):
    (tmp_path / "mine.yaml").write_text("config_version: 1\nbatch_size: 2")
    config, _ = saved_run.read_run({"config": f"{tmp_path}/mine.yaml"}, run)
    assert (config.batch_size, config.image_size, config.defaults_version) == (2, 16, 2)


def test_evaluate_holds_out_no_images_that_were_trained_on(run, shards):
    config = ii.load_config(
        run / "config.yaml", data_dir=shards.parent / "photos", validation_fraction=0.2
    )
    saved_run.write_run(config, open_dataset(config, "train"), run)
    with pytest.raises(ii.ConfigError, match=r"validation_fraction is 0\.5, but was 0\.2"):
        evaluate.main([f"--checkpoint_dir={run}", "--validation_fraction=0.5"])
