import numpy as np
import pytest

from inception_input import ConfigError, DataError
from inception_input.queues import batch, string_input_producer
from inception_input.sources import read_csv

DEFAULTS = [["?"], [0], [1.5]]
ROWS = [("Zoé", 1, 2.25), ("a,\nb", 0, 1.5), ("?", -3, 1000.0)]
CLEAN = 'Zoé,1,2.25\n"a,\nb",,\n,-3,1e3\n'


def read(tmp_path, text, defaults=DEFAULTS, encoding="utf-8", **options):
    (tmp_path / "rows.csv").write_bytes(text.encode(encoding))
    return read_csv(tmp_path / "rows.csv", defaults, **options)


def test_rows_agree_with_tensorflow(tf, tmp_path):
    rows = list(read(tmp_path, CLEAN))
    theirs = tf.data.experimental.CsvDataset(
        str(tmp_path / "rows.csv"), DEFAULTS
    ).as_numpy_iterator()
    assert rows == ROWS == [(text.decode(), whole, real) for text, whole, real in theirs]
    assert list(map(type, rows[0])) == [str, int, float]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "name,count,size\n" + CLEAN,
        "Survey of 2024\n\nname,count,size\n" + CLEAN + ",,\n\n",
        "Survey,,\nname,count,size\n" + CLEAN,
        'Zoé;1;2,25\r\n\r\n"a,\nb";;\r\n;-3;1000\r\n',
        'sep=\t\nZoé\t 1 \t2.25\t\n"a,\nb"\t \t\t\n\t-3\t1e3\t',
        'Zoé,1,"2,25"\r"a,\nb",,\r,-3,1000\r',
    ],
)
def test_files_as_spreadsheets_save_them(tmp_path, text, encoding):
    assert list(read(tmp_path, text, encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN * 400 + "x,one,2\n", "line 1601: column 2 has 'one'"),
        (CLEAN + "x,1\n", "line 5: the row has 2 cells"),
        (CLEAN + 'x,1,"2\n3,4,5\n', "line 5.*quote"),
        ('x,1,"1,234"\n', "line 1.*decimal"),
        ("x;1;2,5\ny;1;1.234\n", "line 2.*decimal"),
        ("Title\n" + CLEAN, "line 1.*title"),
        (f"x,{2**70},1\n", "line 1.*int64"),
    ],
)
def test_faults_name_the_file_the_line_and_the_cause(tmp_path, text, expected):
    with pytest.raises(DataError, match=f"rows.csv, {expected}"):
        list(read(tmp_path, text))


def test_a_space_after_every_comma_is_no_part_of_the_text(tmp_path):
    assert list(read(tmp_path, "1, a\n2, b\n", [0, ""])) == [(1, "a"), (2, "b")]
    assert list(read(tmp_path, "1, a\n2,b\n", [0, ""])) == [(1, " a"), (2, "b")]


def test_a_last_row_called_total_is_refused_only_if_it_is_the_sum(tmp_path):
    assert len(list(read(tmp_path, CLEAN + "Total,1,2\n"))) == 4
    with pytest.raises(DataError, match=r"line 1001: .* is the sum"):
        list(read(tmp_path, "a,2,0.5\n" * 1000 + "Total,2000,\n\n"))


@pytest.mark.parametrize(
    "first",
    ["a,5,?", "a,?,?", "a,N/A,", "a,#DIV/0!,", "a,5x,", "a,five,2", "a,,\nb,x,", "id,2019,x"],
)
def test_a_first_row_that_may_be_data_is_dropped_only_if_it_is_called_a_header(tmp_path, first):
    with pytest.raises(DataError, match="may be a header, or data"):
        list(read(tmp_path, f"{first}\n{CLEAN}"))
    assert list(read(tmp_path, f"{first}\n{CLEAN}", header=True)) == ROWS


def test_text_columns_need_help_with_doubtful_headers_and_delimiters(tmp_path):
    assert list(read(tmp_path, "name,\nBob,1\n", ["", 0], header=True)) == [("Bob", 1)]
    with pytest.raises(DataError, match="Set delimiter="):
        next(read(tmp_path, "a;b,x\nc;d,y\n", ["", ""]))


def test_header_required_columns_and_types(tmp_path):
    assert list(read(tmp_path, "a,b\nc,d\n", ["", ""])) == [("a", "b"), ("c", "d")]
    assert list(read(tmp_path, "a,b\nc,d\n", ["", ""], header=True)) == [("c", "d")]
    assert next(batch(read(tmp_path, "1,2\n", [np.float32, np.int8(0)]), 1))[1].dtype == np.int8
    for text, options in [("a,b\n", {"header": False}), ("1,\n", {})]:
        with pytest.raises(DataError, match="line 1"):
            list(read(tmp_path, text, [int, []], **options))
    with pytest.raises(DataError, match="no rows"):
        next(read(tmp_path, "", num_epochs=None))
    with pytest.raises(ConfigError, match="no file"):
        read_csv([tmp_path / "absent.csv"], DEFAULTS)


def test_blocks_and_rows_give_the_same_batches_at_any_reader_count(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.csv").write_text(
            "".join(f"{n},{n / 2},{number}\n" for n in range(9000 * number + 5))
        )

    def rows(readers):
        return read_csv(
            tmp_path / "*.csv",
            [0, 0.0, 0],
            labels=-1,
            shuffle=True,
            num_epochs=2,
            num_readers=readers,
        )

    partly_used = rows(3)
    first = next(partly_used)
    in_blocks = list(batch(partly_used, 1000, allow_smaller_final_batch=True))
    one_by_one = list(rows(1))
    assert len(one_by_one) == 2 * 27_015
    for place in (0, 1):
        np.testing.assert_array_equal(
            np.concatenate([[first[place]], *(b[place] for b in in_blocks)]),
            [row[place] for row in one_by_one],
        )
    assert all(features[0] == 2 * features[1] for features, _ in one_by_one)
    names = string_input_producer([tmp_path / "0.csv"])  # Endless.
    assert next(batch(read_csv(names, [0, 0.0, 0]), 12))[0].tolist() == [0, 1, 2, 3, 4] * 2 + [0, 1]
