import importlib.util
import re
import sys

import pytest

from inception_input.config.loading import SETTINGS
from inception_input.schema import settings_of
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.sources.test_image_sequence import write_scenes
from tests.support import ROOT, class_folders, execute
from tools import write_settings_doc

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def examples():
    for page in PAGES:
        for number, code in enumerate(
            re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
        ):
            extra = re.search(r"^import (torch|timm|jax)", code, re.MULTILINE)
            yield pytest.param(
                code,
                extra and extra[1],
                id=f"{page.name}-{number}",
                marks=[pytest.mark.slow] * bool(extra),
            )


@pytest.mark.parametrize(("code", "extra"), list(examples()))
def test_example_runs(code, extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("inception_input.transforms.step.STEPS", {})  # An example adds one.
    make_shards(
        ShardOptions(
            train_directory=class_folders(tmp_path / "photos", 20),
            validation_fraction=0.2,
            output_directory="shards",
        )
    )
    write_scenes(tmp_path, 4)
    if not extra:
        exec(code, {})
    elif importlib.util.find_spec(extra):
        execute([sys.executable, "-c", code], cwd=tmp_path)
    else:
        pytest.skip(f"{extra} is not installed")


def test_the_settings_page_is_current():
    assert write_settings_doc.PATH.read_text() == write_settings_doc.page()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_use_real_flags(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-").replace("'", "")
                for title in re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            ]
    for tool, flags in re.findall(
        r"python -m inception_input\.(\w+)(.*)", text.replace("\\\n", "")
    ):
        known = (
            settings_of(ShardOptions)
            if tool == "make_shards"
            else [*SETTINGS, "config", "output", "json"]
        )
        assert set(re.findall(r"--(\w+)", flags)) <= set(known)
