"""YOLO's text files: one for each image, with a line for each box."""

from inception_input.discovery.box_formats.annotation import Annotation, RawBox, unknown_format
from inception_input.discovery.box_formats.numbers import read_number

_FARTHEST = 1.5  # Tools let a box overshoot a little. Anything larger is not a fraction.


def parse_yolo(text: str, name: str, where: str) -> Annotation:
    """A line has a class number, then the centre's x and y, the width and the height as fractions.

    A file that is anything else, such as classes.txt, gives an annotation with a `problem`.
    `name` is the file's name, which is also its image's, and `where` its whole path.
    """
    references, boxes = (name.rpartition(".")[0],), []
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.replace("\u200b", "").split()) and not words[0].startswith("#"):
            try:
                boxes.append(_read_box(words))
            except ValueError as error:
                problem = unknown_format(where, f"line {number} is not YOLO's, since {error}")
                return Annotation(references, [], str(problem))
    return Annotation(references, boxes)


def _read_box(words: list[str]) -> RawBox:
    if len(words) != 5:
        # More numbers may be a score, a polygon or key points, and nothing tells which.
        raise ValueError(f"it has {len(words)} values, and not a class and four numbers")
    label, x, y, width, height = map(read_number, words)
    if label < 0 or not label.is_integer():
        raise ValueError(f"it starts with {words[0]}, and not with the number of a class")
    if max(x, y, width, height) > _FARTHEST:
        raise ValueError("its numbers are not fractions of the image's size")
    edges = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return RawBox(edges, in_pixels=False, is_upright=True)
