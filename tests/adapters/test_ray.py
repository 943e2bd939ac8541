import importlib.util
import sys

import pytest

import inception_input as ii
from tests.support import execute, isolated, run, write_shards


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")
@pytest.mark.parametrize("scenario", ["local", "sharding", "cluster", "mismatch", "unreachable"])
def test_scenario(scenario, tmp_path):
    assert "scenario passed" in execute(
        isolated([sys.executable, "-m", "tests.adapters.ray_scenarios", scenario, tmp_path]),
        timeout=380,
    )


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_shards(tmp_path, [1])
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ii.ConfigError, match=r"pip install '\.\[ray\]'"):
        run(tmp_path, ray_address="local")
