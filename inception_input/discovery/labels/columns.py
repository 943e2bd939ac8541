"""Works out which columns of a label table give the images, their classes and their subsets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inception_input.discovery.labels.headers import (
    OTHER_LABEL_TITLES,
    cell_of,
    find_header,
    find_name_column,
    list_columns,
    locate_columns,
    split_further,
)
from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import Table
from inception_input.discovery.names import (
    LABEL_TITLES,
    is_id,
    is_number,
    is_synset,
)
from inception_input.discovery.splits import TEST, TRAIN, split_of, subset_key
from inception_input.errors import ConfigError, some_of
from inception_input.files.delimited import Row, column_key

_TRUTH = {"": False, "false": False, "true": True}
_SPLIT_TITLES = ("split", "subset", "partition")
_NO_COLUMN = "none"
_FEW_CLASSES = 50


class NoLabels(ConfigError):
    """A table holds nothing that looks like the classes of the images."""


class UnclearSplit(ConfigError):
    """A table divides the images, but does not say which of them are for training."""


class ColumnRules(NamedTuple):
    """The settings of the same names. Each is a title, or a number from 1."""

    file_column: str | None = None
    label_column: str | None = None  # Several, with commas between them, are one-hot.
    split_column: str | None = None
    unlabelled: bool = False
    features: tuple[str, ...] = ()  # Columns that are wanted as they are, and so are no classes.
    keeps_rows: bool = False  # Whether other columns may be wanted.


class Entry(NamedTuple):
    """What one row says. The label and the subset are empty if it has none."""

    line: int
    name: str
    label: str
    subset: str = ""
    cells: Sequence[str] = ()


class Sheet(NamedTuple):
    """What it takes to read an entry's other cells."""

    header: list[str]
    spare: list[int]  # The columns that give neither names, nor classes, nor subsets.
    objects: Mapping[int, Mapping[str, Any]] | None  # As the table has them.


class Columns(NamedTuple):
    """A table's entries, and a sentence on where they were found."""

    entries: list[Entry]
    description: str
    is_guess: bool = False  # Whether neither the user nor a title has said which the labels are.
    sheet: Sheet | None = None


def read_columns(table: Table, index: NameIndex, rules: ColumnRules) -> Columns | None:
    """Returns None if no cell of the table, which has several columns, names an image.

    Raises:
        ConfigError: if the choice is not plain, or a column that was asked for is not there.
    """
    file_column, label_column, split_column, *_ = rules
    rows = table.rows
    if table.form == "spaced":
        rows = split_further(table, index, file_column, label_column)
    if file_column:
        name_column = locate_columns(table, rows, file_column, "file_column")[0]
    elif (found := find_name_column(table, rows, index)) is not None:
        name_column = found
    else:
        return None
    first = next((n for n, row in enumerate(rows) if index.find(cell_of(row, name_column))), None)
    if first is None:
        return None
    stated = locate_columns(table, rows, label_column, "label_column") if label_column else []
    titles = {column_key(title) for title in f"{file_column},{label_column}".split(",")}
    titles |= (wanted := set(map(column_key, rules.features)))
    place = find_header(table, rows, first, name_column, {t for t in titles if not t.isdecimal()})
    if place is None:  # A title has one cell.
        header, body = [], [row for row in rows[:first] if len(row.cells) > 1] + rows[first:]
    else:
        header, body = rows[place].cells, rows[place + 1 :]
    grid = _Grid(table, header, body, name_column)
    if name_column in stated:
        raise ConfigError(
            f"{table.path}: {grid.title(name_column)} names the images, so it cannot be "
            f"--label_column too. The columns are {grid.listing()}."
        )
    if split_column and split_column != _NO_COLUMN:
        grid.take_subsets(locate_columns(table, rows, split_column, "split_column")[0])
    elif not split_column:
        grid.find_subsets(stated)
    if rules.unlabelled:
        return grid.read([], False)
    return grid.read(
        labels := stated or grid.choose_labels(wanted), not stated and grid.is_guess(labels)
    )


def has_column(table: Table, split_column: str | None) -> bool:
    """Whether it has what that setting names, if it names anything."""
    try:
        return not split_column or bool(
            locate_columns(table, table.rows, split_column, "split_column")
        )
    except ConfigError:
        return False


class _Grid:
    """The rows below the header, once the column of names is known."""

    def __init__(self, table: Table, header: list[str], body: list[Row], name_column: int) -> None:
        self._table, self._header, self._body, self._name_column = table, header, body, name_column
        filled = {c for row in body for c, cell in enumerate(row.cells) if cell}
        self._others = sorted(filled - {name_column})
        self._keys = dict(enumerate(map(column_key, header)))
        self._subsets, self._split_source = [""] * len(body), ""

    def title(self, column: int) -> str:
        title = self._header[column] if column < len(self._header) else ""
        return f"the column {title!r}" if title else f"column {column + 1}"

    def listing(self) -> str:
        return list_columns(self._header, self._body[0])

    def find_subsets(self, labels: list[int]) -> None:
        """Takes the column that has words for splits, or a title such as is_valid."""
        for column in self._others:
            key, values = self._keys.get(column, ""), set(self._values(column)) - {""}
            if column in labels or key in LABEL_TITLES or len(values) > _FEW_CLASSES:
                continue
            words = list(filter(split_of, values))
            is_titled = key in _SPLIT_TITLES
            is_worded = len(words) == len(values) or len(set(map(split_of, words))) > 1
            if self._split_in_title(column) or is_worded or (is_titled and words):
                return self.take_subsets(column)
            if is_titled and len(values) > 1:
                raise UnclearSplit(
                    f"{self._table.path}: {self.title(column)} divides the images into "
                    f"{some_of(sorted(values))}. Set split_column to {key} and subset to "
                    f"one of these, or split_column to {_NO_COLUMN} to read them all."
                )
        return None

    def take_subsets(self, column: int) -> None:
        values = self._values(column)
        names = {value: subset_key(value) for value in set(values)}
        if split := self._split_in_title(column):
            other = TEST if split == TRAIN else TRAIN
            names = {value: split if _truth(value) else other for value in names}
        self._subsets = [names[value] for value in values]
        self._split_source = f", subsets from {self.title(column)}"
        self._others = [other for other in self._others if other != column]

    def is_guess(self, columns: list[int]) -> bool:
        key = self._keys.get(columns[0]) if len(columns) == 1 else "label"
        return key not in {*LABEL_TITLES, *OTHER_LABEL_TITLES}

    def choose_labels(self, features: set[str]) -> list[int]:
        """One column, several that are one-hot, or none in a table that gives only subsets."""
        keys = self._keys
        others = [c for c in self._others if not self._is_row_number(c)] or self._others
        for titles in (LABEL_TITLES, OTHER_LABEL_TITLES):
            titled = [c for c, key in keys.items() if key in titles and c != self._name_column]
            if len(titled) == 1:
                return titled
            if titled:
                break
        others = [c for c in others if keys.get(c) not in (*features, *_SPLIT_TITLES)]
        if len(others) == 1 or (not others and (self._split_source or features)):
            return others
        is_binary = all(_truth(value) is not None for c in others for value in self._values(c))
        if others and is_binary and all(keys.get(c) for c in others):
            return others
        if others and not self._header and not is_binary and self._leads_other_data(others):
            return others[:1]
        raise ConfigError(
            f"{self._table.path}: cannot tell which column is the label. The columns are "
            f"{self.listing()}. Name it with --label_column, by its title or its number, or name "
            "several one-hot columns with commas between them."
            + " Labels with spaces need a comma or a tab before them."
            * (self._table.form == "spaced")
        )

    def read(self, columns: list[int], is_guess: bool) -> Columns:
        if not columns:
            labels, source = [""] * len(self._body), "no column"
        elif len(columns) == 1:
            labels, source = self._values(columns[0]), self.title(columns[0])
            self._refuse_overflow()
        else:
            labels = [self._hot_label(row, columns) for row in self._body]
            source = f"{len(columns):,} one-hot columns"
        description = f"file names from {self.title(self._name_column)}, labels from {source}"
        description += self._split_source
        if set(self._others) - set(columns):
            description += (
                f". The columns are {self.listing()}; --file_column and --label_column "
                "choose others"
            )
        entries = [
            Entry(row.line, cell_of(row, self._name_column), label, subset, row.cells)
            for row, label, subset in zip(self._body, labels, self._subsets, strict=True)
        ]
        spare = [column for column in self._others if column not in columns]
        return Columns(
            entries, description, is_guess, Sheet(self._header, spare, self._table.objects)
        )

    def _values(self, column: int) -> list[str]:
        return [cell_of(row, column) for row in self._body]

    def _split_in_title(self, column: int) -> str | None:
        """The split that a column of truth values, such as is_valid, is about."""
        # Without a column of labels, train could be the class of a one-hot column.
        has_labels = not LABEL_TITLES.isdisjoint(self._keys.values())
        key = self._keys.get(column, "")
        title = self._header[column] if key and (has_labels or key.startswith("is")) else ""
        is_binary = title and all(_truth(value) is not None for value in self._values(column))
        return split_of(title) if is_binary else None

    def _refuse_overflow(self) -> None:
        """A delimiter within a cell moves the cells after it, and may cut the label."""
        longer = (row for row in self._body if len(row.cells) > len(self._header))
        if self._header and (row := next(longer, None)):
            raise ConfigError(
                f"{self._table.path}, line {row.line}: the row has more cells than the header. Put "
                "quotes around a cell that has the delimiter in it, or give each column a title."
            )

    def _is_row_number(self, column: int) -> bool:
        """Whether it is the index that a data frame writes, without a title."""
        is_untitled = column < len(self._header) and re.fullmatch(
            r"(Unnamed: \d+)?", self._header[column]
        )
        values = self._values(column) if is_untitled else []
        return len(set(filter(str.isdecimal, values))) == len(self._body)

    def _leads_other_data(self, others: list[int]) -> bool:
        """Whether the rows are `name label`, and then only numbers, such as a box or more ids."""
        labels = set(self._values(others[0])) - {""}
        rest = {value for column in others[1:] for value in self._values(column)} - {""}
        if others[0] != self._name_column + 1 or not all(map(is_number, rest)):
            return False
        if all(map(is_synset, labels)):
            return True
        if not any(map(is_number, labels)):
            return len(others) > 2 or self._table.form == "spaced"
        if self._table.form != "spaced" or not all(map(is_id, labels)):
            return False
        if not all(all(self._values(column)) for column in others):
            return False  # Rows of different lengths list several classes.
        # Sizes and coordinates are larger than class ids, or the same in every row.
        ids = set(map(int, labels))
        is_small = max(ids) <= max(_FEW_CLASSES, 2 * len(ids))
        varies = len(ids) > 1 or all(len(set(self._values(c))) == 1 for c in others)
        return is_small and varies and (min(ids) <= 1 or len(others) <= 3)

    def _hot_label(self, row: Row, columns: list[int]) -> str:
        where = f"{self._table.path}, line {row.line}"
        truths = {column: _truth(cell_of(row, column)) for column in columns}
        if odd := [cell_of(row, column) for column, truth in truths.items() if truth is None]:
            raise ConfigError(
                f"{where}: a one-hot column has {odd[0]!r}, and not 0 or 1. Correct it, or name "
                "the one column with the label in --label_column."
            )
        hot = [column for column, truth in truths.items() if truth]
        names = [self._header[c] if c < len(self._header) else str(columns.index(c)) for c in hot]
        if len(names) > 1:
            raise ConfigError(
                f"{where}: {cell_of(row, self._name_column)} has several classes, "
                f"{some_of(names)}, but an image has one label. Set label_type to multilabel, "
                f"or take one column of 0 and 1 with --label_column. They are {self.listing()}."
            )
        return names[0] if names else ""


def _truth(cell: str) -> bool | None:
    """None unless the cell is 0 or 1 in some spelling."""
    if is_number(cell):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    return _TRUTH.get(cell.lower())
