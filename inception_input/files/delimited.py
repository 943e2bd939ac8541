"""Makes sense of delimited text as people and spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from inception_input.errors import ConfigError

_DELIMITERS = ("\t", ";", "|", ",")  # Commas come last, since they also stand inside numbers.
_SNIFFED_CHARACTERS = 1 << 16


class Row(NamedTuple):
    """A row of a table, with its line number from 1."""

    line: int
    cells: list[str]  # Stripped, and without empty ones at the end.


def declared_delimiter(text: str) -> str | None:
    """The delimiter that Excel's opening line `sep=;` names."""
    match = re.match(r'"?sep=(.)"?\r?\n', text)
    return match[1] if match else None


def sniff_delimiters(text: str, columns: int | None = None) -> list[str]:
    """The delimiters that split most lines alike: into `columns` cells, if that is known."""
    if declared := declared_delimiter(text):
        return [declared]

    def agreement(delimiter: str) -> int:
        reader = csv.reader(
            io.StringIO(text[:_SNIFFED_CHARACTERS], newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
        )
        widths = Counter(len(row) for row in reader if len(row) > 1)
        return widths[columns] if columns else max(widths.values(), default=0)

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    return [delimiter for delimiter, score in scores.items() if score == max(1, *scores.values())]


def read_rows(text: str, name: object) -> Iterator[Row]:
    """The rows of a small table, without blank rows and comments. With no delimiter, one a line."""
    delimiter, *_ = sniff_delimiters(text) or ["\0"]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    if declared_delimiter(text):
        next(reader)
    try:
        for row in reader:
            cells = [cell.strip().strip("\u200b\ufeff") for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("# "):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise ConfigError(
            f"{name}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from None


def column_key(title: str) -> str:
    """A column's title without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", title).casefold()


def as_text_cell(text: str) -> str:
    """Keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
