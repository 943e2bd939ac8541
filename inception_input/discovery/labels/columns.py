"""Works out which columns of a label table give the images, their classes and their subsets."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from inception_input.discovery.labels.matching import NameIndex
from inception_input.discovery.labels.tables import Table
from inception_input.discovery.names import (
    LABEL_TITLES,
    NAME_TITLES,
    has_image_suffix,
    is_id,
    is_number,
    is_synset,
)
from inception_input.discovery.splits import TEST, TRAIN, is_plain_split, split_of, subset_key
from inception_input.errors import ConfigError, did_you_mean, sentence, some_of
from inception_input.files.delimited import Row, column_key

# These count only where no column has one of the plainer LABEL_TITLES.
_OTHER_LABEL_TITLES = {
    first + second
    for first in ("label", "class", "category")
    for second in ("id", "index", "idx", "name", "label", "number")
}
_OTHER_NAME_TITLES = {"id", "img", "imgname", "imgpath", "imagepath", "imagefile", "fname"}
_TRUTH = {"": False, "false": False, "true": True}
_SPLIT_TITLES = ("split", "subset", "partition")
_NO_COLUMN = "none"
_FEW_CLASSES = 50


class NoLabels(ConfigError):
    """A table holds nothing that looks like the classes of the images."""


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
        rows = _split_further(table, index, file_column, label_column)
    if file_column:
        name_column = _locate(table, rows, file_column, "file_column")[0]
    elif (found := _find_name_column(table, rows, index)) is not None:
        name_column = found
    else:
        return None
    first = next((n for n, row in enumerate(rows) if index.find(_cell(row, name_column))), None)
    if first is None:
        return None
    stated = _locate(table, rows, label_column, "label_column") if label_column else []
    titles = {column_key(title) for title in f"{file_column},{label_column}".split(",")}
    titles |= (wanted := set(map(column_key, rules.features)))
    place = _find_header(table, rows, first, name_column, {t for t in titles if not t.isdecimal()})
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
        grid.take_subsets(_locate(table, rows, split_column, "split_column")[0])
    elif not split_column:
        grid.find_subsets(stated)
    if rules.unlabelled:
        return grid.read([], False)
    return grid.read(
        labels := stated or grid.choose_labels(wanted), not stated and grid.is_guess(labels)
    )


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
        return _list_columns(self._header, self._body[0])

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
                raise ConfigError(
                    f"{self._table.path}: {self.title(column)} divides the images into "
                    f"{some_of(sorted(values))}. Set split_column to {column + 1} and subset to "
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
        return key not in {*LABEL_TITLES, *_OTHER_LABEL_TITLES}

    def choose_labels(self, features: set[str]) -> list[int]:
        """One column, several that are one-hot, or none in a table that gives only subsets."""
        keys = self._keys
        others = [c for c in self._others if not self._is_row_number(c)] or self._others
        for titles in (LABEL_TITLES, _OTHER_LABEL_TITLES):
            titled = [c for c, key in keys.items() if key in titles and c != self._name_column]
            if len(titled) == 1:
                return titled
            if titled:
                break
        others = [c for c in others if keys.get(c) not in features]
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
            Entry(row.line, _cell(row, self._name_column), label, subset, row.cells)
            for row, label, subset in zip(self._body, labels, self._subsets, strict=True)
        ]
        spare = [column for column in self._others if column not in columns]
        return Columns(
            entries, description, is_guess, Sheet(self._header, spare, self._table.objects)
        )

    def _values(self, column: int) -> list[str]:
        return [_cell(row, column) for row in self._body]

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
        truths = {column: _truth(_cell(row, column)) for column in columns}
        if odd := [_cell(row, column) for column, truth in truths.items() if truth is None]:
            raise ConfigError(
                f"{where}: a one-hot column has {odd[0]!r}, and not 0 or 1. Correct it, or name "
                "the one column with the label in --label_column."
            )
        hot = [column for column, truth in truths.items() if truth]
        names = [self._header[c] if c < len(self._header) else str(columns.index(c)) for c in hot]
        if len(names) > 1:
            raise ConfigError(
                f"{where}: {_cell(row, self._name_column)} has several classes, {some_of(names)}, "
                "but an image has one label. Keep one, or take one column as a label of 0 or 1 "
                f"with --label_column. The columns are {self.listing()}."
            )
        return names[0] if names else ""


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _truth(cell: str) -> bool | None:
    """None unless the cell is 0 or 1 in some spelling."""
    if is_number(cell):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    return _TRUTH.get(cell.lower())


def _list_columns(header: list[str], example: Row) -> str:
    titles = Row(0, header)
    return some_of(
        (
            f"{c + 1} ({_cell(titles, c) or 'such as ' + repr(_cell(example, c)[:40])})"
            for c in range(max(len(header), len(example.cells)))
        ),
        20,
    )


def _split_further(
    table: Table, index: NameIndex, file_column: str | None, label_column: str | None
) -> list[Row]:
    """What follows a name is one label, such as "sea lion", unless it shows further columns."""
    rows = [row for row in table.rows if len(row.cells) == 2]
    first = next((n for n, row in enumerate(rows) if index.find(row.cells[0])), 0)
    words = [row.cells[1].split() for row in rows[first:]]
    if len({len(each) for each in words}) != 1 or len(words[0]) == 1:
        if not all(map(_are_ids_and_numbers, words)):
            return table.rows
    elif not (file_column or label_column or _shows_columns(table, rows[:first], words)):
        return table.rows
    return [Row(row.line, [row.cells[0], *" ".join(row.cells[1:]).split()]) for row in table.rows]


def _are_ids_and_numbers(words: list[str]) -> bool:
    return (is_synset(words[0]) or is_number(words[0])) and all(map(is_number, words[1:]))


def _shows_columns(table: Table, above: list[Row], words: list[list[str]]) -> bool:
    titles = {column_key(word) for row in above for word in " ".join(row.cells).split()}
    if titles & {*NAME_TITLES, *LABEL_TITLES} and len(above[-1].cells[1].split()) == len(words[0]):
        return True
    if all(is_plain_split(each[0]) for each in words) or all(is_plain_split(w[-1]) for w in words):
        return True
    if not all(is_number(word) for each in words for word in each[1:]):
        return False
    if len(words[0]) > 2 or is_number(words[0][0]) or is_synset(words[0][0]):
        return True
    short, long = {each[0] for each in words}, {" ".join(each) for each in words}
    if 1 < len(short) < len(long):
        raise ConfigError(
            f"{table.path}: cannot tell whether {' '.join(words[0])!r} is one label or two "
            "columns. For two, give --label_column=2 or --label_column=3. For one, put a comma or "
            "a tab between name and label."
        )
    # "class 1" and "class 2" are labels, and so are "Pixel 6" and "iPhone 12".
    numbers = {each[1] for each in words}
    are_ids = numbers <= set(map(str, range(len(short) + 1)))
    return len(short) > 1 and (are_ids or len(numbers) == 1)


def _locate(table: Table, rows: list[Row], given: str, flag: str) -> list[int]:
    """The columns that a flag names. A title outranks a number."""
    top = [row for row in rows[:20] if len(row.cells) > 1] or rows
    header = next((row for row in top if not any(map(has_image_suffix, row.cells))), top[0])

    def find(title: str) -> int | None:
        for same in (str.strip, column_key):
            for row in [] if is_id(title) else top:
                if same(title) and same(title) in (keys := list(map(same, row.cells))):
                    return keys.index(same(title))
        width = max(len(row.cells) for row in rows)
        return int(title) - 1 if is_id(title) and 1 <= int(title) <= width else None

    if (whole := find(given)) is not None:
        return [whole]
    columns = [find(title.strip()) for title in given.split(",")]
    if None in columns or flag != "label_column":
        problem = f"{table.path} has no column {given!r} for --{flag}"
        raise ConfigError(
            f"{sentence(problem + did_you_mean(given, header.cells))} Give a title or a number "
            f"from 1. The columns are {_list_columns([], header)}."
        )
    return [column for column in columns if column is not None]


def _find_name_column(table: Table, rows: list[Row], index: NameIndex) -> int | None:
    named = defaultdict(set)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if found := index.find(cell):
                named[column].add(found[0])

    # Row numbers and labels such as 1 and 2 also fit 1.jpg and 2.jpg.
    def evidence(column: int) -> tuple[bool, bool, bool, int]:
        cells = [row.cells[column] for row in rows if column < len(row.cells)]
        titles = {column_key(cell) for cell in cells[:10]}
        return (
            any(map(has_image_suffix, cells)),
            bool(titles & {*NAME_TITLES}),
            not titles & {*LABEL_TITLES, *_OTHER_LABEL_TITLES},
            len(named[column]),
        )

    ranked = sorted(((evidence(column), column) for column in named), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        example = next(row for row in rows if len(row.cells) > 1)
        raise ConfigError(
            f"{table.path}: cannot tell which column names the images. The columns are "
            f"{_list_columns([], example)}. Name it with --file_column, by its title or number."
        )
    return ranked[0][1] if ranked else None


def _find_header(
    table: Table, rows: list[Row], first: int, name_column: int, stated_titles: set[str]
) -> int | None:
    """Looks above `first`, the first row whose image is at hand. Others may only lack theirs."""
    if table.form == "json":
        return 0
    above = [n for n in range(first) if len(rows[n].cells) > 1]
    above = [n for n in above if not has_image_suffix(_cell(rows[n], name_column))]
    known = {*NAME_TITLES, *_OTHER_NAME_TITLES, *LABEL_TITLES, *_OTHER_LABEL_TITLES, *stated_titles}
    name = _cell(rows[first], name_column)
    # A row of data may have a label such as "target", but then its name is like the other names.
    unlike = [n for n in above if _shape(_cell(rows[n], name_column)) != _shape(name)]
    for candidates in (unlike, above):
        if titled := [n for n in candidates if known & set(map(column_key, rows[n].cells))]:
            return titled[-1]
    values = {cell for row in rows[first:] for cell in row.cells}
    wordy = [n for n in unlike if not values & set(rows[n].cells) - {""}]
    wordy = [n for n in wordy if not any(map(is_number, rows[n].cells))]
    return next((n for n in wordy if len(rows[n].cells) >= len(rows[first].cells)), None)


def _shape(name: str) -> tuple[bool, bool]:
    return has_image_suffix(name), any(map(str.isdigit, name))
