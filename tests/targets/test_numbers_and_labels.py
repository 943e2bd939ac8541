"""Numbers and several labels as targets, and other columns as features."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import inception_input as ii
from tests.containers.writers import write_tar
from tests.support import config_for, run, small_jpeg
from tests.targets.support import KINDS, gathered, npy, write_rows

HOT = [[1, 0, 1], [0, 1, 0], [1, 1, 1], [0, 0, 0]]


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


def targets_of(folder, label_type, **settings):
    batches = run(folder, label_type=label_type, shuffle="none", **settings)
    assert (gathered(batches, "labels") == -1).all()
    assert batches[0].targets.dtype == np.float32
    return gathered(batches, "targets").tolist()


def test_numbers_arrive_uncut_in_the_order_of_their_columns(kind, tmp_path):
    rows = [
        {"age": n + 0.25, "count": -n, "point": [n / 2, 1.5], "text": f"{n}e1"} for n in range(5)
    ]
    write_rows(kind, tmp_path, rows)
    assert targets_of(tmp_path, "numbers", label_key="age") == [[n + 0.25] for n in range(5)]
    expected = [[n / 2, 1.5, -n, 10 * n] for n in range(5)]
    for setting in ("label_key", "label_column"):
        assert targets_of(tmp_path, "numbers", **{setting: "point, count,text"}) == expected


def test_a_tars_numbers_may_be_text_or_an_array(tmp_path):
    files = {"jpg": small_jpeg(), "cls": b"0.5 -2\n", "npy": npy(np.eye(2) / 4)}
    write_tar(tmp_path / "0.tar", [(f"a.{field}", data) for field, data in files.items()])
    assert targets_of(tmp_path, "numbers") == [[0.5, -2]]
    assert targets_of(tmp_path, "numbers", label_key="npy") == [[0.25, 0, 0, 0.25]]


@pytest.mark.parametrize(
    ("value", "problem"),
    [(None, "missing"), ([float("nan")] * 2, "not finite"), ([1.0], "has 1 n")],
)
def test_numbers_that_are_missing_or_too_few_are_a_bad_record(kind, tmp_path, value, problem):
    write_rows(kind, tmp_path, [{"label": v} for v in (value, [1.0, 2.0], [3.0, 4.0])])
    with pytest.raises(ii.DataError, match=rf"000\.jpg.*({problem}|missing|not numbers)"):
        targets_of(tmp_path, "numbers")
    assert targets_of(tmp_path, "numbers", max_bad_records=1) == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (
            [["ant", "sea lion"], ["bee"], ["bee", "sea lion", "ant"], []],
            ["ant", "bee", "sea lion"],
        ),
        ([[0, 2], [1], [2, 1, 0], []], None),
        (["a c", "b", "c  b a", ""], list("abc")),
        (["0 10", "9", "10 9 0", ""], None),
        *(
            ([f"a{mark}c d", "b e", f"c d{mark} b e{mark}a", ""], ["a", "b e", "c d"])
            for mark in ",;|"
        ),
        (["['a', 'c, d']", "['b']", '["b", "a", "c, d"]', "[]"], ["a", "b", "c, d"]),
        (HOT, None),
        (np.array(HOT, float).tolist(), None),
    ],
    ids=str,
)
def test_each_form_of_several_labels_gives_the_same_rows(kind, tmp_path, values, names):
    write_rows(kind, tmp_path, [{"labels": value} for value in values])
    found = np.array(targets_of(tmp_path, "multilabel"))
    assert_array_equal(found[:, [0, 9, 10]] if found.shape[1] == 11 else found, HOT)
    pipeline = ii.Pipeline(config_for(tmp_path, label_type="multilabel"))
    assert (pipeline.class_names, pipeline.num_classes) == (names, found.shape[1])


def test_lists_of_floats_are_never_ids(kind, tmp_path):
    write_rows(kind, tmp_path, [{"labels": [0.0, 1.0]}, {"labels": [1.0, 0.0]}])
    assert targets_of(tmp_path, "multilabel") == [[0, 1], [1, 0]]


def test_columns_of_0_and_1_are_the_classes(kind, tmp_path):
    write_rows(kind, tmp_path, [dict(zip("cab", row, strict=True)) for row in HOT])
    settings = {"label_column": "c,a,b"}
    assert targets_of(tmp_path, "multilabel", **settings) == HOT
    config = config_for(tmp_path, label_type="multilabel", **settings)
    assert ii.Pipeline(config).class_names == list("cab")


def test_validation_numbers_its_labels_as_training_does(tmp_path):
    write_rows("tar", tmp_path, [{"tags": "a b"}, {"tags": "c"}])
    write_rows("tar", tmp_path, [{"tags": "c"}, {"tags": "d"}], "validation")
    config = config_for(tmp_path, label_type="multilabel", max_bad_records=1)
    assert gathered(list(ii.Pipeline(config, training=False)), "targets").tolist() == [[0, 0, 1]]


def test_hugging_faces_names_for_a_list_of_ids_are_the_classes(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    about = {"tags": {"_type": "List", "feature": {"_type": "ClassLabel", "names": list("zyx")}}}
    table = pa.table({"image": [small_jpeg()] * 2, "tags": [[0, 1], [1]]})
    metadata = {"huggingface": json.dumps({"info": {"features": about}})}
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "train.parquet")
    assert targets_of(tmp_path, "multilabel") == [[1, 1, 0], [0, 1, 0]]
    assert ii.Pipeline(config_for(tmp_path, label_type="multilabel")).class_names == list("zyx")


def test_listed_classes_keep_their_order(tmp_path):
    data = write_rows("tar", tmp_path / "data", [{"tags": "a b"}, {"tags": [1, 4]}])
    (names := tmp_path / "names.txt").write_text("c\nb\nunused\na\n")
    found = targets_of(data, "multilabel", labels_file=names, label_offset=1)
    assert found == [[0, 1, 0, 1], [1, 0, 0, 1]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label_key": None}, "cannot tell which.*Set label_key"),
        ({"label_key": "agee"}, "no column or feature 'agee'.*age"),
        ({"label_key": "name"}, "has numbers in 'name'"),
        ({"mixup_alpha": 1}, "Turn mixup_alpha off"),
        ({"class_balance": 1}, "Turn class_balance off"),
        ({"label_offset": 1}, "Unset label_offset"),
        ({"unlabelled": True}, "unlabelled cannot be set"),
    ],
    ids=str,
)
def test_settings_that_do_not_fit_numbers_are_refused(tmp_path, settings, message):
    write_rows("tfrecord", tmp_path, [{"age": 1.5, "name": "Ann"}])
    with pytest.raises(ii.InputError, match=message):
        targets_of(tmp_path, "numbers", **{"label_key": "age"} | settings)


def features_of(folder, names, **settings):
    batches = run(folder, features=names, unlabelled=True, shuffle="none", **settings)
    return [batch.features for batch in batches]


def test_a_null_is_none_or_nan_in_every_batch(kind, tmp_path):
    rows = [
        {"score": 0.5, "count": 3, "caption": "a cat"},
        dict.fromkeys(["score", "count", "caption"]),
    ]
    write_rows(kind, tmp_path, [rows[0], rows[1], rows[1], rows[1]])
    mixed, empty = features_of(tmp_path, list(rows[0]), batch_size=2)
    assert_array_equal(mixed["score"], np.array([0.5, np.nan], "f4"), strict=True)
    assert_array_equal(empty["score"], np.array([np.nan, np.nan], "f4"), strict=True)
    assert (mixed["count"], mixed["caption"]) == ([3, None], ["a cat", None])
    assert empty["count"] == empty["caption"] == [None, None]


@pytest.mark.parametrize("kind", ["tfrecord", "tar", "parquet"])
def test_a_column_of_bytes_never_turns_into_text(kind, tmp_path):
    values = [b"plain", b"\xff\0", b"", b"text"]
    write_rows(kind, tmp_path, [{"blob": value} for value in values])
    assert [f["blob"][0] for f in features_of(tmp_path, "blob", batch_size=1)] == values


def test_a_column_of_text_never_turns_into_bytes(tmp_path):
    members = [
        (f"{n}.{k}", v)
        for n in (0, 1)
        for k, v in (("jpg", small_jpeg()), ("txt", b"caf\xe9"[: 3 + n]))
    ]
    write_tar(tmp_path / "0.tar", members)
    assert features_of(tmp_path, "txt", batch_size=2)[0]["txt"] == ["caf", "caf\udce9"]
