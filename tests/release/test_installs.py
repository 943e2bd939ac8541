"""Other ways to build and install, each into an environment of its own, outside the checkout."""

import re
import shutil
import site
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, class_folders, execute

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

ABOUT_THE_CHECKOUT = ("api_doc", "command", "docs", "layers")
ABOUT_DECODING = (
    "tests/images",
    "tests/pipeline/test_decoded_cache.py",
    "tests/pipeline/test_faults.py",
    "tests/release/test_released_results.py",
    "tests/release/test_stored_formats.py",
    "tests/sharding/test_baseline_jpeg.py",
    "tests/sharding/test_output.py",
    "tests/transforms/test_in_pipeline.py",
)
OLDEST_EXTRAS = ("array-record", "heic", "http", "parquet", "ray", "s3")
IN_PARALLEL = ("--numprocesses=auto", "--dist=worksteal")
ALONE = ("--no-deps", "--ignore-installed")
STRICT = {"CMAKE_ARGS": "-DII_WERROR=ON"}
LOADER = """
import sys
from inception_input.pytorch import DataLoader
count = sum(len(labels) for _, labels in DataLoader("shards", 4, shuffle=True, image_size=8))
print(count, "tensorflow" in sys.modules)
"""


class Environment:
    def __init__(self, folder, borrow_dependencies):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        execute([sys.executable, "-m", "venv", "--without-pip", folder / "venv"])
        if borrow_dependencies:
            self.borrow_dependencies()

    def borrow_dependencies(self):
        """A plain path runs none of the hooks that point to the checkout."""
        packages = next(self.folder.glob("venv/lib/*/site-packages"))
        (packages / "zz.pth").write_text(site.getsitepackages()[0])

    def install(self, *arguments):
        """With uv, which links the large dependencies from its cache."""
        execute([sys.executable, "-m", "uv", "pip", "install", "--python", self.python, *arguments])

    def pip(self, *arguments, **options):
        execute([sys.executable, "-m", "pip", "--python", self.python, *arguments], **options)

    def build(self, source, name, *arguments, env=None):
        """Installs from source with pip, in a place where ccache knows what others compiled."""
        is_git, is_light = str(source).startswith("git+"), str(source).endswith("light")
        sources = {"CCACHE_BASEDIR": tempfile.gettempdir()} if is_git else {}
        folder = f"-Cbuild-dir={'../' * is_light}build/{name}"
        if not is_git:  # CMake would remember an earlier run's temporary folders.
            shutil.rmtree(ROOT / "build" / name, ignore_errors=True)
        env = STRICT | sources | (env or {})
        self.pip("install", "--no-compile", source, folder, *arguments, env=env, timeout=1400)

    def run(self, *arguments, **options):
        return execute([self.python, *arguments], **{"cwd": self.folder, "timeout": 1400} | options)

    def native(self, expression):
        return self.run("-c", f"from inception_input import _native; print({expression})").strip()

    def run_main_job(self):
        assert self.native("_native.__file__").startswith(str(self.folder))
        class_folders(self.folder / "photos")
        self.run(
            "-m",
            "inception_input.make_shards",
            "--train_directory=photos",
            "--validation_fraction=0.2",
            "--output_directory=shards",
        )
        text = self.run(
            "-m", "inception_input.train", "--config=demo", "--data_dir=shards", "--max_steps=3"
        )
        assert "Finished at step 3" in text
        return text

    def run_tests(self, *arguments):
        for name in ("tests", "docs", "tools", "configs"):
            shutil.copytree(ROOT / name, self.folder / name)
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, self.folder)
        # These read the checkout's sources, which are not here.
        ignored = [f"--ignore=tests/release/test_{name}.py" for name in ABOUT_THE_CHECKOUT]
        assert " passed" in self.run("-m", "pytest", "-q", "-m", "not slow", *ignored, *arguments)


@pytest.fixture
def environment(tmp_path):
    yield lambda borrow_dependencies=True: Environment(tmp_path, borrow_dependencies)
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    execute([sys.executable, "tools/build_wheel.py", folder], env=STRICT, timeout=1200)
    return {wheel.name.split("-")[0]: wheel for wheel in folder.glob("*manylinux*.whl")}


def test_both_wheels_hold_the_same_package_and_the_notices(wheels):
    full, light = (zipfile.ZipFile(wheel).namelist() for _, wheel in sorted(wheels.items()))
    package = {name for name in full if name.startswith("inception_input/")}
    assert package == {name for name in light if name.startswith("inception_input/")}
    assert {
        "inception_input/py.typed",
        "inception_input/_native.pyi",
        "inception_input/configs/imagenet.yaml",
    } <= package
    for names in (full, light):
        notices = {name.rpartition("/")[2] for name in names if "dist-info/licenses/" in name}
        assert {path.name for path in (ROOT / "notices").iterdir()} <= notices


def test_the_wheel_is_self_contained(environment, wheels):
    empty = environment(borrow_dependencies=False)
    empty.install(wheels["inception_input"])
    assert "inception_input.libs/libjpeg" in empty.native("open('/proc/self/maps').read()")
    empty.run_main_job()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_light_install_is_small_and_runs_the_loader(environment, request, source):
    light = environment(borrow_dependencies=False)
    light.install("pip")  # As in any new environment.
    if source == "wheel":
        wheel = request.getfixturevalue("wheels")["inception_input_light"]
        light.pip("install", "--no-compile", wheel)
    else:
        light.build(f"git+file://{ROOT}#subdirectory=light", "light")
    light.pip("check")
    files = (light.folder / "venv").rglob("*")
    assert sum(path.lstat().st_size for path in files) < 150e6
    class_folders(light.folder / "photos")
    command = light.python.with_name("inception-input")
    flags = ["--train_directory=photos", "--output_directory=shards"]
    execute([command, "make-shards", *flags], cwd=light.folder)
    text = execute([command, "train", "--config=demo", "--data_dir=shards"], 1, cwd=light.folder)
    assert "pip install" in text
    assert "Traceback" not in text
    pytest.importorskip("torch")
    light.borrow_dependencies()
    assert light.run("-c", LOADER).split()[-2:] == ["18", "False"]


def test_an_install_from_git_without_libjpeg_warns_once_and_works(environment):
    plain = environment()
    without = "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_JPEG=ON"
    plain.build(f"git+file://{ROOT}", "plain", *ALONE, without)
    assert plain.native("repr(_native.LIBJPEG_VERSION)") == "''"
    assert plain.run_main_job().count("libjpeg-dev") == 1
    # In a checkout, the sources hide the installed package but must still find its extension.
    assert str(plain.folder) in plain.run(
        "-c", "import inception_input._native as n; print(n.__file__)", cwd=ROOT
    )
    plain.run_tests(*ABOUT_DECODING)


def test_with_libjpeg_turbo_3(environment, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to fetch libjpeg-turbo 3")
    execute(
        [
            "micromamba",
            "create",
            "-y",
            "-q",
            "-p",
            tmp_path / "jpeg",
            "-c",
            "conda-forge",
            "libjpeg-turbo>=3",
        ]
    )
    newer = environment()
    jpeg = f"-Ccmake.define.JPEG_ROOT={tmp_path}/jpeg"
    newer.build(ROOT, tmp_path.name, *ALONE, "--no-build-isolation", jpeg)
    assert newer.native("_native.LIBJPEG_VERSION").startswith("3.")
    newer.run_tests(
        "tests/images", "tests/release/test_stored_formats.py", "-k", "not instruction_sets"
    )


@pytest.mark.oldest
def test_with_the_oldest_versions_and_compiler_that_we_declare(environment):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    declared = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *(each for name in OLDEST_EXTRAS for each in extras[name]),
    ]
    assert all(re.fullmatch(r"[\w-]+>=[\d.]+", requirement) for requirement in declared)
    assert shutil.which("g++-11"), "install g++-11"
    oldest = environment(borrow_dependencies=False)
    oldest.install(
        *(requirement.replace(">=", "==") for requirement in declared),
        *("moto[server]", "pytest", "pytest-timeout", "pytest-xdist", "scipy"),
    )
    oldest.build(ROOT, "oldest", "--no-deps", "--no-build-isolation", env={"CXX": "g++-11"})
    extension = Path(oldest.native("_native.__file__")).read_bytes()
    assert re.search(rb"GCC: \([^)]*\) 11\.", extension)
    oldest.run_tests(*IN_PARALLEL)
    assert " passed" in oldest.run("-m", "pytest", "-q", *IN_PARALLEL, "tests/adapters/test_ray.py")
