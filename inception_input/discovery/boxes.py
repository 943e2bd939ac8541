"""Gives boxes to their images, repairs them, and keeps them on their objects."""

import functools
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from inception_input.discovery.box_formats.annotation import RawBox
from inception_input.discovery.box_formats.sources import read_annotations
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.names import FoundFile
from inception_input.errors import ConfigError, some_of
from inception_input.images.formats import inverse_orientation

_ON_TURNED_PHOTOS = (
    "boxes on photos that EXIF turns were taken to refer to the stored pixels; if they were drawn "
    "on the upright photos, give --boxes_upright"
)

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax, as fractions.


def attach_boxes(
    sources: str, files: Mapping[FoundFile, Callable[[], object]], counts: Counter[str]
) -> dict[FoundFile, list[RawBox]]:
    """Reads the comma-separated `sources`, and gives each of the `files` its boxes.

    Each file comes with a function that reads it. Boxes for absent images are added to `counts`.

    Raises:
        ConfigError: if a source is malformed, names no image, or leaves a doubt about its boxes.
    """
    index = NameIndex(files)
    attached: dict[FoundFile, list[RawBox]] = defaultdict(list)
    are_copies = functools.cache(
        lambda name: len({files[file]() for file in index.find(name)}) == 1
    )
    for source in [sources] if os.path.exists(sources) else sources.split(","):
        matched, unmatched = 0, []
        reversed_boxes, all_boxes = 0, 0
        for references, boxes, problem in read_annotations(Path(source.strip()).expanduser()):
            name = next(filter(index.find, references), references[0])
            found = index.find(name)
            if problem and found:
                raise ConfigError(problem)
            all_boxes += len(boxes)
            reversed_boxes += sum(b.edges[0] > b.edges[2] or b.edges[1] > b.edges[3] for b in boxes)
            if not found:
                unmatched.append(references[0])
                counts["boxes for images that were not found"] += len(boxes)
            elif len(found) > 1 and not are_copies(name):
                raise ConfigError(
                    f"{source}: {name!r} could be {some_of(file.path for file in found)}. Put the "
                    "folders before each name."
                )
            else:
                matched += 1
                for file in found:
                    attached[file] += boxes
        if 4 * reversed_boxes > all_boxes and (reversed_boxes > 1 or all_boxes == 1):
            raise ConfigError(
                f"{source}: {reversed_boxes:,} of {all_boxes:,} boxes end before they start, so "
                "the numbers seem to be a corner or a centre with a width and a height. Give "
                "xmin, ymin, xmax and ymax, or a header that names the columns."
            )
        if not matched:
            raise ConfigError(
                f"the box file {source} matches no image. It names "
                f"{some_of(unmatched, 3) or 'none'}, and the images are such as "
                f"{index.files[0].filename}. Give the boxes of these images."
            )
    return attached


def resolve_box(
    raw: RawBox,
    stored_size: tuple[int, int],
    orientation: int,
    *,
    turned: bool,
    drawn_upright: bool,
    counts: Counter[str],
) -> Box | None:
    """The box on the image as it is written, which was `turned` upright or not. None if unusable.

    `stored_size` is the width and height of the original's pixels, and `orientation` its EXIF tag.
    """
    width, height = stored_size
    sideways = orientation >= 5
    if sideways and raw.size and width != height and raw.size[0] != raw.size[1]:
        drawn_upright = (raw.size[0] > raw.size[1]) != (width > height)  # The file itself tells.
    elif orientation != 1 and not drawn_upright:
        counts[_ON_TURNED_PHOTOS] += 1
    if drawn_upright and sideways:
        width, height = height, width
    across, down = (raw.size or (width, height)) if raw.in_pixels else (1, 1)
    x0, y0, x1, y1 = (edge / side for edge, side in zip(raw.edges, (across, down) * 2, strict=True))
    if not math.isfinite(x0 + y0 + x1 + y1):
        counts["boxes dropped: not numbers"] += 1
        return None
    ordered = (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in ordered)
    box = (left, top, right, bottom)
    if left == right or top == bottom:
        counts["boxes dropped: empty or outside the image"] += 1
        return None
    counts["boxes repaired: reversed"] += ordered != (x0, y0, x1, y1)
    counts["boxes repaired: clamped to the image"] += box != ordered
    if turned == drawn_upright:
        return box
    return _turn(box, orientation if turned else inverse_orientation(orientation))


def _turn(box: Box, orientation: int) -> Box:
    left, top, right, bottom = box
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
