"""PASCAL VOC's XML, which has one image a file, and CVAT's, which has them all in one."""

import math
import re
from collections import Counter
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

from inception_input.discovery.box_formats.annotation import (
    EDGES,
    Annotation,
    RawBox,
    unknown_format,
)
from inception_input.discovery.box_formats.numbers import number_or_nan, read_size, refuse_thousands
from inception_input.errors import ConfigError, log, some_of

_CVAT_EDGES = ("xtl", "ytl", "xbr", "ybr")
_OTHER_CVAT_SHAPES = ("polygon", "polyline", "points", "ellipse", "cuboid", "mask", "skeleton")


def parse_xml(text: str, name: str, where: str) -> list[Annotation] | None:
    """None if the XML is about something other than images.

    Args:
        text: the file's content.
        name: its name, which in VOC is also its image's.
        where: its whole path, for messages.

    Raises:
        ConfigError: if it is malformed, has an ambiguous number, or is another tool's.
    """
    try:
        # The text is decoded already, and the declaration often names an encoding that it has lost.
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*\?>", "", text))
    except (ElementTree.ParseError, DefusedXmlException) as error:
        raise ConfigError(
            f"{where} is not plain, well-formed XML: {error}. Repair or remove it."
        ) from None
    if root.find("{*}track") is not None:
        raise unknown_format(where, "it is CVAT XML for video, whose tracks name no image files")
    if root.find("{*}image[@name]") is not None:
        return _read_cvat(root, where)
    if root.find("{*}object") is not None and root.find("{*}object/{*}bndbox") is None:
        if root.find("{*}object/*/*") is not None:
            raise unknown_format(where, "its objects have no <bndbox>")
    elif all(root.find(f"{{*}}{tag}") is None for tag in ("object", "size", "filename")):
        return None
    return [_read_voc(root, name, where)]


def _read_voc(root: Any, name: str, where: str) -> Annotation:
    sides = [root.findtext(f"{{*}}size/{{*}}{side}") for side in ("width", "height")]
    objects = root.findall("{*}object")
    cells = [[item.findtext(f"{{*}}bndbox/{{*}}{edge}") for edge in EDGES] for item in objects]
    refuse_thousands(where, [*sides, *(cell for box in cells for cell in box)], ",")
    boxes = []
    for item, texts in zip(objects, cells, strict=True):
        edges = list(map(number_or_nan, texts))
        # Inception cuts off fractions of a pixel, too.
        whole = tuple(float(int(edge)) if math.isfinite(edge) else edge for edge in edges)
        boxes.append(RawBox(whole, True, read_size(*sides), item.findtext("{*}name", "").strip()))
    # ImageNet's <filename> is sometimes just "%s", so the XML file's own name comes first.
    return Annotation((name.rpartition(".")[0], root.findtext("{*}filename", "").strip()), boxes)


def _read_cvat(root: Any, where: str) -> list[Annotation]:
    images = root.findall("{*}image[@name]")
    cells = [box.get(edge) for box in root.iterfind("{*}image/{*}box") for edge in _CVAT_EDGES]
    refuse_thousands(where, cells + [i.get(s) for i in images for s in ("width", "height")], ",")
    others = Counter(
        shape for shape in _OTHER_CVAT_SHAPES for _ in root.iterfind(f"{{*}}image/{{*}}{shape}")
    )
    if others:
        log.warning(
            "%s: only boxes are read, so these shapes are left out: %s. A COCO export has a box "
            "around each polygon.",
            where,
            some_of(f"{count:,} <{shape}>" for shape, count in others.items()),
        )
    annotations = []
    for image in images:
        size = read_size(image.get("width"), image.get("height"))
        boxes = [
            RawBox(_cvat_edges(box), True, size, box.get("label", "").strip())
            for box in image.iterfind("{*}box")
        ]
        annotations.append(Annotation((image.get("name").strip(),), boxes))
    return annotations


def _cvat_edges(box: Any) -> tuple[float, ...]:
    """A box that is rotated about its centre becomes the upright one around it."""
    left, top, right, bottom = (number_or_nan(box.get(edge)) for edge in _CVAT_EDGES)
    if not (angle := math.radians(number_or_nan(box.get("rotation") or 0) % 180)):
        return left, top, right, bottom
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    x, y, across, down = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    across, down = (across * cos + down * sin) / 2, (across * sin + down * cos) / 2
    return x - across, y - down, x + across, y + down
