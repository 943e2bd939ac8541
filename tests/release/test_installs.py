"""Other ways to build and install, each into an environment of its own, outside the checkout."""

import re
import shutil
import site
import sys
import tomllib
import zipfile

import pytest

from tests.support import ROOT, class_folders, execute

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

ABOUT_THE_CHECKOUT = ("api_doc", "command", "docs", "layers")
LOADER = """
import sys
from inception_input.pytorch import DataLoader
count = sum(len(labels) for _, labels in DataLoader("shards", 4, shuffle=True, image_size=8))
print(count, "tensorflow" in sys.modules)
"""


class Environment:
    def __init__(self, folder, borrow_dependencies):
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        execute([sys.executable, "-m", "venv", folder / "venv"])
        if borrow_dependencies:
            self.borrow_dependencies()

    def borrow_dependencies(self):
        """A plain path runs none of the hooks that point to the checkout."""
        packages = next(self.folder.glob("venv/lib/*/site-packages"))
        (packages / "zz.pth").write_text(site.getsitepackages()[0])

    def install(self, *arguments):
        self.run("-m", "pip", "install", "--quiet", "--no-compile", *arguments)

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
    execute([sys.executable, "tools/build_wheel.py", folder], timeout=1200)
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
    light.install(
        request.getfixturevalue("wheels")["inception_input_light"]
        if source == "wheel"
        else f"git+file://{ROOT}#subdirectory=light"
    )
    light.run("-m", "pip", "check")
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
    plain.install(
        "--no-deps",
        "--force-reinstall",
        f"git+file://{ROOT}",
        "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_JPEG=ON",
        "-Ccmake.define.II_WERROR=ON",
    )
    assert plain.native("repr(_native.LIBJPEG_VERSION)") == "''"
    assert plain.run_main_job().count("libjpeg-dev") == 1
    # In a checkout, the sources hide the installed package but must still find its extension.
    assert str(plain.folder) in plain.run(
        "-c", "import inception_input._native as n; print(n.__file__)", cwd=ROOT
    )
    plain.run_tests("--ignore=tests/training")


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
    newer.install(
        "--no-deps",
        "--force-reinstall",
        ROOT,
        f"-Ccmake.define.JPEG_ROOT={tmp_path}/jpeg",
        "-Ccmake.define.II_WERROR=ON",
    )
    assert newer.native("_native.LIBJPEG_VERSION").startswith("3.")
    newer.run_tests(
        "tests/images", "tests/release/test_stored_formats.py", "-k", "not instruction_sets"
    )


@pytest.mark.oldest
def test_with_the_oldest_versions_that_we_declare(environment, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"]
    declared = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *extras["ray"],
        *extras["s3"],
    ]
    assert all(re.fullmatch(r"[\w-]+>=[\d.]+", requirement) for requirement in declared)
    oldest = environment(borrow_dependencies=False)
    oldest.install("--upgrade", "pip")
    oldest.install(
        *(requirement.replace(">=", "==") for requirement in declared),
        "cmake",
        "ninja",
        "pytest",
        "pytest-timeout",
        "moto[server]",
        "scipy",
    )
    oldest.install("--no-build-isolation", "--no-deps", ROOT)
    oldest.run_tests("--deselect=tests/release/test_docs.py")
    assert " passed" in oldest.run("-m", "pytest", "-q", "tests/adapters/test_ray.py")
