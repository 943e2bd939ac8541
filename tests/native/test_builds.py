"""The C++ core under the sanitizers, and on Arm."""

import json
import os
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from inception_input import _native
from inception_input.containers.example import BYTES, FLOATS, INTS, Feature, encode_example
from tests.containers.writers import write_tar
from tests.images.png_files import COLOR_TYPES, random_png
from tests.support import ROOT, encode, example, execute, photo, python, write_shard

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]


def build(name, target, *options):
    folder = ROOT / "build" / name
    with FileLock(folder.with_suffix(".lock")):  # Tests in other processes use the same build.
        execute(["cmake", "-S", ROOT, "-B", folder, "-DII_WERROR=ON", *options])
        execute(["cmake", "--build", folder, "--target", target, "-j", os.cpu_count()])
    return folder / "tests" / "native" / target


@pytest.fixture(scope="module")
def fuzzer():
    flags = (
        "-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all "
        "-D_GLIBCXX_ASSERTIONS"
    )
    return build("sanitized", "fuzz", f"-DCMAKE_CXX_FLAGS={flags}")


@pytest.mark.parametrize("simd", ["portable", "avx2", "avx512"])
def test_fuzz(fuzzer, tmp_path, simd):
    """FUZZ_ROUNDS and FUZZ_SEED make it longer, or other."""
    kinds = [
        {"subsampling": 0},
        {"subsampling": 1, "restart_marker_blocks": 2},
        {"optimize": True},
        {"subsampling": 2, "restart_marker_rows": 1},
        {"mode": "L"},
        {"progressive": True},
        {"progressive": True, "subsampling": 0, "restart_marker_blocks": 5},
        {"mode": "CMYK"},
    ]
    images = [encode(photo(75, 101, n), quality=93, **kind) for n, kind in enumerate(kinds)]
    for number, image in enumerate(images):
        (tmp_path / f"{number}.jpg").write_bytes(image)
    for color_type in COLOR_TYPES:  # The fuzzer's host takes the data as it is.
        data = random_png(np.random.default_rng(0), color_type, (29, 23), compress=bytes)
        (tmp_path / f"{color_type}.png").write_bytes(data)
    indexed = example(
        1,
        images[0],
        [(0.1, 0.2, 0.7, 0.9)],
        **{"image/seek_index": _native.build_seek_index(images[0])},
    )
    for number, payloads in enumerate(
        [[indexed, example(2), b""], [example(n, b"", [(0, 0, 1, 1)] * n) for n in range(6)]]
    ):
        write_shard(tmp_path / f"shard{number}", payloads)
    sides = {name: Feature(INTS, [4]) for name in ("height", "width", "depth")}
    labels = [Feature(BYTES, [b" 12"]), Feature(FLOATS, [3]), Feature(FLOATS, [0, 1, 0])]
    raw = [
        sides | {"image/encoded": Feature(BYTES, [bytes(64)]), "label": label} for label in labels
    ]
    write_shard(tmp_path / "raw", map(encode_example, raw))
    members = [(f"{'d/' * 60}{n}.{field}", b"1" * 9) for n in range(3) for field in ("cls", "jpg")]
    for format in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT):
        write_tar(tmp_path / f"{format}.tar", members, format=format)
    seeds = sorted(tmp_path.iterdir())
    if real := os.environ.get("INCEPTION_INPUT_TEST_DATA"):
        seeds += sorted(Path(real).glob("images/jpegn/test.4[14][01].jpg"))
    rounds, seed = (
        int(os.environ.get("FUZZ_ROUNDS", 6000)),
        int(os.environ.get("FUZZ_SEED", 0)) + len(simd),
    )
    reached = json.loads(
        execute(
            [fuzzer, seed, rounds, *seeds],
            env={"INCEPTION_INPUT_SIMD": simd},
            timeout=60 + rounds / 20,
        )
    )
    assert min(reached.values()) > rounds / 100


def test_the_portable_path_on_arm_gives_the_same_results(tmp_path):
    if platform.machine() != "x86_64" or not all(
        map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64"])
    ):
        pytest.skip("needs g++-aarch64-linux-gnu and qemu-user on x86-64")
    common = [
        "render_samples",
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_DISABLE_FIND_PACKAGE_JPEG=ON",
    ]
    cross = [
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        "-DCMAKE_EXE_LINKER_FLAGS=-static",
    ]
    arm = build("arm", *common, *cross)
    (tmp_path / "a.jpg").write_bytes(jpeg := encode(photo(200, 300), quality=90))
    start = _native.masked_crc32c(jpeg).to_bytes(4, "little") + _native.build_seek_index(jpeg)
    images = []
    for program in ([build("host", *common)], ["qemu-aarch64", arm]):
        output = subprocess.run(
            [*program, tmp_path / "a.jpg"],
            input=photo(97, 131).tobytes(),
            capture_output=True,
            check=True,
        ).stdout
        assert output.startswith(start)
        images.append(
            np.frombuffer(
                output[len(start) :],
                [(kind, kind, 24 * 53 * 53 * 3) for kind in ("f4", "f2", "u1")]
                + [("mixed", "u1", 300 * 53 * 53 * 3 + 3 * 16)],
            )
        )
    for kind, tolerance in [("f4", 1e-3), ("f2", 2e-3), ("u1", 1)]:
        np.testing.assert_allclose(
            *(image[kind].astype(float) for image in images), atol=tolerance, rtol=0
        )
    np.testing.assert_array_equal(*(image["mixed"] for image in images))
    pixels = next(arm.parents[2].rglob("inception_rows.cc.o"))
    assert execute(["aarch64-linux-gnu-objdump", "-d", pixels]).count(".4s") > 500  # It is NEON.


@pytest.mark.libjpeg
def test_a_libjpeg_turbo_that_calls_in_another_order_is_not_trusted(tmp_path):
    source, library = ROOT / "tests/native/other_libjpeg.cc", tmp_path / "other.so"
    execute(["g++", "-shared", "-fPIC", source, "-o", library, "-Wl,--no-as-needed", "-ljpeg"])
    code = """
from tests.images.png_files import COLOR_TYPES, random_png
from tests.support import *
from inception_input import _native
data, out = encode(photo(200, 300), quality=90), np.empty((90, 80, 3), np.uint8)
assert _native.decode_jpeg(data, out, 50, 60, fast_dct=False)
print(_native.can_feed_libjpeg(), (out == pillow_rgb(data)[50:140, 60:140]).all())
"""
    portable = {"INCEPTION_INPUT_SIMD": "portable"}
    assert python(code, env=portable) == "True True\n"
    assert python(code, env=portable | {"LD_PRELOAD": str(library)}) == "False True\n"
