#!/usr/bin/env python3
"""Measures inception-input, and races it against other pipelines. Run nothing else meanwhile.

  tools/benchmark.py race                                  against tf.data, on generated photos
  tools/benchmark.py race --work resnet --data_dir=DATA    against PyTorch's loader, on your data
  tools/benchmark.py kernel threads --photos=FOLDER

docs/performance.md explains each benchmark, and has the current figures.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from inception_input import InputError, _native
from inception_input.machine import usable_cores
from tools.benchmarks import (
    cluster,
    containers,
    formats,
    fronts,
    gpu,
    kernel,
    race,
    scale,
    sharding,
    sources,
    stores,
    streams,
    threads,
    unchanged,
)
from tools.benchmarks.workspace import Workspace

BENCHMARKS = {
    "race": race.run,
    "patch": unchanged.run,
    "sampler": fronts.run_sampler,
    "keras": fronts.run_keras,
    "kernel": kernel.run,
    "large": kernel.run_large_photos,
    "formats": formats.run,
    "cache": formats.run_cache,
    "orientations": formats.run_orientations,
    "threads": threads.run,
    "cores": threads.run_scaling,
    "scale": scale.run,
    "containers": containers.run,
    "resume": scale.run_resume,
    "memory": scale.run_memory,
    "phone": scale.run_phone_photos,
    "sharding": sharding.run,
    "sources": sources.run,
    "stores": stores.run,
    "billion": streams.run_billion,
    "streams": streams.run_store,
    "mixing": streams.run_mixing,
    "ray": cluster.run,
    "gpu": gpu.run,
}


def _processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    family = f" (family {facts['cpu family']}, model {facts['model']})" if "model" in facts else ""
    return f"{facts.get('model name', platform.machine())}{family}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "benchmarks", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; race by default"
    )
    parser.add_argument(
        "--data_dir", help="local data in any container to race on, and to take photos from"
    )
    parser.add_argument("--file_pattern")
    parser.add_argument("--photos", type=Path, help="a folder of photos to use instead")
    parser.add_argument(
        "--work",
        choices=race.WORK,
        nargs="+",
        default=["inception"],
        help="what the race does to an image",
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--chart", type=Path, help="a PNG or SVG file for the race's chart")
    options = parser.parse_args()
    if unknown := set(options.benchmarks) - BENCHMARKS.keys():
        parser.error(
            f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}"
        )
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    print(
        f"{usable_cores()} cores of {_processor()}, {_native.SIMD}, libjpeg-turbo "
        f"{_native.LIBJPEG_VERSION or 'missing'}"
    )
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        workspace = Workspace(Path(folder), options)
        for name in options.benchmarks or ["race"]:
            print(f"\n== {name}")
            try:
                BENCHMARKS[name](workspace)
            except InputError as error:
                sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
