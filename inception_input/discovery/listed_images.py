"""A label table that is given as `data_dir`: it chooses the images, by paths from its folder."""

import functools
import posixpath
from collections import Counter

from inception_input.containers.parquet_table import has_images
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import read_table
from inception_input.discovery.names import has_image_suffix
from inception_input.discovery.tree import Tree
from inception_input.storage import backends

_TABLES = (".csv", ".tsv", ".jsonl", ".json", ".txt")


def is_table(tree: Tree, name: str) -> bool:
    if not name.lower().endswith((*_TABLES, ".parquet")) or not (
        found := tree.stored_files([name])
    ):
        return False
    holds_images = functools.partial(has_images, found[name])
    return not name.endswith(".parquet") or not tree.watcher.run(holds_images)


def list_images(tree: Tree, path: str, columns: tuple[str | None, str | None]) -> list[str]:
    """Their names from the tree's root, or none if the table has ids that must be searched for.

    `columns` are the settings `file_column` and `label_maps`, of which the second is no image.
    """
    rows = [row.cells for row in read_table(path, NameIndex([]), tree.watcher).rows]
    filled = Counter(n for row in rows for n, cell in enumerate(row) if has_image_suffix(cell))
    own, other = (rows[0].index(c) if rows and c and c in rows[0] else None for c in columns)
    ranked = sorted(filled.keys() - {other}, key=lambda n: (n != own, -filled[n], n))
    cells = [row[n] for n in ranked[:1] for row in rows if n < len(row)]
    folder = posixpath.dirname(path)

    def from_root(cell: str) -> str:
        cell = cell.replace("\\", "/")
        if not backends.is_local(folder):
            return posixpath.normpath(f"{folder}/{cell}".removeprefix(f"{tree.root}/"))
        return posixpath.relpath(posixpath.join(folder, cell), tree.root)

    names = list(dict.fromkeys(map(from_root, filter(has_image_suffix, cells))))
    return names if tree.stored_files(names[:: len(names) // 8 + 1]) else []
