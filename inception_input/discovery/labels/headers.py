"""Finds a label table's header, its column of file names, and the columns that flags name."""

from collections import defaultdict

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
from inception_input.discovery.splits import is_plain_split
from inception_input.errors import ConfigError, did_you_mean, sentence, some_of
from inception_input.files.delimited import Row, column_key

# These count only where no column has one of the plainer LABEL_TITLES.
OTHER_LABEL_TITLES = {
    first + second
    for first in ("label", "class", "category")
    for second in ("id", "index", "idx", "name", "label", "number")
}
_OTHER_NAME_TITLES = {"id", "img", "imgname", "imgpath", "imagepath", "imagefile", "fname"}


def cell_of(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def list_columns(header: list[str], example: Row) -> str:
    titles = Row(0, header)
    return some_of(
        (
            f"{c + 1} ({cell_of(titles, c) or 'such as ' + repr(cell_of(example, c)[:40])})"
            for c in range(max(len(header), len(example.cells)))
        ),
        20,
    )


def split_further(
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


def locate_columns(table: Table, rows: list[Row], given: str, flag: str) -> list[int]:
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
            f"from 1. The columns are {list_columns([], header)}."
        )
    return [column for column in columns if column is not None]


def find_name_column(table: Table, rows: list[Row], index: NameIndex) -> int | None:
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
            not titles & {*LABEL_TITLES, *OTHER_LABEL_TITLES},
            len(named[column]),
        )

    ranked = sorted(((evidence(column), column) for column in named), reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        example = next(row for row in rows if len(row.cells) > 1)
        raise ConfigError(
            f"{table.path}: cannot tell which column names the images. The columns are "
            f"{list_columns([], example)}. Name it with --file_column, by its title or number."
        )
    return ranked[0][1] if ranked else None


def find_header(
    table: Table, rows: list[Row], first: int, name_column: int, stated_titles: set[str]
) -> int | None:
    """Looks above `first`, the first row whose image is at hand. Others may only lack theirs."""
    if table.form == "json":
        return 0
    above = [n for n in range(first) if len(rows[n].cells) > 1]
    above = [n for n in above if not has_image_suffix(cell_of(rows[n], name_column))]
    known = {*NAME_TITLES, *_OTHER_NAME_TITLES, *LABEL_TITLES, *OTHER_LABEL_TITLES, *stated_titles}
    name = cell_of(rows[first], name_column)
    # A row of data may have a label such as "target", but then its name is like the other names.
    unlike = [n for n in above if _shape(cell_of(rows[n], name_column)) != _shape(name)]
    for candidates in (unlike, above):
        if titled := [n for n in candidates if known & set(map(column_key, rows[n].cells))]:
            return titled[-1]
    values = {cell for row in rows[first:] for cell in row.cells}
    wordy = [n for n in unlike if not values & set(rows[n].cells) - {""}]
    wordy = [n for n in wordy if not any(map(is_number, rows[n].cells))]
    return next((n for n in wordy if len(rows[n].cells) >= len(rows[first].cells)), None)


def _shape(name: str) -> tuple[bool, bool]:
    return has_image_suffix(name), any(map(str.isdigit, name))
