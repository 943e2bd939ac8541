#!/usr/bin/env python3
"""Writes docs/api.md and the pages that it lists, from the signatures and docstrings.

griffe parses the source and inspects no live object. So it needs neither PyTorch nor Keras, and its
text does not depend on the machine or on the version of Python.
"""

import functools
import itertools
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import griffe
from griffe import ParameterKind as Kind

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
_STARS = {Kind.var_positional: "*", Kind.var_keyword: "**"}


class Entry(NamedTuple):
    """An exported name, or a method or property of one."""

    name: str
    docstring: str
    parameters: list[str] | None = None  # As in a signature, or None if users do not call it.
    bases: tuple[str, ...] = ()
    members: tuple["Entry", ...] = ()


@functools.cache
def _package() -> Any:
    return griffe.load(PACKAGE, search_paths=[ROOT], allow_inspection=False)


def load(module_name: str) -> Any:
    return _package().modules_collection[module_name]


def _docstring(found: Any) -> str:
    return found.docstring.value if found.docstring else ""


def _parameter(name: str, default: object) -> str:
    return name if default is None else f"{name}={str(default).replace(chr(39), chr(34))}"


def _parameters(function: Any) -> list[str]:
    listed: list[str] = []
    for each in function.parameters:
        stars = _STARS.get(each.kind)
        if each.kind is Kind.keyword_only and not any(name[0] == "*" for name in listed):
            listed.append("*")
        listed.append(stars + each.name if stars else _parameter(each.name, each.default))
    return [parameter for parameter in listed if parameter != "self"]


def _step_arguments(step: Any) -> list[str]:
    """Each is declared as `argument(check, default=...)`, here or in a base."""
    arguments = {}
    for base in [*reversed(step.mro()), step]:
        for name, member in base.members.items():
            if member.is_attribute and str(member.value).startswith("argument("):
                keywords = {getattr(a, "name", None): a for a in member.value.arguments}
                arguments[name] = keywords["default"].value if "default" in keywords else None
    return list(itertools.starmap(_parameter, arguments.items()))


def _entry(name: str, found: Any) -> Entry:
    if not found.is_class:
        return Entry(name, _docstring(found), _parameters(found) if found.is_function else None)
    if "Step" in [base.name for base in found.mro()]:  # Its methods serve only the compiler.
        has_own = "__init__" in found.members and "dataclass" not in found.labels
        arguments = _parameters(found) if has_own else _step_arguments(found)
        return Entry(name, _docstring(found), arguments)
    # Users make no dataclass themselves, and griffe gives each one a made-up __init__.
    is_made = "dataclass" not in found.labels and ("__init__" in found.members or not found.bases)
    members = tuple(
        _entry(f"{name}.{member.name}", member)
        for member in sorted(found.members.values(), key=lambda member: member.lineno or 0)
        if (member.is_function or "property" in member.labels)
        and (member.name[0] != "_" or member.name in SPECIAL_METHODS)
    )
    bases = [str(base).partition("[")[0] for base in found.bases]
    shown = tuple(base for base in bases if not base.startswith(("_", "Generic", "Trainer")))
    return Entry(name, _docstring(found), _parameters(found) if is_made else None, shown, members)


def entries(module_name: str) -> list[Entry]:
    """What a module exports, in alphabetical order. The introduction covers `__version__`."""
    module = load(module_name)
    names = sorted(set(module.exports) - {"__version__"}, key=lambda name: (name.lower(), name))
    return [_entry(name, module[name]) for name in names]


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
            *markdown(_docstring(load(module_name))),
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
