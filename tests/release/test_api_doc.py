import dataclasses
import functools
import importlib
import inspect
import re
import sys

import pytest

import inception_input as ii
from tests.support import ROOT, execute
from tools import write_api_doc

MODULES = list(write_api_doc.PAGES)
IMPORTABLE = [name for name in MODULES if name != "inception_input.pytorch"]


def documented(module_name):
    for entry in write_api_doc.entries(module_name):
        yield entry
        yield from entry.members


def names_of(parameters):
    return [name for each in parameters if (name := each.partition("=")[0].lstrip("*"))]


def names_in(docstring):
    """The names that stand in backticks, or before the colon of an item in a section."""
    items = re.findall(r"^    ([\w*, ]+):", docstring, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(items + re.findall(r"`(\w+)`", docstring))))


def listed_arguments(docstring):
    section = "".join(re.findall(r"^Args:\n((?:    .*\n?)+)", docstring, re.MULTILINE))
    return re.findall(r"\w+", " ".join(re.findall(r"^    (\S[^:]*):", section, re.MULTILINE)))


@pytest.mark.parametrize("module_name", MODULES)
def test_the_page_is_current(module_name):
    written = write_api_doc.path_of(module_name).read_text(encoding="utf-8")
    assert written == write_api_doc.page(module_name), "run tools/write_api_doc.py"


@pytest.mark.parametrize("module_name", MODULES)
def test_everything_in_the_reference_has_a_docstring(module_name):
    assert [entry.name for entry in documented(module_name) if not entry.docstring] == []


@pytest.mark.parametrize("module_name", MODULES)
def test_docstrings_name_every_argument_and_list_no_other(module_name):
    for entry in documented(module_name):
        arguments = set(names_of(entry.parameters or ()))
        assert arguments <= names_in(entry.docstring), entry.name
        if listed := listed_arguments(entry.docstring):
            assert sorted(listed) == sorted(arguments), entry.name


@pytest.mark.parametrize("result", [ii.Batch, ii.Stats])
def test_docstrings_name_every_field_of_a_result(result):
    fields = {field.name for field in dataclasses.fields(result) if field.name[0] != "_"}
    assert fields <= names_in(inspect.getdoc(result))


@pytest.mark.parametrize("module_name", IMPORTABLE)
def test_every_public_method_has_a_docstring_of_its_own_or_inherits_one(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        if inspect.isclass(exported := getattr(module, name)):
            for member, value in vars(exported).items():
                is_code = inspect.isfunction(value) or isinstance(
                    value, property | functools.cached_property
                )
                if is_code and not member.startswith("_"):
                    assert inspect.getdoc(getattr(exported, member)), f"{name}.{member}"


@pytest.mark.parametrize("module_name", IMPORTABLE)
def test_the_signatures_read_from_the_source_are_the_real_ones(module_name):
    module = importlib.import_module(module_name)
    listed = {entry.name for entry in write_api_doc.entries(module_name)}
    assert listed == set(module.__all__) - {"__version__"}
    for entry in documented(module_name):
        if entry.parameters is not None:
            real = inspect.signature(functools.reduce(getattr, entry.name.split("."), module))
            shown = inspect.signature(eval(f"lambda {', '.join(entry.parameters)}: None"))
            assert [(p.name, p.kind, p.default) for p in shown.parameters.values()] == [
                (p.name, p.kind, p.default) for p in real.parameters.values() if p.name != "self"
            ], entry.name


def test_the_pages_are_made_without_pytorch_or_keras():
    code = (
        "import sys; sys.modules.update(torch=None, keras=None, tensorflow=None)\n"
        "from tools.write_api_doc import PAGES, page\n"
        "assert all(map(page, PAGES))"
    )
    execute([sys.executable, "-c", code], cwd=ROOT)


def test_the_help_of_load_config_has_its_arguments_and_then_the_settings():
    text = inspect.getdoc(ii.load_config)
    assert 0 < text.index("\nArgs:\n") < text.index("\nbatch_size (default: ")
