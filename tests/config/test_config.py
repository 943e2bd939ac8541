import dataclasses

import pytest

import inception_input as ii
from inception_input.config import dump_config
from inception_input.config.loading import bundled_configs
from inception_input.machine import cgroup_memory_limits, cgroup_quotas
from inception_input.schema import Implied
from tests.support import command, execute, python, write_shards


def load(tmp_path, text, encoding="utf-8", **settings):
    (tmp_path / "my.yaml").write_bytes(text.encode(encoding))
    return ii.load_config(tmp_path / "my.yaml", **settings)


def test_keyword_outranks_yaml_which_outranks_the_default(tmp_path):
    config = load(tmp_path, "order:\n  batch_size: 64\n  seed: 3\nimage_size: 100\n", seed=4)
    assert (config.batch_size, config.seed, config.image_size, config.shuffle) == (
        64,
        4,
        100,
        "queue",
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.seed = 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_yaml_as_editors_save_it(tmp_path, encoding):
    text = (
        "\r\ndata:  \r\n  data_dir: /données \r\n\r\noptimization:\r\n  "
        "initial_learning_rate: 1e-3\r\n"
    )
    config = load(tmp_path, text, encoding)
    assert (config.data_dir, config.initial_learning_rate) == ("/données", 0.001)


def test_no_break_spaces_are_spaces_except_within_a_value(tmp_path):
    config = load(tmp_path, "data:\xa0\n\xa0\xa0data_dir:\xa0my\xa0photos\nseed:\xa03")
    assert (config.data_dir, config.seed) == ("my\xa0photos", 3)


def test_the_schema_not_yaml_decides_types(tmp_path):
    config = load(
        tmp_path, "seed: 010\nsubset: 2024-01-01\nflip: no\nshuffle: none\nnum_epochs: null"
    )
    assert (config.seed, config.subset, config.flip) == (10, "2024-01-01", False)
    assert (config.shuffle, config.num_epochs) == ("none", None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "workers:\n  num_reader: 2",
            "line 2: unknown setting 'num_reader'; did you mean 'num_readers'",
        ),
        ("imag:\n  flip: true", "unknown section 'imag'; did you mean 'image'"),
        ("shuffle: globl", "did you mean 'global'"),
        ("batch_size: 0", "batch_size is '0', but must be at least 1"),
        ("batch_size: 2.5", "whole number"),
        ("area_range: [0.9, 0.1]", "the smaller first"),
        ("seed: 1\norder:\n  seed: 2", "line 3: seed is set twice"),
        ("order:\n\tseed: 1", "line 2: malformed YAML.*use spaces"),
        ("area_range: [0.1, 1", "malformed YAML"),
        ("seed:1", "a space after the colon"),
        ("seed: !!python/object/apply:os.getpid []", "malformed YAML"),
        ("batch_size: 10\nworld_size: 4", "multiple of world_size.*try 12"),
        ("rank: 1", "below world_size"),
        ("config_version: 3", "upgrade"),
    ],
)
def test_mistakes_name_the_file_and_the_cure(tmp_path, text, expected):
    with pytest.raises(ii.ConfigError, match=f"my.yaml.*{expected}"):
        load(tmp_path, text)


def test_memory_factor_stands_for_min_after_dequeue(tmp_path):
    assert (
        load(tmp_path, "min_after_dequeue: 5", input_queue_memory_factor=2).min_after_dequeue
        == 2048
    )
    with pytest.raises(ii.ConfigError, match="not both"):
        ii.load_config(min_after_dequeue=5, input_queue_memory_factor=2)


@pytest.mark.parametrize("name", bundled_configs())
def test_bundled_configs_survive_a_dump(tmp_path, name):
    config = ii.load_config(name, file_pattern=["a*", "{subset}*"], data_dir="yes")
    assert load(tmp_path, dump_config(config)) == config


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--batch_sise=2"], "did you mean --batch_size"),
        (["--config=imagnet"], "bundled names: deit, demo, dino, imagenet"),
        (["--data_dir=/no/such/folder"], "/no/such/folder does not exist"),
        (["--data_dir={shards}"], "Set --num_classes"),
    ],
)
def test_config_errors_are_one_message_before_tensorflow_loads(tmp_path, flags, expected):
    write_shards(tmp_path / "shards", [2])
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    flags = [flag.format(shards=tmp_path / "shards") for flag in flags]
    text = execute(command("train", *flags), status=1, env={"PYTHONPATH": str(tmp_path)})
    assert text.startswith("ConfigError: ")
    assert expected in text
    assert text.count("\n") == 1


def test_a_misspelt_model_is_one_message():
    text = execute(command("train", "--model=Resnet50"), status=1)
    assert text.startswith("ConfigError: ")
    assert text.endswith("did you mean 'ResNet50'?\n")


@pytest.mark.parametrize(
    "line", ["shuffle:", "shuffle: ~", "shuffle: null", "color_distortion:", "stall_timeout_s:"]
)
def test_a_value_that_may_mean_off_or_the_default_is_refused(tmp_path, line):
    with pytest.raises(ii.ConfigError, match=f"line 2: {line.split(':')[0]} .* Write 'none'"):
        load(tmp_path, f"seed: 0\n{line}\n")


def test_none_is_still_meant_where_it_is_written(tmp_path):
    assert load(tmp_path, "stall_timeout_s: null\ndata_dir:\n").stall_timeout_s is None
    assert load(tmp_path, "shuffle: none").shuffle == "none"


def test_a_file_of_version_1_keeps_the_defaults_of_its_time(tmp_path):
    old = load(tmp_path, "config_version: 1\nworld_size: 1")
    assert (old.defaults_version, old.exif, old.train_dir) == (1, "ignore", "/tmp/imagenet_train")
    assert isinstance(old.world_size, Implied)
    assert load(tmp_path, dump_config(old)) == old


def test_a_dump_keeps_what_was_chosen_apart_from_what_was_not(tmp_path):
    for settings, is_implied in [({}, True), ({"world_size": 1, "num_readers": 2}, False)]:
        again = load(tmp_path, dump_config(ii.load_config(**settings)))
        assert isinstance(again.world_size, Implied) == is_implied
        assert isinstance(again.num_readers, Implied) == is_implied


def test_neither_a_dump_nor_a_repr_shows_a_secret():
    urls = {"data_dir": "https://ana:secret@host/a", "labels_file": "https://host/b?sig=secret"}
    config = ii.load_config(**urls, file_pattern=("https://ana:secret@host/c",))
    for text in (dump_config(config), repr(config)):
        assert ("secret" in text, text.count("host/")) == (False, 3)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"num_workers": 4}, "did you mean 'num_preprocess_threads'?"),
        ({"drop_last": True}, "did you mean 'drop_remainder'?"),
        ({"crop_pct": 0.9}, "did you mean 'central_fraction'?"),
        ({"pin_memory": True}, "pins memory by itself when there is a GPU"),
        ({"shuffle": False}, "for false, write 'none'"),
        ({"shuffle": True}, "for true, write 'queue'"),
        ({"banana": 1}, "docs/settings.md lists them all"),
        ({"dtype": "tensor"}, "one of float32, float16, uint8"),
    ],
)
def test_advice_is_for_the_usual_names_and_for_near_misses_only(settings, advice):
    with pytest.raises(ii.ConfigError) as caught:
        ii.load_config(**settings)
    assert str(caught.value).endswith(advice)


def test_a_local_pipeline_imports_no_tensorflow_and_defines_no_flags(tmp_path):
    write_shards(tmp_path, [3])
    code = (
        "import sys, inception_input as ii, inception_input.sources, inception_input.queues\n"
        "list(ii.Pipeline(ii.load_config(data_dir=sys.argv[1], num_epochs=1)))\n"
        "print({'tensorflow', 'keras', 'absl', 'torch', 'ray'} & set(sys.modules))"
    )
    assert python(code, tmp_path) == "set()\n"


def test_cgroup_quotas_of_both_versions(tmp_path):
    files = {
        "membership": "0::/pod/box\n3:cpu,cpuacct:/job\n2:memory:/job",
        "pod/cpu.max": "250000 100000",
        "pod/box/cpu.max": "max 100000",
        "cpu/job/cpu.cfs_quota_us": "500000\n",
        "cpu/job/cpu.cfs_period_us": "100000\n",
        "pod/memory.max": "8000\n",
        "pod/box/memory.max": "max\n",
        "memory/job/memory.limit_in_bytes": "9000\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quotas(tmp_path / "membership", tmp_path) == [3, 5]
    assert cgroup_memory_limits(tmp_path / "membership", tmp_path) == [8000, 9000]
