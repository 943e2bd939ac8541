"""make_shards against a writer that decodes each image with TensorFlow, as the original's does."""

import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inception_input.machine import usable_cores
from tools.benchmarks.workspace import EXAMPLES, SHARDS, Workspace

_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
    "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def _write_with_tensorflow(files: list[Path], output: Path) -> None:
    import tensorflow as tf

    def write(shard: int) -> None:
        with tf.io.TFRecordWriter(str(output / str(shard))) as writer:
            for path in files[shard::SHARDS]:
                jpeg, example = path.read_bytes(), tf.train.Example()
                height, width, _ = tf.io.decode_jpeg(jpeg, channels=3).shape
                for key, number in (
                    ("height", height),
                    ("width", width),
                    ("class/label", int(path.parent.name)),
                ):
                    example.features.feature[f"image/{key}"].int64_list.value.append(number)
                example.features.feature["image/encoded"].bytes_list.value.append(jpeg)
                writer.write(example.SerializeToString())

    output.mkdir()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(write, range(SHARDS)))


def _make_shards(root: Path, output: Path) -> float:
    """Returns its peak memory in MB."""
    flags = [
        f"--train_directory={root}",
        f"--output_directory={output}",
        f"--train_shards={SHARDS}",
    ]
    command = [
        sys.executable,
        "-c",
        _MEASURED,
        sys.executable,
        "-m",
        "inception_input.make_shards",
        *flags,
    ]
    return int(subprocess.check_output(command)) * 1024 / 1e6


def run(workspace: Workspace) -> None:
    root, output = workspace.class_folders, workspace.folder / "written"
    files = sorted(root.glob("*/*"))
    _write_with_tensorflow(files[:SHARDS], output)  # TensorFlow's start is not counted. Ours is.
    rounds = []
    for _ in range(workspace.rounds):
        seconds = []
        for write in (
            lambda: _make_shards(root, output),
            lambda: _write_with_tensorflow(files, output),
        ):
            shutil.rmtree(output)
            started = time.perf_counter()
            write()
            seconds.append(time.perf_counter() - started)
        rounds.append(seconds)
    ours, theirs = (EXAMPLES / statistics.median(column) for column in zip(*rounds, strict=True))
    ratio = statistics.median(b / a for a, b in rounds)
    print(f"make_shards {ours:,.0f} images/s, TensorFlow {theirs:,.0f}: {ratio:.2f} times as fast")

    for copy in range(4):
        for folder in root.iterdir():
            (workspace.folder / "more").mkdir(exist_ok=True)
            (workspace.folder / "more" / f"{folder.name}.{copy}").symlink_to(folder)
    for source, count in ((root, EXAMPLES), (workspace.folder / "more", 4 * EXAMPLES)):
        shutil.rmtree(output)
        print(f"peak memory for {count:,} images: {_make_shards(source, output):.0f} MB")
