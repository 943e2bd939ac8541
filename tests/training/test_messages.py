"""What the commands say and write, as far as that needs no training."""

import csv
import importlib
import sys

import numpy as np
import pytest

import inception_input as ii
from inception_input.training import gpus
from inception_input.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from inception_input.training.confusion import draw_matrix, write_class_reports
from tests.support import flip_byte


@pytest.mark.parametrize("name", ["train", "evaluate", "predict"])
def test_the_light_install_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(
        ii.ConfigError, match=rf"{name} needs .*pip uninstall inception-input-light"
    ):
        importlib.import_module(f"inception_input.{name}").main([])


@pytest.mark.parametrize("name", ["train", "evaluate"])
@pytest.mark.parametrize(
    "flag", ["label_maps=masks", "label_type=numbers", "label_type=multilabel"]
)
def test_other_targets_than_a_class_are_refused(name, flag, tmp_path):
    with pytest.raises(ii.ConfigError, match=rf"{flag.replace('=', ' is ')}.*only with one class"):
        importlib.import_module(f"inception_input.{name}").main(
            [f"--{flag}", f"--train_dir={tmp_path / 'run'}"]
        )
    assert not list(tmp_path.glob("run"))


def test_train_takes_only_the_data_format_of_its_models():
    main = importlib.import_module("inception_input.train").main
    with pytest.raises(ii.ConfigError, match="have channels last"):
        main(["--data_format=channels_first"])
    with pytest.raises(ii.ConfigError, match="only with one class"):
        main(["--data_format=channels_last", "--label_type=numbers"])


def test_an_unused_gpu_is_named_with_its_cure(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(gpus, "_DEVICE_PATTERNS", [f"{tmp_path}/nvidia[0-9]*"])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpus.warn_of_unused_gpu()
    assert not caplog.text
    (tmp_path / "nvidia0").touch()
    gpus.warn_of_unused_gpu()
    assert "pip install '.[gpu]'" in caplog.text
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    gpus.warn_of_unused_gpu()
    assert "CUDA_VISIBLE_DEVICES is '-1'" in caplog.text


def test_damage_anywhere_in_a_checkpoint_names_the_older_one(tmp_path):
    arrays = {
        name: [np.arange(3.0)] for name in ("weights/backbone", "averages/logits", "optimizer")
    }
    first, second, third = (
        save_checkpoint(tmp_path, Checkpoint(step, "small", 2, "sgd", [{}], arrays), 5)
        for step in (1, 2, 3)
    )
    sound, messages = third.read_bytes(), set()
    for offset in range(len(sound)):
        third.write_bytes(sound)
        flip_byte(third, offset)
        try:
            np.testing.assert_equal(load_checkpoint(third).arrays, arrays)
        except ii.DataError as error:
            messages.add(str(error).partition("). ")[2])
    assert messages == {f"Remove it to go on from {second}."}
    third.write_bytes(b"")
    second.write_bytes(sound[:-30])
    with pytest.raises(ii.DataError, match=f"Remove it and {second.name} to go on from {first}"):
        load_checkpoint(third)


def test_the_table_counts_each_class_and_keeps_its_name_as_text(tmp_path):
    write_class_reports(tmp_path, {(1, 1): 3, (1, 2): 1, (2, 2): 5}, ["0", "cat", "=dog"], 7)
    assert list(csv.reader((tmp_path / "accuracy_by_class.csv").read_text().splitlines()))[1:] == [
        ["7", "1", "cat", "4", "3", "0.7500", "'=dog"],
        ["7", "2", "'=dog", "5", "5", "1.0000", ""],
    ]


@pytest.mark.parametrize("classes", [3, 1000, 5000])
def test_true_classes_are_the_rows_of_the_picture(classes):
    everything_is_the_first = {(label, 0): 1 for label in range(classes)}
    picture = np.asarray(draw_matrix(everything_is_the_first, list(map(str, range(classes))), 1))
    rows, columns = np.nonzero((picture == [8, 69, 148]).all(axis=2))
    assert np.ptp(rows) + 1 >= 3 * (np.ptp(columns) + 1)
    assert max(picture.shape) < 1700
