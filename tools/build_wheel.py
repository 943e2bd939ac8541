#!/usr/bin/env python3
"""Builds both Linux wheels, with libjpeg-turbo inside: tools/build_wheel.py [FOLDER]."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main(folder: Path) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # For patchelf.
    (ROOT / "build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        build = [
            *(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"),
            "-Ccmake.define.CMAKE_REQUIRE_FIND_PACKAGE_JPEG=ON",
            f"-Cbuild-dir={scratch}",  # The second wheel finds its extension compiled.
            f"--wheel-dir={scratch}",
        ]
        subprocess.run([*build, ROOT, ROOT / "light"], check=True)
        repair = [sys.executable, "-m", "auditwheel", "repair", "-w", str(folder)]
        subprocess.run(
            [*repair, *Path(scratch).glob("*.whl")], check=True, env=os.environ | {"PATH": path}
        )


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "dist"))
