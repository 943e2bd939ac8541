"""Reads boxes from Inception's CSV, Kaggle's CSV, PASCAL VOC XML and COCO JSON."""

import json
import math
import re
import statistics
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from defusedxml import DefusedXmlException, ElementTree

from inception_input.errors import ConfigError
from inception_input.files.delimited import Row, column_key, read_rows
from inception_input.files.text import decode_text, parse_json, read_text
from inception_input.labelling.finding import find_files
from inception_input.labelling.names import NAME_TITLES, has_image_suffix
from inception_input.labelling.tree import is_clutter

_ARCHIVES = (".tar", ".tar.gz", ".tgz")
_DEEPEST_ARCHIVE = 8
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_SYNONYMS = {
    title: edge
    for titles in (("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
    for title, edge in zip(titles, _EDGES, strict=True)
}


class RawBox(NamedTuple):
    """A box as its file gives it."""

    edges: tuple[float, ...]  # xmin, ymin, xmax, ymax
    in_pixels: bool
    size: tuple[float, float] | None = None  # The width and height that the pixels refer to.
    name: str = ""


class Annotation(NamedTuple):
    references: tuple[str, ...]  # Names for the image, the most trusted first.
    boxes: list[RawBox]


def read_annotations(path: Path) -> Iterator[Annotation]:
    """`path` is one file of any of the formats, or a folder or tar of XML files."""
    if path.is_dir():
        for file in find_files(path):
            if file.name.lower().endswith(".xml"):
                yield _parse_xml(decode_text(file.read(), file.path), file.name, file.path)
    elif path.name.endswith(_ARCHIVES) and path.exists():
        try:
            with path.open("rb") as archive:
                yield from _read_archive(archive, str(path))
        except (tarfile.TarError, EOFError, zlib.error) as error:
            raise ConfigError(
                f"{path} is not a whole tar archive ({error}). Download it again."
            ) from None
    elif (text := read_text(path)).lstrip().startswith("<"):
        yield _parse_xml(text, path.name, str(path))
    elif text.lstrip().startswith("{"):
        yield from _parse_coco(text, path)
    else:
        yield from _parse_csv(text, path)


def _read_archive(file: IO[bytes], path: str, depth: int = 1) -> Iterator[Annotation]:
    if depth > _DEEPEST_ARCHIVE:
        raise ConfigError(f"{path} lies within {_DEEPEST_ARCHIVE} archives. Unpack the outer ones.")
    with tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isreg() else None
            if content is None or is_clutter(member.name):
                continue
            where = f"{path}: {member.name}"
            if member.name.endswith(_ARCHIVES):
                yield from _read_archive(content, where, depth + 1)
            elif member.name.lower().endswith(".xml"):
                yield _parse_xml(decode_text(content.read(), where), member.name, where)


def _number(text: object) -> float:
    """Raises ValueError. A coordinate has no thousands separator, so a comma is a decimal one."""
    return float(str(text).replace(",", ".").replace("\u2212", "-"))


def _number_or_nan(text: object) -> float:
    try:
        return _number(text)
    except ValueError:
        return math.nan


def _size(width: object, height: object) -> tuple[float, float] | None:
    size = _number_or_nan(width), _number_or_nan(height)
    return size if all(0 < side < math.inf for side in size) else None


def _parse_xml(text: str, name: str, where: str) -> Annotation:
    try:
        # The text is decoded already, and the declaration often names an encoding that it has lost.
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*\?>", "", text))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise ConfigError(
            f"{where} is not plain, well-formed XML: {error}. Repair or remove it."
        ) from None
    size = _size(root.findtext("{*}size/{*}width"), root.findtext("{*}size/{*}height"))
    boxes = []
    for item in root.iterfind("{*}object"):
        edges = [_number_or_nan(item.findtext(f"{{*}}bndbox/{{*}}{edge}")) for edge in _EDGES]
        # Inception cuts off fractions of a pixel, too.
        whole = tuple(float(int(edge)) if math.isfinite(edge) else edge for edge in edges)
        boxes.append(RawBox(whole, True, size, item.findtext("{*}name", "").strip()))
    # ImageNet's <filename> is sometimes just "%s", so the XML file's own name comes first.
    return Annotation((name.rpartition(".")[0], root.findtext("{*}filename", "").strip()), boxes)


def _parse_coco(text: str, path: Path) -> Iterator[Annotation]:
    try:
        content: dict[str, Any] = parse_json(text)
        images = {str(image["id"]): image for image in content["images"]}
        for item in content["annotations"]:
            image = images.get(str(item["image_id"]), {"file_name": f"image id {item['image_id']}"})
            x, y, width, height = map(_number_or_nan, item.get("bbox") or [None] * 4)
            size = _size(image.get("width"), image.get("height"))
            yield Annotation(
                (str(image["file_name"]),), [RawBox((x, y, x + width, y + height), True, size)]
            )
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path}, line {error.lineno}: malformed JSON: {error.msg}. Export it again."
        ) from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ConfigError(
            f"{path} is not in COCO's format ({error!r}). It needs images with id and file_name, "
            "and annotations with image_id and a bbox of four numbers."
        ) from None


def _parse_csv(text: str, path: Path) -> Iterator[Annotation]:
    rows = list(read_rows(text, path))
    titles = ["filename", *_EDGES]
    for n, row in enumerate(rows[:10]):
        keys = [_SYNONYMS.get(key, key) for key in map(column_key, row.cells)]
        if {*_EDGES} <= {*keys} or "predictionstring" in keys:
            titles, rows = keys, rows[n + 1 :]
            break
    else:  # A title or a header names no image, and has no number second.
        while (
            len(rows) > 1
            and not has_image_suffix(rows[0].cells[0])
            and not re.match(r"n?-?[\d.]", "".join(rows[0].cells[1:2]))
        ):
            if len((header := rows.pop(0)).cells) > len(_EDGES):  # x may be a corner or a centre.
                raise ConfigError(
                    f"{path}, line {header.line}: the columns {', '.join(header.cells)} do not "
                    "tell where the edges are. Give the edges, under the titles "
                    f"{', '.join(_EDGES)}."
                )
        if rows and re.match(r"n\d{8} ", "".join(rows[0].cells[1:2])):
            titles = ["imageid", "predictionstring"]
    name_column = next((titles.index(title) for title in NAME_TITLES if title in titles), 0)
    parse = _kaggle_boxes if "predictionstring" in titles else _plain_boxes
    parsed = [_parse_row(path, row, titles, name_column, parse) for row in rows]
    # Inception's are fractions. Others write pixels, which whole files cannot be mistaken for.
    reach = [
        max(box.edges) for _, boxes in parsed for box in boxes if math.isfinite(sum(box.edges))
    ]
    in_pixels = parse is _kaggle_boxes or (bool(reach) and statistics.median_low(reach) > 2)
    for references, boxes in parsed:
        yield Annotation(references, [box._replace(in_pixels=in_pixels) for box in boxes])


def _parse_row(path: Path, row: Row, titles: list[str], name_column: int, parse: Any) -> Annotation:
    try:
        if len(row.cells) > len(titles):
            raise ValueError(f"it has {len(row.cells)} cells")
        return Annotation(
            (row.cells[name_column],), parse(dict(zip(titles, row.cells, strict=False)))
        )
    except (ValueError, KeyError, IndexError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConfigError(
            f"{path}, line {row.line}: cannot read the box in {row.cells}: {problem}. Expected the "
            f"columns {', '.join(titles)}."
        ) from None


def _plain_boxes(cells: dict[str, str]) -> list[RawBox]:
    size = _size(cells.get("width"), cells.get("height"))
    return [RawBox(tuple(_number(cells[edge]) for edge in _EDGES), False, size)]


def _kaggle_boxes(cells: dict[str, str]) -> list[RawBox]:
    words = cells.get("predictionstring", "").split()
    if len(words) % 5:
        raise ValueError("each object needs a class and four numbers")
    groups = [words[start : start + 5] for start in range(0, len(words), 5)]
    return [RawBox(tuple(map(_number, edges)), True, None, name) for name, *edges in groups]
