"""The rules of structure that .importlinter cannot state: C++ includes, and private names."""

import ast
import graphlib
import re

from tests.support import ROOT

PACKAGE = ROOT / "inception_input"
NATIVE_LAYERS = [
    {"base"},
    {"records", "jpeg", "png", "augment", "pixels", "cache"},
    {"render"},
    {"python"},
]
PUBLIC_UNDERSCORES = {"_native", "_replace", "_asdict", "_fields", "_current_frames"}


def native_includes():
    """A header and its source file count as one unit."""
    graph = {}
    for path in [*PACKAGE.glob("native/*/*.h"), *PACKAGE.glob("native/*/*.cc")]:
        unit = (path.parent.name, path.stem)
        included = re.findall(r'#include "(\w+)/(\w+)\.h"', path.read_text())
        graph.setdefault(unit, set()).update(set(included) - {unit})
    return graph


def upward(graph, layers):
    level = {name: number for number, names in enumerate(layers) for name in names}
    return [
        (user, used)
        for user, imports in graph.items()
        for used in imports
        if used[0] != user[0] and level[used[0]] >= level[user[0]]
    ]


# These lean on private names of Pillow and PyTorch, and tests with those libraries hold them.
LEANING_ON_LIBRARIES = (
    "patching/",
    "images/pillow_calls",
    "pytorch/ranks",
    "transforms/from_torch",
)


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in PUBLIC_UNDERSCORES


def private_names_used(tree):
    """Those that the module imports, or reaches as attributes, but does not define itself."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
            (defined if is_own else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used.update(alias.name for alias in node.names)
    return sorted(filter(is_private, used - defined))


def test_includes_point_down_and_make_no_circle():
    graph = native_includes()
    assert sum(map(len, graph.values())) > len(graph)
    assert upward(graph, NATIVE_LAYERS) == []
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError.


def test_no_module_touches_anothers_private_names():
    found = {
        path.relative_to(PACKAGE): private_names_used(ast.parse(path.read_text()))
        for path in PACKAGE.rglob("*.py")
        if not str(path.relative_to(PACKAGE)).startswith(LEANING_ON_LIBRARIES)
    }
    assert {path: names for path, names in found.items() if names} == {}


def test_these_checks_can_fail():
    low, high = ("base", "scratch"), ("render", "chain")
    assert upward({low: {high}, high: {low}}, NATIVE_LAYERS) == [(low, high)]
    code = "from inception_input.errors import _hidden\ndef f(p): p._end = 1"
    assert private_names_used(ast.parse(code)) == ["_end", "_hidden"]
