#!/usr/bin/env python3
"""Writes docs/api.md and the pages that it lists, from the signatures and docstrings.

It parses the source and inspects no live object. So it needs neither PyTorch nor Keras, and its
text does not depend on the machine or on the version of Python.
"""

import ast
import functools
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from inception_input.files.atomic import write_atomically

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = "inception_input"
PAGES = {
    PACKAGE: "api.md",
    f"{PACKAGE}.transforms": "api-transforms.md",
    f"{PACKAGE}.pytorch": "api-pytorch.md",
    f"{PACKAGE}.queues": "api-queues.md",
    f"{PACKAGE}.sources": "api-sources.md",
}
WIDTH = 100
NOTICE = "`tools/write_api_doc.py` generates this page from the docstrings."
SPECIAL_METHODS = ("__len__", "__iter__", "__next__", "__getitem__")
LIST_SECTIONS = ("Args:", "Attributes:", "Raises:")


class Entry(NamedTuple):
    """An exported name, or a method or property of one."""

    name: str
    docstring: str
    parameters: list[str] | None = None  # As in a signature, or None if users do not call it.
    bases: tuple[str, ...] = ()
    members: tuple["Entry", ...] = ()


class Module:
    def __init__(self, name: str) -> None:
        path = ROOT.joinpath(*name.split("."))
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        self.source = path.read_text(encoding="utf-8")
        self.tree = ast.parse(self.source)

    def exports(self) -> list[str]:
        _, assignment = self.find("__all__")
        assert isinstance(assignment, ast.Assign)
        return list(ast.literal_eval(assignment.value))

    def find(self, name: str) -> tuple["Module", ast.stmt]:
        """Follows imports to the statement that defines a name."""
        for node in self.tree.body:
            if _defined_name(node) == name:
                return self, node
        for found in ast.walk(self.tree):
            if isinstance(found, ast.ImportFrom) and name in [alias.name for alias in found.names]:
                return load(found.module or "").find(name)
        raise LookupError(f"{name} is neither defined nor imported")

    def entry(self, name: str) -> Entry:
        module, node = self.find(name)
        if isinstance(node, ast.ClassDef):
            return module._class_entry(node)
        if isinstance(node, ast.FunctionDef):
            return Entry(name, ast.get_docstring(node) or "", module._parameters(node))
        # A constant's docstring is the string on the next line.
        match dict(itertools.pairwise(module.tree.body)).get(node):
            case ast.Expr(ast.Constant(str(text))):
                return Entry(name, inspect.cleandoc(text))
        return Entry(name, "")

    def _class_entry(self, node: ast.ClassDef) -> Entry:
        methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
        fields = self._step_arguments(node)
        parameters = self._parameters(methods["__init__"]) if "__init__" in methods else fields
        docstring = ast.get_docstring(node) or ""
        if fields is not None:  # The methods of a step serve the compiler, and not its users.
            return Entry(node.name, docstring, parameters)
        if parameters is None and not node.bases and not node.decorator_list:
            parameters = []
        members = tuple(
            Entry(
                f"{node.name}.{name}",
                ast.get_docstring(method) or "",
                None if _is_property(method) else self._parameters(method),
            )
            for name, method in methods.items()
            if not name.startswith("_") or name in SPECIAL_METHODS
        )
        bases = tuple(base for base in _bases(node) if not base.startswith(("_", "Generic")))
        return Entry(node.name, docstring, parameters, bases, members)

    def _step_arguments(self, node: ast.ClassDef) -> list[str] | None:
        """The arguments that a step inherits and declares, or None for any other class."""
        if _bases(node) == ["Step"]:
            arguments = []
        elif _bases(node) == ["Compose"]:
            arguments = list(self.entry("Compose").parameters or ())
        else:
            return None
        for field in node.body:
            match field:
                case ast.AnnAssign(target=ast.Name(name), value=ast.Call(keywords=keywords)):
                    default = {each.arg: each.value for each in keywords}.get("default")
                    arguments.append(self._parameter(name, default))
        return arguments

    def _parameters(self, function: ast.FunctionDef) -> list[str]:
        given = function.args
        positional = [*given.posonlyargs, *given.args]
        defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
        listed = [self._parameter(a.arg, d) for a, d in zip(positional, defaults, strict=True)]
        if given.vararg or given.kwonlyargs:
            listed.append(f"*{given.vararg.arg if given.vararg else ''}")
        for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
            listed.append(self._parameter(argument.arg, default))
        if given.kwarg:
            listed.append(f"**{given.kwarg.arg}")
        return [parameter for parameter in listed if parameter != "self"]

    def _parameter(self, name: str, default: ast.expr | None) -> str:
        return f"{name}={ast.get_source_segment(self.source, default)}" if default else name


load = functools.cache(Module)


def _defined_name(node: ast.stmt) -> str | None:
    match node:
        case ast.ClassDef(name) | ast.FunctionDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


def _bases(node: ast.ClassDef) -> list[str]:
    return [ast.unparse(base).partition("[")[0] for base in node.bases]


def _is_property(method: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).endswith("property") for each in method.decorator_list)


def entries(module_name: str) -> list[Entry]:
    """What a module exports, in alphabetical order. The introduction covers `__version__`."""
    module = load(module_name)
    names = sorted(set(module.exports()) - {"__version__"}, key=lambda name: (name.lower(), name))
    return [module.entry(name) for name in names]


def fill(text: str, bullet: str = "") -> str:
    """Wraps a paragraph, and turns the paths of other pages into links."""
    text = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", " ".join(text.split()))
    return textwrap.fill(
        bullet + text,
        WIDTH,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def markdown(docstring: str) -> Iterator[str]:
    """Yields the blocks of Markdown for a docstring in Google's style."""
    for block in re.split(r"\n\n(?=\S)|(?<=\.)\n\n(?= )", docstring):
        title, _, body = block.partition("\n")
        if title in LIST_SECTIONS:
            yield f"**{title.replace('Args', 'Arguments')}**"
            yield "\n".join(map(_list_item, re.split(r"\n(?=\S)", textwrap.dedent(body))))
        elif title == "Returns:":
            yield fill(f"**{title}** {body}")
        elif block.startswith(" "):
            yield f"```text\n{textwrap.dedent(block)}\n```"
        else:
            yield fill(block)


def _list_item(item: str) -> str:
    names, _, meaning = item.partition(":")
    return fill(", ".join(f"`{name}`" for name in names.split(", ")) + f":{meaning}", "- ")


def signature(name: str, parameters: list[str]) -> str:
    line = f"{name}({', '.join(parameters)})"
    if len(line) <= WIDTH:
        return line
    return f"{name}(\n" + "".join(f"    {parameter},\n" for parameter in parameters) + ")"


def section(entry: Entry, heading: str = "##") -> Iterator[str]:
    yield f"{heading} " + entry.name.replace("__", r"\_\_")
    if entry.parameters is not None:
        yield f"```text\n{signature(entry.name, entry.parameters)}\n```"
    summary, *details = markdown(entry.docstring)
    yield summary
    if entry.bases:
        yield f"It derives from {' and '.join(f'`{base}`' for base in entry.bases)}."
    yield from details
    for member in entry.members:
        yield from section(member, heading + "#")


def links(module_name: str, page_name: str = "") -> str:
    names = [entry.name for entry in entries(module_name)]
    return ", ".join(f"[`{name}`]({page_name}#{name.lower()})" for name in names)


def page(module_name: str) -> str:
    if module_name == PACKAGE:
        rows = [f"| [`{name}`]({file}) | {links(name, file)} |" for name, file in PAGES.items()]
        blocks = [
            "# API reference",
            fill(
                f"{NOTICE} The public API is the names in this table, and the string "
                f"`{PACKAGE}.__version__`. The rest of this page describes the first row's names, "
                "and docs/settings.md lists the settings."
            ),
            "\n".join(["| Module | Names |", "|---|---|", *rows]),
        ]
    else:
        blocks = [
            f"# {module_name}",
            fill(f"{NOTICE} It is part of the [API reference]({PAGES[PACKAGE]})."),
            *markdown(ast.get_docstring(load(module_name).tree) or ""),
            fill(f"**Contents:** {links(module_name)}"),
        ]
    for entry in entries(module_name):
        blocks += section(entry)
    return "\n\n".join(blocks) + "\n"


def path_of(module_name: str) -> Path:
    return ROOT / "docs" / PAGES[module_name]


if __name__ == "__main__":
    for documented in PAGES:
        write_atomically(path_of(documented), page(documented))
