"""No import runs upward or in a circle, and no module touches another's private names."""

import ast
import graphlib
import re

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "inception_input"
# A part may import from itself and from the layers below its own.
LAYERS = [
    {"errors", "version", "_native"},
    {"schema", "machine", "files"},
    {"queues", "storage", "images"},
    {"transforms", "order", "labelling"},
    {"containers", "config"},
    {"engine", "flags"},
    {"assembly"},
    {"adapters", "ingest", "inspection", "sources"},
    {"pipeline", "pytorch"},
    {"training"},
    {"train", "evaluate", "make_shards", "check_shards", "preview", "predict", "__init__"},
    {"__main__"},
]
NATIVE_LAYERS = [{"base"}, {"records", "jpeg", "augment", "pixels"}, {"render"}, {"python"}]
PUBLIC_UNDERSCORES = {"_native", "_replace", "_asdict", "_fields"}


def python_modules():
    paths = PACKAGE.rglob("*.py")
    return {
        path.relative_to(PACKAGE).with_suffix("").parts: ast.parse(path.read_text())
        for path in paths
    }


def python_imports(modules):
    """Each module's imports, those inside functions included."""

    def resolve(dotted):
        parts = tuple(dotted.split(".")[1:])
        while parts and not (
            parts in modules or (*parts, "__init__") in modules or parts == ("_native",)
        ):
            parts = parts[:-1]
        return (*parts, "__init__") if (*parts, "__init__") in modules else parts

    graph = {}
    for module, tree in modules.items():
        names = []
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names += [f"{node.module}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
        # A bare `import inception_input` is how a Ray task asks its worker for the version.
        graph[module] = {resolve(name) for name in names if name.startswith("inception_input.")}
    return graph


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


@pytest.mark.parametrize(
    ("graph", "layers"),
    [(python_imports(python_modules()), LAYERS), (native_includes(), NATIVE_LAYERS)],
    ids=["python", "c++"],
)
def test_imports_point_down_and_make_no_circle(graph, layers):
    assert sum(map(len, graph.values())) > len(graph)
    assert upward(graph, layers) == []
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError.


def test_no_module_touches_anothers_private_names():
    found = {module: private_names_used(tree) for module, tree in python_modules().items()}
    assert {module: names for module, names in found.items() if names} == {}


def test_these_checks_can_fail():
    modules = {
        ("errors",): ast.parse("def f(p):\n  from inception_input.engine import run\n  p._end = 1"),
        ("engine", "run"): ast.parse("from inception_input.errors import _hidden"),
    }
    graph = python_imports(modules)
    assert upward(graph, LAYERS) == [(("errors",), ("engine", "run"))]
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()
    assert list(map(private_names_used, modules.values())) == [["_end"], ["_hidden"]]
