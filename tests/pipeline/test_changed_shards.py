"""No example is doubled or lost in silence when shards are not what they were."""

import gzip
import json
import os
import shutil

import pytest

import inception_input as ii
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import (
    assert_same_batches,
    class_folders,
    config_for,
    encode,
    example,
    flip_byte,
    photo,
    run,
    write_shard,
    write_shards,
)

each_mode = pytest.mark.parametrize("shuffle", ["queue", "global", "none"])


@pytest.fixture
def made(tmp_path):
    """Three shards of 12 records, with their manifest and table."""
    photos, folder = class_folders(tmp_path / "photos", 12), tmp_path / "made"
    make_shards(ShardOptions(train_directory=photos, output_directory=folder, train_shards=3))
    return folder


def as_released(state):
    """The first release kept one measure of each shard, and nothing else."""
    measure = "records" if all("records" in shard for shard in state["shards"]) else "bytes"
    return state | {"shards": [{"name": s["name"], measure: s[measure]} for s in state["shards"]]}


@each_mode
def test_a_resume_is_exact_with_a_partial_table_and_a_cut_shard(made, shuffle):
    shutil.copy(made / "train-00002-of-00003", made / "train-extra")
    os.truncate(cut := made / "train-00000-of-00003", cut.stat().st_size // 2)
    settings = {"shuffle": shuffle, "max_bad_records": 12, "num_epochs": 2, "file_pattern": "t*"}
    whole = run(made, **settings)
    for step, batch in enumerate(whole):
        assert_same_batches(run(made, state=batch.state, **settings), whole[step + 1 :])
    if shuffle != "global":  # The first release numbered such a shard's records by its headers.
        with pytest.raises(ii.ConfigError, match="train-00000-of-00003 is damaged or cut"):
            run(made, state=as_released(whole[1].state), **settings)


@each_mode
@pytest.mark.parametrize("change", ["emptied", "cut", "extended", "reordered"])
def test_a_shard_that_changes_during_a_run_is_an_error(tmp_path, shuffle, change):
    path = write_shards(tmp_path, [6, 6])[1]
    labels = {"emptied": [], "cut": [6, 7], "extended": range(6, 14), "reordered": range(11, 5, -1)}
    pipeline = ii.Pipeline(config_for(tmp_path, shuffle=shuffle, num_epochs=500, read_retries=0))
    next(pipeline)
    write_shard(tmp_path / "new", map(example, labels[change]))
    (tmp_path / "new").replace(path)
    with pytest.raises(ii.DataError, match=f"{path.name}: it has been cut, extended or replaced"):
        list(pipeline)


def test_a_shard_that_is_only_copied_again_is_read_on(tmp_path):
    path = write_shards(tmp_path, [6, 6])[1]
    pipeline = ii.Pipeline(config_for(tmp_path, num_epochs=200, read_retries=0))
    next(pipeline)
    shutil.copy(path, tmp_path / "new").replace(path)
    assert len(list(pipeline)) == 599


@each_mode
@pytest.mark.parametrize("left", [0, 5])
def test_a_count_that_contradicts_the_manifest_needs_max_bad_records(made, caplog, shuffle, left):
    (made / "records.table").unlink()
    write_shard(made / "train-00001-of-00003", [example(1)] * left)
    problem, lost = (
        f"00001-of-00003 has {left} records, but its side file counts 12",
        abs(left - 12),
    )
    with pytest.raises(ii.DataError, match=f"{problem}.* at least {lost}"):
        run(made, shuffle=shuffle, max_bad_records=lost - 1)
    run(made, shuffle=shuffle, num_epochs=2, max_bad_records=lost)
    assert caplog.text.count(problem) == 1


@each_mode
@pytest.mark.parametrize("named", [True, False])
def test_a_state_is_refused_for_shards_in_another_order(tmp_path, shuffle, named):
    payloads = [example(n, **{} if named else {"image/filename": b""}) for n in range(12)]
    write_shard(tmp_path / "train-a", payloads)
    state = run(tmp_path, shuffle=shuffle)[0].state
    write_shard(tmp_path / "train-a", [*payloads[:4], *payloads[:3:-1]])
    with pytest.raises(ii.ConfigError, match="train-a holds other records"):
        run(tmp_path, shuffle=shuffle, state=state)


def test_a_known_layout_shows_a_new_order_beyond_the_first_records(tmp_path):
    payloads = list(map(example, range(40)))
    write_shard(tmp_path / "train-a", payloads)
    state = run(tmp_path, shuffle="global")[0].state
    write_shard(tmp_path / "train-a", [*payloads[:30], *payloads[:29:-1]])
    with pytest.raises(ii.ConfigError, match="in another order"):
        run(tmp_path, shuffle="global", state=state)


@pytest.mark.parametrize(
    ("shuffle", "suffix"), [("queue", ""), ("queue", ".gz"), ("none", ""), ("global", "")]
)
def test_a_state_resumes_on_a_copy_with_seek_indexes(tmp_path, shuffle, suffix):
    path = tmp_path / "plain" / f"train-00000-of-00001{suffix}"
    write_shard(path, [example(n, encode(photo(200, 260, n), quality=95)) for n in range(12)])
    size = path.stat().st_size
    path.write_bytes(gzip.compress(path.read_bytes()) if suffix else path.read_bytes())
    whole = run(path.parent, shuffle=shuffle)
    make_shards(ShardOptions(index_shards=path.parent, output_directory=tmp_path / "indexed"))
    assert (tmp_path / "indexed" / "train-00000-of-00001").stat().st_size > size
    for state in (json.loads(json.dumps(whole[0].state)), as_released(whole[0].state)):
        assert_same_batches(run(tmp_path / "indexed", shuffle=shuffle, state=state), whole[1:])


def test_a_state_resumes_after_a_first_record_was_damaged(tmp_path):
    (path,) = write_shards(tmp_path, [12])
    whole = run(tmp_path, shuffle="none")
    flip_byte(path, 100)
    assert_same_batches(run(tmp_path, shuffle="none", state=whole[0].state), whole[1:])
