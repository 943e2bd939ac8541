"""Parquet as pyarrow writes it by default: one large page for 1,024 rows."""

import os

import pytest

import inception_input as ii
from inception_input.containers import parquet_groups, parquet_table
from tests.containers.writers import write_parquet
from tests.support import assert_same_batches, config_for, flip_byte, labels_of, run, small_jpeg

pyarrow = pytest.importorskip("pyarrow")
FILES, ROWS, ROW_BYTES = 8, 70, 30_000
TIGHT = {"max_buffer_bytes": 4 * ROWS * ROW_BYTES}


@pytest.fixture
def folder(tmp_path):
    for number in range(FILES):
        images = [small_jpeg() + os.urandom(ROW_BYTES) for _ in range(ROWS)]
        labels = range(number * ROWS, (number + 1) * ROWS)
        path = tmp_path / f"train-{number}.parquet"
        columns = {"image": images, "label": labels}
        write_parquet(path, columns, None, row_group_size=None, write_page_checksum=True)
    return tmp_path


def test_pages_that_do_not_fit_are_not_held_side_by_side(folder, caplog):
    before = pyarrow.total_allocated_bytes()
    with ii.Pipeline(config_for(folder, min_after_dequeue=20, num_readers=1, **TIGHT)) as pipeline:
        held = [pyarrow.total_allocated_bytes() - before for _ in pipeline]
    assert max(held) < TIGHT["max_buffer_bytes"]
    assert not caplog.text


@pytest.mark.parametrize("settings", [{}, {"world_size": 3, "rank": 1}, {"min_after_dequeue": 500}])
def test_setting_groups_aside_changes_no_batch(folder, settings):
    settings = {"num_epochs": 2, "batch_size": 30} | settings
    roomy = run(folder, **settings)
    assert_same_batches(roomy, run(folder, **settings, **TIGHT))
    assert_same_batches(roomy[4:], run(folder, state=roomy[3].state, **settings, **TIGHT))


def test_a_disk_without_room_costs_only_memory(folder, monkeypatch, caplog):
    monkeypatch.setattr(parquet_groups, "_MOST_BYTES_SET_ASIDE", 0)
    assert sorted(labels_of(run(folder, **TIGHT))) == list(range(FILES * ROWS))
    assert caplog.text.count("row_group_size=100") == 1


def test_damage_is_the_same_in_a_group_that_is_set_aside(folder):
    flip_byte(folder / "train-1.parquet", 5000)
    roomy = run(folder, max_bad_records=ROWS)
    assert len(labels_of(roomy)) == (FILES - 1) * ROWS
    assert_same_batches(roomy, run(folder, max_bad_records=ROWS, **TIGHT))


def test_memory_that_runs_out_is_no_damage(folder, monkeypatch):
    def fail(*_):
        raise pyarrow.ArrowMemoryError("malloc failed")
        yield

    monkeypatch.setattr(parquet_table.Table, "batches", fail)
    with pytest.raises((MemoryError, ii.PipelineError)):
        run(folder, max_bad_records=10**6)
