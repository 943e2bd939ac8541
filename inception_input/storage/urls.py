"""Paths and URLs as text. A path is a folder's path, a slash and a plain name, in every store."""

import os
import re

# It ends the address of an archive, as in zip://::s3://bucket/set.zip!/train/cat/1.jpg.
ARCHIVE_END = "!"
_WEB = ("http://", "https://")

# A web address's query, which often holds a signature, is kept here and in no path.
_queries: dict[str, str] = {}


def is_local(path: str) -> bool:
    """Whether the path has no URL scheme."""
    return "://" not in path


def is_web(path: str) -> bool:
    return path.startswith(_WEB)


def is_in_archive(path: str) -> bool:
    return re.match(r"\w+://[^:]*::", path) is not None


def normalise(path: str) -> str:
    """Makes a path or a pattern mean the same in any process, and lets `join` add names to it.

    A web address loses its query, which this process then sends for it and all that is under it.
    """
    path = path.removeprefix("file://")
    if is_local(path):
        return os.path.abspath(os.path.expanduser(path))
    if is_web(path) and (signed := re.fullmatch(r"(.*?)/*\?([\w.%-]+=.*)", path)):
        path = signed[1]
        _queries[re.sub(r"/[^/]*[*?{].*", "", path)] = signed[2]
    scheme, _, rest = path.partition("://")
    path = f"{scheme}://{rest.rstrip('/')}"
    if is_in_archive(path):
        kind, archive, inner = split_archive(path)
        path = f"{kind}://::{normalise(archive) if is_local(archive) else archive}{ARCHIVE_END}"
        return join(path, inner) if inner else path
    return path


def join(folder: str, name: str) -> str:
    """The path of a name in a folder."""
    if folder.startswith(_WEB):  # Only what would change the address's meaning is escaped here.
        name = re.sub(r"\?|%(?=[0-9A-Fa-f]{2})", lambda match: f"%{ord(match[0]):X}", name)
    return f"{folder.removesuffix('/')}/{name}"


def with_query(url: str) -> str:
    """The web address with the query that `normalise` took from it, or from a folder above it."""
    above = url
    while _queries and "/" in above:
        if above in _queries:
            return f"{url}?{_queries[above]}"
        above = above.rpartition("/")[0]
    return url


def split_archive(path: str) -> tuple[str, str, str]:
    """The archive's scheme, its own path, and the path within it."""
    first, _, rest = path.partition("::")
    kind, _, top = first.partition("://")
    archive, _, inner = f"{rest}/".partition(f"{ARCHIVE_END}/")
    return kind, archive.rstrip("/"), "/".join(filter(None, f"{top}/{inner}".split("/")))
