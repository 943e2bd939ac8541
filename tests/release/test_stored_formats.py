"""What version 1 of each format stored must go on opening. Never regenerate these fixtures."""

import json
import shutil

import numpy as np
import pytest

import inception_input as ii
from inception_input import _native
from inception_input.assembly import open_dataset
from inception_input.containers.parsing import Parser
from inception_input.sharding.output import OutputFolder
from inception_input.sharding.work import ShardingJob, ShardPlan
from inception_input.training.checkpoints import load_checkpoint
from tests.support import ROOT

V1 = ROOT / "tests" / "fixtures" / "v1"


def config(**settings):
    return ii.load_config(V1 / "config.yaml", **{"data_dir": V1 / "shards"} | settings)


def test_shards_manifest_table_and_seek_index(caplog):
    dataset = open_dataset(config(num_classes=None), "train")
    assert (ii.Pipeline(config(num_classes=None)).num_classes, dataset.class_text(2)) == (3, "dog")
    assert dataset.shards.stored_counts() == [2, 2, 2]
    for record in dataset.shards.records(0):
        example = Parser().parse(record)
        assert len(example.boxes) == 1
        assert example.seek_index == _native.build_seek_index(example.image) != b""
    assert not caplog.text


@pytest.mark.parametrize(
    "case", json.loads((V1 / "states.json").read_text()), ids=lambda case: str(case["settings"])
)
@pytest.mark.libjpeg
def test_a_state_resumes_with_the_same_records_and_pixels(case, tmp_path):
    # Long enough that the turns of 64 records are part of what is checked.
    for number, path in enumerate(sorted((V1 / "shards").glob("train-*"))):
        (tmp_path / path.name).write_bytes(path.read_bytes() * (40 + 10 * number))
    with ii.Pipeline(
        config(data_dir=tmp_path, **case["settings"]), state=case["state"]
    ) as pipeline:
        batches = [next(pipeline) for _ in case["ids"]]
    assert [batch.ids.tolist() for batch in batches] == case["ids"]
    np.testing.assert_allclose(batches[0].images.mean(axis=(1, 2)), case["means"], atol=0.01)


def test_a_run_that_began_with_an_old_state_keeps_the_old_defaults():
    new = config(defaults_version=2, exif="auto")
    with ii.Pipeline(new) as fresh:
        state = next(fresh).state
        assert state["version"] == 2
        fresh.set_state(state | {"version": 1})
        for pipeline in (fresh, ii.Pipeline(new, state=state | {"version": 1})):
            assert (pipeline.config.defaults_version, pipeline.config.exif) == (1, "ignore")
            assert next(pipeline).state["version"] == 1
    with pytest.raises(ii.ConfigError, match="defaults_version is 1, but was 2"):
        ii.Pipeline(config(), state=state)


def test_a_stored_journal_is_read(tmp_path):
    """test_released_results.py checks that the fingerprints are still computed alike."""
    shutil.copytree(V1 / "shards", tmp_path, dirs_exist_ok=True)
    entries = json.loads((tmp_path / ".make_shards.json").read_text())["shards"]
    plans = [
        ShardPlan(name, "train", entry["fingerprint"], 2, list, list, list)
        for name, entry in entries.items()
    ]
    output = OutputFolder(tmp_path, ShardingJob(plans, {}), overwrite=False, version=1)
    assert (output.pending(), output.tally(plans[0]).written) == ([], 2)


def test_a_checkpoint_fits_todays_model_and_input(tf):
    """Each of its arrays was filled with its number, which lets the file compress."""
    from inception_input.training.learner import Learner
    from inception_input.training.network import Network

    class OneDevice:
        strategy = tf.distribute.get_strategy()

    checkpoint = load_checkpoint(V1 / "checkpoint-00000002.npz")
    network = Network(config(), checkpoint.num_classes)
    Learner(config(), OneDevice, network).restore(checkpoint.arrays, "the fixture")
    backbone = network.groups["backbone"]
    assert [int(variable.numpy().max()) for variable in backbone] == list(range(len(backbone)))
    assert next(ii.Pipeline(config(), state=checkpoint.input_state(0))).state["position"] == 12
