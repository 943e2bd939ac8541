import sys
import tomllib
from pathlib import Path

import pytest

import inception_input as ii
from tests.support import ROOT, command, execute

COMMAND = Path(sys.executable).with_name("inception-input")


def test_version_help_and_a_wrong_command():
    assert execute([COMMAND, "--version"]) == f"inception-input {ii.__version__}\n"
    assert "make-shards" in execute([COMMAND])
    assert "did you mean 'make-shards'" in execute([COMMAND, "make-shard"], 1)
    assert "--data_dir" in execute([COMMAND, "check_shards", "--helpfull"])


@pytest.mark.parametrize(
    ("name", "module"),
    [("make-shards", "make_shards"), ("check", "check_shards")]
    + [(name, name) for name in ("preview", "train", "evaluate", "predict")],
)
def test_a_subcommand_is_its_module(name, module):
    assert execute([COMMAND, name, "--help"]) == execute(command(module, "--help"))


def test_the_light_distribution_lacks_only_the_trainer():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text()) for folder in (ROOT, ROOT / "light")
    )
    assert light["build-system"] == full["build-system"]
    full, light = full["project"], light["project"]
    assert light["dependencies"] == [
        each for each in full["dependencies"] if not each.startswith(("tensorflow", "keras"))
    ]
    assert light["optional-dependencies"] == {
        name: extra
        for name, extra in full["optional-dependencies"].items()
        if name not in ("gpu", "benchmark", "dev")
    }
    assert all(light[key] == full[key] for key in ("requires-python", "scripts"))
