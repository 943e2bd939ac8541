"""What every box format is read into."""

from typing import NamedTuple

from inception_input.errors import ConfigError

EDGES = ("xmin", "ymin", "xmax", "ymax")


class RawBox(NamedTuple):
    """A box as its file gives it."""

    edges: tuple[float, ...]  # xmin, ymin, xmax, ymax
    in_pixels: bool
    size: tuple[float, float] | None = None  # The width and height that the pixels refer to.
    name: str = ""
    is_upright: bool = False  # Whether its tool is known to show photos as EXIF turns them.


class Annotation(NamedTuple):
    """Some boxes of one image."""

    references: tuple[str, ...]  # Names for the image, the most trusted first.
    boxes: list[RawBox]
    problem: str = ""  # An error's message, which counts only if the references fit an image.


def unknown_format(where: object, found: str) -> ConfigError:
    """The error for a source of boxes that is in none of our formats. `found` says what it is."""
    return ConfigError(
        f"{where} is in an unknown box format: {found}. We read PASCAL VOC XML, CVAT XML for "
        "images, COCO JSON, YOLO text files (one for each image), Kaggle's CSV, and CSV with the "
        f"columns filename, {', '.join(EDGES)}, separated by commas, semicolons or tabs. Export "
        "the boxes as one of these."
    )
