"""The start of a run on a folder and on tars, at ImageNet's number of images."""

import io
import json
import os
import tarfile
import time
from pathlib import Path

import inception_input as ii
from tools.benchmarks.scale import RECORDS, SHARDS, in_new_process, peak_megabytes
from tools.benchmarks.workspace import Workspace

_CLASSES = 1000


def _write_folder(root: Path, photo: bytes) -> None:
    """A class's files are links to its first, which saves the disk."""
    for label in range(_CLASSES):
        (folder := root / f"n{label:08d}").mkdir(parents=True)
        first, *others = (
            f"{folder}/n{label:08d}_{n}.JPEG" for n in range(label, RECORDS, _CLASSES)
        )
        Path(first).write_bytes(photo)
        for other in others:
            os.link(first, other)


def _write_tars(root: Path, photo: bytes) -> None:
    """The tars are links to two, which differ by one sample. Each member has a PAX header."""
    root.mkdir()
    for shard in range(SHARDS):
        count = len(range(shard, RECORDS, SHARDS))
        if not (model := root / f".{count}").exists():
            with tarfile.open(model, "w") as archive:
                for number in range(count):
                    for field, data in (("cls", b"%d" % (number % _CLASSES)), ("jpg", photo)):
                        member = tarfile.TarInfo(f"{number:09d}.{field}")
                        member.size, member.mtime = len(data), time.time()
                        archive.addfile(member, io.BytesIO(data))
        os.link(model, root / f"train-{shard:04d}.tar")


def _start(config: ii.Config) -> tuple[float, float, int, int]:
    started = time.perf_counter()
    with ii.Pipeline(config) as pipeline:
        records, state = pipeline.num_records, next(pipeline).state
        return time.perf_counter() - started, peak_megabytes(), records, len(json.dumps(state))


def run(workspace: Workspace) -> None:
    for name, write in (("folder", _write_folder), ("tars", _write_tars)):
        write(root := workspace.folder / name, workspace.tiny[0])
        time.sleep(2)  # The listing of a folder that has only just changed is not kept.
        for when, shuffle in (("first", "queue"), ("again", "queue"), ("again", "global")):
            config = ii.load_config(data_dir=root, shuffle=shuffle, image_size=16)
            seconds, megabytes, records, state = in_new_process(_start, config)
            print(
                f"{name}, {shuffle}, {when}: the length ({records:,}) and a batch take "
                f"{seconds:.1f} s "
                f"and {megabytes:,.0f} MB; the state has {state / 1000:.1f} kB"
            )
