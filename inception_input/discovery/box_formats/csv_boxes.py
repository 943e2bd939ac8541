"""Inception's CSV, any CSV whose header titles the edges, and Kaggle's CSV."""

import math
import re
import statistics
from collections.abc import Callable, Iterator

from inception_input.discovery.box_formats.annotation import (
    EDGES,
    Annotation,
    RawBox,
    unknown_format,
)
from inception_input.discovery.box_formats.numbers import read_number, read_size, refuse_thousands
from inception_input.discovery.names import NAME_TITLES, has_image_suffix
from inception_input.errors import ConfigError
from inception_input.files.delimited import Row, column_key, read_rows, sniff_delimiters

_SYNONYMS = {
    title: edge
    for titles in (("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
    for title, edge in zip(titles, EDGES, strict=True)
}
_LARGEST_FRACTION = 2

_Parse = Callable[[dict[str, str]], list[RawBox]]


def parse_csv(text: str, where: object) -> Iterator[Annotation]:
    """Gives one annotation for each row.

    Raises:
        ConfigError: if the text is no such table, or a row or a number is ambiguous.
    """
    rows = list(read_rows(text, where))
    if rows and all(len(row.cells) == 1 for row in rows):
        raise unknown_format(
            where, f"its lines, such as {rows[-1].cells[0][:80]!r}, have no commas"
        )
    titles, rows = _find_titles(rows, where)
    name_column = next((titles.index(title) for title in NAME_TITLES if title in titles), 0)
    parse = _kaggle_boxes if "predictionstring" in titles else _plain_boxes
    parsed = [_parse_row(where, row, titles, name_column, parse) for row in rows]
    if parse is _kaggle_boxes:
        yield from parsed
        return
    numeric = [n for n, title in enumerate(titles) if title in (*EDGES, "width", "height")]
    cells = (row.cells[n] for row in rows for n in numeric if n < len(row.cells))
    # Where commas separate the cells, a point is a decimal one.
    refuse_thousands(where, cells, "," if sniff_delimiters(text)[:1] == [","] else ",.")
    # Inception's are fractions. Others write pixels, which whole files cannot be mistaken for.
    reach = [max(box.edges) for _, (box,), _ in parsed if math.isfinite(sum(box.edges))]
    in_pixels = bool(reach) and statistics.median_low(reach) > _LARGEST_FRACTION
    for row, (references, (box,), _) in zip(rows, parsed, strict=True):
        problem = _check_unit(where, row, box.edges, in_pixels)
        yield Annotation(references, [box._replace(in_pixels=in_pixels)], problem)


def _find_titles(rows: list[Row], where: object) -> tuple[list[str], list[Row]]:
    """What each column holds, and the rows below any title and header."""
    for n, row in enumerate(rows[:10]):
        keys = [_SYNONYMS.get(key, key) for key in map(column_key, row.cells)]
        if {*EDGES} <= {*keys} or "predictionstring" in keys:
            return keys, rows[n + 1 :]
    first = 0
    for row in rows[:-1]:  # A title or a header names no image, and has no number second.
        if has_image_suffix(row.cells[0]) or re.match(r"n?-?[\d.]", "".join(row.cells[1:2])):
            break
        if len(row.cells) > len(EDGES):  # x may be a corner or a centre.
            raise unknown_format(
                f"{where}, line {row.line},",
                f"the columns {', '.join(row.cells[:20])} do not tell where the edges are",
            )
        first += 1
    rows = rows[first:]
    if rows and re.match(r"n\d{8} ", "".join(rows[0].cells[1:2])):
        return ["imageid", "predictionstring"], rows
    if rows and all(len(row.cells) <= len(EDGES) for row in rows):
        raise unknown_format(where, f"its rows, such as {rows[-1].cells}, have too few columns")
    return ["filename", *EDGES], rows


def _check_unit(where: object, row: Row, edges: tuple[float, ...], in_pixels: bool) -> str:
    """A message, if the box is plainly not in the unit of the file's other boxes."""
    is_fraction = 0 < max(edges) <= 1 and not all(map(float.is_integer, edges))
    is_other = is_fraction if in_pixels else min(edges[2:]) > _LARGEST_FRACTION
    if not is_other or not math.isfinite(sum(edges)):
        return ""
    units = ("fractions", "pixels")
    return (
        f"{where}, line {row.line}: the box {row.cells} is in {units[not in_pixels]}, but others "
        f"are in {units[in_pixels]}. Give them all in one unit, or in two files."
    )


def _parse_row(
    where: object, row: Row, titles: list[str], name_column: int, parse: _Parse
) -> Annotation:
    cure = f"Expected the columns {', '.join(titles)}."
    try:
        if len(row.cells) > len(titles):
            cure += (
                " Further columns need a header that titles them all, and decimal commas quotes."
            )
            raise ValueError(f"it has {len(row.cells)} cells")
        return Annotation(
            (row.cells[name_column],), parse(dict(zip(titles, row.cells, strict=False)))
        )
    except (ValueError, KeyError, IndexError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConfigError(
            f"{where}, line {row.line}: cannot read the box in {row.cells}: {problem}. {cure}"
        ) from None


def _plain_boxes(cells: dict[str, str]) -> list[RawBox]:
    size = read_size(cells.get("width"), cells.get("height"))
    return [RawBox(tuple(read_number(cells[edge]) for edge in EDGES), False, size)]


def _kaggle_boxes(cells: dict[str, str]) -> list[RawBox]:
    words = cells.get("predictionstring", "").split()
    if len(words) % 5:
        raise ValueError("each object needs a class and four numbers")
    groups = [words[start : start + 5] for start in range(0, len(words), 5)]
    refuse_thousands("its cell", (edge for group in groups for edge in group[1:]), ",")
    return [RawBox(tuple(map(read_number, edges)), True, None, name) for name, *edges in groups]
