import csv
import gzip
import resource
import signal

import pytest

import inception_input as ii
from inception_input.files.locking import locked
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.support import (
    assert_same_batches,
    class_folders,
    command,
    encode,
    example,
    execute,
    flip_byte,
    photo,
    python,
    run,
    write_shard,
)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", 30, size=(90, 120))


def make(photos, output, **options):
    return make_shards(
        ShardOptions(
            **{"train_directory": photos, "output_directory": output, "train_shards": 4} | options
        )
    )


def test_the_bytes_are_the_same_at_any_thread_count(photos, tmp_path):
    for threads in (1, 7):
        make(
            photos,
            tmp_path / str(threads),
            num_threads=threads,
            validation_fraction=0.1,
            validation_shards=11,
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "7")


def test_after_a_kill_the_same_command_finishes_the_job(photos, tmp_path):
    code = (
        "import os, sys; from inception_input.sharding.output import OutputFolder as O; from "
        "inception_input.make_shards import main\n"
        "announce = O.announce\n"
        "O.announce = lambda self, shard, *rest: (announce(self, shard, *rest), '00002' in "
        "shard.name and os.kill(os.getpid(), 9))\n"
        "main(sys.argv[1:])"
    )
    output = tmp_path / "out"
    python(
        code,
        f"--train_directory={photos}",
        f"--output_directory={output}",
        "--train_shards=4",
        status=-signal.SIGKILL,
    )
    done = {path: path.stat().st_ino for path in output.glob("*train*")}
    assert len(done) == 2
    assert make(photos, output).reused_shards == 2
    assert all(path.stat().st_ino == inode for path, inode in done.items())
    make(photos, tmp_path / "clean")
    assert contents(output) == contents(tmp_path / "clean")


def test_a_failed_write_is_one_message_and_leaves_no_partial_shard(photos, tmp_path):
    flags = [f"--train_directory={photos}", f"--output_directory={tmp_path / 'out'}"]
    text = execute(
        command("make_shards", *flags),
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert "train-00000-of-00001" in text
    assert "Traceback" not in text
    assert not contents(tmp_path / "out")
    assert "90 written" in execute(
        ["tools/make_shards.py" if part == "-m" else part for part in command("make_shards")[:2]]
        + flags
    )


def test_other_shards_are_neither_overwritten_nor_mixed_in_unasked(photos, tmp_path):
    output = tmp_path / "out"
    make(photos, output)
    before = contents(output)
    for change in ({"seed": 1}, {"train_shards": 3}, {"validation_fraction": 0.1}):
        with pytest.raises(ii.ConfigError, match="--overwrite"):
            make(photos, output, **change)
        assert contents(output) == before
    with locked(output), pytest.raises(ii.ConfigError, match="another process"):
        make(photos, output)
    write_shard(output / "validation-old", [example(0)])
    (output / "train-notes.gz").write_bytes(gzip.compress(b"mine, and no shard"))
    make(photos, output, train_shards=1, overwrite=True)
    assert sorted(path.name for path in output.glob("*-*")) == [
        "train-00000-of-00001",
        "train-notes.gz",
    ]


def test_mostly_unusable_images_fail_and_names_stay_text(tmp_path):
    root = class_folders(tmp_path / "=cmd", 1, ["a"])
    for number in range(2):
        (root / "a" / f"{number}.jpg").write_text("<html>")
    assert "most images" in execute(
        command("make_shards", "--train_directory==cmd", "--output_directory=out"), 1, cwd=tmp_path
    )
    assert (
        list(csv.reader((tmp_path / "out" / "rejected.csv").read_text().splitlines()))[1][0]
        == "'=cmd/a/0.jpg"
    )


def test_the_index_is_small_and_changes_no_batch(photos, tmp_path):
    sizes = [
        make(photos, tmp_path / str(index), seek_index=index)
        .folder.joinpath("train-00000-of-00004")
        .stat()
        .st_size
        for index in (False, True)
    ]
    assert 1.01 < sizes[1] / sizes[0] < 1.04
    assert_same_batches(run(tmp_path / "False"), run(tmp_path / "True"))


def test_indexes_are_added_to_existing_shards_and_all_else_is_kept(tf, tmp_path):
    images = [
        encode(photo(100, 150), quality=90),
        encode(photo(100, 150), progressive=True),
        encode(photo(9, 9), "PNG"),
    ]
    payloads = [
        example(n, image, [(0.1, 0.2, 0.3, 0.4)], extra=b"\0mine") for n, image in enumerate(images)
    ]
    write_shard(tmp_path / "plain" / "train-a", payloads)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "train-a.gz").write_bytes(
        gzip.compress((tmp_path / "plain" / "train-a").read_bytes())
    )
    make_shards(ShardOptions(index_shards=tmp_path / "old", output_directory=tmp_path / "new"))
    copies = [
        tf.train.Example.FromString(r.numpy())
        for r in tf.data.TFRecordDataset(str(tmp_path / "new" / "train-a"))
    ]
    assert ["image/seek_index" in copy.features.feature for copy in copies] == [True, False, False]
    del copies[0].features.feature["image/seek_index"]
    assert copies == list(map(tf.train.Example.FromString, payloads))
    assert_same_batches(run(tmp_path / "new"), run(tmp_path / "old"))
    flip_byte(tmp_path / "plain" / "train-a", 99)
    for output, expected in [
        ("plain", "another --output_directory"),
        ("other", "record 0.*checksum"),
    ]:
        with pytest.raises(ii.InputError, match=expected):
            make_shards(
                ShardOptions(index_shards=tmp_path / "plain", output_directory=tmp_path / output)
            )
