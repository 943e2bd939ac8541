"""Parses one CSV file into blocks of typed columns."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from inception_input.errors import ConfigError, DataError
from inception_input.files.delimited import declared_delimiter, sniff_delimiters
from inception_input.files.text import file_encoding

_SNIFFED_CHARACTERS = 1 << 16
_PREAMBLE_ROWS = 8
# Small enough that a block's cells are still in the cache when they are converted.
_BLOCK_ROWS = 512
_TOTALS = ("total", "totals", "sum", "grand total")
_MISSING = ("na", "n/a", "null", "none", "nil", "missing", "unknown")
_CLEAR_DECIMAL_COMMA = re.compile(r"[-+]?(\d*,\d{1,2}|\d*,\d{4,}|0,\d+|\d{4,},\d+)([eE][-+]?\d+)?")


class Column(NamedTuple):
    """A column's type, and the value of its empty cells. With None, a value is required."""

    dtype: np.dtype[Any]  # object for text.
    default: Any  # None if a cell is required.

    @classmethod
    def from_default(cls, given: Any) -> "Column":
        """Takes 0.0, [0.0] or an array of one; float, np.int32, or [] for a required float."""
        if isinstance(given, type | np.dtype):
            dtype, default = np.dtype(given), None
        else:
            values = np.asarray(given)
            dtype, default = values.dtype, values.item() if values.size == 1 else None
            if values.size > 1:
                dtype = np.dtype(complex)
        if isinstance(default, bytes):
            default = default.decode()
        if dtype.kind in "US" or isinstance(default, str):
            return cls(np.dtype(object), default)
        if dtype.kind not in "iuf":
            raise ConfigError(
                f"record_defaults has {given!r}. For each column give a number or text that fills "
                "its empty cells, or int, float or str to require a value."
            )
        return cls(dtype, default)

    @property
    def numeric(self) -> bool:
        return self.dtype.kind != "O"


@dataclass(frozen=True)
class CsvFormat:
    """None leaves a choice to each file's content."""

    columns: Sequence[Column]
    header: bool | None
    delimiter: str | None
    decimal: str | None


def parse_blocks(path: str, form: CsvFormat) -> Iterator[list[NDArray[Any]]]:
    """A file's rows, a block at a time, as one array for each column.

    Raises:
        DataError: if the file cannot be read, or a cell does not fit its column.
    """
    try:
        with open(path, encoding=file_encoding(path), newline="") as file:
            yield from _Parser(path, file, form).blocks()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        nearby = error.object[max(0, error.start - 20) : error.end + 20]
        raise DataError(
            f"{path}: the text near {nearby!r} is not {error.encoding}. Save the file as UTF-8."
        ) from None


class _Parser:
    def __init__(self, path: str, file: TextIO, form: CsvFormat) -> None:
        self._path, self._columns, self._header = path, form.columns, form.header
        self._sums = np.zeros(sum(column.numeric for column in form.columns))
        sample = file.read(_SNIFFED_CHARACTERS)
        file.seek(0)
        self._declares_delimiter = declared_delimiter(sample) is not None
        fitting = (
            [form.delimiter] if form.delimiter else sniff_delimiters(sample, len(form.columns))
        )
        if len(fitting) > 1 and not any(column.numeric for column in form.columns):
            raise self._error(1, f"the delimiter could be any of {fitting}. Set delimiter=")
        if not fitting:  # In a single column of numbers, a comma is a decimal one.
            lone_number = len(form.columns) == 1 and form.columns[0].numeric
            fitting = ["\x1f"] if lone_number else sniff_delimiters(sample) or [","]
        delimiter = fitting[0]
        # A space after every delimiter is a way of typing, and no part of the text.
        spaced = (
            sample[:-1].count(delimiter) == sample.count(f"{delimiter} ") > 0 and delimiter != " "
        )
        self._reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=spaced)
        self._decimal = form.decimal or self._sniff_decimal(sample, delimiter)

    def blocks(self) -> Iterator[list[NDArray[Any]]]:
        line, rows = self._read(_PREAMBLE_ROWS)
        skipped = self._count_preamble(line, rows)
        line, rows = line + _count_lines(rows[:skipped]), rows[skipped:]
        while True:
            if block := self._convert_quickly(rows) or self._convert_with_care(line, rows):
                self._refuse_totals(line, rows, block)
                yield block
            line, rows = self._read(_BLOCK_ROWS)
            if not rows:
                break

    def _refuse_totals(self, line: int, rows: list[list[str]], block: list[NDArray[Any]]) -> None:
        """A spreadsheet's last row may be called Total, and hold the sums of those above it."""
        numbers = [values for values in block if values.dtype != object]
        with np.errstate(all="ignore"):
            self._sums = self._sums + np.array([v.sum(dtype=np.float64) for v in numbers])
        last = next(n for n in reversed(range(len(rows))) if not _is_blank(rows[n]))
        if rows[last][0].strip(" :").casefold() in _TOTALS and any(
            own and np.isclose(total, 2 * own, rtol=1e-3)
            for total, own in zip(self._sums, (float(v[-1]) for v in numbers), strict=True)
        ):
            raise self._error(
                line + _count_lines(rows[:last]),
                f"the row {rows[last]!r:.100} is the sum of the others, and no data. Remove it",
            )

    def _read(self, count: int) -> tuple[int, list[list[str]]]:
        """The next rows, and the line that the first stands on."""
        line = self._reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(self._reader, count))
        except csv.Error as error:
            raise self._error(
                line + _count_lines(rows), f"{error}. Look for an unclosed or stray quote"
            ) from None
        return line, rows

    def _error(self, line: int, problem: str) -> DataError:
        return DataError(f"{self._path}, line {line}: {problem}.")

    def _sniff_decimal(self, sample: str, delimiter: str) -> str:
        """A comma where the cells show one. Only beside semicolons is 1,234 taken to show it."""
        for row in csv.reader(sample.splitlines(), delimiter=delimiter):
            for cell, column in zip(row, self._columns, strict=False):
                if column.dtype.kind == "f" and "," in cell:
                    pattern = r"[-+]?\d+,\d+" if delimiter == ";" else _CLEAR_DECIMAL_COMMA
                    if re.fullmatch(pattern, cell.strip()):
                        return ","
        return "."

    def _count_preamble(self, line: int, rows: list[list[str]]) -> int:
        """The rows before the data: Excel's sep= line, blank rows, titles, and the header."""
        start = int(self._declares_delimiter)
        if self._header is False:
            return start
        filled = [(n, row) for n, row in enumerate(rows) if n >= start and not _is_blank(row)]
        titles = list(itertools.takewhile(lambda item: self._may_be_title(item[1]), filled))
        for n, row in filled[len(titles) :][:1]:
            cells = zip(row, self._columns, strict=False)
            texts = [cell.strip() for cell, column in cells if column.numeric and cell.strip()]
            if not all(map(_is_number, texts)):
                # Rows of a name and empty cells may be data, and one word after them a slip.
                follows_data = any(len(title) == len(self._columns) for _, title in titles)
                is_clear = all(map(_is_title, texts)) and len(texts) > follows_data
                if not (self._header or is_clear):
                    raise self._error(
                        line + _count_lines(rows[:n]),
                        f"the row {row!r:.100} may be a header, or data with a wrong cell. "
                        "Correct the cell, or set header=True",
                    )
                return n + 1
        if self._header:  # Then it is the first row of full width.
            return next((n + 1 for n, row in filled if len(row) >= len(self._columns)), start)
        return start

    def _may_be_title(self, row: list[str]) -> bool:
        return len(self._columns) > 1 and _is_blank(row[1:]) and not _is_number(row[0])

    def _convert_quickly(self, rows: list[list[str]]) -> list[NDArray[Any]] | None:
        """Column by column, in C for the most part. Returns None at anything unusual."""
        if set(map(len, rows)) != {len(self._columns)}:
            return None
        cells = list(zip(*rows, strict=True))
        if not all(map(str.strip, cells[0])) and any(map(_is_blank, rows)):
            return None
        with (
            contextlib.suppress(ValueError, OverflowError, FloatingPointError),
            np.errstate(over="raise"),
        ):
            return [
                self._convert_column(texts, column)
                for texts, column in zip(cells, self._columns, strict=True)
            ]
        return None

    def _convert_column(self, cells: Sequence[str], column: Column) -> NDArray[Any]:
        if column.numeric and self._decimal == ",":
            if "." in "".join(cells):
                raise ValueError
            cells = [cell.replace(",", ".") for cell in cells]
        parse = {"O": str, "f": float}.get(column.dtype.kind, int)
        if all(cells):
            return np.array(list(map(parse, cells)) if column.numeric else cells, column.dtype)
        if column.default is None:
            raise ValueError
        return np.array([parse(cell) if cell else column.default for cell in cells], column.dtype)

    def _convert_with_care(self, line: int, rows: list[list[str]]) -> list[NDArray[Any]] | None:
        """Row by row: passes over blank ones, and names the line of a fault."""
        width, values = len(self._columns), []
        for row in rows:
            if not _is_blank(row):
                if len(row) < width or not _is_blank(row[width:]):
                    raise self._error(
                        line,
                        f"the row has {len(row)} cells, but record_defaults has {width}: "
                        f"{row!r:.100}. Remove any title row, quote cells that hold the "
                        "delimiter, or set delimiter=",
                    )
                values.append(
                    [self._convert_cell(line, place, row[place]) for place in range(width)]
                )
            line += _count_lines([row])
        if not values:
            return None
        return [
            np.array(v, c.dtype)
            for v, c in zip(zip(*values, strict=True), self._columns, strict=True)
        ]

    def _convert_cell(self, line: int, place: int, cell: str) -> Any:
        column = self._columns[place]
        text = cell.strip() if column.numeric else cell
        if not text and column.default is None:
            raise self._error(
                line, f"column {place + 1} is empty and has no default. Give one in record_defaults"
            )
        if not text or not column.numeric:
            return text or column.default
        try:
            with np.errstate(over="raise"):
                return self._convert_column([text], column)[0]
        except (ValueError, OverflowError, FloatingPointError):
            raise self._error(
                line,
                f"column {place + 1} has {cell!r}, which is no {column.dtype} with the decimal "
                f"mark {self._decimal!r}. Correct the cell, or set record_defaults, header= or "
                "decimal=",
            ) from None


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip(" \t\xa0\x1a")


def _is_number(cell: str) -> bool:
    """Generous, so that a first row with an odd number is reported and not taken for a header."""
    return (
        re.fullmatch(
            r"\W*(\d[\d\W]*([eE][-+]?\d+)?|nan|inf|infinity)\W*", cell.strip(), re.IGNORECASE
        )
        is not None
    )


def _is_title(cell: str) -> bool:
    """Whether it is a word, and neither a mistyped number nor a sign for a missing or wrong one."""
    is_word = re.match(r"[^\w#]*[^\W\d]", cell) or re.match(r"# ", cell)
    return bool(is_word) and not _is_number(cell) and cell.strip("<>.").casefold() not in _MISSING


def _count_lines(rows: Sequence[Sequence[str]]) -> int:
    return sum(1 + len(re.findall(r"\r\n|\r|\n", ",".join(row))) for row in rows)
