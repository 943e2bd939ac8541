"""Absurd settings and files are refused quickly, in the package's own words."""

import io
import tarfile

import pytest

import inception_input as ii
from inception_input import queues, sources
from inception_input.commands import make_shards
from tests.support import class_folders, python, write_shards

DEEP = "[" * 100_000 + "]" * 100_000
DOUBLING = "".join(f"&a{n} [*a{n - 1}, *a{n - 1}], " for n in range(1, 60))


@pytest.mark.parametrize(
    "name",
    ["batch_size", "num_readers", "num_preprocess_threads", "prefetch_batches", "num_gpus"],
)
def test_a_count_has_a_stated_limit(name):
    with pytest.raises(ii.ConfigError, match=f"{name} is 1000000000, but must be at most"):
        ii.load_config(**{name: 10**9})


def test_thread_counts_of_the_other_sources():
    with pytest.raises(ii.ConfigError, match="num_threads is 1000000"):
        queues.batch(range(9), 2, num_threads=10**6)
    with pytest.raises(ii.ConfigError, match="num_readers is 1000000"):
        sources.read_csv("a.csv", [0], num_readers=10**6)


@pytest.mark.parametrize("name", ["batch_size", "flip", "shuffle", "config_version"])
@pytest.mark.parametrize("value", [DEEP[98_000:102_000], f"[&a0 1, {DOUBLING}]"], ids=len)
def test_yaml_that_is_deep_or_doubles_itself(tmp_path, name, value):
    (tmp_path / "my.yaml").write_text(f"{name}: {value}")
    with pytest.raises(ii.ConfigError, match=r"my\.yaml") as caught:
        ii.load_config(tmp_path / "my.yaml")
    assert len(str(caught.value)) < 1000


def test_a_deep_manifest(tmp_path):
    write_shards(tmp_path, [1])
    (tmp_path / "manifest.json").write_text(f'{{"inception-input manifest": {DEEP}}}')
    with pytest.raises(ii.ConfigError, match=r"manifest\.json is damaged"):
        ii.Pipeline(ii.load_config(data_dir=tmp_path))


def test_deep_json_archives_and_folders(tmp_path):
    photos = class_folders(tmp_path / "photos", 1)
    flags = [f"--train_directory={photos}", f"--output_directory={tmp_path}/out"]
    (tmp_path / "boxes.json").write_text(f'{{"images": {DEEP}}}')
    content = b""
    for _ in range(20):
        with tarfile.open(tmp_path / "boxes.tar", "w") as archive:
            (member := tarfile.TarInfo("inner.tar")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
        content = (tmp_path / "boxes.tar").read_bytes()
    for name, problem in [("boxes.json", "nested too deeply"), ("boxes.tar", "within 8 archives")]:
        with pytest.raises(ii.ConfigError, match=problem):
            make_shards.main([*flags, f"--bounding_box_file={tmp_path / name}"])
    photos.joinpath(*"a" * 120).mkdir(parents=True)
    with pytest.raises(ii.ConfigError, match="over 100 folders deep"):
        make_shards.main(flags)


def test_threads_that_the_system_refuses():
    code = (
        "import resource; from inception_input import queues\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))\n"
        "next(queues.batch(iter(int, 1), 2, function=abs, num_threads=4000))"
    )
    assert "ConfigError: the system refused the thread" in python(code, status=1)
