import json
import random

import numpy as np
import pytest

import inception_input as ii
from inception_input.config.loading import dump_config
from tests.containers.writers import CLASSES, make_items, write_folder, write_parquet
from tests.streams.support import Store, count_records, fetched_share, remote, sample, write_tars
from tests.support import assert_same_batches, config_for, labels_of, run, small_jpeg

COUNTS = [40, 75, 36]
NUMBERS = range(sum(COUNTS))
CONDITIONS = [
    *(("score", sign, 0.3) for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *(("width", sign, [0, 3, 4]) for sign in ("in", "not in")),
    ("score", "not in", [0.5]),
    ("width", ">=", 2),
    ("tag", "=", "a"),
]


def shard_numbers():
    return map(np.ndarray.tolist, np.split(np.array(NUMBERS), np.cumsum(COUNTS)[:-1]))


def columns(numbers):
    return {name: [sample(n)[name] for n in numbers] for name in sample(0)}


def write(kind, folder):
    if kind != "parquet":
        write_tars(folder, COUNTS)
    for shard, numbers in enumerate(shard_numbers() if kind != "tars" else ()):
        rows = columns([0, *numbers]) | {"status": ["failed", *["success"] * len(numbers)]}
        if kind == "parquet":
            rows = columns(numbers) | {"image": [small_jpeg()] * len(numbers), "label": numbers}
        write_parquet(folder / f"{shard:05d}.parquet", rows, None)
    return folder


@pytest.fixture(scope="module", params=["tars", "tars with tables", "parquet"])
def data(request, tmp_path_factory):
    return write(request.param, tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("seed", range(8))
def test_filters_keep_what_pyarrow_keeps_on_any_ranks_and_after_a_resume(data, seed):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rng = random.Random(seed)
    filters = [rng.sample(CONDITIONS[n::2], 1 + n) for n in range(rng.randint(1, 2))]
    table = pa.table(columns(NUMBERS) | {"n": NUMBERS}).filter(pq.filters_to_expression(filters))
    shuffle = ["streams", "queue", "global", "none"][seed % 4]
    settings = {"filters": filters, "shuffle": shuffle, "world_size": 2}
    where = remote(data) if seed > 3 else data
    each = [run(where, rank=rank, **settings) for rank in range(2)]
    assert sorted(labels_of(each[0] + each[1])) == table["n"].to_pylist()
    assert len(each[0]) == len(each[1]) == len(ii.Pipeline(config_for(data, **settings)))
    stop = rng.randrange(len(each[0]))
    assert_same_batches(each[0][stop + 1 :], run(where, state=each[0][stop].state, **settings))


@pytest.mark.parametrize("form", ["key", "uid", "npy", "raw"])
def test_keep_keys_takes_text_or_datacomps_array(data, tmp_path, form):
    wanted, path = [3, 44, 45, 150], tmp_path / "keys"
    uids = np.array([divmod(int(sample(n)["uid"], 16), 2**64) for n in [*wanted, 999]], "u8,u8")
    with path.open("wb") as file:
        if form in ("key", "uid"):
            file.write("\r\n".join(sample(n)[form] for n in [*wanted, 999]).encode())
        else:
            np.save(file, np.sort(uids)) if form == "npy" else uids.tofile(file)
    assert sorted(labels_of(run(data, keep_keys=path))) == wanted


def test_keep_keys_chooses_among_loose_images(tmp_path):
    write_folder(tmp_path / "data", make_items())
    (tmp_path / "keys").write_text(f"0001\n0021.jpg\n{CLASSES[2]}/0030.jpg\n")
    assert sorted(labels_of(run(tmp_path / "data", keep_keys=tmp_path / "keys"))) == [0, 1, 2]


def test_an_array_of_uids_chooses_among_loose_images_by_their_json(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.jpg").write_bytes(small_jpeg())
        (tmp_path / f"{number}.json").write_text(json.dumps(sample(number) | {"label": number}))
    np.save(tmp_path / "uids", np.array([divmod(int(sample(2)["uid"], 16), 2**64)], "u8,u8"))
    assert labels_of(run(tmp_path, keep_keys=tmp_path / "uids.npy")) == [2]


def test_a_filter_takes_the_columns_of_a_label_table(tmp_path):
    rows = [f"{n}.jpg,{CLASSES[n % 2]},{n / 10}" for n in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,score", *rows]))
    for number in range(8):
        (tmp_path / f"{number}.jpg").write_bytes(small_jpeg())
    assert sorted(labels_of(run(tmp_path, filters=[("score", ">", 0.4)]))) == [0, 1, 1]


@pytest.mark.parametrize("data_dir", ["", "labels.csv"])
@pytest.mark.parametrize("label_type", ["class", "numbers"])
def test_a_filter_chooses_among_the_images_that_the_run_reads(tmp_path, data_dir, label_type):
    rows = [f"{n}.jpg,{n % 2},{n}" for n in range(2, 8)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label,score", *rows]))
    for number in range(8):
        (tmp_path / f"{number}.jpg").write_bytes(small_jpeg())
    settings = {"label_type": label_type, "features": "filename", "shuffle": "none"}
    (batch,) = run(tmp_path / data_dir, filters=[("score", "<", 6)], **settings)
    assert batch.features["filename"] == ["2.jpg", "3.jpg", "4.jpg", "5.jpg"]


def test_tables_spare_the_pass_over_tars(tmp_path):
    data = write("tars with tables", tmp_path)
    assert count_records(remote(data), filters=[("tag", "=", "a")]) == 76
    assert "00001.tar" not in dict(Store.fetched)


def test_the_pass_is_made_once(tmp_path):
    for _ in range(2):
        assert (
            count_records(
                remote(write_tars(tmp_path, [] if _ else COUNTS)), filters="[[cls, '<', 50]]"
            )
            == 50
        )
    assert fetched_share(tmp_path, "00001.tar") == 0


def test_a_filter_applies_to_both_sides_of_a_split(data):
    config = config_for(data, filters=[("tag", "=", "b")], validation_fraction=0.3)
    sides = [labels_of(ii.Pipeline(config, training=training)) for training in (True, False)]
    assert sorted(sides[0] + sides[1]) == list(NUMBERS[1::2])


@pytest.mark.parametrize("shuffle", ["streams", "queue"])
def test_a_state_refuses_other_filters(data, shuffle):
    state = run(data, shuffle=shuffle, filters=[("width", "=", 1)])[0].state
    for filters in ([("width", "=", 2)], None):
        with pytest.raises(ii.ConfigError, match="cannot resume"):
            run(data, shuffle=shuffle, filters=filters, state=state)


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ([("scor", ">", 0)], "has scor. They have .*score"),
        ([("score", ">", 1)], "none of the 151 records"),
        ([("tag", ">", 1)], "filters: .*tag"),
        ([("score", "~", 1)], "none of the operators"),
        ([("score", "in", 1)], "take a list"),
        (["score", ">", 1], "is no list such as"),
    ],
)
def test_a_wrong_filter_is_refused(data, filters, message):
    with pytest.raises(ii.ConfigError, match=message):
        run(data, filters=filters)


def test_filters_and_mixtures_survive_a_dump(tmp_path):
    source = {"data_dir": "a", "weight": 2, "filters": [["x", "in", {1, 2}]], "file_pattern": ["*"]}
    config = ii.load_config(filters="[[y, '>', 0.5]]", mixture={"web": source})
    (tmp_path / "run.yaml").write_text(dump_config(config))
    assert ii.load_config(tmp_path / "run.yaml") == config
