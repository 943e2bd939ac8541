"""Reads coordinates, with a decimal point or comma, and refuses those that are ambiguous."""

import math
import re
import unicodedata
from collections.abc import Iterable

from inception_input.discovery.names import is_number
from inception_input.errors import ConfigError

_GROUPED = re.compile(r"[-+\u2212]?([1-9]\d?)[.,]\d{3}")
_MOST_THOUSANDS = 65  # A JPEG has no longer side.


def read_number(text: object) -> float:
    """Raises ValueError. It takes "nan" and "inf", whose boxes are later dropped and counted."""
    plain = unicodedata.normalize("NFKC", str(text)).strip().replace("\u2212", "-")
    if not is_number(plain) and plain.lower().lstrip("+-") not in ("nan", "inf", "infinity"):
        raise ValueError(f"{plain[:40]!r} is no plain number")
    return float(plain.replace(",", "."))


def number_or_nan(text: object) -> float:
    """As `read_number`, but what is no number gives NaN."""
    try:
        return read_number(text)
    except ValueError:
        return math.nan


def read_size(width: object, height: object) -> tuple[float, float] | None:
    """None unless both are positive numbers."""
    size = number_or_nan(width), number_or_nan(height)
    return size if all(0 < side < math.inf for side in size) else None


def refuse_thousands(where: object, cells: Iterable[object], separators: str) -> None:
    """Raises ConfigError if a number such as 1,024 could be a thousand and twenty-four.

    It could not if the same separator also stands in a number such as 0,125 or 12,5.

    Args:
        where: the file, for the message.
        cells: all of its coordinates and sizes.
        separators: those that could group digits in such a file.
    """
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    for separator in separators:
        marked = [text for text in texts if separator in text]
        matches = list(map(_GROUPED.fullmatch, marked))
        thousands = [int(match[1]) for match in matches if match]
        if not marked or len(thousands) < len(marked) or max(thousands) > _MOST_THOUSANDS:
            continue
        if all(text == f"1{separator}000" for text in marked) and {*texts} <= {*marked, "0", "1"}:
            continue  # These are fractions.
        if len(marked) < len(texts) or max(thousands) < 10:
            raise ConfigError(
                f"{where}: the number {marked[0]} could be {marked[0].replace(separator, '')} or "
                f"{read_number(marked[0]):g} as a decimal. Write the numbers without thousands "
                "separators, and any decimals with two or four places."
            )
