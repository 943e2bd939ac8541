"""The settings file_pattern and validation_file_pattern, and the files that they match."""

import fnmatch
import glob
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from braceexpand import UnbalancedBracesError, braceexpand

from inception_input.config import Config
from inception_input.discovery.splits import VALIDATION, is_validation
from inception_input.discovery.tree import Tree, divide_images, split
from inception_input.errors import ConfigError
from inception_input.storage import backends

BRACES = re.compile(r"{(\d+\.\.\d+|[^{}]*,[^{}]*)}")
_WILDCARD = re.compile(r"[*?\[]")
_MOST_NAMES = 2_000_000


def given_patterns(config: Config, subset: str) -> list[str]:
    """Those that the user has set, with the subset filled in and WebDataset's braces expanded."""
    given = config.file_pattern
    is_held_out = subset == VALIDATION or (is_validation(subset) and config.defaults_version > 1)
    if is_held_out and config.validation_file_pattern:
        given = config.validation_file_pattern
    elif given == Config.file_pattern:
        return []
    listed = re.split(r",(?![^{]*})|::", given) if isinstance(given, str) else given
    patterns = (refuse_command(each).strip().replace("{subset}", subset) for each in listed)
    try:
        expanded = (braceexpand(p, escape=False) if BRACES.search(p) else [p] for p in patterns)
        names = list(itertools.islice(itertools.chain.from_iterable(expanded), _MOST_NAMES + 1))
    except UnbalancedBracesError:
        raise ConfigError(f"a brace in the pattern {given!r} has no partner. Correct it.") from None
    if len(names) > _MOST_NAMES:
        raise ConfigError(
            f"the braces in {given!r} give over {_MOST_NAMES:,} names. Use * instead."
        )
    return names


def refuse_command(path: str) -> str:
    """WebDataset would run an address that starts with pipe: in a shell."""
    if re.search(r"(^|::|,)\s*pipe:", path):
        raise ConfigError(
            f"{path!r} is a shell command, which is never run. Give the files' path or s3:// "
            "address."
        )
    return path


def escape(name: str) -> str:
    """A pattern for just this name."""
    return re.sub(r"[{},]|:(?=:)|^ | $", "?", glob.escape(name))


def match_files(tree: Tree, patterns: Sequence[str]) -> dict[str, list[str]]:
    """The files other than images that each pattern matches. Only what they need is listed."""
    found = {}
    for pattern in patterns:
        absolute = re.match(r"/|\w+://[^/]*/", pattern)
        if not absolute and not tree.root:
            raise ConfigError("data_dir is not set. Give the folder of the data with --data_dir.")
        top = backends.normalise(absolute[0]) if absolute else ""
        parts = posixpath.normpath(pattern[absolute.end() if absolute else 0 :]).split("/")
        found[pattern] = list(_match(tree, top, parts))
    there = tree.stored_files([name for names in found.values() for name in names])
    return {pattern: [name for name in names if name in there] for pattern, names in found.items()}


def _match(tree: Tree, folder: str, parts: list[str]) -> Iterator[str]:
    first, *rest = parts
    if first == "**" and rest:
        folders = list(tree.walk(folder))
    elif not _WILDCARD.search(first):
        folders = [posixpath.join(folder, first)]
    else:
        listing = tree.listing(folder)
        names = split(listing.folders) if rest else divide_images(listing)[1]
        names += split(listing.hidden) if first.startswith(".") else []
        matched = (name for name in names if name == first or fnmatch.fnmatchcase(name, first))
        folders = [posixpath.join(folder, name) for name in matched]
    if not rest and not _WILDCARD.search(first):
        tree.listing(folder)  # One listing of a store is quicker than a request for each name.
    for inner in folders:
        yield from _match(tree, inner, rest) if rest else [inner]


class NameFilter:
    """Tells which names some patterns match, where * also stands for slashes.

    Each pattern is tried only in the folder that it starts with, since there may be one a class.
    """

    def __init__(self, patterns: Sequence[str]) -> None:
        self._literal = set(patterns)
        self._by_folder = defaultdict(list)
        for pattern in filter(_WILDCARD.search, patterns):
            folder = posixpath.dirname(_WILDCARD.split(pattern)[0])
            self._by_folder[folder].append(pattern[len(folder) :].lstrip("/"))

    def __call__(self, name: str) -> bool:
        folder = name
        while folder.strip("/"):
            folder = posixpath.dirname(folder)
            rest = name[len(folder) :].lstrip("/")
            if any(fnmatch.fnmatchcase(rest, each) for each in self._by_folder.get(folder, ())):
                return True
        return name in self._literal
