"""Which classes a model mistakes for which: a table of accuracies and a picture of the matrix."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from inception_input.files.atomic import atomic_file, require_ours, write_atomically
from inception_input.files.delimited import as_text_cell

TABLE_NAME = "accuracy_by_class.csv"
PICTURE_NAME = "confusion_matrix.png"

Confusion = Mapping[tuple[int, int], int]  # The examples of each true and predicted class.

_MOST_NAMED_CLASSES = 50  # With more, the cells are too small for counts and for every name.
_CELL, _LARGEST_SIDE, _GAP = 34, 1500, 8
_LONGEST_NAME = 24
_INK, _FULL = (30, 30, 30), np.array([8, 69, 148])


def require_room_for_reports(folder: Path) -> None:
    """Raises ConfigError if the table or the picture would replace someone else's file."""
    require_ours(folder / TABLE_NAME, "eval_dir", lambda start: start.startswith(b"step,label,"))
    require_ours(folder / PICTURE_NAME, "eval_dir", lambda _: (folder / TABLE_NAME).exists())


def write_class_reports(
    folder: Path, confusion: Confusion, names: Sequence[str], step: int
) -> None:
    """Writes the table and the picture. `names` has one entry for each output. Raises OSError."""
    write_atomically(folder / TABLE_NAME, _table(confusion, names, step))
    with atomic_file(folder / PICTURE_NAME) as file:
        draw_matrix(confusion, names, step).save(file, "PNG")


def _table(confusion: Confusion, names: Sequence[str], step: int) -> str:
    rows: dict[int, Counter[int]] = {}
    for (true, predicted), count in sorted(confusion.items()):
        rows.setdefault(true, Counter())[predicted] = count
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["step", "label", "class", "examples", "correct", "accuracy", "mistaken_for"])
    for label, row in rows.items():
        examples, correct = row.total(), row.pop(label, 0)
        other = as_text_cell(names[row.most_common(1)[0][0]]) if row else ""
        name = as_text_cell(names[label])
        writer.writerow([step, label, name, examples, correct, f"{correct / examples:.4f}", other])
    return text.getvalue()


def draw_matrix(confusion: Confusion, names: Sequence[str], step: int) -> Image.Image:
    """A row for each true class and a column for each predicted one, shaded by the row's share."""
    labels = sorted({label for pair in confusion for label in pair}) or [0]
    is_named = len(labels) <= _MOST_NAMED_CLASSES
    cells = min(len(labels), _LARGEST_SIDE)  # Beyond that, neighbouring classes share a pixel.
    cell = _CELL if is_named else _LARGEST_SIDE // cells
    place = {label: number * cells // len(labels) for number, label in enumerate(labels)}
    counts = np.zeros((cells, cells), np.int64)
    for (true, predicted), count in confusion.items():
        counts[place[true], place[predicted]] += count
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))

    font, side = ImageFont.load_default(13), cells * cell
    shown = labels[:: 1 if is_named else -(-len(labels) * 18 // side)]
    texts = {label: _short(names[label], label) for label in shown}
    margin = int(max(map(font.getlength, texts.values()))) + 2 * _GAP
    title = f"Step {step}. Rows are true classes, and columns are predicted classes."
    width = max(margin + side, int(font.getlength(title)) + _GAP) + _GAP
    top = 4 * _GAP
    picture = Image.new("RGB", (width, top + side + margin), "white")
    picture.paste(_shade(shares).resize((side, side), Image.Resampling.NEAREST), (margin, top))
    strip = Image.new("RGB", (margin, side + 2 * _GAP), "white")
    for label, text in texts.items():
        middle = _GAP + place[label] * cell + cell // 2
        ImageDraw.Draw(strip).text((margin - _GAP, middle), text, _INK, font, "rm")
    picture.paste(strip, (0, top - _GAP))
    picture.paste(strip.transpose(Image.Transpose.ROTATE_90), (margin - _GAP, top + side))
    draw = ImageDraw.Draw(picture)
    draw.text((_GAP, _GAP), title, _INK, font)
    draw.rectangle((margin - 1, top - 1, margin + side, top + side), outline="grey")
    small = ImageFont.load_default(11)
    for row, column in np.argwhere(counts).tolist() if is_named else ():
        centre = (margin + column * cell + cell // 2, top + row * cell + cell // 2)
        ink = "white" if shares[row, column] > 0.3 else _INK
        draw.text(centre, str(counts[row, column]), ink, small, "mm")
    return picture


def _shade(shares: NDArray[np.float64]) -> Image.Image:
    """The square root keeps rare mistakes visible beside the diagonal."""
    return Image.fromarray((255 + np.sqrt(shares)[..., None] * (_FULL - 255)).astype(np.uint8))


def _short(name: str, label: int) -> str:
    """Pillow's own font has only ASCII, so another name also gets its label."""
    text = "".join(letter if letter.isascii() and letter.isprintable() else "?" for letter in name)
    text = text if text == name else f"{label}: {text}"
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
