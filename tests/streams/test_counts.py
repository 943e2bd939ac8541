import json
import random
import shutil
import sys

import pytest
import yaml

import inception_input as ii
from inception_input.commands import index as command
from inception_input.containers import index
from inception_input.containers.framed import record_table
from tests.containers.writers import columns_of, make_items, write_parquet
from tests.streams.support import (
    Store,
    count_records,
    fetched_share,
    remote,
    write_sizes,
    write_tars,
)
from tests.support import (
    ROOT,
    assert_same_batches,
    config_for,
    execute,
    isolated,
    labels_of,
    run,
    write_shards,
)

COUNTS = [40, 75, 36]
NAMES = [f"{n:05d}.tar" for n in range(len(COUNTS))]
BY_NAME = dict(zip(NAMES, COUNTS, strict=True))
TIMM = {"filenames": NAMES, "shard_lengths": COUNTS, "num_samples": sum(COUNTS)}
WIDS = [{"url": name, "nsamples": count} for name, count in BY_NAME.items()]
SIDE_FILES = {
    "open_clip": {"sizes.json": json.dumps({name: str(n) for name, n in BY_NAME.items()})},
    "timm": {"_info.json": json.dumps({"splits": {"train": TIMM}})},
    "wids": {"set.json": json.dumps({"wids_version": 1, "shardlist": WIDS})},
    "energon": {".nv-meta/.info.yaml": yaml.dump({"shard_counts": BY_NAME})},
    "energon's offsets": {f"{name}.idx": "\0" * 8 * (n + 1) for name, n in BY_NAME.items()},
    "dali": {name.replace("tar", "idx"): f"v1.2 {n}\njpg 512" for name, n in BY_NAME.items()},
    "img2dataset": {
        name.replace(".tar", "_stats.json"): json.dumps({"count": 99, "successes": n})
        for name, n in BY_NAME.items()
    },
}
each_order = pytest.mark.parametrize("shuffle", ["streams", "queue", "global", "none"])


@pytest.fixture
def tars(tmp_path):
    return write_tars(tmp_path / "tars", COUNTS)


@pytest.fixture
def no_scan(monkeypatch):
    return lambda: monkeypatch.setattr(record_table, "scan_shard", None)


@pytest.mark.parametrize("tool", SIDE_FILES)
def test_a_side_file_spares_the_scan(tars, no_scan, tool):
    for name, text in SIDE_FILES[tool].items():
        (tars / name).parent.mkdir(exist_ok=True)
        (tars / name).write_text(text)
    no_scan()
    assert sorted(labels_of(run(remote(tars), shuffle="streams"))) == list(range(sum(COUNTS)))
    found = ii.describe(tars)
    assert found.side_files == sorted(SIDE_FILES[tool])
    assert "151 records" in str(found)


def test_a_table_beside_a_tar_counts_only_its_successes(tars, no_scan):
    for name, count in BY_NAME.items():
        rows = {"status": ["failed_to_download", *["success"] * count]}
        write_parquet(tars / name.replace("tar", "parquet"), rows, None)
    no_scan()
    assert count_records(tars) == sum(COUNTS)


def test_tensorflow_datasets_counts_its_shards(tmp_path, no_scan):
    for path in write_shards(tmp_path, COUNTS):
        path.rename(tmp_path / path.name.replace("train", "set-train.tfrecord"))
    splits = [{"name": "train", "shardLengths": list(map(str, COUNTS))}]
    (tmp_path / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    no_scan()
    assert count_records(tmp_path) == sum(COUNTS)


@pytest.mark.parametrize(
    "text", ["[1]", '{"00000.tar": -4}', '{"00000.tar": 1.5}', "{", '{"00001.tar": 75}']
)
def test_a_side_file_that_is_malformed_or_incomplete_only_costs_a_scan(tars, text):
    (tars / "sizes.json").write_text(text)
    assert count_records(tars) == sum(COUNTS)


@each_order
def test_side_files_change_no_batch(tars, shuffle):
    settings = {"shuffle": shuffle, "rank": 1, "world_size": 2}
    expected = run(tars, **settings)
    write_sizes(tars, COUNTS)
    for data in (tars, remote(tars)):
        assert_same_batches(expected, run(data, **settings))
        assert_same_batches(expected[21:], run(data, state=expected[20].state, **settings))


@each_order
@pytest.mark.parametrize(("promised", "bad"), [(78, 3), (70, 1)])
def test_a_wrong_count_gives_bad_records_and_changes_no_step(tars, shuffle, promised, bad):
    write_sizes(tars, [40, promised, 36])
    with pytest.raises(ii.DataError, match=f"has 75 records, but its side file counts {promised}"):
        run(tars, shuffle=shuffle)
    pipeline = ii.Pipeline(
        config_for(remote(tars), shuffle=shuffle, max_bad_records=bad, num_epochs=2)
    )
    batches = list(pipeline)
    assert len(batches) == -(-2 * (76 + promised) // 4)
    assert len(labels_of(batches)) == 2 * (76 + min(75, promised))
    assert pipeline.stats().bad_records == 2 * bad


def test_one_new_shard_costs_one_scan(tars):
    last = (tars / NAMES[2]).rename(tars.parent / NAMES[2])
    assert count_records(remote(tars)) == 115
    last.rename(tars / NAMES[2])
    assert count_records(remote(tars)) == 151
    assert NAMES[1] not in dict(Store.fetched)


@pytest.mark.parametrize("promised", [False, True])
def test_a_long_read_is_announced_with_the_cure(tars, monkeypatch, caplog, promised):
    state = run(tars, shuffle="streams", num_streams=1)[24].state
    if promised:
        write_sizes(tars, COUNTS)
    monkeypatch.setattr(index, "_LONG_READ_BYTES", 10)
    run(remote(tars), shuffle="streams", state=state)
    assert caplog.text.count(f"inception-input index --data_dir=counting://{tars}") == 1


def test_streams_fetch_each_byte_about_once(tmp_path):
    write_sizes(write_tars(tmp_path, [100] * 12, padding=20_000), [100] * 12)
    assert len(labels_of(run(remote(tmp_path), shuffle="streams", batch_size=8))) == 1200
    assert fetched_share(tmp_path) < 1.1


def test_an_index_lets_a_copy_resume_in_mid_shard(tmp_path, no_scan):
    command.main([str(write_tars(tmp_path / "first", [500, 500], padding=10_000))])
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    whole = run(copy, shuffle="streams", num_streams=2)
    no_scan()
    assert_same_batches(whole[241:], run(remote(copy), shuffle="streams", state=whole[240].state))
    assert fetched_share(copy) < 0.2


@each_order
def test_an_index_serves_every_order(tars, tmp_path, no_scan, shuffle):
    expected = run(tars, shuffle=shuffle, world_size=2, cache_dir=tmp_path / "cache")
    command.main([remote(tars), f"--index_file={tmp_path}/set.index"])
    no_scan()
    settings = {"shuffle": shuffle, "world_size": 2, "index_file": tmp_path / "set.index"}
    assert_same_batches(expected[9:], run(remote(tars), state=expected[8].state, **settings))


def test_indexing_again_reads_only_what_has_changed(tars, capsys):
    command.main([remote(tars)])
    shutil.copy(tars / NAMES[0], tars / NAMES[2])
    command.main([remote(tars)])
    assert dict(Store.fetched).keys() & {*NAMES[1:]} == {NAMES[2]}
    assert "155 records in 3 shards" in capsys.readouterr().out


def test_an_index_can_gather_side_files_alone(tars, monkeypatch):
    write_sizes(tars, COUNTS)
    monkeypatch.setattr(command, "scan_shard", None)
    command.main([str(tars), "--counts_only"])
    (tars / "sizes.json").unlink()
    assert ii.describe(tars).side_files == [index.FILE_NAME]


def test_an_index_spares_the_footers_of_parquet_files(tmp_path):
    for number in range(6):
        write_parquet(tmp_path / f"train-{number}.parquet", columns_of(make_items((4, 5, 3))))
    expected = run(tmp_path, shuffle="streams")
    command.main([str(tmp_path)])
    assert count_records(remote(tmp_path)) == 72
    assert len(dict(Store.fetched)) == 2
    assert_same_batches(expected, run(remote(tmp_path), shuffle="streams"))


@pytest.mark.slow
def test_an_index_can_be_made_on_ray(tars):
    pytest.importorskip("ray")
    arguments = [sys.executable, "-m", "inception_input", "index", tars, "--ray_address=local"]
    assert "151 records in 3 shards" in execute(isolated([*arguments, "--ray_timeout_s=100"]))


def test_index_replaces_no_other_file(tars):
    write_sizes(tars, COUNTS)
    with pytest.raises(ii.ConfigError, match="is no index"):
        command.main([str(tars), f"--index_file={tars}/sizes.json"])


def test_a_damaged_index_is_refused_or_changes_nothing(tars):
    command.main([str(tars)])
    sound, rng = (tars / index.FILE_NAME).read_bytes(), random.Random(0)
    expected = labels_of(run(tars, shuffle="global", batch_size=64))
    for _ in range(25):
        place = rng.randrange(len(sound))
        damaged = sound[:place] + rng.randbytes(2) + sound[place + rng.choice([2, 999]) :]
        (tars / index.FILE_NAME).write_bytes(damaged)
        try:
            assert labels_of(run(tars, shuffle="global", batch_size=64)) == expected
        except ii.ConfigError as error:
            assert "run inception-input index again" in str(error)


def test_an_index_of_version_1_opens(tmp_path, no_scan):
    for path in (ROOT / "tests/fixtures/v1/shards").glob("train-*"):
        shutil.copy(path, tmp_path)
    no_scan()
    stored = ROOT / "tests/fixtures/index_v1/shards.index"
    assert len(labels_of(run(tmp_path, shuffle="global", index_file=stored))) == count_records(
        ROOT / "tests/fixtures/v1/shards"
    )
