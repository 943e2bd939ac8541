import importlib.util
import sys
import types

import pytest

import inception_input as ii
from inception_input import _native
from inception_input.engine.ray import connection
from tests.support import assert_same_batches, execute, isolated, run, write_shards


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")
@pytest.mark.parametrize(
    "scenario",
    ["local", "targets", "private", "sharding", "cluster", "mismatch", "unreachable", "dead_head"],
)
def test_scenario(scenario, tmp_path):
    assert "scenario passed" in execute(
        isolated([sys.executable, "-m", "tests.adapters.ray_scenarios", scenario, tmp_path]),
        timeout=380,
    )


@pytest.mark.parametrize(("failures", "least_read"), [(1, 99), (3, 90), (1000, 0)])
def test_workers_read_again_after_a_failed_read(tmp_path, monkeypatch, failures, least_read):
    tried = []

    class OneWorker:
        def __init__(self, *_):
            self.cpus = lambda: 1

        def call(self, function, processor, records, *rest, cancelled):
            if _native.unread_records(records):
                tried.append(len(tried) >= failures)
                if not tried[-1]:
                    return None
            return function(processor, records, *rest)

    monkeypatch.setattr("inception_input.engine.ray.workers.Cluster", OneWorker)
    write_shards(tmp_path, [400])
    batches = run(tmp_path, shuffle="global", ray_address="local", ray_max_in_flight=1)
    assert_same_batches(batches, run(tmp_path, shuffle="global"))
    assert sum(tried) >= least_read
    assert tried.count(False) <= 8


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    write_shards(tmp_path, [1])
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ii.ConfigError, match=r"pip install '\.\[ray\]'"):
        run(tmp_path, ray_address="local")


def test_no_local_cluster_starts_if_rays_private_names_have_gone(monkeypatch):
    started = []
    ray = types.SimpleNamespace(
        is_initialized=lambda: False, init=lambda *a, **_: started.append(a)
    )
    for name, module in {"ray": ray, "ray._private": None, "ray._raylet": None}.items():
        monkeypatch.setitem(sys.modules, name, module)
    with pytest.raises(ii.ConfigError, match="cannot be made to keep a cluster private"):
        connection.connect("local", 10)
    assert not started
