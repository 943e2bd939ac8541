import importlib

import pytest

import inception_input as ii
from inception_input.commands import predict
from inception_input.commands.flags import parse_flags, parse_flags_and_paths
from inception_input.commands.train import FLAGS
from inception_input.config.fronts import Front


def parse(line):
    return parse_flags(line.split(), FLAGS, "")


def help_of(name, flag, capsys):
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"inception_input.commands.{name.replace('-', '_')}").main([flag])
    return capsys.readouterr().out


def test_flags_are_typed_and_only_the_given_ones_count():
    given = parse("--noflip --area_range=0.2,0.8 --seed 7 --xla=True --num_epochs=none")
    assert given == {
        "flip": False,
        "area_range": (0.2, 0.8),
        "seed": 7,
        "xla": True,
        "num_epochs": None,
    }


def test_hyphens_serve_in_names_but_stay_in_values():
    given = parse("--batch-size 4 --no-flip --noscaled-decode --train-dir=a-b --label-offset -1")
    assert given == parse(
        "--batch_size=4 --noflip --noscaled_decode --train_dir a-b --label_offset=-1"
    )
    assert given["train_dir"] == "a-b"
    assert parse_flags_and_paths(["--xla", "--", "--a-b"], FLAGS, "") == ({"xla": True}, ["--a-b"])


def test_a_file_of_flags_takes_hyphens_too(tmp_path):
    (tmp_path / "flags").write_text("--batch-size=4\n")
    assert parse(f"--flagfile={tmp_path}/flags") == {"batch_size": 4}


@pytest.mark.parametrize("line", ["photos --xla", "--xla photos", "--xla --data-dir photos"])
def test_the_data_is_a_plain_argument(line):
    assert parse(line) == {"data_dir": "photos", "xla": True}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("my photos", "already 'my', so the argument 'photos' is one too many"),
        ("photos --data_dir=shards", "already 'shards'"),
        ("--flip false", "Write --flip=false"),
        ("--run-once", "does not use --run_once"),
        ("--batch-sise=2", "did you mean --batch_size"),
    ],
)
def test_a_doubtful_command_line_is_refused(line, message):
    with pytest.raises(ii.ConfigError, match=message):
        parse(line)


@pytest.mark.parametrize(
    "name", ["train", "evaluate", "predict", "check", "preview", "make-shards"]
)
def test_help_is_one_screen_with_an_example(name, capsys):
    text = help_of(name, "--help", capsys)
    assert len(text.splitlines()) <= 40
    assert text.count(f"  inception-input {name} ") == 1
    assert "\n  --" in text


def test_helpfull_lists_by_section_the_flags_that_apply(capsys):
    text = help_of("train", "--helpfull", capsys)
    assert text.index("\norder:") < text.index("--min_after_dequeue") < text.index("\nimage:")
    assert "--optimizer" in text
    assert "--optimizer" not in help_of("predict", "--helpfull", capsys)
    with pytest.raises(ii.ConfigError, match="does not use --optimizer"):
        predict.main(["photo.jpg", "--optimizer=sgd"])


def test_a_front_refuses_a_keyword_that_it_would_ignore_but_not_a_files(tmp_path):
    front = Front("Loader", ["order", "flip"], ["repeats"], {"num_epochs": "Loop instead."})
    (tmp_path / "my.yaml").write_text("max_steps: 3")
    config = front.load_config(tmp_path / "my.yaml", seed=2, flip=False)
    assert (config.max_steps, config.seed, config.flip) == (3, 2, False)
    for name, message in {
        "max_steps": "Loader does not use max_steps.* Leave it out",
        "repeats": "does not use repeats",
        "num_epochs": "Loop instead",
        "sead": "did you mean seed",
    }.items():
        with pytest.raises(ii.ConfigError, match=message):
            front.load_config(**{name: 1})
